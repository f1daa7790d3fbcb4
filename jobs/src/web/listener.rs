//! The socket, TLS, and the limits on a connection. `axum::serve` has none of these limits, so
//! connections are accepted here and handed to hyper.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tower::ServiceExt;

use super::{Web, request, routes};
use crate::server::{Options, Server};

const MAX_HEADER_BYTES: usize = 64 << 10;
/// Each connection may occupy one of tokio's 512 threads for blocking work.
const MAX_CONNECTIONS: usize = 480;
/// The time limit for a TLS handshake, and for a request's headers.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Listener {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub async fn open(options: &Options) -> Result<Self> {
        let tls = options.tls.as_ref().map(|(chain, key)| acceptor(chain, key)).transpose()?;
        let listener = TcpListener::bind(&options.listen)
            .await
            .with_context(|| format!("cannot listen on {}", options.listen))?;
        Ok(Self { listener, tls })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    pub async fn serve(self, server: Arc<Server>) {
        let router = routes::router(Web::new(server));
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, peer)) = self.listener.accept().await else {
                // The process has most likely run out of file descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let router = router.clone();
            let tls = self.tls.clone();
            let peer = peer.ip().to_canonical();
            tokio::spawn(async move {
                match tls {
                    None => handle_connection(router, stream, peer).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(IO_TIMEOUT, tls.accept(stream)).await {
                            handle_connection(router, stream, peer).await;
                        }
                    }
                }
                drop(slot);
            });
        }
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .with_context(|| format!("--tls-cert {}", chain.display()))?;
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("--tls-key {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let config = builder
        .with_no_client_auth()
        .with_single_cert(certificates, private_key)
        .context("--tls-cert and --tls-key")?;
    Ok(Arc::new(config).into())
}

async fn handle_connection(
    router: Router,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: IpAddr,
) {
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request::prepare(&mut request, peer);
        router.clone().oneshot(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IO_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    // A client that disconnects is not an error of the server's.
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}
