//! How long each certificate on a host has left.

use anyhow::Result;
use muster_events::CertificateLife;
use muster_tasks::certs::DAY;

use crate::certs::Holdings;
use crate::node::Worker;
use crate::site::Site;

pub async fn on(site: &Site<'_>, worker: &Worker) -> Result<Vec<CertificateLife>> {
    let holdings = Holdings::read(site.fleet, &worker.host).await?;
    // kubespray keeps a copy of every host's etcd certificates on every member.
    let is_copy = |name: &str| {
        ["etcd-node-", "etcd-member-", "etcd-admin-"].iter().any(|start| name.starts_with(start))
    };
    let own = holdings.certificates.into_iter().filter(|held| !is_copy(&held.name));
    let life = |held: crate::certs::Held| CertificateLife {
        days_left: (held.certificate.not_after - site.cluster.now()).div_euclid(DAY),
        name: held.name,
        path: held.path,
    };
    Ok(own.map(life).collect())
}
