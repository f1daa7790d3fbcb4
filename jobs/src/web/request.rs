//! A request that has been read completely, so that a route's function need not be async.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::RequestExt;
use axum::body::Bytes;
use axum::extract::{FromRequest, RawPathParams};
use axum::http::{self, HeaderMap, Method, StatusCode, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};
use tokio::time::timeout;
use url::form_urlencoded;

use super::Web;
use super::error::ApiError;
use crate::rights::Rights;
use crate::store::Identity;

pub const MAX_BODY_BYTES: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(20);

/// The characters that are percent-encoded in a normalised path. The fixed segments of a route must
/// contain none of them.
const ENCODED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_');

pub struct Request {
    pub method: Method,
    /// The normalised path, which the router matched.
    pub path: String,
    /// The path as the client sent it.
    pub raw_path: String,
    /// The decoded value of the route's `{id}`, or empty if the route has none.
    pub id: String,
    pub query: Vec<(String, String)>,
    pub caller: IpAddr,
    pub is_secure: bool,
    headers: HeaderMap,
    body: Bytes,
    identity: Option<Identity>,
}

/// Who sent a request, and its URI before normalisation.
#[derive(Clone)]
struct Received {
    peer: IpAddr,
    uri: Uri,
}

/// Prepares a request for the router: records its peer, and normalises its path so that a route
/// matches with or without AWX's final slash.
pub fn prepare<B>(request: &mut http::Request<B>, peer: IpAddr) {
    let uri = request.uri().clone();
    // Encoding can make a path too long for a URI. Such a path is routed as it was sent.
    if let Ok(normalised) = normalise_path(uri.path()).parse() {
        *request.uri_mut() = normalised;
    }
    request.extensions_mut().insert(Received { peer, uri });
}

/// Removes empty segments, and percent-encodes the others in one way, since the router compares
/// paths without decoding them.
fn normalise_path(path: &str) -> String {
    let encode = |segment| {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        utf8_percent_encode(&decoded, ENCODED_IN_PATH).to_string()
    };
    let segments: Vec<_> =
        path.split('/').filter(|segment| !segment.is_empty()).map(encode).collect();
    format!("/{}", segments.join("/"))
}

impl FromRequest<Arc<Web>> for Request {
    type Rejection = ApiError;

    async fn from_request(
        mut request: axum::extract::Request,
        web: &Arc<Web>,
    ) -> Result<Self, ApiError> {
        let Received { peer, uri } = request
            .extensions_mut()
            .remove()
            .context("a request was routed without being prepared")?;
        let placeholders = request.extract_parts::<RawPathParams>().await.ok();
        let id = placeholders.iter().flatten().next().map_or("", |(_name, value)| value);
        let query = uri.query().unwrap_or_default();
        let headers = std::mem::take(request.headers_mut());

        let options = &web.server.options;
        let is_from_proxy = options.trusted_proxies.contains(&peer);
        let forwarded = |name| last_entry(&headers, name).filter(|_| is_from_proxy);
        let caller = forwarded("x-forwarded-for").and_then(|address| address.parse().ok());
        let is_secure = options.tls.is_some() || forwarded("x-forwarded-proto") == Some("https");
        Ok(Self {
            method: request.method().clone(),
            path: request.uri().path().into(),
            raw_path: uri.path().into(),
            id: id.into(),
            query: form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            caller: caller.unwrap_or(peer),
            is_secure,
            headers,
            body: read_body(request).await?,
            identity: None,
        })
    }
}

/// Reads the body, up to the router's `DefaultBodyLimit`. axum's own rejection is plain text, so it
/// is replaced by an error in AWX's format.
async fn read_body(request: axum::extract::Request) -> Result<Bytes, ApiError> {
    match timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("The body is cut short, or over {} KB.", MAX_BODY_BYTES >> 10),
        )),
        Err(_) => Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "The body did not arrive.")),
    }
}

/// The last entry of an X-Forwarded header. That is the one which the proxy itself added; a client
/// can forge the others.
fn last_entry<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let last_header = headers.get_all(name).iter().next_back()?.to_str().ok()?;
    last_header.rsplit(',').next().map(str::trim)
}

impl Request {
    /// The authenticated caller. A public route has none.
    pub fn identity(&self) -> Result<&Identity, ApiError> {
        self.identity.as_ref().ok_or(ApiError::NoCredentials)
    }

    pub fn set_identity(&mut self, identity: Identity) {
        self.identity = Some(identity);
    }

    pub fn rights(&self) -> Result<&Rights, ApiError> {
        Ok(&self.identity()?.rights)
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.contains_key(name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let number = self.parameter(name).map(str::parse).transpose();
        number.map_err(|_| ApiError::bad_request(format!("{name} must be a whole number.")))
    }

    /// The fields of the body, which is JSON or a form. curl labels both as a form by default, so a
    /// body that starts with `{` is read as JSON.
    pub fn fields(&self) -> Result<Map<String, Value>, ApiError> {
        if let Some((name, _)) =
            self.query.iter().find(|(name, _)| !matches!(name.as_str(), "format" | "next"))
        {
            let detail = format!("{name} belongs in the body, not in the URL.");
            return Err(ApiError::bad_request(detail));
        }
        let body = self.body.trim_ascii();
        let content_type = self.header("content-type").unwrap_or_default();
        if body.starts_with(b"{") || content_type.contains("json") && !body.is_empty() {
            return serde_json::from_slice(body)
                .map_err(|error| ApiError::bad_request(format!("JSON parse error - {error}")));
        }
        if content_type.starts_with("multipart/") {
            let detail = "Send JSON or a URL-encoded form.";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
        Ok(form_urlencoded::parse(body)
            .map(|(name, value)| (name.into_owned(), value.into()))
            .collect())
    }
}
