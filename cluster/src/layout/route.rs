//! How a worker reaches the API server.

use std::net::IpAddr;

use muster_tasks::modules::Guarded;
use url::Url;

use super::kubespray::ApiProxy;

pub struct Route {
    /// The API server URLs that a join may use, the likeliest first.
    pub api_urls: Vec<Url>,
    /// The URL that the kubelet uses after the join. `None` means the URL that it joined through.
    pub server: Option<Url>,
    pub(super) proxy: Option<ApiProxy>,
    /// A load balancer's name that `/etc/hosts` is to resolve, and its address.
    pub(super) balancer: Option<(String, IpAddr)>,
}

impl Route {
    pub(super) fn for_endpoint(endpoint: Url) -> Self {
        Self { api_urls: vec![endpoint], server: None, proxy: None, balancer: None }
    }

    /// `hosts_entry` is a host name in `api_urls` that only `/etc/hosts` will resolve, with its
    /// address.
    pub fn for_urls(api_urls: Vec<Url>, hosts_entry: Option<(String, IpAddr)>) -> Self {
        Self { api_urls, server: None, proxy: None, balancer: hosts_entry }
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
        self.server.as_ref().filter(|server| self.proxy.is_some() && is_local(server))
    }
}

pub fn is_local(server: &Url) -> bool {
    matches!(server.host_str(), Some("localhost" | "127.0.0.1"))
}

/// Points the kubelet's kubeconfig at `server`. The file is edited on the host, because it may hold
/// the kubelet's key.
pub fn kubelet_server(server: &Url) -> Guarded {
    let server = server.as_str().trim_end_matches('/');
    Guarded::new(
        format!("point /etc/kubernetes/kubelet.conf at {server}"),
        r#"[ "$(sed -n 's/^ *server: *//p' /etc/kubernetes/kubelet.conf)" = "$1" ] || field due"#,
        r#"sed -i "s|^\( *server:\).*|\1 $1|" /etc/kubernetes/kubelet.conf"#,
        &[server],
    )
}
