//! Which certificates are due, and who can sign them.

use anyhow::{Result, anyhow};
use muster_tasks::certs::{DAY, Draft};

use super::RenewOptions;
use super::holdings::{Authority, Held, Holdings};
use crate::direct::Credential;
use crate::fleet::Fleet;
use crate::settings;

pub struct Due<'a> {
    pub held: &'a Held,
    /// `None` for one that the kubelet makes itself, or that comes through the API.
    pub authority: Option<&'a Authority>,
}

impl Due<'_> {
    pub fn through_api(&self, own: &Holdings) -> Option<Credential> {
        credential_of(own, self.held)
    }

    pub fn is_etcd_s(&self) -> bool {
        self.authority.is_some_and(|authority| authority.is_etcd_s)
    }

    pub fn summary(&self, now: i64) -> String {
        match (self.held.certificate.not_after - now).div_euclid(DAY) {
            days @ 0.. => format!("renew {}, which has {days} days left", self.held.path),
            _ => format!("renew {}, which has expired", self.held.path),
        }
    }
}

fn credential_of(own: &Holdings, held: &Held) -> Option<Credential> {
    Credential::ALL.into_iter().find(|credential| own.is_direct && credential.path() == held.path)
}

/// Also gives the reasons why some that are due cannot be renewed.
pub fn due<'a>(
    fleet: &Fleet,
    own: &'a Holdings,
    authorities: &[&'a Authority],
    options: &RenewOptions,
    now: i64,
) -> (Vec<Due<'a>>, Vec<anyhow::Error>) {
    let mut all = Vec::new();
    let mut faults = Vec::new();
    for held in &own.certificates {
        let is_ending = held.certificate.not_after - now < options.within.as_secs() as i64;
        if held.certificate.is_authority() {
            let advice = "is a CA that ends soon, and nothing that it signs can outlast it; muster does not replace CAs";
            (is_ending && !own.authorities.is_empty())
                .then(|| own.host.warn(format!("{} {advice}", held.path)));
        } else if (held.is_self_made() || credential_of(own, held).is_some())
            && (is_ending || options.all)
        {
            all.push(Due { held, authority: None });
        } else if is_ending || options.all {
            match signer_of(fleet, own, held, authorities, now, is_ending && !options.all) {
                Ok(authority) => all.push(Due { held, authority: Some(authority) }),
                Err(error) if is_ending => faults.push(error.context(held.path.clone())),
                Err(error) => own.host.warn(format!("{} is left as it is: {error}", held.path)),
            }
        }
    }
    (all, faults)
}

fn signer_of<'a>(
    fleet: &Fleet,
    own: &Holdings,
    held: &Held,
    authorities: &[&'a Authority],
    now: i64,
    must_gain: bool,
) -> Result<&'a Authority> {
    let name = &own.host.name;
    let old = &held.certificate;
    let signers =
        authorities.iter().copied().filter(|authority| old.is_issued_by(&authority.certificate));
    let authority = signers
        .max_by_key(|authority| authority.certificate.not_after)
        .ok_or_else(|| anyhow!("no host within reach has the key of the CA that issued it"))?;
    // A worker must not get somebody else's certificate made good by laying it in its own folder.
    if !fleet.control_plane.contains(name) && !fleet.etcd.contains(name) {
        let short = name.split('.').next().unwrap_or(name);
        let node = fleet.vars(name).and_then(|vars| settings::node_name(&vars)).unwrap_or_default();
        let is_own = [
            format!("system:node:{node}"),
            format!("system:node:{short}"),
            format!("etcd-node-{short}"),
            format!("etcd-node-{name}"),
        ]
        .contains(&old.common_name);
        anyhow::ensure!(
            is_own,
            "it is for {}, which is not this worker's name; if it is, set kube_override_hostname",
            old.common_name
        );
    }
    let gain = Draft::end(&authority.certificate, now, old.renewal_days()) - old.not_after;
    anyhow::ensure!(
        authority.certificate.not_after > now && (gain >= DAY || !must_gain),
        "a new one would last no longer, for its own term or its CA's"
    );
    Ok(authority)
}
