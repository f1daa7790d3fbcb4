//! A request that has been read whole, and a reply that may be written bit by bit.

use std::io::{self, Write};
use std::net::IpAddr;

use hyper::HeaderMap;
use serde_json::{Map, Value, json};

use crate::launch::Refusal;
use crate::server::remark;

pub struct Request {
    pub method: String,
    /// Decoded, with no empty parts.
    pub path: Vec<String>,
    /// As it was sent.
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
    Whole(Vec<u8>),
    Streamed(Producer),
}

pub type Producer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// A refusal is a reply too.
pub type Answer = Result<Reply, Reply>;

pub const JSON: &str = "application/json";
pub const TEXT: &str = "text/plain; charset=utf-8";

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().rev().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Reply> {
        self.parameter(name)
            .map(|text| {
                text.parse().map_err(|_| refuse(400, format!("{name} must be a whole number.")))
            })
            .transpose()
    }

    /// From JSON or a form. curl calls either a form unless it is told.
    pub fn fields(&self) -> Result<Map<String, Value>, Reply> {
        if let Some((name, _)) =
            self.query.iter().find(|(name, _)| !matches!(name.as_str(), "format" | "next"))
        {
            return Err(refuse(400, format!("{name} belongs in the body, not in the URL.")));
        }
        let body = self.body.trim_ascii();
        let kind = self.header("content-type").unwrap_or_default();
        if body.starts_with(b"{") || kind.contains("json") && !body.is_empty() {
            return serde_json::from_slice(body)
                .map_err(|error| refuse(400, format!("JSON parse error - {error}")));
        }
        if kind.starts_with("multipart/") {
            return Err(refuse(415, "Send JSON or a URL-encoded form."));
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
            body: Body::Whole(body.into()),
        }
    }

    pub fn json(value: Value) -> Self {
        Self::new(JSON, value.to_string())
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Body::Whole(Vec::new()) }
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

pub fn refuse(status: u16, detail: impl Into<String>) -> Reply {
    Reply::json(json!({ "detail": detail.into() })).status(status)
}

pub fn not_found() -> Reply {
    refuse(404, "Not found.")
}

impl From<Refusal> for Reply {
    fn from(Refusal(field, why): Refusal) -> Self {
        Self::json(json!({ field: [why] })).status(400)
    }
}

/// The cause may name this machine's files, so only the server's log has it.
impl From<anyhow::Error> for Reply {
    fn from(error: anyhow::Error) -> Self {
        remark(format_args!("ERROR! {error:#}"));
        refuse(500, "The server failed; its log says why.")
    }
}

impl From<io::Error> for Reply {
    fn from(error: io::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}
