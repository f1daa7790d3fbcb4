//! How a worker reaches the API server.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use muster_inventory::HostVars;
use muster_tasks::modules::Guarded;
use url::Url;

use crate::cluster::ClusterSpec;
use crate::direct::ClusterFacts;
use crate::settings::Read;
use crate::urls::without_last_slash;

pub struct Route {
    /// The API server URLs that a join may use, the likeliest first. A control-plane host has none.
    pub api_urls: Vec<Url>,
    /// The URL that the kubelet uses after the join. `None` means the URL that it joined through.
    pub server: Option<Url>,
    pub(super) has_proxy: bool,
    /// A load balancer's name that `/etc/hosts` is to resolve, and its address.
    pub(super) balancer: Option<(String, IpAddr)>,
}

impl Route {
    pub(super) fn for_endpoint(endpoint: Url) -> Self {
        Self { api_urls: vec![endpoint], server: None, has_proxy: false, balancer: None }
    }

    /// `hosts_entry` is a host name in `api_urls` that only `/etc/hosts` will resolve, with its
    /// address.
    fn for_urls(api_urls: Vec<Url>, hosts_entry: Option<(String, IpAddr)>) -> Self {
        Self { api_urls, server: None, has_proxy: false, balancer: hosts_entry }
    }

    /// Returns `api_url` with the load balancer's address in place of its name, so that a host can
    /// connect before its `/etc/hosts` has been changed.
    pub fn with_resolved_host(&self, api_url: &Url) -> Url {
        let mut api_url = api_url.clone();
        if let Some((_, address)) = self
            .balancer
            .as_ref()
            .filter(|(name, _)| api_url.host_str() == Some(&name.to_lowercase()))
        {
            // This fails only for a URL that cannot have a host.
            api_url.set_ip_host(*address).ok();
        }
        api_url
    }

    /// The local proxy's address, if the kubelet is to use it.
    pub fn local_proxy_url(&self) -> Option<&Url> {
        self.server.as_ref().filter(|server| self.has_proxy && is_local(server))
    }
}

pub fn is_local(server: &Url) -> bool {
    matches!(server.host_str(), Some("localhost" | "127.0.0.1"))
}

/// Points the kubelet's kubeconfig at `server`. The file is edited on the host, because it may hold
/// the kubelet's key.
pub fn kubelet_server(server: &Url) -> Guarded {
    let server = without_last_slash(server);
    Guarded::new(
        format!("point /etc/kubernetes/kubelet.conf at {server}"),
        r#"[ "$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf)" = "$1" ] || field due"#,
        r#"sed -i "s|^\( *server:\).*|\1 $1|" /etc/kubernetes/kubelet.conf"#,
        &[server],
    )
}

/// Returns the route of a worker that joins without kubeadm. The URL in the administrator's
/// kubeconfig comes first, because the source node's may be private and may change.
pub fn direct_route(facts: &ClusterFacts, cluster: &ClusterSpec, vars: &HostVars) -> Result<Route> {
    let https = |text: &str| {
        let url: Url = text.parse().context("it is not a URL")?;
        ensure!(url.scheme() == "https", "it must begin with https://");
        Ok(url)
    };
    let source_node = facts.source_node.as_ref();
    let mut api_urls = Vec::from_iter(vars.parsed("muster_api_server", https)?);
    if api_urls.is_empty() {
        api_urls.push(cluster.endpoint.clone());
        api_urls.extend(source_node.and_then(|source_node| source_node.server.clone()));
        api_urls.retain(|api_url| !is_local(api_url));
        api_urls.dedup();
    }
    ensure!(
        !api_urls.is_empty(),
        "the kubeconfig reaches the API server on this machine's loopback; give its address as \
         muster_api_server"
    );
    let hosts_entry = source_node.and_then(|source_node| {
        Some((
            source_node.server.as_ref()?.host_str()?.to_owned(),
            *source_node.server_addresses.first()?,
        ))
    });
    Ok(Route::for_urls(api_urls, hosts_entry))
}
