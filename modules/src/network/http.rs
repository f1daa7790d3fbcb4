//! An HTTP request made from the host: by its `curl`, or else through the SSH connection.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use muster_inventory::text_from;
use percent_encoding::percent_decode_str;
use url::Url;

use super::client::HostClient;
use super::cookies::Jar;
use super::options::HttpOptions;
use super::response::Response;
use super::{curl, tunnel};
use crate::Call;

/// The size limit of a response body that is sent to the controller.
pub(super) const MAX_BODY_SIZE: usize = 64 << 20;
const MAX_REDIRECTS: usize = 10;

/// Which redirects are followed.
#[derive(Clone, Copy)]
pub(super) enum Redirects {
    None,
    /// Redirects of GET and HEAD requests.
    Safe,
    /// The safe redirects, and also those that turn a POST into a GET.
    Urllib,
    All,
}

#[derive(Clone)]
pub(super) struct Request<'a> {
    pub options: HttpOptions<'a>,
    pub url: Url,
    pub method: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
    pub credentials: Option<(String, String)>,
    /// The path on the host where the response's body is saved. Without one, the body is sent to
    /// the controller.
    pub output_path: Option<String>,
}

impl<'a> Request<'a> {
    /// A GET, with the headers and credentials of `options`.
    pub fn new(call: &Call<'_>, options: HttpOptions<'a>, url: &str) -> Result<Self> {
        let mut url = Url::parse(url.trim()).context("url is not a URL")?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let from_url = (!url.username().is_empty())
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        if let Some(password) = url.password() {
            call.task.run.keep_secret(password);
        }
        url.set_username("").and_then(|()| url.set_password(None)).ok();
        let from_task = options.username.map(|user| (user.to_owned(), options.password.to_owned()));
        let mut request = Self {
            options,
            url,
            method: "GET".into(),
            headers: Vec::new(),
            body: None,
            credentials: from_task.or(from_url),
            output_path: None,
        };
        for (name, value) in options.headers.into_iter().flatten() {
            ensure!(
                !format!("{name}{value}").contains(['\r', '\n']),
                "the header {name} holds a line break"
            );
            request.headers.push((name.to_string(), value.to_string()));
        }
        request.set_default_header("User-Agent", options.agent.unwrap_or("ansible-httpget"));
        request.set_default_header("Accept-Encoding", "identity");
        Ok(request)
    }

    pub fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(header, _)| header.eq_ignore_ascii_case(name))
    }

    pub fn remove_header(&mut self, name: &str) {
        self.headers.retain(|(header, _)| !header.eq_ignore_ascii_case(name));
    }

    /// Sets a header, unless the request already has it.
    pub fn set_default_header(&mut self, name: &str, value: &str) {
        if !self.has_header(name) {
            self.headers.push((name.into(), value.into()));
        }
    }

    pub fn only_if_newer_than(&mut self, seconds: f64) -> Result<()> {
        let time = jiff::Timestamp::from_second(seconds as i64)?;
        self.set_default_header(
            "If-Modified-Since",
            &time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
        );
        Ok(())
    }

    pub async fn send(mut self, call: &Call<'_>, redirects: Redirects) -> Result<Response> {
        let client = HostClient::detect(call, &self.url, self.options.use_proxy).await?;
        let mut jar = Jar::default();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.with_default_headers(&jar);
            let mut response = if client.has_curl() {
                curl::send(call, &client, &request).await?
            } else {
                tunnel::send(call, &client, &request).await?
            };
            for (_, value) in response.headers.iter().filter(|(name, _)| name == "set-cookie") {
                jar.store(&self.url, value);
            }
            let Some(next) = self.next_url(&response, redirects) else {
                self.decompress(call, &mut response).await?;
                return Ok(Response {
                    url: self.url.into(),
                    cookies: jar.into_pairs(),
                    ..response
                });
            };
            self.redirect(next, response.status);
        }
        Ok(Response::none("the redirects do not end"))
    }

    /// A copy of the request, with the headers that Python's client adds to each request.
    fn with_default_headers(&self, jar: &Jar) -> Self {
        let mut request = self.clone();
        if let Some(cookies) = jar.header(&self.url) {
            request.set_default_header("Cookie", &cookies);
        }
        if self.body.is_some() {
            request.set_default_header("Content-Type", "application/x-www-form-urlencoded");
        } else if ["PATCH", "POST", "PUT"].contains(&self.method.as_str()) {
            request.set_default_header("Content-Length", "0");
        }
        request
    }

    fn next_url(&self, response: &Response, redirects: Redirects) -> Option<Url> {
        let is_safe = ["GET", "HEAD"].contains(&self.method.as_str());
        let follows = match redirects {
            Redirects::None => false,
            Redirects::Safe => is_safe,
            Redirects::Urllib => is_safe || self.method == "POST" && response.status < 307,
            Redirects::All => true,
        };
        if !follows || ![301, 302, 303, 307, 308].contains(&response.status) {
            return None;
        }
        let next = self.url.join(response.header("location")?).ok()?;
        // A server must not send the request on to the host's own files.
        Some(next).filter(|next| ["http", "https"].contains(&next.scheme()))
    }

    fn redirect(&mut self, next: Url, status: i64) {
        let is_upgrade = next.scheme() == "https"
            && next.host() == self.url.host()
            && next.port().or(self.url.port()).is_none();
        if next.origin() != self.url.origin() && !is_upgrade {
            self.credentials = None;
        }
        for name in self.options.unredirected_headers {
            self.remove_header(name);
            if name.eq_ignore_ascii_case("authorization") && self.options.force_basic_auth {
                self.credentials = None;
            }
        }
        if status < 307 {
            self.body = None;
            for name in ["Content-Length", "Content-Type", "Transfer-Encoding"] {
                self.remove_header(name);
            }
            let keeps_method = self.method == "HEAD" || status == 301 && self.method != "POST";
            if !keeps_method {
                self.method = "GET".into();
            }
        }
        self.url = next;
    }

    /// Like Ansible, undoes gzip whether it was asked for or not, and no other encoding.
    async fn decompress(&self, call: &Call<'_>, response: &mut Response) -> Result<()> {
        const GUNZIP: &str =
            r#"[ -s "$1" ] || exit 0; need gzip; gzip -dc <"$1" >"$1.plain" && mv "$1.plain" "$1""#;
        let encoding = response.header("content-encoding").unwrap_or_default();
        if !encoding.eq_ignore_ascii_case("gzip")
            || !response.is_success()
            || self.method == "HEAD"
            || !self.options.decompress
        {
            return Ok(());
        }
        if let Some(path) = &self.output_path {
            call.probe_slow(call.script(GUNZIP).args([path])).await?;
        } else if !response.body.is_empty() {
            let mut plain = Vec::new();
            let mut decoder =
                MultiGzDecoder::new(&response.body[..]).take(MAX_BODY_SIZE as u64 + 1);
            decoder.read_to_end(&mut plain).context("the response is not valid gzip")?;
            ensure!(
                plain.len() <= MAX_BODY_SIZE,
                "the response is larger than {} MiB",
                MAX_BODY_SIZE >> 20
            );
            response.body = plain;
        }
        Ok(())
    }
}

async fn get(
    call: &Call<'_>,
    options: HttpOptions<'_>,
    url: &str,
    output_path: Option<&str>,
) -> Result<Vec<u8>> {
    let output_path = output_path.map(str::to_owned);
    let request = Request { output_path, ..Request::new(call, options, url)? };
    let response = request.send(call, Redirects::Urllib).await?;
    ensure!(response.status == 200, "Failure downloading {url}, {}", response.message());
    Ok(response.body)
}

/// Downloads `url` to `path` on the host. `path` must be in a temporary folder.
pub(crate) async fn download(
    call: &Call<'_>,
    options: HttpOptions<'_>,
    url: &str,
    path: &str,
) -> Result<()> {
    get(call, options, url, Some(path)).await.map(drop)
}

pub(crate) async fn read_url(
    call: &Call<'_>,
    options: HttpOptions<'_>,
    url: &str,
) -> Result<String> {
    Ok(text_from(&get(call, options, url, None).await?))
}
