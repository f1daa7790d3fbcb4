//! Reading an image's manifests and blobs from a registry, on this machine.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use muster_cluster_node::containerd::{Endpoint, ImageName};
use muster_runner::Run;
use muster_tasks::transfer::Progress;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{RequestBuilder, Response, StatusCode};
use url::Url;

use crate::binaries::{DownloadSettings, save_body};
use crate::observe::{MANIFEST_TYPES, token_in, token_url};

/// The limit that registries put on a manifest.
const MAX_MANIFEST_BYTES: usize = 4 << 20;

pub struct Registry<'a> {
    run: &'a Run,
    client: reqwest::Client,
    image: &'a ImageName,
    endpoint: Endpoint,
}

pub struct Manifest {
    pub media_type: String,
    pub content: Vec<u8>,
}

impl<'a> Registry<'a> {
    pub fn new(
        run: &'a Run,
        image: &'a ImageName,
        endpoint: Endpoint,
        settings: &DownloadSettings,
    ) -> Result<Self> {
        let client = settings.client_verifying(!endpoint.skips_verification)?;
        Ok(Self { run, client, image, endpoint })
    }

    pub async fn manifest(&self, reference: &str) -> Result<Manifest> {
        let response = self.get(reference).await?;
        let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type =
            media_type.and_then(|value| value.split(';').next()).unwrap_or_default().to_owned();
        ensure!(
            MANIFEST_TYPES.split(", ").any(|known| known == media_type),
            "its manifest has the unknown type '{media_type}'"
        );
        Ok(Manifest { media_type, content: small_body(response).await? })
    }

    pub async fn save_blob(&self, digest: &str, path: &Path, progress: Progress<'_>) -> Result<()> {
        let response = self.get(&format!("../blobs/{digest}")).await?;
        save_body(response, &mut File::create(path)?, progress).await
    }

    /// `path` is relative to the image's manifests. It logs in anew each time, since a token may
    /// last for less than a large image takes.
    async fn get(&self, path: &str) -> Result<Response> {
        let mut url = self.endpoint.manifest_url.join(&format!("./{path}"))?;
        url.set_query(self.endpoint.manifest_url.query());
        let request = || self.request(url.clone()).header(ACCEPT, MANIFEST_TYPES);
        let mut response = send(request()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge =
                response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
            let authorized = match challenge.and_then(|challenge| token_url(challenge, self.image))
            {
                Some(token_url) => request().bearer_auth(self.token(token_url).await?),
                None => self.with_login(request()),
            };
            response = send(authorized).await?;
        }
        ensure!(response.status().is_success(), "it answers {}", response.status());
        Ok(response)
    }

    async fn token(&self, url: Url) -> Result<String> {
        let response = send(self.with_login(self.request(url))).await?;
        ensure!(
            response.status().is_success(),
            "its login answers {}; see containerd_registry_auth",
            response.status()
        );
        let token = token_in(&String::from_utf8_lossy(&small_body(response).await?))
            .context("its login gave no token")?;
        self.run.keep_secret(&token);
        Ok(token)
    }

    fn request(&self, url: Url) -> RequestBuilder {
        let headers = self.endpoint.headers.iter().filter_map(|header| header.split_once(": "));
        headers.fold(self.client.get(url), |request, (name, value)| request.header(name, value))
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.endpoint.login.as_deref().and_then(|login| login.split_once(':')) {
            Some((user, password)) => request.basic_auth(user, Some(password)),
            None => request,
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| anyhow!("{}", anyhow!(error).root_cause()))
}

async fn small_body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(
            body.len() <= MAX_MANIFEST_BYTES,
            "its answer is over {} MiB",
            MAX_MANIFEST_BYTES >> 20
        );
    }
    Ok(body)
}
