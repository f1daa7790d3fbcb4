//! `muster_join=direct`: workers of a cluster that has no kubeadm, such as one that kops built.
//!
//! Their files are where kubeadm would put them, so every other command works with them.

mod cluster_facts;
mod credentials;
pub mod kube_proxy;
mod kubelet;
mod setup;
mod source_node;

pub use self::cluster_facts::ClusterFacts;
pub use self::credentials::{Credential, Identity};
pub use self::setup::{KUBECONFIG, ON_PREMISE, Setup};
pub use self::source_node::SourceNode;

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let config = muster_cluster_api::yaml::read(text).unwrap_or_default();
    let source_node = kubelet::Settings { flags: crate::settings::flags_in(text), config };
    drop((
        kubelet::adapt(source_node, kubelet::Settings::default(), text),
        kube_proxy::adapt(text, "a"),
    ));
}
