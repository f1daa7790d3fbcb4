//! Response bodies: JSON, and those that are streamed from a log.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use super::error::ApiError;

pub type RouteResult = Result<Response, ApiError>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

/// How long a client may leave a streamed body unread before its connection is closed.
const SEND_TIMEOUT: Duration = Duration::from_secs(300);

pub fn with_type(content_type: &'static str, body: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, content_type)], body.into()).into_response()
}

pub fn json(value: Value) -> Response {
    with_type(JSON, value.to_string())
}

type Producer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// A response whose body is produced only as fast as the client reads it, so that a long one needs
/// little memory.
pub fn streamed(
    content_type: &'static str,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> Response {
    with_type(content_type, streamed_body(Box::new(produce)))
}

fn streamed_body(produce: Producer) -> Body {
    let (chunk_sender, mut chunk_receiver) = mpsc::channel(1);
    let (result_sender, result_receiver) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let mut writer = BufWriter::with_capacity(64 << 10, ChannelWriter(chunk_sender));
        result_sender.send(produce(&mut writer).and_then(|()| writer.flush())).ok();
    });
    let chunks = stream::poll_fn(move |context| chunk_receiver.poll_recv(context));
    // An error aborts the connection, so that a client cannot mistake half a log for all of it.
    let end = stream::once(async {
        result_receiver.await.unwrap_or(Err(io::ErrorKind::Other.into())).map(|()| Bytes::new())
    });
    Body::from_stream(chunks.map(Ok).chain(end))
}

struct ChannelWriter(mpsc::Sender<Bytes>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sending = self.0.send_timeout(Bytes::copy_from_slice(bytes), SEND_TIMEOUT);
        Handle::current().block_on(sending).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
