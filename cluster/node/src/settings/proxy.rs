//! `http_proxy`, `https_proxy` and `no_proxy`.

use anyhow::{Result, ensure};
use muster_cluster_api::is_exempt_from_proxy;
use muster_inventory::HostVars;
use url::Url;

use super::variables::Read;
use crate::view::ClusterView;

#[derive(Default)]
pub struct Proxy {
    pub http: Option<String>,
    pub https: Option<String>,
    pub bypass: String,
}

impl Proxy {
    pub fn read(vars: &HostVars, view: &dyn ClusterView) -> Result<Self> {
        let checked = |name| vars.parsed(name, check_proxy_value);
        let http = checked("http_proxy")?;
        let https = checked("https_proxy")?;
        if http.is_none() && https.is_none() {
            return Ok(Self::default());
        }
        let bypass = match checked("no_proxy")? {
            Some(configured) => configured,
            None => default_bypass(vars, view, checked("additional_no_proxy")?)?,
        };
        Ok(Self { http, https, bypass })
    }

    pub fn is_set(&self) -> bool {
        self.http.is_some() || self.https.is_some()
    }

    /// The variables that name the proxy, each with where it is set. `None` if there is no proxy.
    pub fn origin(&self, vars: &HostVars) -> Option<String> {
        let variables = [("https_proxy", &self.https), ("http_proxy", &self.http)];
        let set = variables.into_iter().filter(|(_, url)| url.is_some());
        let names: Vec<_> = set.map(|(name, _)| vars.name_with_origin(name)).collect();
        self.is_set().then(|| names.join(" and "))
    }

    /// The proxy that containerd would use for `url`.
    pub fn for_url(&self, url: &Url) -> Option<&str> {
        let proxy = if url.scheme() == "https" { &self.https } else { &self.http };
        proxy.as_deref().filter(|_| !is_exempt_from_proxy(url, &self.bypass))
    }

    pub fn has_password(&self) -> bool {
        self.http.iter().chain(&self.https).any(|url| url.contains('@'))
    }

    /// The proxy's environment variables. Their names are in lower case, which every program reads.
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

fn check_proxy_value(text: &str) -> Result<String> {
    let text = text.replace(", ", ",");
    ensure!(
        !text.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\\')),
        "it must not hold spaces, quotes or backslashes; percent-encode them"
    );
    Ok(text)
}

/// The default `no_proxy`. It lists the cluster's hosts only if kubespray built the cluster, to
/// match the `no_proxy` of the other workers.
fn default_bypass(
    vars: &HostVars,
    view: &dyn ClusterView,
    additional: Option<String>,
) -> Result<String> {
    let networking = &view.spec().kubeadm.networking;
    let domain = networking.dns_domain.as_deref().unwrap_or("cluster.local");
    let mut entries = vec![view.spec().endpoint.host_str().unwrap_or_default().to_owned()];
    if view.spec().is_kubespray() {
        let balancer: serde_json::Value = vars.or_default("loadbalancer_apiserver")?;
        entries.extend(balancer["address"].as_str().map(str::to_owned));

        let includes_workers = !vars.or_default::<bool>("no_proxy_exclude_workers")?;
        let is_named = |name| {
            includes_workers
                || view.control_plane_hosts().contains(name)
                || view.etcd_hosts().contains(name)
        };
        for host in view.host_addresses().iter().filter(|host| is_named(&host.name)) {
            entries.extend(host.address.map(|address| address.to_string()));
            let short = host.name.split('.').next().unwrap_or_default();
            entries.extend(
                [&host.name, short]
                    .into_iter()
                    .flat_map(|name| [name.to_owned(), format!("{name}.{domain}")]),
            );
        }
    }
    entries.extend(additional);
    entries.extend(vars.or_default::<Vec<String>>("additional_no_proxy_list")?);
    let fixed =
        ["127.0.0.1", "localhost", &networking.service_subnet, &networking.pod_subnet, "svc"];
    entries.extend(fixed.map(str::to_owned).into_iter().chain([format!("svc.{domain}")]));
    let entries: indexmap::IndexSet<_> =
        entries.into_iter().filter(|entry| !entry.is_empty()).collect();
    check_proxy_value(&Vec::from_iter(entries).join(","))
}
