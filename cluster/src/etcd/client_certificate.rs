//! A worker's etcd client certificate, at kubespray's paths.

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::HostVars;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{self, Certificate, DAY, Draft, Pair, PairState, client_fault};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Module, Permit, Script};

use super::{Etcd, consumers};
use crate::cluster::share_an_authority;
use crate::node::Worker;
use crate::settings::Read;
use crate::site::Site;

const RENEW_WITHIN_DAYS: i64 = 30;

pub struct ClientCertificate {
    pair: Pair,
    /// The path of the CA's certificate.
    ca: String,
    is_kubespray: bool,
    /// Of a folder that is etcd's alone.
    own_folder: Option<String>,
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
    /// To be converged once the files are in place.
    consumers: Vec<Box<dyn Module>>,
}

impl ClientCertificate {
    /// `None` for a worker that `muster_etcd_client_certs` does not select.
    pub fn wanted(site: &Site<'_>, worker: &Worker) -> Result<Option<Self>> {
        let vars = &worker.vars;
        let is_kubespray = site.cluster.is_kubespray();
        let choice: String = vars.required("muster_etcd_client_certs")?;
        // There kubespray gives a worker a pair under the API server's own file names.
        let is_stacked = is_kubespray
            && choice == "auto"
            && vars.required::<String>("etcd_deployment_type")? == "kubeadm";
        let selected = match choice.as_str() {
            _ if is_stacked && worker.is_control_plane(site) => false,
            "always" => true,
            "never" => false,
            _ => kubespray_gives_one(vars)?,
        };
        if !selected {
            return Ok(None);
        }
        let host = vars.name();
        let folder = vars.absolute_path("etcd_cert_dir")?;
        ensure!(!host.contains('/'), "the host's name cannot be part of a file name");
        let key_bits = vars.required("certificates_key_size")?;
        let days = vars.required("certificates_duration")?;
        ensure!(
            (2048..=8192).contains(&key_bits),
            "{} must be from 2048 to 8192",
            vars.place("certificates_key_size")
        );
        ensure!(days > 0, "{} must be at least 1 day", vars.place("certificates_duration"));
        let (certificate, key, ca) = if is_stacked {
            let folder = vars.absolute_path("kube_cert_dir")?;
            let stem = format!("{folder}/apiserver-etcd-client");
            (format!("{stem}.crt"), format!("{stem}.key"), format!("{folder}/etcd/ca.crt"))
        } else {
            (
                format!("{folder}/node-{host}.pem"),
                format!("{folder}/node-{host}-key.pem"),
                format!("{folder}/ca.pem"),
            )
        };
        Ok(Some(Self {
            pair: Pair { certificate, key },
            ca,
            is_kubespray,
            own_folder: (!is_stacked).then_some(folder),
            common_name: format!("etcd-node-{}", host.split('.').next().unwrap_or(host)),
            key_bits,
            days,
        }))
    }

    /// `None` if all is well.
    pub async fn examine(self, worker: &Worker, etcd: &Etcd, now: i64) -> Result<Option<Issuance>> {
        let host = &worker.host;
        let state = self.pair.inspect(&host.target).await?;
        // A worker that is about to join gets it then.
        ensure!(
            state.has_openssl || worker.is_joining(),
            "it needs openssl for its etcd certificate"
        );
        let probe = r#"field ca; cat "$CA"; [ ! -e "${CA%.*}-key.pem" ] && [ ! -e "${CA%.*}.key" ] || field ca-key"#;
        let found = host.target.read(Script::new(probe).var("CA", &self.ca)).await?;
        let held = Certificate::all_in(found.bytes("ca").unwrap_or_default()).unwrap_or_default();
        let needs_ca = !etcd.trusted.iter().all(|ca| held.contains(ca));
        if found.has("ca-key") && !share_an_authority(&held, &etcd.trusted) {
            bail!("{} and its key are a CA that is not this cluster's", self.ca);
        }
        let reason = self.why_replace(&state, etcd, now);
        if reason.is_some() && etcd.signer.is_none() {
            bail!(
                "it needs an etcd certificate, and no healthy member has the key of etcd's CA beside the CA's certificate"
            );
        }
        // A host with the CA's key is a member, whose copy is etcd's own configuration.
        let needs_ca = needs_ca && !found.has("ca-key");
        let consumers = self.consumers(worker, etcd)?;
        let is_due = reason.is_some()
            || needs_ca
            || !host.target.differences(&borrowed(&consumers)).await?.is_empty();
        Ok(is_due.then_some(Issuance { wanted: self, reason, needs_ca, consumers }))
    }

    fn consumers(&self, worker: &Worker, etcd: &Etcd) -> Result<Vec<Box<dyn Module>>> {
        if !self.is_kubespray {
            return Ok(Vec::new());
        }
        let mut modules =
            consumers::links(worker, [&self.ca, &self.pair.certificate, &self.pair.key])?;
        if let (Some(folder), true) = (&self.own_folder, worker.is_joining()) {
            modules.extend(consumers::customs(worker, folder, &etcd.bundle())?);
        }
        Ok(modules)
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

fn borrowed(modules: &[Box<dyn Module>]) -> Vec<&dyn Module> {
    modules.iter().map(Box::as_ref).collect()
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
                changes.append(
                    host.target.converge(&File::new(&self.wanted.ca, etcd.bundle())).await?,
                );
            }
            changes.append(host.target.converge_all(&borrowed(&self.consumers)).await?);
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
