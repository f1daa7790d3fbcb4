//! `muster_join=direct`: workers of a cluster that has no kubeadm, such as one that kops built.
//!
//! Their files are where kubeadm would put them, so every other command knows them.

mod credentials;
mod donor;
mod kube_proxy;
mod kubelet;
mod setup;
mod survey;
mod traps;

pub use credentials::{Credential, Identity};
pub use setup::Setup;
pub use survey::Survey;

/// A worker that has this file was joined without kubeadm.
pub const FLAGS: &str = "/var/lib/kubelet/muster-flags.env";
/// It comes after kubeadm's, so one that is left from another cluster has no say.
pub const DROP_IN: &str = "kubelet.service.d/20-muster-direct.conf";

const AUTHORITY: &str = "/etc/kubernetes/pki/ca.crt";
const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let config = crate::yaml::read(text).unwrap_or_default();
    let donor = kubelet::Settings { flags: crate::settings::flags_in(text), config };
    drop((kubelet::adapt(donor, kubelet::Settings::default(), text), kube_proxy::adapt(text, "a")));
}
