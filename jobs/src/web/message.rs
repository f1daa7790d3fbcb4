//! A request that has been read completely, and a reply that may be streamed.

use std::io::{self, Write};
use std::net::IpAddr;

use hyper::HeaderMap;
use serde_json::{Map, Value, json};

use crate::launch::LaunchError;
use crate::server::log_line;

pub struct Request {
    pub method: String,
    /// The path's segments, percent-decoded and without empty ones.
    pub path: Vec<String>,
    /// The path as the client sent it.
    pub raw_path: String,
    pub query: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub caller: IpAddr,
    pub is_secure: bool,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Body,
}

pub enum Body {
    Buffered(Vec<u8>),
    Streamed(Producer),
}

pub type Producer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// What a route returns. An error is also a reply to send to the client.
pub type RouteResult = Result<Reply, Reply>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Reply> {
        self.parameter(name)
            .map(|text| {
                text.parse()
                    .map_err(|_| error_reply(400, format!("{name} must be a whole number.")))
            })
            .transpose()
    }

    /// The fields of the body, which is JSON or a form. curl labels both as a form by default, so a
    /// body that starts with `{` is read as JSON.
    pub fn fields(&self) -> Result<Map<String, Value>, Reply> {
        if let Some((name, _)) =
            self.query.iter().find(|(name, _)| !matches!(name.as_str(), "format" | "next"))
        {
            return Err(error_reply(400, format!("{name} belongs in the body, not in the URL.")));
        }
        let body = self.body.trim_ascii();
        let content_type = self.header("content-type").unwrap_or_default();
        if body.starts_with(b"{") || content_type.contains("json") && !body.is_empty() {
            return serde_json::from_slice(body)
                .map_err(|error| error_reply(400, format!("JSON parse error - {error}")));
        }
        if content_type.starts_with("multipart/") {
            return Err(error_reply(415, "Send JSON or a URL-encoded form."));
        }
        Ok(url::form_urlencoded::parse(body)
            .map(|(name, value)| (name.into_owned(), value.into()))
            .collect())
    }
}

impl Reply {
    pub fn new(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: 200,
            headers: vec![("content-type", content_type.into())],
            body: Body::Buffered(body.into()),
        }
    }

    pub fn json(value: Value) -> Self {
        Self::new(JSON, value.to_string())
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Body::Buffered(Vec::new()) }
    }

    pub fn streamed(
        content_type: &str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Self {
        Self { body: Body::Streamed(Box::new(write)), ..Self::new(content_type, []) }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn with(mut self, header: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((header, value.into()));
        self
    }
}

pub fn error_reply(status: u16, detail: impl Into<String>) -> Reply {
    Reply::json(json!({ "detail": detail.into() })).status(status)
}

pub fn not_found() -> Reply {
    error_reply(404, "Not found.")
}

impl From<LaunchError> for Reply {
    fn from(LaunchError(field, reason): LaunchError) -> Self {
        Self::json(json!({ field: [reason] })).status(400)
    }
}

/// An internal error may name files on this machine, so its text goes only to the server's log.
impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        log_line(format_args!("ERROR! {error:#}"));
        error_reply(500, "The server failed; its log says why.")
    }
}

impl From<io::Error> for Reply {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}
