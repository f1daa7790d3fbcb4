//! How long each certificate on a host has left.

use anyhow::Result;
use muster_events::CertificateLife;
use muster_tasks::certs::DAY;

use crate::certs::{CertificateFile, HostCertificates};
use crate::observe::Worker;
use crate::site::Site;

pub async fn lifetimes(site: &Site<'_>, worker: &Worker) -> Result<Vec<CertificateLife>> {
    let files = HostCertificates::read(site.fleet, &worker.host).await?;
    // kubespray keeps a copy of every host's etcd certificates on every etcd member.
    let is_copy = |name: &str| {
        ["etcd-node-", "etcd-member-", "etcd-admin-"].iter().any(|prefix| name.starts_with(prefix))
    };
    let own = files.certificates.into_iter().filter(|file| !is_copy(&file.name));
    let lifetime = |file: CertificateFile| CertificateLife {
        days_left: (file.certificate.not_after - site.cluster.now()).div_euclid(DAY),
        name: file.name,
        path: file.path,
    };
    Ok(own.map(lifetime).collect())
}
