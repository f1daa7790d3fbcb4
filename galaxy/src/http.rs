//! Requests that are tried again while a server is busy.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_values::text::read_limited;
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::Value as Json;

use crate::archive::MAX_BYTES;

const RETRY_SECONDS: [u64; 3] = [1, 4, 15];
/// Too many requests, and the errors of a gateway whose server is away for a moment.
const PASSING_STATUSES: [u16; 5] = [429, 502, 503, 504, 520];

pub struct Http {
    pub verifies_tls: bool,
    /// How long a server may be silent.
    timeout: Duration,
    client: OnceLock<reqwest::Result<Client>>,
}

impl Http {
    pub fn new(verifies_tls: bool, timeout_seconds: u64) -> Self {
        let timeout = Duration::from_secs(timeout_seconds.min(u32::MAX.into()));
        Self { verifies_tls, timeout, client: OnceLock::new() }
    }

    pub fn client(&self) -> Result<&Client> {
        let builder = || {
            Client::builder()
                .user_agent("muster")
                .timeout(self.timeout)
                .tls_danger_accept_invalid_certs(!self.verifies_tls)
        };
        // A machine with no CA certificates can still use plain HTTP.
        let build = || builder().build().or_else(|_| builder().tls_certs_only([]).build());
        self.client.get_or_init(build).as_ref().map_err(|error| anyhow!("{error}"))
    }
}

/// Returns `None` if the server has no such thing.
fn send(request: &RequestBuilder) -> Result<Option<Response>> {
    let mut delays = RETRY_SECONDS.into_iter();
    loop {
        let attempt = request.try_clone().context("it is not a valid request")?;
        let response = attempt.send().map_err(reqwest::Error::without_url)?;
        let status = response.status();
        match delays.next().filter(|_| PASSING_STATUSES.contains(&status.as_u16())) {
            Some(seconds) => std::thread::sleep(Duration::from_secs(seconds)),
            None if status == StatusCode::NOT_FOUND => return Ok(None),
            None if status.is_success() => return Ok(Some(response)),
            None => return Err(anyhow!("the server answers {status}")),
        }
    }
}

pub fn json(request: &RequestBuilder) -> Result<Option<Json>> {
    let parse = |response| {
        serde_json::from_slice(&read_limited(response)?).context("the answer is not JSON")
    };
    send(request)?.map(parse).transpose()
}

pub fn download(request: &RequestBuilder, file: &Path) -> Result<()> {
    let response = send(request)?.context("the server answers 404 Not Found")?;
    let size = io::copy(&mut response.take(MAX_BYTES), &mut File::create(file)?)?;
    ensure!(size < MAX_BYTES, "it is over {} GB", MAX_BYTES >> 30);
    Ok(())
}
