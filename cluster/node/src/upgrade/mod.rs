//! The decisions of `muster upgrade`: what Kubernetes allows, what each host needs, and how kubeadm
//! is to be run.

mod host_state;
mod kubeadm;
mod manifest;
mod manifest_edits;
mod removed;
mod replacements;
mod requirements;
mod skew;

pub use self::host_state::{HostState, KUBELET_DROP_IN, staged_folder, work_folder};
pub use self::kubeadm::{KubeadmAddons, KubeadmOptions, image_list_config};
pub use self::manifest::{COMPONENTS, Manifest, with_tag};
pub use self::manifest_edits::{ManifestEdits, edited_etcd_flags};
pub use self::removed::{Setting, deprecated_apis, removed_settings};
pub use self::replacements::{Replacement, replacements};
pub use self::requirements::{changed_kubelet_settings, unmet_requirements};
pub use self::skew::version_refusals;

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    Manifest::parse(text).ok();
    ManifestEdits::in_diff(text, text);
    edited_etcd_flags(text, &serde_json::Value::Null, text).ok();
    deprecated_apis(text, muster_cluster_api::Version(1, 34, 0));
}
