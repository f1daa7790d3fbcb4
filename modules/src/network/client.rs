//! What a host has for HTTP requests: `curl`, proxies, a `.netrc` and CA certificates.

use anyhow::Result;
use muster_tasks::Fields;
use url::Url;

use crate::Call;

pub(super) struct HostClient {
    found: Fields,
    uses_proxy: bool,
}

impl HostClient {
    pub async fn detect(call: &Call<'_>, url: &Url, uses_proxy: bool) -> Result<Self> {
        let script = call.script(include_str!("client.sh")).args([url.host_str().unwrap_or("-")]);
        Ok(Self { found: call.probe(script).await?, uses_proxy })
    }

    pub fn has_curl(&self) -> bool {
        self.found.has("curl")
    }

    /// The value of `NETRC`.
    pub fn netrc(&self) -> Option<String> {
        self.found.filled("NETRC")
    }

    /// Whether `.netrc` may have a login for the first server.
    pub fn has_netrc_entry(&self) -> bool {
        self.found.has("in_netrc")
    }

    /// The path of the host's CA bundle.
    pub fn ca_bundle(&self) -> Option<String> {
        self.found.filled("ca_bundle")
    }

    /// The proxy for `url`, by Python's rules and not curl's: `HTTP_PROXY` counts, `all_proxy` does
    /// not, and `no_proxy` may name a port but not a network.
    pub fn proxy(&self, url: &Url) -> Option<String> {
        let is_exempt = self.variable("no_proxy").is_some_and(|list| is_exempt(url, &list));
        self.variable(&format!("{}_proxy", url.scheme())).filter(|_| self.uses_proxy && !is_exempt)
    }

    /// A proxy variable of the host. The lower-case name takes precedence if it is set, even to an
    /// empty value.
    fn variable(&self, name: &str) -> Option<String> {
        let name = if self.found.has(name) { name.into() } else { name.to_uppercase() };
        self.found.filled(&name)
    }
}

fn is_exempt(url: &Url, list: &str) -> bool {
    let host = url.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    let covers = |entry: &str| {
        let entry = entry.trim().trim_start_matches('.').to_lowercase();
        let is_match = |name: &&str| *name == entry || name.ends_with(&format!(".{entry}"));
        !entry.is_empty() && [host, &with_port].iter().any(is_match)
    };
    list == "*" || list.split(',').any(covers)
}
