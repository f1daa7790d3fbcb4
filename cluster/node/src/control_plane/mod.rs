//! What a control-plane host consists of, how a new one is made from an existing one, and how the
//! lists of API servers change.

mod files;
mod kubeadm_config;
mod manifest_text;
mod server_change;
mod static_pod;
mod template;

pub use self::files::{HostFile, HostFiles};
pub use self::kubeadm_config::{KUBESPRAY_CONFIG, KubeadmDocuments, with_server_change};
pub use self::server_change::{Server, ServerChange, kubeconfig_server};
pub use self::static_pod::{API_SERVER, ETCD, StaticPod, manifest_path};
pub use self::template::{KUBECONFIGS, RENEWAL_TIMER, Template};

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    let file = HostFile { content: text.into(), mode: 0o600 };
    let paths = [manifest_path(API_SERVER), "/etc/kubernetes/a.yaml".into()];
    drop(HostFiles(paths.into_iter().map(|path| (path, file.clone())).collect()).named_paths());
    drop(HostFiles::parse(&muster_tasks::Fields::parse(text.as_bytes())));
    let change = ServerChange::example();
    drop((with_server_change(text, &change), change.kubeconfig(text)));
    drop(manifest_text::with_flag(text, "name", "a"));
    drop(manifest_text::with_address(text, [10, 0, 0, 1].into(), [10, 0, 0, 2].into()));
}
