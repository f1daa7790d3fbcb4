//! What a control plane is made of: its hosts, their files, and kubeadm's documents.

use anyhow::{Context, Result, bail};
use muster_cluster_api::{Api, Node};
use muster_cluster_node::control_plane::{HostFiles, KubeadmDocuments, Server, Template};
use muster_cluster_node::settings::Read;
use muster_cluster_node::view::ClusterView;
use muster_runner::Host;

use super::snapshot::Snapshot;

/// Reads those of `paths` that are files, and all files in `folders`, into memory.
pub async fn read_host_files(host: &Host, folders: &[&str], paths: &[String]) -> Result<HostFiles> {
    let found = host.target.read(HostFiles::probe(folders, paths)).await?;
    let limit_mb = HostFiles::MAX_FILE_BYTES >> 20;
    for (path, _) in found.under("too-large ") {
        if paths.iter().any(|wanted| wanted == path) {
            bail!("{path} has over {limit_mb} MB, which is more than muster copies");
        }
        host.warn(format!("{path} has over {limit_mb} MB, and is left out"));
    }
    Ok(HostFiles::parse(&found))
}

/// Reads `/etc/kubernetes`, the certificates' folder, and every file that the manifests name.
pub async fn read_control_plane_files(snapshot: &Snapshot<'_>, host: &Host) -> Result<HostFiles> {
    let folders = ["/etc/kubernetes", snapshot.cluster.spec.kubeadm.certificate_folder()];
    let mut asked = Template::extra_paths(&snapshot.vars(&host.name)?.absolute_path("bin_dir")?);
    let mut files = read_host_files(host, &folders, &asked).await?;
    loop {
        let mut unread = Vec::from_iter(files.named_paths());
        unread.retain(|path| !files.has(path) && !asked.contains(path));
        if unread.is_empty() {
            return Ok(files);
        }
        files.0.extend(read_host_files(host, &[], &unread).await?.0);
        asked.extend(unread);
    }
}

pub async fn read_kubeadm_documents(api: &Api) -> Result<KubeadmDocuments> {
    let entry = async |namespace, name, key| {
        let text = api.config_entry(namespace, name, key).await?;
        text.with_context(|| {
            format!("the cluster has no ConfigMap {namespace}/{name}, so kubeadm did not build it")
        })
    };
    Ok(KubeadmDocuments {
        cluster_configuration: entry("kube-system", "kubeadm-config", "ClusterConfiguration")
            .await?,
        kubelet_configuration: entry("kube-system", "kubelet-config", "kubelet").await?,
        cluster_info: entry("kube-public", "cluster-info", "kubeconfig").await?,
    })
}

/// The control-plane hosts that have Nodes.
pub fn control_plane_servers(snapshot: &Snapshot<'_>) -> Vec<Server> {
    let server = |node: &Node| {
        let is_its_host =
            |name: &&String| snapshot.node_of(name).is_some_and(|own| own.name == node.name);
        let host = snapshot.fleet.control_plane.iter().find(is_its_host).unwrap_or(&node.name);
        let listed = snapshot.host_address(host).address;
        let others = node.addresses.iter().copied().filter(|address| Some(*address) != listed);
        let addresses = listed.into_iter().chain(others).collect();
        Server { host: host.clone(), node: node.name.clone(), addresses }
    };
    snapshot.cluster.nodes.values().filter(|node| node.is_control_plane()).map(server).collect()
}
