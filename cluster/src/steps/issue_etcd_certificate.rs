//! Issuing a worker's etcd client certificate, at kubespray's paths. The key is made on the worker,
//! and the certificate is signed on an etcd member.

use anyhow::{Context, Result, bail, ensure};
use muster_cluster_node::cluster::share_an_authority;
use muster_cluster_node::etcd_consumers;
use muster_cluster_node::settings::Read;
use muster_inventory::HostVars;
use muster_runner::{Host, Stopped};
use muster_tasks::certs::{
    self, Certificate, DAY, Draft, Pair, PairState, client_certificate_error,
};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Module, Permit, Script};

use crate::observe::etcd::Etcd;
use crate::observe::{Snapshot, Worker};

const RENEW_WITHIN_DAYS: i64 = 30;

pub struct ClientCertificate {
    pair: Pair,
    /// The path of the CA's certificate.
    ca: String,
    is_kubespray: bool,
    /// The certificates' folder, if it holds only etcd's files.
    dedicated_folder: Option<String>,
    common_name: String,
    key_bits: u32,
    days: u32,
}

/// The changes that a worker's etcd certificate and the related files need.
pub struct Issuance {
    wanted: ClientCertificate,
    /// Why a new pair is needed, if one is.
    reason: Option<String>,
    needs_ca: bool,
    /// The modules that depend on the certificate files. They are converged once those are in
    /// place.
    consumers: Vec<Box<dyn Module>>,
}

impl ClientCertificate {
    /// Returns the certificate that `worker` should have, or `None` if `muster_etcd_client_certs`
    /// does not select it.
    pub fn wanted(snapshot: &Snapshot<'_>, worker: &Worker) -> Result<Option<Self>> {
        let vars = &worker.vars;
        let is_kubespray = snapshot.cluster.spec.is_kubespray();
        let choice: String = vars.required("muster_etcd_client_certs")?;
        // With a stacked etcd, kubespray gives a worker a certificate and key under the file names
        // that the API server uses for its own.
        let is_stacked = is_kubespray
            && choice == "auto"
            && vars.required::<String>("etcd_deployment_type")? == "kubeadm";
        let selected = match choice.as_str() {
            _ if is_stacked && worker.is_control_plane(snapshot) => false,
            "always" => true,
            "never" => false,
            _ => kubespray_would_issue(vars)?,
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
            vars.name_with_origin("certificates_key_size")
        );
        ensure!(
            days > 0,
            "{} must be at least 1 day",
            vars.name_with_origin("certificates_duration")
        );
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
            dedicated_folder: (!is_stacked).then_some(folder),
            common_name: format!("etcd-node-{}", host.split('.').next().unwrap_or(host)),
            key_bits,
            days,
        }))
    }

    /// Compares the worker's files with the wanted certificate. Returns `None` if nothing needs to
    /// change.
    pub async fn examine(self, worker: &Worker, etcd: &Etcd, now: i64) -> Result<Option<Issuance>> {
        let host = &worker.host;
        let state = self.pair.inspect(&host.target).await?;
        // A worker that is about to join gets openssl during the join.
        ensure!(
            state.has_openssl || worker.is_joining(),
            "it needs openssl for its etcd certificate"
        );
        let probe = r#"field ca; cat "$CA"
            [ ! -e "${CA%.*}-key.pem" ] && [ ! -e "${CA%.*}.key" ] || field ca-key"#;
        let found = host.target.read(Script::new(probe).var("CA", &self.ca)).await?;
        let installed_cas =
            Certificate::all_in(found.bytes("ca").unwrap_or_default()).unwrap_or_default();
        let needs_ca = !etcd.trusted.iter().all(|ca| installed_cas.contains(ca));
        if found.has("ca-key") && !share_an_authority(&installed_cas, &etcd.trusted) {
            bail!("{} and its key are a CA that is not this cluster's", self.ca);
        }
        let reason = self.replacement_reason(&state, etcd, now);
        if reason.is_some() && etcd.signer.is_none() {
            bail!(
                "it needs an etcd certificate, and no healthy member has the key of etcd's CA \
                 beside the CA's certificate"
            );
        }
        // A host with the CA's key is an etcd member. Its CA file is part of etcd's configuration,
        // so it is left alone.
        let needs_ca = needs_ca && !found.has("ca-key");
        let consumers = self.consumers(worker, etcd)?;
        let needs_change = reason.is_some()
            || needs_ca
            || !host.target.differences(&as_refs(&consumers)).await?.is_empty();
        Ok(needs_change.then_some(Issuance { wanted: self, reason, needs_ca, consumers }))
    }

    fn consumers(&self, worker: &Worker, etcd: &Etcd) -> Result<Vec<Box<dyn Module>>> {
        if !self.is_kubespray {
            return Ok(Vec::new());
        }
        let mut modules =
            etcd_consumers::links(worker, [&self.ca, &self.pair.certificate, &self.pair.key])?;
        if let (Some(folder), true) = (&self.dedicated_folder, worker.is_joining()) {
            modules.extend(etcd_consumers::owner_and_trust(worker, folder, &etcd.bundle())?);
        }
        Ok(modules)
    }

    fn replacement_reason(&self, state: &PairState, etcd: &Etcd, now: i64) -> Option<String> {
        let chain = match &state.chain {
            None => return Some("there is none".into()),
            Some(Err(error)) => return Some(error.to_string()),
            Some(Ok(chain)) => chain,
        };
        if let Some(problem) =
            client_certificate_error(chain, state.public_key.as_deref(), &etcd.trusted, now)
        {
            return Some(problem.into());
        }
        let expires = chain.first()?.not_after;
        // Renew only if the new certificate would last at least a day longer. Otherwise, with a CA
        // about to expire or a short duration, every run would replace it for nothing.
        let added_lifetime = etcd
            .signer
            .as_ref()
            .map_or(DAY, |signer| Draft::end(&signer.authority, now, self.days) - expires);
        let days_left = (expires - now) / DAY;
        (days_left < RENEW_WITHIN_DAYS && added_lifetime >= DAY)
            .then(|| format!("it has {days_left} days left"))
    }
}

fn as_refs(modules: &[Box<dyn Module>]) -> Vec<&dyn Module> {
    modules.iter().map(Box::as_ref).collect()
}

fn kubespray_would_issue(vars: &HostVars) -> Result<bool> {
    let var_equals = |name, value| Ok::<_, anyhow::Error>(vars.required::<String>(name)? == value);
    let cilium_needs_none = var_equals("etcd_deployment_type", "kubeadm")?
        && var_equals("cilium_identity_allocation_mode", "crd")?;
    let plugin_needs_it = match vars.required::<String>("kube_network_plugin")?.as_str() {
        "calico" => var_equals("calico_datastore", "etcd")?,
        "cilium" => !cilium_needs_none,
        "flannel" => true,
        _ => vars.or_default("cilium_deploy_additionally")?,
    };
    Ok(plugin_needs_it && var_equals("cert_management", "script")?)
}

pub async fn issue_etcd_certificate(
    issuance: &Issuance,
    host: &Host,
    etcd: &Etcd,
    now: i64,
) -> Result<(), Stopped> {
    let work = async {
        let mut changes = Changes::default();
        if let Some(reason) = &issuance.reason {
            if let Some(permit) = host.run.gate().pass() {
                issue(issuance, host, permit, etcd, now).await?;
            }
            let path = &issuance.wanted.pair.certificate;
            changes.summaries.push(format!("issue {path}, signed on {}: {reason}", etcd.host.name));
        }
        if issuance.needs_ca {
            let ca_file = File::new(&issuance.wanted.ca, etcd.bundle());
            changes.append(host.target.converge(&ca_file).await?);
        }
        changes.append(host.target.converge_all(&as_refs(&issuance.consumers)).await?);
        Ok(((), changes))
    };
    host.task("issue the etcd certificate", work).await
}

async fn issue(
    issuance: &Issuance,
    host: &Host,
    permit: Permit,
    etcd: &Etcd,
    now: i64,
) -> Result<()> {
    let ClientCertificate { pair, common_name, key_bits, days, .. } = &issuance.wanted;
    let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
    let request = pair.request(&host.target, permit, *key_bits).await?;
    let signed = async {
        let draft = Draft::client(&signer.authority, &request.public_key, common_name, now, *days)?;
        certs::sign(&etcd.host.target, permit, &signer.key_path, draft).await
    };
    match signed.await {
        Ok(certificate) => pair.install(&host.target, permit, &certificate.to_pem()).await,
        Err(error) => {
            pair.abandon(&host.target, permit).await?;
            // Flatten the error, so that a lost connection to the signing host is not mistaken
            // for a lost connection to this host.
            bail!("cannot sign on {}: {error:#}", etcd.host.name)
        }
    }
}
