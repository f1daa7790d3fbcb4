//! Asking a registry for an image from a host, as its containerd would. Only the manifest's headers
//! are fetched.

use anyhow::Result;
use muster_cluster_node::containerd::{Endpoint, ImageName};
use muster_cluster_node::settings::Proxy;
use muster_runner::Host;
use muster_tasks::transfer::{Request, Response};
use serde_json::Value;
use url::Url;

pub const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    HasImage,
    /// The answer says nothing of what containerd would get.
    Unknown,
    LacksImage,
    WantsLogin,
    RefusesLogin,
    /// With curl's message, or the server's status.
    Unreachable(String),
}

pub struct RegistryClient<'a> {
    pub host: &'a Host,
    pub proxy: &'a Proxy,
    pub endpoint: &'a Endpoint,
    /// Whether the host may get other name servers before it pulls.
    pub gets_name_servers: bool,
}

impl RegistryClient<'_> {
    pub async fn ask_for(&self, image: &ImageName) -> Result<Answer> {
        if self.endpoint.cannot_be_tried {
            return Ok(Answer::Unknown);
        }
        let url = &self.endpoint.manifest_url;
        let manifest = self
            .prepare(Request::head(url.as_str()), url)
            .option("header", &format!("Accept: {MANIFEST_TYPES}"));
        let Some(first) = self.send(manifest.clone()).await? else { return Ok(Answer::Unknown) };
        let challenge = first.headers("www-authenticate").last().filter(|_| first.status == 401);
        let Some(challenge) = challenge else { return Ok(self.judge(Some(first))) };
        let Some(token_url) = token_url(challenge, image) else {
            return Ok(self.judge(self.send(self.with_login(manifest)).await?));
        };
        let ask_for_token =
            self.with_login(self.prepare(Request::get(token_url.as_str()), &token_url));
        let granted = self.send(ask_for_token).await?;
        let Some(token) = granted.as_ref().and_then(|granted| token_in(&granted.content)) else {
            return Ok(match self.judge(granted) {
                Answer::HasImage | Answer::LacksImage => Answer::Unknown,
                failure => failure,
            });
        };
        self.host.run.keep_secret(&token);
        let authorized = manifest.option("header", &format!("Authorization: Bearer {token}"));
        Ok(self.judge(self.send(authorized).await?))
    }

    async fn send(&self, request: Request) -> Result<Option<Response>> {
        request.send(&self.host.target).await
    }

    /// Adds the endpoint's settings, and containerd's proxy in place of the login shell's.
    fn prepare(&self, mut request: Request, url: &Url) -> Request {
        request = match self.proxy.for_url(url) {
            Some(proxy) => request.option("proxy", proxy).option("noproxy", ""),
            None => request.option("noproxy", "*"),
        };
        if self.endpoint.skips_verification {
            request = request.flag("insecure");
        }
        if let Some(path) = &self.endpoint.authority {
            request = request.option("cacert", path);
        }
        self.endpoint
            .headers
            .iter()
            .fold(request, |request, header| request.option("header", header))
    }

    fn with_login(&self, request: Request) -> Request {
        match &self.endpoint.login {
            Some(login) => request.option("user", login),
            None => request,
        }
    }

    fn judge(&self, response: Option<Response>) -> Answer {
        let Some(response) = response else { return Answer::Unknown };
        if response.is_name_unknown() && self.gets_name_servers {
            return Answer::Unknown;
        }
        match (response.error, response.status) {
            (Some(error), _) => Answer::Unreachable(error),
            (None, 200..300) => Answer::HasImage,
            (None, 401 | 403) if self.endpoint.login.is_some() => Answer::RefusesLogin,
            (None, 401) => Answer::WantsLogin,
            (None, 404) => Answer::LacksImage,
            // containerd falls back from HEAD to GET, and tries again after a rate limit.
            (None, 405 | 429) => Answer::Unknown,
            (None, status) => Answer::Unreachable(format!("it answers with status {status}")),
        }
    }
}

/// Where a `Bearer` challenge says to get a token for pulling `image`. `None` for any other kind.
pub fn token_url(challenge: &str, image: &ImageName) -> Option<Url> {
    let (_, parameters) =
        challenge.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))?;
    let parameter = |name: &str| parameters.split_once(&format!("{name}=\""))?.1.split('"').next();
    let mut url = Url::parse(parameter("realm")?)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let scope = format!("repository:{}:pull", image.repository);
    url.query_pairs_mut().append_pair("scope", parameter("scope").unwrap_or(&scope));
    if let Some(service) = parameter("service") {
        url.query_pairs_mut().append_pair("service", service);
    }
    Some(url)
}

/// The token in a token server's reply.
pub fn token_in(reply: &str) -> Option<String> {
    let body: Value = serde_json::from_str(reply).ok()?;
    let token = body["token"].as_str().or(body["access_token"].as_str())?;
    token.chars().all(|c| c.is_ascii_graphic()).then(|| token.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bearer_challenge_leads_to_a_token_server() {
        let image = ImageName::parse("r.example/pause:3");
        for (challenge, expected) in [
            (
                r#"Bearer realm="https://auth.example/token",service="r.example""#,
                Some(
                    "https://auth.example/token?scope=repository%3Apause%3Apull&service=r.example",
                ),
            ),
            (r#"bearer scope="a,b",realm="http://t/?x=1""#, Some("http://t/?x=1&scope=a%2Cb")),
            (r#"Bearer realm="file:///etc/shadow""#, None),
            (r#"Basic realm="https://auth.example""#, None),
        ] {
            assert_eq!(token_url(challenge, &image).as_ref().map(Url::as_str), expected);
        }
    }
}
