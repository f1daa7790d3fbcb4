//! Signing one host's certificates again, and putting them in place.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use muster_runner::Stopped;
use muster_tasks::certs::{self, Draft};
use muster_tasks::{Permit, Script};

use super::plan::PlannedRenewal;
use super::through_api;
use crate::observe::{HostCertificates, PENDING_RESTARTS_FILE, Snapshot};

pub(super) const KUBELET: &str = "kubelet";

pub(super) async fn replace(
    host_certs: &HostCertificates,
    to_renew: &[PlannedRenewal<'_>],
    now: i64,
    snapshot: Option<&Snapshot<'_>>,
) -> Result<(), Stopped> {
    let target = &host_certs.host.target;
    let work = async |permit: Permit| {
        let restarts = restarts_needed(host_certs, to_renew);
        let append = r#"[ -s "$PENDING" ] || echo 1 >"$PENDING"; printf '%s\n' "$@" >>"$PENDING""#;
        let record_restarts = Script::new(append).var("PENDING", PENDING_RESTARTS_FILE);
        if !restarts.is_empty() {
            target.write(permit, record_restarts.args(restarts)).await?;
        }
        for item @ PlannedRenewal { cert_file, authority } in to_renew {
            if let Some(credential) = item.through_api(host_certs) {
                through_api::reissue(snapshot, permit, &host_certs.host, credential).await?;
                continue;
            }
            let Some(authority) = authority else {
                let delete = Script::new(r#"rm -f "$1" "${1%.crt}.key""#).args([&cert_file.path]);
                target.write(permit, delete).await?;
                continue;
            };
            let draft = Draft::renewal(&authority.certificate, &cert_file.certificate, now)?;
            let signed =
                certs::sign(&authority.host.target, permit, &authority.key_path, draft).await;
            // Flatten the error, so that a lost connection to the signing host is not mistaken for
            // a lost connection to this host.
            let pem = signed
                .map_err(|error| {
                    anyhow::anyhow!("cannot sign on {}: {error:#}", authority.host.name)
                })?
                .to_pem();
            let encoded =
                if cert_file.is_in_kubeconfig { BASE64_STANDARD.encode(pem) } else { pem };
            let script = Script::new(include_str!("replace.sh"))
                .var("FILE", &cert_file.path)
                .flag("IN_KUBECONFIG", cert_file.is_in_kubeconfig)
                .var("CERTIFICATE", encoded);
            target.write(permit, script).await?;
        }
        Ok(())
    };
    let summaries = to_renew.iter().map(|item| item.summary(now)).collect();
    host_certs.host.change("renew certificates", summaries, work).await
}

/// Returns the lines to add to [`PENDING_RESTARTS_FILE`] when the certificates in `to_renew` are
/// replaced.
pub fn restarts_needed(
    host_certs: &HostCertificates,
    to_renew: &[PlannedRenewal<'_>],
) -> BTreeSet<String> {
    let mut pending_restarts = BTreeSet::new();
    for item in to_renew {
        let component = item.cert_file.used_by();
        pending_restarts.extend(
            component
                .filter(|component| host_certs.runs_control_plane || *component == KUBELET)
                .map(String::from),
        );
        // Apart from the kubelet, only kube-proxy has a certificate that is issued through the API.
        // It reloads the file by itself, so it needs no restart.
        if component != Some(KUBELET) && item.through_api(host_certs).is_none() {
            pending_restarts.insert(item.cert_file.path.clone());
        }
    }
    pending_restarts
}
