//! The proxy between this machine and an API server, chosen as kubectl chooses it.
//!
//! kube's own proxy support lets `NO_PROXY` overrule `proxy-url`, and has no SOCKS passwords.

mod no_proxy;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use kube::client::ConfigExt;
use muster_runner::Duplex;
use percent_encoding::percent_decode_str;
use tower::ServiceExt;
use url::Url;

pub use self::no_proxy::is_exempt as is_exempt_from_proxy;

/// A proxy server. It does not derive `Debug`, because it may hold a password.
pub struct Proxy {
    /// The proxy's scheme, host and port.
    address: Uri,
    /// A user and a password.
    login: Option<(String, String)>,
    /// The name of the setting that the proxy came from, for error messages.
    source: &'static str,
}

impl Proxy {
    /// Chooses the proxy for `server`, if any. The kubeconfig's `proxy_url` takes precedence over
    /// the environment, including `NO_PROXY`.
    pub fn choose(
        server: &Url,
        proxy_url: Option<&str>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        if let Some(text) = proxy_url.filter(|text| !text.is_empty()) {
            return Self::parse(text, "proxy-url").map(Some);
        }
        let first_set = |names: [&'static str; 2]| {
            let value = |name| environment(name).filter(|value| !value.is_empty());
            names.into_iter().find_map(|name| Some((name, value(name)?)))
        };
        let (_, exemptions) = first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default();
        if no_proxy::is_exempt(server, &exemptions) {
            return Ok(None);
        }
        let names = match server.scheme() {
            "http" => ["HTTP_PROXY", "http_proxy"],
            _ => ["HTTPS_PROXY", "https_proxy"],
        };
        first_set(names).map(|(name, text)| Self::parse(&text, name)).transpose()
    }

    /// Parses a proxy's URL. Errors never quote `text`, because it may hold a password.
    fn parse(text: &str, source: &'static str) -> Result<Self> {
        const SOCKS_PORT: u16 = 1080;
        let with_scheme = if text.contains("://") { text.into() } else { format!("http://{text}") };
        let malformed = || format!("{source} is not a proxy's URL");
        let url = Url::parse(&with_scheme).with_context(malformed)?;
        let scheme = url.scheme();
        ensure!(
            ["http", "https", "socks5", "socks5h"].contains(&scheme),
            "{source} must be an http, https or socks5 URL"
        );
        let host = url.host_str().with_context(malformed)?;
        let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let has_login = !url.username().is_empty() || url.password().is_some();
        Ok(Self {
            address: format!("{scheme}://{host}:{port}").parse().with_context(malformed)?,
            login: has_login
                .then(|| (decode(url.username()), decode(url.password().unwrap_or("")))),
            source,
        })
    }

    /// Opens a stream to `server` through the proxy. As in kubectl, an https proxy's certificate is
    /// verified with the kubeconfig's CA.
    pub async fn connect(&self, server: Uri, config: &kube::Config) -> Result<Box<dyn Duplex>> {
        let stream = match self.address.scheme_str() {
            Some("http" | "https") => self.connect_by_http(server, config).await,
            _ => self.connect_by_socks(server).await,
        };
        // Flatten the error into one message, because only an error's root cause is shown.
        stream.map_err(|error| anyhow!("the proxy {} ({}): {error:#}", self.address, self.source))
    }

    async fn connect_by_http(&self, server: Uri, config: &kube::Config) -> Result<Box<dyn Duplex>> {
        let mut config = config.clone();
        config.tls_server_name = None;
        let mut tunnel = Tunnel::new(self.address.clone(), config.rustls_https_connector()?);
        if let Some((user, password)) = &self.login {
            let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
            tunnel = tunnel.with_auth(format!("Basic {encoded}").parse()?);
        }
        Ok(Box::new(TokioIo::new(tunnel.oneshot(server).await?)))
    }

    async fn connect_by_socks(&self, server: Uri) -> Result<Box<dyn Duplex>> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let mut socks = SocksV5::new(self.address.clone(), tcp);
        if let Some((user, password)) = self.login.clone() {
            socks = socks.with_auth(user, password);
        }
        Ok(Box::new(socks.oneshot(server).await?.into_inner()))
    }
}

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    if let Ok(server) = Url::parse("https://api.example.com:6443") {
        no_proxy::is_exempt(&server, text);
    }
    Proxy::parse(text, "proxy-url").ok();
}

#[cfg(test)]
mod tests;
