//! The paths on a node that several parts of muster must agree on.

pub const CNI_DIR: &str = "/opt/cni/bin";
pub const UNITS: &str = "/etc/systemd/system";
/// The file that lists what a host had before its join, one item on each line. Its name ends in the
/// version of its format.
pub const BEFORE_JOIN: &str = "/var/lib/muster/before-join-1";
pub(crate) const PROXY_DROP_IN: &str = "/etc/systemd/system/containerd.service.d/http-proxy.conf";
/// A worker that has this file was joined without kubeadm.
pub const DIRECT_FLAGS: &str = "/var/lib/kubelet/muster-flags.env";
/// The name sorts after kubeadm's drop-in, so it overrides one that is left from another cluster.
pub const DIRECT_DROP_IN: &str = "kubelet.service.d/20-muster-direct.conf";

pub const CA_CERT: &str = "/etc/kubernetes/pki/ca.crt";
pub const MANIFESTS: &str = "/etc/kubernetes/manifests";
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn search_path(bin_dir: &str) -> String {
    let is_usual = SYSTEM_PATH.split(':').any(|folder| folder == bin_dir);
    if is_usual { SYSTEM_PATH.to_owned() } else { format!("{bin_dir}:{SYSTEM_PATH}") }
}
