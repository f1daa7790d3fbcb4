//! Renewing etcd's certificates.

use anyhow::{Result, ensure};
use muster_runner::Stopped;

use super::plan::PlannedRenewal;
use super::replace::replace;
use super::restart::{RECOVERY_TIMEOUT, Renewal};
use super::survey::Survey;
use crate::observe::etcd;
use crate::session::Session;
use crate::wait::until;

/// Takes etcd's certificates out of `renewals`, and replaces them one member at a time. etcd
/// does not restart.
pub(super) async fn renew_etcd(
    session: &Session<'_>,
    survey: &Survey,
    renewals: &mut [Renewal<'_>],
) -> Result<Result<(), Stopped>> {
    let now = survey.now;
    let core: Vec<_> = survey
        .hosts
        .iter()
        .filter(|host_certs| session.fleet.is_core(&host_certs.host.name))
        .collect();
    let members: Vec<_> = core
        .iter()
        .filter(|host_certs| {
            session.fleet.etcd.is_empty() || session.fleet.etcd.contains(&host_certs.host.name)
        })
        .map(|host_certs| host_certs.host.clone())
        .collect();
    let has_expired = |item: &PlannedRenewal<'_>| {
        item.is_for_etcd() && item.cert_file.certificate.not_after <= now
    };
    let core_renewals = || renewals.iter().filter(|renewal| renewal.role.is_core());
    let has_expired_etcd_certificate =
        core_renewals().any(|renewal| renewal.to_renew.iter().any(has_expired));
    let touches_core = core_renewals().next().is_some();
    let mut healthy = Vec::new();
    for host in members.iter().filter(|_| touches_core) {
        healthy.extend(etcd::check_health(host).await.ok().map(|()| host));
    }
    ensure!(
        !touches_core || !healthy.is_empty() || has_expired_etcd_certificate,
        "etcd has no quorum, and no expired certificate explains that; repair it first"
    );

    session.run.phase("renew etcd's certificates");
    for Renewal { host_certs, to_renew, .. } in
        renewals.iter_mut().filter(|renewal| renewal.role.is_core())
    {
        let etcd_items: Vec<_> = to_renew.extract_if(.., |item| item.is_for_etcd()).collect();
        let is_healthy = async || {
            for host in &healthy {
                etcd::check_health(host).await?;
            }
            Ok(())
        };
        let step = async {
            replace(host_certs, &etcd_items, now, None).await?;
            let wait = until(&host_certs.host, RECOVERY_TIMEOUT, "etcd to be healthy", is_healthy);
            host_certs.host.read_only_task("check etcd's health", wait).await
        };
        if !etcd_items.is_empty() && step.await.is_err() {
            return Ok(Err(Stopped));
        }
    }
    Ok(Ok(()))
}
