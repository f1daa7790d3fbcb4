//! `muster_join=direct`: workers of a cluster that has no kubeadm, such as one that kops built.
//!
//! Their files are where kubeadm would put them, so every other command works with them.

mod checks;
mod cluster_facts;
mod credentials;
mod kube_proxy;
mod kubelet;
mod setup;
mod source_node;

pub use self::cluster_facts::ClusterFacts;
pub use self::credentials::{Credential, Identity};
pub use self::setup::Setup;

/// A worker that has this file was joined without kubeadm.
pub const FLAGS: &str = "/var/lib/kubelet/muster-flags.env";
/// The name sorts after kubeadm's drop-in, so it overrides one that is left from another cluster.
pub const DROP_IN: &str = "kubelet.service.d/20-muster-direct.conf";

const CA_CERT: &str = "/etc/kubernetes/pki/ca.crt";
const MANIFESTS: &str = "/etc/kubernetes/manifests";

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let config = muster_cluster_api::yaml::read(text).unwrap_or_default();
    let source_node = kubelet::Settings { flags: crate::settings::flags_in(text), config };
    drop((
        kubelet::adapt(source_node, kubelet::Settings::default(), text),
        kube_proxy::adapt(text, "a"),
    ));
}
