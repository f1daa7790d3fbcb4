//! Finding a healthy etcd member that holds the CA's key.

use std::time::Instant;

use anyhow::{Result, bail};
use muster_cluster_node::cluster::share_an_authority;
use muster_events::Status;
use muster_runner::Host;
use muster_tasks::certs::{Certificate, public_key_from_pem};
use muster_tasks::{Fields, Script};

use super::instance::Instance;
use super::members::member_script;
use crate::fleet::{GRACE, query_hosts};
use crate::observe::cluster::Cluster;
use crate::observe::control_plane::ControlPlane;
use crate::observe::host::read_membership;
use crate::observe::snapshot::Snapshot;

const TASK: &str = "find etcd's CA";

pub struct Etcd {
    pub host: Host,
    /// The CA certificates with which the member verifies its clients.
    pub trusted: Vec<Certificate>,
    /// `None` if no healthy member has the CA's key.
    pub signer: Option<Signer>,
}

pub struct Signer {
    pub authority: Certificate,
    pub key_path: String,
}

impl Signer {
    /// The CA of `trusted` whose key is at `key_path` on `host`.
    pub async fn read(
        host: &Host,
        trusted: &[Certificate],
        key_path: &str,
    ) -> Result<Option<Self>> {
        let probe = Script::new(r#"field public-key; openssl pkey -in "$1" -passin pass: -pubout"#);
        Ok(Self::among(trusted, &host.target.read(probe.args([key_path])).await?, key_path))
    }

    fn among(trusted: &[Certificate], found: &Fields, key_path: &str) -> Option<Self> {
        let public_key = found.bytes("public-key").and_then(public_key_from_pem)?;
        // The bundle may hold both a CA and its renewal, so take the one that expires last.
        let with_key = trusted.iter().filter(|ca| ca.public_key == public_key);
        let authority = with_key.max_by_key(|ca| ca.not_after)?.clone();
        Some(Self { authority, key_path: key_path.into() })
    }
}

impl Etcd {
    /// Finds a healthy member on the etcd hosts or, for a stacked etcd, on the control-plane hosts.
    /// It never creates a CA.
    pub async fn find(snapshot: &Snapshot<'_>) -> Result<Self> {
        let hosts = snapshot.fleet.hosts(
            snapshot.run,
            &snapshot.fleet.etcd,
            &snapshot.fleet.control_plane,
        )?;
        Self::among(snapshot, &hosts).await
    }

    pub async fn among(snapshot: &Snapshot<'_>, hosts: &[Host]) -> Result<Self> {
        let Snapshot { fleet, cluster, control_plane, .. } = snapshot;
        let started = Instant::now();
        let mut healthy = Vec::new();
        let mut errors = Vec::new();
        let results = query_hosts(hosts, examine, |member| member.signer.is_some(), GRACE).await;
        for (host, result) in results {
            match result {
                Ok(member) => healthy.push(member),
                Err(error) => errors.push((host, error)),
            }
        }
        healthy.sort_by_key(|member| member.signer.is_none());
        let mut healthy = healthy.into_iter();
        let Some(chosen) = healthy.next() else {
            let reasons: String =
                errors.iter().map(|(host, error)| format!("\n{}: {error:#}", host.name)).collect();
            bail!("no host in etcd or kube_control_plane is a healthy etcd member{reasons}");
        };
        if let Some(other) =
            healthy.find(|other| !share_an_authority(&other.trusted, &chosen.trusted))
        {
            bail!(
                "the etcd members on {} and {} trust different CAs",
                chosen.host.name,
                other.host.name
            );
        }
        chosen.check_belongs_to(cluster, control_plane.as_ref()).await?;
        for (host, error) in errors.iter().filter(|(host, _)| fleet.etcd.contains(&host.name)) {
            host.warn(format!("skipped as an etcd member: {error:#}"));
        }
        chosen.host.report(TASK, Status::Ok, Vec::new(), started.elapsed());
        Ok(chosen)
    }

    pub fn bundle(&self) -> String {
        self.trusted.iter().map(Certificate::to_pem).collect()
    }

    async fn check_belongs_to(
        &self,
        cluster: &Cluster,
        control_plane: Option<&ControlPlane>,
    ) -> Result<()> {
        let name = &self.host.name;
        if let Some(ControlPlane { host, etcd_authorities: Some(in_use), .. }) = control_plane {
            if !share_an_authority(in_use, &self.trusted) {
                bail!(
                    "the etcd on {name} is not this cluster's: the API server on {} uses another \
                     CA",
                    host.name
                );
            }
            return Ok(());
        }
        // With only a kubeconfig, the API server's files cannot be read. So check which Kubernetes
        // cluster the etcd host belongs to instead.
        let host_authorities = read_membership(&self.host.target).await?.authorities;
        if host_authorities.is_empty() {
            self.host.warn(
                "with no control-plane host to compare with, its etcd is taken to be this \
                 cluster's",
            );
        } else if !cluster.spec.trusts_any(&host_authorities) {
            bail!("the etcd host {name} is a member of another Kubernetes cluster");
        }
        Ok(())
    }
}

/// Checks that `host` runs a healthy member of the main etcd. A member is healthy only if its
/// cluster has a quorum.
pub async fn check_health(host: &Host) -> Result<()> {
    examine(host).await.map(drop)
}

async fn examine(host: &Host) -> Result<Etcd> {
    examine_instance(host, Instance::Main).await
}

pub async fn examine_instance(host: &Host, instance: Instance) -> Result<Etcd> {
    let found = host.target.read(member_script(instance, include_str!("member.sh"), "", 8)).await?;
    let trusted = Certificate::all_in(found.bytes("trusted").unwrap_or_default())?;
    let signer = Signer::among(&trusted, &found, &found.text("key-path"));
    Ok(Etcd { host: host.clone(), trusted, signer })
}
