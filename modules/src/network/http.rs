//! An HTTP request made from the host: by its `curl`, or else through the SSH connection.

use anyhow::{Context, Result, ensure};
use muster_inventory::{Value, text_from};
use url::Url;

use super::{curl, tunnel};
use crate::Call;

#[derive(Clone)]
pub(super) struct Request {
    pub url: Url,
    pub method: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
    pub credentials: Option<(String, String)>,
    /// The path on the host that takes the response's body, which otherwise comes here.
    pub into: Option<String>,
}

#[derive(Default)]
pub(super) struct Response {
    /// -1 if nothing answered.
    pub status: i64,
    pub reason: String,
    /// With lower-case names.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub url: String,
}

impl Response {
    pub fn none(reason: impl Into<String>) -> Self {
        Self { status: -1, reason: reason.into(), ..Self::default() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// In Ansible's words, which playbooks test.
    pub fn message(&self) -> String {
        match self.status {
            -1 => format!("Request failed: <urlopen error {}>", self.reason),
            200..300 => {
                format!("OK ({} bytes)", self.header("content-length").unwrap_or("unknown"))
            }
            status => format!("HTTP Error {status}: {}", self.reason),
        }
    }

    /// What to call it in a folder.
    pub fn file_name(&self) -> String {
        let offered = self
            .header("content-disposition")
            .and_then(|text| text.split_once("filename="))
            .map(|(_, rest)| rest);
        let path = offered
            .and_then(|rest| rest.split(';').next())
            .or(self.url.split(['?', '#']).next())
            .unwrap_or_default();
        let name = path
            .trim()
            .trim_matches('"')
            .rsplit('/')
            .next()
            .filter(|name| !["", ".", ".."].contains(name));
        name.unwrap_or("index.html").to_owned()
    }
}

impl Request {
    /// A GET, with the task's headers and credentials.
    pub fn new(call: &Call<'_>, url: &str) -> Result<Self> {
        let mut url = Url::parse(url.trim()).context("url is not a URL")?;
        let decoded = |text: &str| {
            url::form_urlencoded::parse(
                format!("={}", text.replace('+', "%2B").replace('&', "%26")).as_bytes(),
            )
            .map(|(_, value)| value)
            .collect::<String>()
        };
        let own = (!url.username().is_empty())
            .then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())));
        url.password().into_iter().for_each(|password| call.setting.run.keep_secret(password));
        url.set_username("").and_then(|()| url.set_password(None)).ok();
        let given = call
            .text("url_username")
            .map(|user| (user.to_owned(), call.word("url_password").to_owned()));
        let mut request = Self {
            url,
            method: "GET".into(),
            headers: Vec::new(),
            body: None,
            credentials: given.or(own),
            into: None,
        };
        for (name, value) in call.value("headers").and_then(Value::as_map).into_iter().flatten() {
            ensure!(
                !format!("{name}{value}").contains(['\r', '\n']),
                "the header {name} holds a line break"
            );
            request.headers.push((name.to_string(), value.to_string()));
        }
        request.suggest("User-Agent", call.text("http_agent").unwrap_or("ansible-httpget"));
        Ok(request)
    }

    /// Sets a header unless the task has.
    pub fn suggest(&mut self, name: &str, value: &str) {
        if !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
            self.headers.push((name.into(), value.into()));
        }
    }

    pub fn only_if_newer_than(&mut self, seconds: f64) -> Result<()> {
        let time = jiff::Timestamp::from_second(seconds as i64)?;
        self.suggest("If-Modified-Since", &time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        Ok(())
    }

    pub async fn send(mut self, call: &Call<'_>, follows: bool) -> Result<Response> {
        let has_curl = call.first_of(&["curl"]).await?.is_some();
        for _ in 0..10 {
            let response = if has_curl {
                curl::send(call, &self).await?
            } else {
                tunnel::send(call, &self).await?
            };
            let next = response
                .header("location")
                .filter(|_| follows && [301, 302, 303, 307, 308].contains(&response.status));
            // A server must not send the request on to the host's own files.
            let Some(next) = next
                .and_then(|next| self.url.join(next).ok())
                .filter(|next| next.scheme().starts_with("http"))
            else {
                return Ok(Response { url: self.url.into(), ..response });
            };
            let mut dropped = call.list("unredirected_headers");
            if next.host() != self.url.host() {
                self.credentials = None;
            }
            if response.status < 307 && self.method != "HEAD" {
                (self.method, self.body) = ("GET".into(), None);
                dropped.extend(["content-type".into(), "content-length".into()]);
            }
            self.headers
                .retain(|(name, _)| !dropped.iter().any(|own| own.eq_ignore_ascii_case(name)));
            self.url = next;
        }
        Ok(Response::none("the redirects do not end"))
    }
}

async fn get(call: &Call<'_>, url: &str, into: Option<&str>) -> Result<Vec<u8>> {
    let response = Request { into: into.map(str::to_owned), ..Request::new(call, url)? }
        .send(call, true)
        .await?;
    ensure!(response.status == 200, "Failure downloading {url}, {}", response.message());
    Ok(response.body)
}

/// `path` must be in a temporary folder.
pub(crate) async fn download(call: &Call<'_>, url: &str, path: &str) -> Result<()> {
    get(call, url, Some(path)).await.map(drop)
}

pub(crate) async fn read_url(call: &Call<'_>, url: &str) -> Result<String> {
    Ok(text_from(&get(call, url, None).await?))
}
