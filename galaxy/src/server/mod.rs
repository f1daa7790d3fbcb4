//! A Galaxy server, and how to log in to it.

mod api;
mod settings;

use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use reqwest::blocking::RequestBuilder;
use serde_json::Value as Json;
use url::Url;

pub use self::api::Published;
use crate::http::{self, Http};

pub struct Server {
    /// Its name in `server_list`, or else its URL.
    name: String,
    pub url: Url,
    login: Login,
    http: Http,
    /// The API's root, and the path under it of each version of the API.
    root: OnceLock<Result<(Url, Json), String>>,
}

enum Login {
    Anonymous,
    Token(String),
    Password {
        user: String,
        password: Option<String>,
    },
    /// Automation Hub gives an access token in exchange for this form.
    SingleSignOn {
        url: String,
        form: String,
        access_token: OnceLock<Result<String, String>>,
    },
}

impl Server {
    pub fn is_called(&self, name_or_url: &str) -> bool {
        let own_url = self.url.as_str().trim_end_matches('/');
        name_or_url == self.name || name_or_url.trim_end_matches('/') == own_url
    }

    /// Downloads from any address.
    pub fn download(&self, url: &str, file: &Path) -> Result<()> {
        let download = || http::download(&self.get(&self.url.join(url)?)?, file);
        download().with_context(|| format!("cannot download {}", without_query(url)))
    }

    /// Returns `None` if the server has no such thing.
    fn json(&self, url: &Url) -> Result<Option<Json>> {
        http::json(&self.get(url)?).with_context(|| format!("cannot read {url}"))
    }

    /// The credentials go only to the server's own address, whatever its answers link to.
    fn get(&self, url: &Url) -> Result<RequestBuilder> {
        let request = self.http.client()?.get(url.clone());
        Ok(match &self.login {
            _ if url.origin() != self.url.origin() => request,
            Login::Anonymous => request,
            Login::Token(token) => request.header("authorization", format!("Token {token}")),
            Login::Password { user, password } => request.basic_auth(user, password.as_ref()),
            Login::SingleSignOn { url, form, access_token } => {
                let sign_on = || self.sign_on(url, form).map_err(|error| format!("{error:#}"));
                let token = access_token.get_or_init(sign_on).as_ref();
                request
                    .bearer_auth(token.map_err(|error| anyhow!("cannot log in at {url}: {error}"))?)
            }
        })
    }

    fn sign_on(&self, url: &str, form: &str) -> Result<String> {
        let request = self.http.client()?.post(url).body(form.to_owned());
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let answer = http::json(&request)?.unwrap_or_default();
        Ok(answer["access_token"].as_str().context("the answer has no access token")?.into())
    }
}

/// The query of a download's address may be a signature that gives access to it.
pub fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(start, _)| start)
}
