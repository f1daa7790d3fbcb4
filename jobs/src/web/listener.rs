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
use super::message::{Body, Producer, Reply, Request, error_reply};
use crate::server::{Options, Server};

const MAX_BODY_BYTES: usize = 256 << 10;
/// Each connection may occupy one of tokio's 512 threads for blocking work.
const MAX_CONNECTIONS: usize = 480;
/// The time limit for each of a TLS handshake, a request's headers and its body.
const IO_TIMEOUT: Duration = Duration::from_secs(20);

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src \
         'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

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
        let web = Arc::new(Web::new(server));
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let Ok((stream, peer)) = self.listener.accept().await else {
                // The process has most likely run out of file descriptors.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let web = web.clone();
            let tls = self.tls.clone();
            let peer = peer.ip().to_canonical();
            tokio::spawn(async move {
                match tls {
                    None => handle_connection(web, stream, peer).await,
                    Some(tls) => {
                        if let Ok(Ok(stream)) = timeout(IO_TIMEOUT, tls.accept(stream)).await {
                            handle_connection(web, stream, peer).await;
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
    web: Arc<Web>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: IpAddr,
) {
    let service = hyper::service::service_fn(move |request| {
        let web = web.clone();
        async move {
            let reply = match read_request(&web.server.options, request, peer).await {
                Ok(request) => tokio::task::spawn_blocking(move || web.route(&request))
                    .await
                    .unwrap_or_else(|error| Err(anyhow::Error::from(error).into())),
                Err(error) => Err(error),
            };
            Ok::<_, Infallible>(respond(reply.unwrap_or_else(|error| error)))
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IO_TIMEOUT).max_buf_size(64 << 10);
    // A client that disconnects is not an error of the server's.
    builder.serve_connection(TokioIo::new(stream), service).await.ok();
}

async fn read_request(
    options: &Options,
    request: hyper::Request<Incoming>,
    peer: IpAddr,
) -> Result<Request, Reply> {
    let (head, body) = request.into_parts();
    let body = timeout(IO_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect())
        .await
        .map_err(|_| error_reply(408, "The body did not arrive."))?;
    let body = body.map_err(|_| {
        error_reply(413, format!("The body is cut short, or over {} KB.", MAX_BODY_BYTES >> 10))
    })?;
    // Reads an X-Forwarded header, if the peer is a trusted proxy. Only the last entry is used,
    // because that is the one which the proxy itself added.
    let forwarded = |name| {
        let last_header = head.headers.get_all(name).iter().next_back()?.to_str().ok()?;
        let last_entry = last_header.rsplit(',').next().map(str::trim);
        last_entry.filter(|_| options.trusted_proxies.contains(&peer))
    };
    let decoded = |part: &str| {
        let as_form = format!("={}", part.replace('+', "%2B").replace('&', "%26"));
        url::form_urlencoded::parse(as_form.as_bytes()).map(|(_, value)| value).collect()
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
        Body::Buffered(bytes) => Full::from(bytes).map_err(|never| match never {}).boxed_unsync(),
        Body::Streamed(produce) => stream(produce),
    });
    *response.status_mut() = status.try_into().unwrap_or_default();
    for (name, value) in
        headers.iter().map(|(name, value)| (*name, value.as_str())).chain(SECURITY_HEADERS)
    {
        if let Ok(value) = HeaderValue::from_str(value) {
            response.headers_mut().append(name, value);
        }
    }
    response
}

/// A body that is produced only as fast as the client reads it, so that a long one needs little
/// memory.
fn stream(produce: Producer) -> UnsyncBoxBody<Bytes, io::Error> {
    struct Pipe(mpsc::Sender<io::Result<Frame<Bytes>>>);
    impl Write for Pipe {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let sent = self
                .0
                .send_timeout(Ok(Frame::data(Bytes::copy_from_slice(bytes))), IO_TIMEOUT * 15);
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
    let (result_sender, result_receiver) = tokio::sync::oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let mut pipe = BufWriter::with_capacity(64 << 10, Pipe(sender));
        result_sender.send(produce(&mut pipe).and_then(|()| pipe.flush())).ok();
    });
    // An error aborts the connection, so that a client cannot mistake half a log for all of it.
    let end = futures::stream::once(async {
        result_receiver
            .await
            .unwrap_or(Err(io::ErrorKind::Other.into()))
            .map(|()| Frame::data(Bytes::new()))
    });
    let chunks = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
    StreamBody::new(futures::StreamExt::chain(chunks, end)).boxed_unsync()
}
