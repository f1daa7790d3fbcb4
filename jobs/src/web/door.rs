//! The socket, TLS, and the limits on a connection. Routes run on threads where they may block.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::HeaderValue;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Web;
use super::message::{Body, Producer, Reply, Request, refuse};
use crate::server::{Options, Server};

const LARGEST_BODY: usize = 256 << 10;
/// Each may hold one of tokio's 512 threads for blocking work.
const MOST_CONNECTIONS: usize = 480;
/// For a handshake, a request's head and its body.
const PATIENCE: Duration = Duration::from_secs(20);

const GUARDS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub struct Door {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

impl Door {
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
        let web = Arc::new(Web::new(server));
        let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, peer)) = self.listener.accept().await else {
                // Out of descriptors, most likely.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let web = web.clone();
            let tls = self.tls.clone();
            let peer = peer.ip().to_canonical();
            tokio::spawn(async move {
                match tls {
                    None => converse(web, stream, peer).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                            converse(web, stream, peer).await;
                        }
                    }
                }
                drop(place);
            });
        }
    }
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .with_context(|| format!("--tls-cert {}", chain.display()))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("--tls-key {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let config = builder
        .with_no_client_auth()
        .with_single_cert(certificates, secret)
        .context("--tls-cert and --tls-key")?;
    Ok(Arc::new(config).into())
}

async fn converse(
    web: Arc<Web>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: IpAddr,
) {
    let service = hyper::service::service_fn(move |request| {
        let web = web.clone();
        async move {
            let reply = match read(&web.server.options, request, peer).await {
                Ok(request) => tokio::task::spawn_blocking(move || web.answer(&request))
                    .await
                    .unwrap_or_else(|error| Err(anyhow::Error::from(error).into())),
                Err(refusal) => Err(refusal),
            };
            Ok::<_, Infallible>(respond(reply.unwrap_or_else(|refusal| refusal)))
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    // A caller that breaks off is nobody's fault here.
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}

async fn read(
    options: &Options,
    request: hyper::Request<Incoming>,
    peer: IpAddr,
) -> Result<Request, Reply> {
    let (head, body) = request.into_parts();
    let body = timeout(PATIENCE, Limited::new(body, LARGEST_BODY).collect())
        .await
        .map_err(|_| refuse(408, "The body did not arrive."))?;
    let body = body.map_err(|_| {
        refuse(413, format!("The body is cut short, or over {} KB.", LARGEST_BODY >> 10))
    })?;
    // The last entry is the one that the proxy itself added.
    let forwarded = |name| {
        head.headers
            .get_all(name)
            .iter()
            .next_back()?
            .to_str()
            .ok()?
            .rsplit(',')
            .next()
            .map(str::trim)
            .filter(|_| options.trusted_proxies.contains(&peer))
    };
    let decoded = |part: &str| {
        url::form_urlencoded::parse(
            format!("={}", part.replace('+', "%2B").replace('&', "%26")).as_bytes(),
        )
        .map(|(_, value)| value)
        .collect()
    };
    Ok(Request {
        method: head.method.as_str().replace("HEAD", "GET"),
        path: head.uri.path().split('/').filter(|part| !part.is_empty()).map(decoded).collect(),
        raw_path: head.uri.path().into(),
        query: url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect(),
        caller: forwarded("x-forwarded-for")
            .and_then(|address| address.parse().ok())
            .unwrap_or(peer),
        is_secure: options.tls.is_some() || forwarded("x-forwarded-proto") == Some("https"),
        body: body.to_bytes().into(),
        headers: head.headers,
    })
}

fn respond(Reply { status, headers, body }: Reply) -> Response {
    let mut response = hyper::Response::new(match body {
        Body::Whole(bytes) => Full::from(bytes).map_err(|never| match never {}).boxed_unsync(),
        Body::Streamed(produce) => stream(produce),
    });
    *response.status_mut() = status.try_into().unwrap_or_default();
    for (name, value) in headers.iter().map(|(name, value)| (*name, value.as_str())).chain(GUARDS) {
        if let Ok(value) = HeaderValue::from_str(value) {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// It is produced only as fast as it is read, so a long one costs little memory.
fn stream(produce: Producer) -> UnsyncBoxBody<Bytes, io::Error> {
    struct Pipe(mpsc::Sender<io::Result<Frame<Bytes>>>);
    impl Write for Pipe {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let sent =
                self.0.send_timeout(Ok(Frame::data(Bytes::copy_from_slice(bytes))), PATIENCE * 15);
            tokio::runtime::Handle::current()
                .block_on(sent)
                .map(|()| bytes.len())
                .map_err(|_| io::ErrorKind::BrokenPipe.into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (sender, mut receiver) = mpsc::channel(1);
    let (verdict, outcome) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let mut pipe = BufWriter::with_capacity(64 << 10, Pipe(sender));
        verdict.send(produce(&mut pipe).and_then(|()| pipe.flush())).ok();
    });
    // An error breaks the connection, so that half a log does not pass for the whole.
    let end = futures::stream::once(async {
        outcome
            .await
            .unwrap_or(Err(io::ErrorKind::Other.into()))
            .map(|()| Frame::data(Bytes::new()))
    });
    StreamBody::new(futures::StreamExt::chain(
        futures::stream::poll_fn(move |task| receiver.poll_recv(task)),
        end,
    ))
    .boxed_unsync()
}
