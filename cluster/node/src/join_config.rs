//! The two documents that `kubeadm join` is given.

use base64::prelude::{BASE64_STANDARD, Engine};
use muster_cluster_api::Version;
use serde_json::{Map, Value, json};
use url::Url;

use crate::cluster::ClusterSpec;
use crate::containerd::SOCKET;
use crate::settings::NodeSettings;
use crate::urls::without_last_slash;

/// The folder for the two documents. It is in memory, and is deleted when kubeadm ends.
pub const FOLDER: &str = "/run/muster-join";

/// The discovery kubeconfig. Discovery by file pins the whole CA, and needs neither anonymous
/// access nor the controller that signs cluster-info for each token, which `kubeadm join` would
/// wait for.
pub fn discovery(cluster: &ClusterSpec, api_url: &Url, token: &str) -> Value {
    let bundle = cluster.authorities_as_pem();
    let server = without_last_slash(api_url);
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{
            "name": "cluster",
            "cluster": {
                "server": server,
                "certificate-authority-data": BASE64_STANDARD.encode(bundle),
            },
        }],
        "users": [{ "name": "bootstrap", "user": { "token": token } }],
        "contexts": [{ "name": "join", "context": { "cluster": "cluster", "user": "bootstrap" } }],
        "current-context": "join",
    })
}

/// The JoinConfiguration. `resolv_conf` overrides the one in the cluster's kubelet configuration.
pub fn configuration(
    cluster: &ClusterSpec,
    name: &str,
    settings: &NodeSettings,
    resolv_conf: Option<&str>,
    token: &str,
) -> Value {
    let mut ignored = settings.ignored_kubeadm_checks.clone();
    let mut flags = Vec::new();
    if cluster.is_kubespray() {
        // The manifests folder is not empty, since it holds the API proxy's manifest. No flags are
        // set, since kubespray's kubelet reads none of kubeadm's.
        if !ignored.contains(&"all".into()) {
            ignored.push("DirAvailable--etc-kubernetes-manifests".into());
        }
    } else {
        flags.extend(resolv_conf.map(|path| ("resolv-conf".into(), path.into())));
        flags.extend(settings.kubeadm_flags());
    }
    let format = if cluster.version >= Version(1, 31, 0) { "v1beta4" } else { "v1beta3" };
    let flags = kubelet_extra_args(format, flags);
    json!({
        "apiVersion": format!("kubeadm.k8s.io/{format}"),
        "kind": "JoinConfiguration",
        "discovery": {
            "file": { "kubeConfigPath": format!("{FOLDER}/discovery.conf") },
            "tlsBootstrapToken": token,
        },
        "nodeRegistration": {
            "name": name,
            "criSocket": format!("unix://{SOCKET}"),
            // The kubelet creates its Node with these taints, so no pod can be scheduled before
            // they are set.
            "taints": settings.taints,
            "kubeletExtraArgs": flags,
            "ignorePreflightErrors": ignored,
        },
    })
}

/// Flags as kubeadm's configuration has them: a map up to v1beta3, and a list since.
pub(crate) fn kubelet_extra_args(api_version: &str, flags: Vec<(String, String)>) -> Value {
    let flags = flags.into_iter();
    if api_version.ends_with("v1beta3") {
        flags.map(|(name, value)| (name, value.into())).collect::<Map<_, _>>().into()
    } else {
        flags.map(|(name, value)| json!({ "name": name, "value": value })).collect()
    }
}
