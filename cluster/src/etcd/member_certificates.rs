//! A member's two certificates, which the etcd for events uses too.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use indexmap::IndexSet;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::certs::{self, Certificate, Draft, Pair, client_fault};
use muster_tasks::modules::File;
use muster_tasks::{Changes, Permit};

use super::Etcd;
use crate::settings::Read;
use crate::site::Site;

pub struct MemberCertificates {
    folder: String,
    names: IndexSet<String>,
    key_bits: u32,
    days: u32,
}

/// How far the host has come.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// A certificate that it has is from some other life, and is replaced.
    NoMember,
    Joining,
    Joined,
}

impl MemberCertificates {
    pub fn read(
        site: &Site<'_>,
        host: &Host,
        folder: String,
        addresses: &[String],
    ) -> Result<Self> {
        let vars = site.vars(&host.name)?;
        let domain = site.cluster.kubeadm.networking.dns_domain.as_deref();
        let own = [&host.name, "localhost", "127.0.0.1", "::1"].map(String::from);
        let more = alternative_names(&vars, domain.unwrap_or("cluster.local"))?;
        let names = addresses.iter().cloned().chain(own).chain(more).map(canonical).collect();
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
            let good = state
                .chain
                .and_then(Result::ok)
                .filter(|chain| client_fault(chain, key, &etcd.trusted, now).is_none())
                .and_then(|chain| chain.into_iter().next());
            let summary = match good {
                Some(old) if stage != Stage::NoMember => {
                    self.add_names(host, etcd, &pair, &old, now).await?
                }
                // It runs with other files than these.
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

    /// The key stays, since a running etcd reads both files for each connection.
    async fn add_names(
        &self,
        host: &Host,
        etcd: &Etcd,
        pair: &Pair,
        old: &Certificate,
        now: i64,
    ) -> Result<Option<String>> {
        let present = old.alternative_names();
        let lacking: Vec<_> =
            self.names.iter().filter(|name| !present.contains(name)).cloned().collect();
        if lacking.is_empty() {
            return Ok(None);
        }
        let summary = format!("add {} to {}", lacking.join(", "), pair.certificate);
        if let Some(permit) = host.run.gate().pass() {
            let subject = Subject {
                public_key: &old.public_key,
                common_name: &old.common_name,
                names: &[present, lacking].concat(),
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

/// An IPv6 address has several spellings.
fn canonical(name: String) -> String {
    name.parse::<IpAddr>().map_or(name, |address| address.to_string())
}

/// `etcd_cert_alt_names` and `etcd_cert_alt_ips`, with kubespray's defaults.
fn alternative_names(vars: &HostVars, cluster_domain: &str) -> Result<Vec<String>> {
    let domain = vars.filled("dns_domain")?.unwrap_or_else(|| cluster_domain.to_owned());
    let service = format!("etcd.kube-system.svc.{domain}");
    let defaults = [&service, "etcd.kube-system.svc", "etcd.kube-system", "etcd"].map(String::from);
    let mut names =
        vars.get::<Vec<String>>("etcd_cert_alt_names")?.unwrap_or_else(|| defaults.into());
    for name in &names {
        ensure!(
            !name.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "*._-".contains(c)),
            "{}: '{name}' is not a DNS name",
            vars.place("etcd_cert_alt_names")
        );
    }
    for address in vars.or_default::<Vec<String>>("etcd_cert_alt_ips")? {
        ensure!(
            address.parse::<IpAddr>().is_ok(),
            "{}: '{address}' is not an IP address",
            vars.place("etcd_cert_alt_ips")
        );
        names.push(address);
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::vars;

    #[test]
    fn the_inventory_s_names_replace_kubespray_s_defaults() {
        let names = |stated| alternative_names(&vars(stated), "k.example");
        assert_eq!(
            names(json!({})).unwrap(),
            ["etcd.kube-system.svc.k.example", "etcd.kube-system.svc", "etcd.kube-system", "etcd"]
        );
        let stated =
            json!({ "etcd_cert_alt_names": ["*.db.example"], "etcd_cert_alt_ips": ["fd00::9"] });
        assert_eq!(names(stated).unwrap(), ["*.db.example", "fd00::9"]);
        let error = names(json!({ "etcd_cert_alt_ips": ["db"] })).unwrap_err().to_string();
        assert!(error.contains("etcd_cert_alt_ips") && error.contains("'db' is not an IP address"));
    }
}
