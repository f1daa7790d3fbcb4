//! A member's two certificates, which the etcd for events uses too.

use std::net::IpAddr;

use anyhow::{Context, Result};
use indexmap::IndexSet;
use muster_cluster_node::settings::{Read, alternative_names};
use muster_runner::Host;
use muster_tasks::certs::{self, Certificate, Draft, Pair, client_certificate_error};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Permit};

use crate::observe::Snapshot;
use crate::observe::etcd::Etcd;

pub struct MemberCertificates {
    folder: String,
    names: IndexSet<String>,
    key_bits: u32,
    days: u32,
}

/// How far the host has got in joining etcd.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The host is not a member. Any certificate that it has is left over from earlier use, and is
    /// replaced.
    NotMember,
    Joining,
    Joined,
}

impl MemberCertificates {
    pub fn read(
        snapshot: &Snapshot<'_>,
        host: &Host,
        folder: String,
        addresses: &[String],
    ) -> Result<Self> {
        let vars = snapshot.vars(&host.name)?;
        let domain = snapshot.cluster.spec.kubeadm.networking.dns_domain.as_deref();
        let host_names = [&host.name, "localhost", "127.0.0.1", "::1"].map(String::from);
        let extra_names = alternative_names(&vars, domain.unwrap_or("cluster.local"))?;
        let names =
            addresses.iter().cloned().chain(host_names).chain(extra_names).map(canonical).collect();
        Ok(Self {
            folder,
            names,
            key_bits: vars.required("certificates_key_size")?,
            days: vars.required("certificates_duration")?,
        })
    }

    pub async fn converge(
        &self,
        host: &Host,
        etcd: &Etcd,
        stage: Stage,
        now: i64,
    ) -> Result<Changes> {
        let mut changes = Changes::default();
        for kind in ["member", "admin"] {
            let stem = format!("{}/{kind}-{}", self.folder, host.name);
            let pair = Pair { certificate: format!("{stem}.pem"), key: format!("{stem}-key.pem") };
            let state = pair.inspect(&host.target).await?;
            let key = state.public_key.as_deref();
            let valid = state
                .chain
                .and_then(Result::ok)
                .filter(|chain| client_certificate_error(chain, key, &etcd.trusted, now).is_none())
                .and_then(|chain| chain.into_iter().next());
            let summary = match valid {
                Some(old) if stage != Stage::NotMember => {
                    self.add_names(host, etcd, &pair, &old, now).await?
                }
                // A joined member with no valid certificate here must be using other files, so none
                // is issued.
                _ if stage == Stage::Joined => None,
                _ => {
                    if let Some(permit) = host.run.gate().pass() {
                        let request = pair.request(&host.target, permit, self.key_bits).await?;
                        let subject = Subject {
                            public_key: &request.public_key,
                            common_name: &format!("etcd-{kind}-{}", host.name),
                            names: &Vec::from_iter(self.names.clone()),
                        };
                        let pem = self.sign(permit, etcd, subject, now).await?;
                        pair.install(&host.target, permit, &pem).await?;
                    }
                    Some(format!("issue {}, signed on {}", pair.certificate, etcd.host.name))
                }
            };
            changes.summaries.extend(summary);
        }
        Ok(changes)
    }

    /// Signs the certificate again with the names that it lacks. The key is kept, because a running
    /// etcd reads both files for each connection.
    async fn add_names(
        &self,
        host: &Host,
        etcd: &Etcd,
        pair: &Pair,
        old: &Certificate,
        now: i64,
    ) -> Result<Option<String>> {
        let present = old.alternative_names();
        let missing: Vec<_> =
            self.names.iter().filter(|name| !present.contains(name)).cloned().collect();
        if missing.is_empty() {
            return Ok(None);
        }
        let summary = format!("add {} to {}", missing.join(", "), pair.certificate);
        if let Some(permit) = host.run.gate().pass() {
            let subject = Subject {
                public_key: &old.public_key,
                common_name: &old.common_name,
                names: &[present, missing].concat(),
            };
            let pem = self.sign(permit, etcd, subject, now).await?;
            host.target.converge(&File::edit(&pair.certificate, |_| Ok(Some(pem.clone())))).await?;
        }
        Ok(Some(summary))
    }

    async fn sign(
        &self,
        permit: Permit,
        etcd: &Etcd,
        subject: Subject<'_>,
        now: i64,
    ) -> Result<String> {
        let signer = etcd.signer.as_ref().context("no member has the key of etcd's CA")?;
        let Subject { public_key, common_name, names } = subject;
        let draft = Draft::peer(&signer.authority, public_key, common_name, names, now, self.days)?;
        Ok(certs::sign(&etcd.host.target, permit, &signer.key_path, draft).await?.to_pem())
    }
}

struct Subject<'a> {
    public_key: &'a [u8],
    common_name: &'a str,
    names: &'a [String],
}

/// Normalises an IP address, because an IPv6 address has several spellings. Other names are
/// unchanged.
fn canonical(name: String) -> String {
    name.parse::<IpAddr>().map_or(name, |address| address.to_string())
}
