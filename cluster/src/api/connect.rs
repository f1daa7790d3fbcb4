//! The two ways to the API server: straight, or through a control-plane host's SSH connection.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use anyhow::{Context, Result, anyhow, ensure};
use hyper_util::client::legacy::connect::{Connected, Connection as HyperConnection};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use muster_runner::{Connection, Duplex};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{BoxError, ServiceBuilder};

use super::Api;

/// Every API server's certificate has this name, whichever address is dialled.
const SERVER_NAME: &str = "kubernetes";

impl Api {
    pub async fn from_kubeconfig(path: &Path) -> Result<Self> {
        Self::of(configure(Kubeconfig::read_from(path)?, None).await?)
    }

    /// Without a file, those that kubectl would read.
    pub async fn from_context(file: Option<&Path>, context: &str) -> Result<Self> {
        let kubeconfig = file.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let names: Vec<_> = kubeconfig.contexts.iter().map(|named| named.name.as_str()).collect();
        ensure!(
            names.contains(&context),
            "the kubeconfig has no context {context}; it has {}",
            names.join(", ")
        );
        Self::of(configure(kubeconfig, Some(context)).await?)
    }

    fn of(config: kube::Config) -> Result<Self> {
        let server = (config.cluster_url.to_string(), config.tls_server_name.clone());
        Ok(Self { client: config.try_into()?, server })
    }

    /// The context's.
    pub fn namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Dials `address` from this machine, or with `None` the kubeconfig's own server.
    pub async fn direct(kubeconfig: &str, address: Option<(&str, u16)>) -> Result<Self> {
        let mut config = configure(parse(kubeconfig)?, None).await?;
        if let Some((host, port)) = address {
            let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
            config.cluster_url = format!("https://{host}:{port}").parse()?;
            config.tls_server_name = Some(SERVER_NAME.to_owned());
        }
        Self::of(config)
    }

    /// Has the host at the end of `connection` dial `address`.
    pub async fn tunnelled(
        kubeconfig: &str,
        connection: Arc<Connection>,
        address: String,
        port: u16,
    ) -> Result<Self> {
        let mut config = configure(parse(kubeconfig)?, None).await?;
        let server =
            (config.cluster_url.to_string(), config.tls_server_name.replace(SERVER_NAME.into()));
        let dial = tower::service_fn(move |_: http::Uri| {
            let (connection, address) = (connection.clone(), address.clone());
            async move {
                Ok::<_, BoxError>(TokioIo::new(Tunnel(connection.tunnel(&address, port).await?)))
            }
        });
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .build(config.rustls_https_connector_with_connector(dial)?);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer()?)
            .map_err(BoxError::from)
            .service(http);
        Ok(Self { client: kube::Client::new(service, config.default_namespace), server })
    }
}

/// The parser's own message would quote the file, which holds a key.
fn parse(kubeconfig: &str) -> Result<Kubeconfig> {
    Kubeconfig::from_yaml(kubeconfig).map_err(|_| anyhow!("admin.conf is not a kubeconfig"))
}

async fn configure(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<kube::Config> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    let mut config = config.context("the kubeconfig cannot be used")?;
    // `call` does the retrying, within its own deadlines.
    config.default_retry = false;
    Ok(config)
}

/// Exists because hyper asks for a trait of its own.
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
        into: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(task, into)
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
