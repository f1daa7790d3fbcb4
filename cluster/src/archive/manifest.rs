//! `manifest.json`, the first entry of a backup. Its fields are a stored format.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use muster_cluster_api::Addons;
use muster_cluster_node::cluster::KubeadmConfig;
use muster_cluster_node::control_plane::{KubeadmDocuments, Server};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

pub(super) const MANIFEST_ENTRY: &str = "manifest.json";
/// A host's file is the entry of this prefix, the host's name, and the file's absolute path.
pub(super) const HOSTS_PREFIX: &str = "hosts/";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// When the snapshot was taken, as in RFC 3339.
    pub created: String,
    pub muster_version: String,
    pub cluster_name: String,
    pub kubernetes_version: String,
    pub endpoint: String,
    /// The hash of the CA's public key, which tells one cluster from another.
    pub ca_pin: String,
    pub control_plane: Vec<Server>,
    /// The main etcd, and then kubespray's etcd for events if there is one.
    pub etcd: Vec<EtcdRecord>,
    /// `Some` if etcd runs as a service.
    pub etcd_service: Option<EtcdService>,
    /// The snapshots and etcd's binaries, by their entries' names.
    pub large_files: BTreeMap<String, LargeFile>,
    pub kubeadm: KubeadmDocuments,
    /// `Some` if kubespray built the cluster.
    pub kubespray: Option<Addons>,
}

#[derive(Serialize, Deserialize)]
pub struct EtcdRecord {
    /// `etcd` or `etcd-events`.
    pub name: String,
    pub revision: i64,
    pub members: Vec<MemberRecord>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberRecord {
    pub name: String,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
}

/// The member whose files a new member gets. The paths are those on its host.
#[derive(Clone, Serialize, Deserialize)]
pub struct EtcdService {
    pub host: String,
    pub architecture: String,
    pub ca_certificate: String,
    pub ca_key: Option<String>,
    /// etcd itself comes first.
    pub binaries: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LargeFile {
    pub bytes: u64,
    pub sha256: String,
}

impl EtcdRecord {
    pub fn snapshot_entry(&self) -> String {
        format!("{}/snapshot.db", self.name)
    }
}

impl EtcdService {
    pub fn binary_entry(path: &str) -> String {
        format!("binaries{path}")
    }
}

impl Manifest {
    /// Whether etcd ran in a way that muster can set up again.
    pub fn is_restorable(&self) -> bool {
        let config = serde_yaml::from_str::<KubeadmConfig>(&self.kubeadm.cluster_configuration);
        self.etcd_service.is_some() || config.is_ok_and(|config| config.has_stacked_etcd())
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_slice(bytes).context(MANIFEST_ENTRY)?;
        ensure!(
            json["format"] == FORMAT,
            "it has format {}, and this muster reads format {FORMAT}; use a newer one",
            json["format"]
        );
        let manifest: Self = serde_json::from_value(json).context(MANIFEST_ENTRY)?;
        let has_snapshot =
            |etcd: &EtcdRecord| manifest.large_files.contains_key(&etcd.snapshot_entry());
        ensure!(
            !manifest.etcd.is_empty() && manifest.etcd.iter().all(has_snapshot),
            "it lists no snapshot of etcd"
        );
        Ok(manifest)
    }
}
