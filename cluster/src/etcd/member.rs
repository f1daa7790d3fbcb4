//! Finding a healthy etcd member that holds the CA's key.

use std::time::Instant;

use anyhow::{Result, bail};
use muster_events::Status;
use muster_runner::Host;
use muster_tasks::certs::{Certificate, public_key_from_pem};

use super::instance::Instance;
use super::members::as_member;
use crate::cluster::{Cluster, share_an_authority};
use crate::control_plane::ControlPlane;
use crate::fleet::{GRACE, canvass};
use crate::node::Membership;
use crate::site::Site;

const TASK: &str = "find etcd's CA";

pub struct Etcd {
    pub host: Host,
    /// What the member accepts clients by.
    pub trusted: Vec<Certificate>,
    /// `None` if no healthy member has the CA's key.
    pub signer: Option<Signer>,
}

pub struct Signer {
    pub authority: Certificate,
    pub key_path: String,
}

impl Etcd {
    /// Looks on the etcd hosts, and for a stacked etcd on the control plane's. Never makes a CA.
    pub async fn find(site: &Site<'_>) -> Result<Self> {
        let hosts = site.fleet.hosts(site.run, &site.fleet.etcd, &site.fleet.control_plane)?;
        Self::among(site, &hosts).await
    }

    pub(super) async fn among(site: &Site<'_>, hosts: &[Host]) -> Result<Self> {
        let Site { fleet, cluster, control_plane, .. } = site;
        let started = Instant::now();
        let mut healthy = Vec::new();
        let mut faults = Vec::new();
        for (host, answer) in canvass(hosts, examine, |member| member.signer.is_some(), GRACE).await
        {
            match answer {
                Ok(member) => healthy.push(member),
                Err(error) => faults.push((host, error)),
            }
        }
        healthy.sort_by_key(|member| member.signer.is_none());
        let mut healthy = healthy.into_iter();
        let Some(chosen) = healthy.next() else {
            let reasons: String =
                faults.iter().map(|(host, error)| format!("\n{}: {error:#}", host.name)).collect();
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
        for (host, error) in faults.iter().filter(|(host, _)| fleet.etcd.contains(&host.name)) {
            host.warn(format!("passed over as an etcd member: {error:#}"));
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
                    "the etcd on {name} is not this cluster's: the API server on {} uses another CA",
                    host.name
                );
            }
            return Ok(());
        }
        // With only a kubeconfig, the API server's files are out of reach.
        let own = Membership::read(&self.host.target).await?.authorities;
        if own.is_empty() {
            self.host.warn("with no control-plane host to compare with, its etcd is taken to be this cluster's");
        } else if !cluster.trusts_any(&own) {
            bail!("the etcd host {name} is a member of another Kubernetes cluster");
        }
        Ok(())
    }
}

/// A member is healthy only with a quorum.
pub async fn check_health(host: &Host) -> Result<()> {
    examine(host).await.map(drop)
}

async fn examine(host: &Host) -> Result<Etcd> {
    examine_instance(host, Instance::Main).await
}

pub(super) async fn examine_instance(host: &Host, instance: Instance) -> Result<Etcd> {
    let found = host.target.read(as_member(instance, include_str!("member.sh"), "", 8)).await?;
    let trusted = Certificate::all_in(found.bytes("trusted").unwrap_or_default())?;
    let public_key = found.bytes("public-key").and_then(public_key_from_pem);
    // A bundle may hold a CA and its renewal.
    let authority = (trusted.iter().filter(|ca| Some(&ca.public_key) == public_key.as_ref()))
        .max_by_key(|ca| ca.not_after)
        .cloned();
    let signer = authority.map(|authority| Signer { authority, key_path: found.text("key-path") });
    Ok(Etcd { host: host.clone(), trusted, signer })
}
