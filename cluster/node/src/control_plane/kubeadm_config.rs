//! kubeadm's configuration: as the cluster stores it, and as `kubeadm init phase` reads it.

use anyhow::{Context, Result};
use muster_cluster_api::{Version, each, text, yaml};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::server_change::{Server, ServerChange};
use crate::containerd::SOCKET;
use crate::join_config::kubelet_extra_args;

/// kubespray's input for kubeadm. Its playbooks read the one on the first control-plane host.
pub const KUBESPRAY_CONFIG: &str = "/etc/kubernetes/kubeadm-config.yaml";

/// The texts that kubeadm keeps in the cluster's ConfigMaps.
#[derive(Clone, Serialize, Deserialize)]
pub struct KubeadmDocuments {
    pub cluster_configuration: String,
    pub kubelet_configuration: String,
    /// The kubeconfig in `kube-public/cluster-info`.
    pub cluster_info: String,
}

impl KubeadmDocuments {
    /// The names that every API server's certificate has beside its own.
    pub fn certificate_names(&self) -> Result<Vec<String>> {
        Ok(certificate_names(&yaml::read(&self.cluster_configuration)?))
    }

    /// The input of `kubeadm init phase` on the new host `server`. `names` are for its certificate.
    pub fn init_configuration(
        &self,
        server: &Server,
        change: &ServerChange,
        names: &[String],
        (version, kubelet_flags): (Version, Vec<(String, String)>),
    ) -> Result<String> {
        let mut cluster = yaml::read(&self.cluster_configuration)?;
        let cluster_map = cluster.as_object_mut().context("the ClusterConfiguration is no map")?;
        cluster_map.insert("kubernetesVersion".into(), format!("v{version}").into());
        let api_server = cluster_map.entry("apiServer").or_insert(json!({}));
        if let Some(api_server) = api_server.as_object_mut() {
            api_server.insert("certSANs".into(), json!(names));
        }
        edit_cluster_configuration(&mut cluster, change);
        let format = text(&cluster["apiVersion"]);
        let init = json!({
            "apiVersion": format,
            "kind": "InitConfiguration",
            "localAPIEndpoint": {
                "advertiseAddress": server.own_address(),
                "bindPort": change.port,
            },
            "nodeRegistration": {
                "name": server.node,
                "criSocket": format!("unix://{SOCKET}"),
                "kubeletExtraArgs": kubelet_extra_args(format, kubelet_flags),
            },
        });
        let kubelet = self.kubelet_configuration.clone();
        Ok([yaml::write(&init)?, yaml::write(&cluster)?, kubelet].join("---\n"))
    }
}

fn certificate_names(cluster: &Value) -> Vec<String> {
    each(&cluster["apiServer"]["certSANs"]).map(|name| text(name).to_owned()).collect()
}

fn edit_cluster_configuration(cluster: &mut Value, change: &ServerChange) {
    let names = certificate_names(cluster);
    if let Some(listed) = cluster.pointer_mut("/apiServer/certSANs").filter(|_| !names.is_empty()) {
        *listed = json!(change.certificate_names(&names, change.lists_servers(&names)));
    }
    if let Some(endpoint) = cluster.get_mut("controlPlaneEndpoint")
        && let Ok(url) = Url::parse(&format!("https://{}", text(endpoint)))
        && let Some(successor) = change.successor().filter(|_| change.cuts_off(&url))
    {
        *endpoint = successor.to_string().into();
    }
}

/// Edits the documents of `kind` in a YAML stream. One that does not change keeps its text.
fn edit_documents(stream: &str, kind: &str, edit: impl Fn(&mut Value)) -> Result<String> {
    const SEPARATOR: &str = "\n---\n";
    let edit_document = |document: &str| {
        let old = yaml::read(document)?;
        let mut new = old.clone();
        if old["kind"] == kind {
            edit(&mut new);
        }
        if new == old {
            return Ok(document.to_owned());
        }
        let line_break = if document.ends_with('\n') { "\n" } else { "" };
        Ok(format!("{}{line_break}", yaml::write(&new)?.trim_end()))
    };
    let documents = stream.split(SEPARATOR).map(edit_document).collect::<Result<Vec<_>>>()?;
    Ok(documents.join(SEPARATOR))
}

/// kubeadm's configuration with its certificate names and its endpoint after the change.
pub fn with_server_change(config: &str, change: &ServerChange) -> Result<String> {
    edit_documents(config, "ClusterConfiguration", |cluster| {
        edit_cluster_configuration(cluster, change)
    })
}

/// Another host's kubeadm configuration, with the name and address of `server`.
pub(super) fn for_host(config: &str, server: &Server) -> Result<String> {
    edit_documents(config, "InitConfiguration", |init| {
        let values = [
            ("/localAPIEndpoint/advertiseAddress", json!(server.own_address())),
            ("/nodeRegistration/name", json!(server.node)),
        ];
        for (pointer, value) in values {
            init.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_and_the_endpoint_follow_and_other_documents_keep_their_text() {
        let others = "\n---\n# kept\nkind: KubeletConfiguration\n";
        let old = format!(
            "kind: ClusterConfiguration\ncontrolPlaneEndpoint: 10.0.0.1:6443\n\
             apiServer: {{certSANs: [localhost, 10.0.0.1]}}{others}"
        );
        let new = with_server_change(&old, &ServerChange::example()).unwrap();
        assert_eq!(
            new,
            format!(
                "kind: ClusterConfiguration\ncontrolPlaneEndpoint: 10.0.0.2:6443\napiServer:\n  \
                 certSANs:\n  - localhost\n  - 10.0.0.3\n  - cp3{others}"
            )
        );
        assert_eq!(with_server_change(&new, &ServerChange::example()).unwrap(), new);
    }

    #[test]
    fn a_cluster_behind_a_load_balancer_keeps_its_configuration() {
        let old = "kind: ClusterConfiguration\ncontrolPlaneEndpoint: api:6443\n\
                   apiServer: {certSANs: [api]}\n";
        assert_eq!(with_server_change(old, &ServerChange::example()).unwrap(), old);
    }
}
