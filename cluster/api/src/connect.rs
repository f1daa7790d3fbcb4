//! Connecting to the API server: directly, through a proxy, or through a tunnel.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use anyhow::{Context, Result, anyhow, ensure};
use hyper_util::client::legacy::connect::{Connected, Connection as HyperConnection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::config::{Cluster, KubeConfigOptions, Kubeconfig};
use muster_runner::Duplex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{BoxError, ServiceBuilder};

use crate::Api;
use crate::debug_log::with_log;
use crate::proxy::Proxy;

/// Every API server's certificate has this name, whichever address is dialled.
const SERVER_NAME: &str = "kubernetes";

/// Reads `file`. Without one, reads and merges the kubeconfig files that kubectl would read.
fn read_kubeconfig(file: Option<&Path>) -> Result<Kubeconfig> {
    let path_list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files = match file {
        Some(file) => vec![file.to_owned()],
        None if path_list.is_empty() => vec![muster_inventory::expand_path("~/.kube/config")],
        None => std::env::split_paths(&path_list).filter(|file| file != Path::new("")).collect(),
    };
    files.iter().try_fold(Kubeconfig::default(), |merged, file| {
        // Decode the file here first. kube accepts the same encodings, but its errors name no line,
        // and it panics on truncated UTF-16. A pipe can be read only once, so only kube reads that.
        let text = if file.is_file() { muster_inventory::read_text(file)? } else { String::new() };
        let kubeconfig = Kubeconfig::read_from(file)
            // Keep only the first line of kube's error. The rest quotes the file, which holds keys
            // and tokens.
            .map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
            .map_err(|error| muster_inventory::with_likely_cause(error, &text))
            .with_context(|| file.display().to_string())?;
        Ok(merged.merge(kubeconfig)?)
    })
}

impl Api {
    pub async fn from_kubeconfig(path: &Path) -> Result<Self> {
        Self::from_config(configure(read_kubeconfig(Some(path))?, None).await?)
    }

    /// Connects with a named context of `file`, or of kubectl's default files if `file` is `None`.
    pub async fn from_context(file: Option<&Path>, context: &str) -> Result<Self> {
        let kubeconfig = read_kubeconfig(file)?;
        let names: Vec<_> = kubeconfig.contexts.iter().map(|named| named.name.as_str()).collect();
        ensure!(
            names.contains(&context),
            "the kubeconfig has no context {context}; it has {}",
            names.join(", ")
        );
        Self::from_config(configure(kubeconfig, Some(context)).await?)
    }

    fn from_config((config, proxy_url): (kube::Config, Option<String>)) -> Result<Self> {
        let server = (config.cluster_url.to_string(), config.tls_server_name.clone());
        let url = server.0.parse().context("the kubeconfig's server is not a URL")?;
        let environment = |name: &str| std::env::var(name).ok();
        let Some(proxy) = Proxy::choose(&url, proxy_url.as_deref(), environment)? else {
            return Ok(Self { client: with_log(config.try_into()?), server });
        };
        let route = Arc::new((proxy, config.clone()));
        let dial = move |server| {
            let route = route.clone();
            async move { route.0.connect(server, &route.1).await }
        };
        Ok(Self { client: client_over(config, dial)?, server })
    }

    /// Uses a client that is already set up, such as one over a scripted server in a test.
    pub fn from_client(client: kube::Client, server_url: &str) -> Self {
        Self { client, server: (server_url.to_owned(), None) }
    }

    /// The default namespace of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Connects from this machine to `address`, or to the kubeconfig's server if `address` is
    /// `None`.
    pub async fn direct(kubeconfig: &str, address: Option<(&str, u16)>) -> Result<Self> {
        let (mut config, proxy_url) = configure(parse(kubeconfig)?, None).await?;
        if let Some((host, port)) = address {
            let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
            config.cluster_url = format!("https://{host}:{port}").parse()?;
            config.tls_server_name = Some(SERVER_NAME.to_owned());
        }
        Self::from_config((config, proxy_url))
    }

    /// Connects through the streams that `open_tunnel` opens, whatever the kubeconfig's server is.
    pub async fn tunnelled<F>(
        kubeconfig: &str,
        open_tunnel: impl Fn() -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Result<Box<dyn Duplex>>> + Send + 'static,
    {
        let (mut config, _) = configure(parse(kubeconfig)?, None).await?;
        let server =
            (config.cluster_url.to_string(), config.tls_server_name.replace(SERVER_NAME.into()));
        Ok(Self { client: client_over(config, move |_| open_tunnel())?, server })
    }
}

/// A client that gets its connections from `dial`, and speaks TLS over them itself.
fn client_over<F>(
    config: kube::Config,
    dial: impl Fn(http::Uri) -> F + Clone + Send + Sync + 'static,
) -> Result<kube::Client>
where
    F: Future<Output = Result<Box<dyn Duplex>>> + Send + 'static,
{
    let connector = tower::service_fn(move |server| {
        let stream = dial(server);
        async move { Ok::<_, BoxError>(TokioIo::new(Tunnel(stream.await?))) }
    });
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(with_log(kube::Client::new(service, config.default_namespace)))
}

/// Parses the text of admin.conf. The parser's error is discarded, because it would quote the file,
/// which holds a key.
fn parse(kubeconfig: &str) -> Result<Kubeconfig> {
    Kubeconfig::from_yaml(kubeconfig).map_err(|_| anyhow!("admin.conf is not a kubeconfig"))
}

/// Returns the context's configuration with no proxy in it, and its cluster's `proxy-url`.
async fn configure(
    mut kubeconfig: Kubeconfig,
    context: Option<&str>,
) -> Result<(kube::Config, Option<String>)> {
    let mut proxy_url = None;
    if let Some(cluster) = cluster_of(&mut kubeconfig, context) {
        proxy_url = cluster.proxy_url.clone().filter(|url| !url.is_empty());
        // Without a proxy-url, kube parses these variables, and fails on a malformed one even if
        // the proxy would not be used. A placeholder proxy-url prevents that.
        let is_malformed = |name| {
            std::env::var(name)
                .is_ok_and(|url| !url.is_empty() && url.parse::<http::Uri>().is_err())
        };
        if proxy_url.is_none() && ["HTTPS_PROXY", "https_proxy"].into_iter().any(is_malformed) {
            cluster.proxy_url = Some("http://unused.invalid".into());
        }
    }
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let mut config = config.context("the kubeconfig cannot be used")?;
    // Turn off kube's retries, because `call` retries within its own timeouts.
    config.default_retry = false;
    config.proxy_url = None;
    Ok((config, proxy_url))
}

fn cluster_of<'a>(
    kubeconfig: &'a mut Kubeconfig,
    context: Option<&str>,
) -> Option<&'a mut Cluster> {
    let context = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig.contexts.iter().find(|named| named.name == context)?;
    let name = &context.context.as_ref()?.cluster;
    kubeconfig.clusters.iter_mut().find(|named| named.name == *name)?.cluster.as_mut()
}

/// Wraps a stream in order to implement hyper's `Connection` trait for it.
struct Tunnel(Box<dyn Duplex>);

impl HyperConnection for Tunnel {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(task, buffer)
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut TaskContext<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut TaskContext<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}
