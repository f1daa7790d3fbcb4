//! Deciding which certificates need renewal, and which CA can sign each.

use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_cluster_node::direct::Credential;
use muster_cluster_node::host::JoinMethod;
use muster_cluster_node::settings;
use muster_events::Status;
use muster_runner::map_in_forks;
use muster_tasks::certs::{DAY, Draft};

use super::options::RenewOptions;
use super::survey::Survey;
use crate::fleet::Fleet;
use crate::observe::{Authority, CertificateFile, HostCertificates};
use crate::session::Session;

pub struct PlannedRenewal<'a> {
    pub cert_file: &'a CertificateFile,
    /// The CA that signs the new certificate. It is `None` if the kubelet creates the certificate
    /// itself, or if it is issued through the API.
    pub authority: Option<&'a Authority>,
}

impl PlannedRenewal<'_> {
    pub fn through_api(&self, host_certs: &HostCertificates) -> Option<Credential> {
        credential_of(host_certs, self.cert_file)
    }

    pub fn is_for_etcd(&self) -> bool {
        self.authority.is_some_and(|authority| authority.is_for_etcd)
    }

    pub fn summary(&self, now: i64) -> String {
        match (self.cert_file.certificate.not_after - now).div_euclid(DAY) {
            days @ 0.. => format!("renew {}, which has {days} days left", self.cert_file.path),
            _ => format!("renew {}, which has expired", self.cert_file.path),
        }
    }
}

pub(super) type HostPlan<'a> = (&'a HostCertificates, Vec<PlannedRenewal<'a>>);

pub(super) fn plan_renewals<'s>(
    session: &Session<'_>,
    survey: &'s Survey,
    options: &RenewOptions,
    report_errors: bool,
) -> Vec<HostPlan<'s>> {
    let authorities: Vec<_> = survey
        .hosts
        .iter()
        .filter(|host_certs| session.fleet.is_core(&host_certs.host.name))
        .flat_map(|host_certs| &host_certs.authorities)
        .collect();
    let selected = survey
        .hosts
        .iter()
        .filter(|host_certs| session.fleet.selected.contains(&host_certs.host.name));
    // A worker's name is needed for its selection, and may come from a slow lookup.
    let selections = map_in_forks(session.run.forks(), selected.clone(), |host_certs| {
        select_renewals(session.fleet, host_certs, &authorities, options, survey.now)
    });
    let plan_host = |(host_certs, selection): (&'s HostCertificates, Selection<'s>)| {
        let Selection { to_renew, warnings, errors } = selection;
        for warning in warnings {
            host_certs.host.warn(warning);
        }
        if report_errors && !errors.is_empty() {
            let messages = errors.iter().map(|error| format!("{error:#}")).collect();
            host_certs.host.report("plan", Status::Failed, messages, Duration::ZERO);
        }
        let has_work = !to_renew.is_empty()
            || !host_certs.pending_restarts.is_empty()
            || survey.is_unfinished(host_certs);
        has_work.then_some((host_certs, to_renew))
    };
    selected.zip(selections).filter_map(plan_host).collect()
}

fn credential_of(host_certs: &HostCertificates, cert_file: &CertificateFile) -> Option<Credential> {
    Credential::ALL.into_iter().find(|credential| {
        host_certs.join_method == JoinMethod::Direct && credential.path() == cert_file.path
    })
}

/// What is to be done about one host's certificates.
#[derive(Default)]
struct Selection<'a> {
    pub to_renew: Vec<PlannedRenewal<'a>>,
    pub warnings: Vec<String>,
    /// One for each expiring certificate that cannot be renewed.
    pub errors: Vec<anyhow::Error>,
}

fn select_renewals<'a>(
    fleet: &Fleet,
    host_certs: &'a HostCertificates,
    authorities: &[&'a Authority],
    options: &RenewOptions,
    now: i64,
) -> Selection<'a> {
    let mut selection = Selection::default();
    let Selection { to_renew, warnings, errors } = &mut selection;
    for cert_file in &host_certs.certificates {
        let is_expiring = cert_file.certificate.not_after - now < options.within.as_secs() as i64;
        if cert_file.certificate.is_authority() {
            let advice = "is a CA that ends soon, and nothing that it signs can outlast it; muster \
                          does not replace CAs";
            if is_expiring && !host_certs.authorities.is_empty() {
                warnings.push(format!("{} {advice}", cert_file.path));
            }
        } else if (cert_file.is_self_signed() || credential_of(host_certs, cert_file).is_some())
            && (is_expiring || options.all)
        {
            to_renew.push(PlannedRenewal { cert_file, authority: None });
        } else if is_expiring || options.all {
            let must_last_longer = is_expiring && !options.all;
            match signer_of(fleet, host_certs, cert_file, authorities, now, must_last_longer) {
                Ok(authority) => {
                    to_renew.push(PlannedRenewal { cert_file, authority: Some(authority) })
                }
                Err(error) if is_expiring => errors.push(error.context(cert_file.path.clone())),
                Err(error) => {
                    warnings.push(format!("{} is left as it is: {error}", cert_file.path))
                }
            }
        }
    }
    selection
}

fn signer_of<'a>(
    fleet: &Fleet,
    host_certs: &HostCertificates,
    cert_file: &CertificateFile,
    authorities: &[&'a Authority],
    now: i64,
    must_last_longer: bool,
) -> Result<&'a Authority> {
    let name = &host_certs.host.name;
    let old = &cert_file.certificate;
    let signers =
        authorities.iter().copied().filter(|authority| old.is_issued_by(&authority.certificate));
    let authority = signers
        .max_by_key(|authority| authority.certificate.not_after)
        .ok_or_else(|| anyhow!("no host within reach has the key of the CA that issued it"))?;
    // Check the name, so that a worker cannot get somebody else's certificate renewed by putting it
    // in its own folder.
    if !fleet.is_core(name) {
        let short = name.split('.').next().unwrap_or(name);
        let node = fleet.vars(name).and_then(|vars| settings::node_name(&vars)).unwrap_or_default();
        let is_for_this_worker = [
            format!("system:node:{node}"),
            format!("system:node:{short}"),
            format!("etcd-node-{short}"),
            format!("etcd-node-{name}"),
        ]
        .contains(&old.common_name);
        anyhow::ensure!(
            is_for_this_worker,
            "it is for {}, which is not this worker's name; if it is, set kube_override_hostname",
            old.common_name
        );
    }
    let added_lifetime =
        Draft::end(&authority.certificate, now, old.renewal_days()) - old.not_after;
    anyhow::ensure!(
        authority.certificate.not_after > now && (added_lifetime >= DAY || !must_last_longer),
        "a new one would last no longer, for its own term or its CA's"
    );
    Ok(authority)
}
