//! `http_proxy`, `https_proxy` and `no_proxy`.

use anyhow::{Result, ensure};
use muster_inventory::HostVars;

use super::Read;
use crate::cluster::Cluster;

#[derive(Default)]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    pub bypass: String,
}

impl Proxy {
    pub fn read(vars: &HostVars, cluster: &Cluster) -> Result<Self> {
        let checked = |name| vars.parsed(name, one_word);
        let (http, https) = (checked("http_proxy")?, checked("https_proxy")?);
        if http.is_none() && https.is_none() {
            return Ok(Self::default());
        }
        let bypass = match checked("no_proxy")? {
            Some(stated) => stated,
            None => default_bypass(cluster, checked("additional_no_proxy")?),
        };
        Ok(Self { http, https, bypass })
    }

    pub fn is_set(&self) -> bool {
        self.http.is_some() || self.https.is_some()
    }

    pub fn has_password(&self) -> bool {
        self.http.iter().chain(&self.https).any(|url| url.contains('@'))
    }

    /// In lower case, which every program reads.
    pub fn env(&self) -> Vec<(String, String)> {
        let bypass = Some(self.bypass.clone()).filter(|_| self.is_set());
        [
            ("http_proxy", self.http.clone()),
            ("https_proxy", self.https.clone()),
            ("no_proxy", bypass),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
    }
}

fn one_word(text: &str) -> Result<String> {
    let text = text.replace(", ", ",");
    ensure!(
        !text.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\\')),
        "it must not hold spaces, quotes or backslashes; percent-encode them"
    );
    Ok(text)
}

/// Unlike kubespray's, this names no workers, so adding one leaves the others' settings right.
fn default_bypass(cluster: &Cluster, additional: Option<String>) -> String {
    let networking = &cluster.kubeadm.networking;
    let services = format!("svc.{}", networking.dns_domain.as_deref().unwrap_or("cluster.local"));
    let entries = [
        cluster.endpoint.host_str().unwrap_or_default(),
        additional.as_deref().unwrap_or_default(),
        "127.0.0.1,localhost",
        &networking.service_subnet,
        &networking.pod_subnet,
        "svc",
        &services,
    ];
    entries.into_iter().filter(|entry| !entry.is_empty()).collect::<Vec<_>>().join(",")
}
