//! A worker's etcd client certificate, at kubespray's paths.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::HostVars;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{self, Certificate, DAY, Draft, Pair, PairState, client_fault};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Permit, Script};

use super::Etcd;
use crate::cluster::share_an_authority;
use crate::settings::Read;

const RENEW_WITHIN_DAYS: i64 = 30;

pub struct ClientCertificate {
    pair: Pair,
    folder: String,
    common_name: String,
    key_bits: u32,
    days: u32,
}

/// What a worker lacks.
pub struct Issuance {
    wanted: ClientCertificate,
    /// Why a new pair is needed, if one is.
    reason: Option<String>,
    needs_ca: bool,
}

impl ClientCertificate {
    /// `None` for a worker that `muster_etcd_client_certs` does not select.
    pub fn wanted(vars: &HostVars) -> Result<Option<Self>> {
        let selected = match vars.required::<String>("muster_etcd_client_certs")?.as_str() {
            "always" => true,
            "never" => false,
            _ => kubespray_gives_one(vars)?,
        };
        if !selected {
            return Ok(None);
        }
        let (host, folder) = (vars.name(), vars.absolute_path("etcd_cert_dir")?);
        ensure!(!host.contains('/'), "the host's name cannot be part of a file name");
        let (key_bits, days) =
            (vars.required("certificates_key_size")?, vars.required("certificates_duration")?);
        ensure!(
            (2048..=8192).contains(&key_bits),
            "{} must be from 2048 to 8192",
            vars.place("certificates_key_size")
        );
        ensure!(days > 0, "{} must be at least 1 day", vars.place("certificates_duration"));
        Ok(Some(Self {
            pair: Pair {
                certificate: format!("{folder}/node-{host}.pem"),
                key: format!("{folder}/node-{host}-key.pem"),
            },
            folder,
            common_name: format!("etcd-node-{}", host.split('.').next().unwrap_or(host)),
            key_bits,
            days,
        }))
    }

    /// `None` if all is well. `will_get_openssl` says that the host is about to be prepared.
    pub async fn examine(
        self,
        host: &Host,
        etcd: &Etcd,
        now: i64,
        will_get_openssl: bool,
    ) -> Result<Option<Issuance>> {
        let state = self.pair.inspect(&host.target).await?;
        ensure!(state.has_openssl || will_get_openssl, "it needs openssl for its etcd certificate");
        let probe =
            r#"field ca; cat "$FOLDER/ca.pem"; [ ! -e "$FOLDER/ca-key.pem" ] || field ca-key"#;
        let found = host.target.read(Script::new(probe).var("FOLDER", &self.folder)).await?;
        let held = Certificate::all_in(found.bytes("ca").unwrap_or_default()).unwrap_or_default();
        let needs_ca = !etcd.trusted.iter().all(|ca| held.contains(ca));
        if found.has("ca-key") && !share_an_authority(&held, &etcd.trusted) {
            bail!("{}/ca-key.pem is the key of a CA that is not this cluster's", self.folder);
        }
        let reason = self.why_replace(&state, etcd, now);
        if reason.is_some() && etcd.signer.is_none() {
            bail!(
                "it needs an etcd certificate, and no healthy member has the key of etcd's CA beside the CA's certificate"
            );
        }
        // A host with the CA's key is a member, whose copy is etcd's own configuration.
        let needs_ca = needs_ca && !found.has("ca-key");
        Ok((reason.is_some() || needs_ca).then_some(Issuance { wanted: self, reason, needs_ca }))
    }

    fn why_replace(&self, state: &PairState, etcd: &Etcd, now: i64) -> Option<String> {
        let chain = match &state.chain {
            None => return Some("there is none".into()),
            Some(Err(error)) => return Some(error.to_string()),
            Some(Ok(chain)) => chain,
        };
        if let Some(fault) = client_fault(chain, state.public_key.as_deref(), &etcd.trusted, now) {
            return Some(fault.into());
        }
        let ends = chain.first()?.not_after;
        // With a CA about to end, or a short duration, every run would replace it to no purpose.
        let gain = etcd
            .signer
            .as_ref()
            .map_or(DAY, |signer| Draft::end(&signer.authority, now, self.days) - ends);
        let days_left = (ends - now) / DAY;
        (days_left < RENEW_WITHIN_DAYS && gain >= DAY)
            .then(|| format!("it has {days_left} days left"))
    }
}

fn kubespray_gives_one(vars: &HostVars) -> Result<bool> {
    let is = |name, value| Ok::<_, anyhow::Error>(vars.required::<String>(name)? == value);
    let cilium_needs_none =
        is("etcd_deployment_type", "kubeadm")? && is("cilium_identity_allocation_mode", "crd")?;
    let by_plugin = match vars.required::<String>("kube_network_plugin")?.as_str() {
        "calico" => is("calico_datastore", "etcd")?,
        "cilium" => !cilium_needs_none,
        "flannel" => true,
        _ => vars.or_default("cilium_deploy_additionally")?,
    };
    Ok(by_plugin && is("cert_management", "script")?)
}

impl Issuance {
    pub async fn carry_out(&self, host: &Host, etcd: &Etcd, now: i64) -> Result<(), Stopped> {
        let work = async {
            let mut changes = Changes::default();
            if let Some(reason) = &self.reason {
                if let Some(permit) = host.run.gate().pass() {
                    self.issue(host, permit, etcd, now).await?;
                }
                let path = &self.wanted.pair.certificate;
                changes
                    .summaries
                    .push(format!("issue {path}, signed on {}: {reason}", etcd.host.name));
            }
            if self.needs_ca {
                let bundle: String = etcd.trusted.iter().map(Certificate::to_pem).collect();
                let file = File::new(format!("{}/ca.pem", self.wanted.folder), bundle);
                changes.append(host.target.converge(&file).await?);
            }
            Ok(((), changes))
        };
        host.task("issue the etcd certificate", work).await
    }

    async fn issue(&self, host: &Host, permit: Permit, etcd: &Etcd, now: i64) -> Result<()> {
        let ClientCertificate { pair, common_name, key_bits, days, .. } = &self.wanted;
        let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
        let request = pair.request(&host.target, permit, *key_bits).await?;
        let signed = async {
            let draft =
                Draft::client(&signer.authority, &request.public_key, common_name, now, *days)?;
            certs::sign(&etcd.host.target, permit, &signer.key_path, draft).await
        };
        match signed.await {
            Ok(certificate) => pair.install(&host.target, permit, &certificate.to_pem()).await,
            Err(error) => {
                pair.abandon(&host.target, permit).await?;
                // Flattened, so that the signer's lost connection is not taken for this host's.
                bail!("cannot sign on {}: {error:#}", etcd.host.name)
            }
        }
    }
}
