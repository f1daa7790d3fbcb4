//! The `url` lookup's request, which the controller makes itself.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use muster_inventory::{UrlRequest, Value, expand_path, read_bytes};
use reqwest::{Certificate, redirect};

/// Fetches a URL and blocks until it is done. Templates are not async, so the request runs on a
/// thread of its own.
pub fn fetch_on_controller(request: &UrlRequest) -> Result<Vec<u8>> {
    let wait = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(request))
    };
    std::thread::scope(|scope| scope.spawn(wait).join())
        .map_err(|_| anyhow!("the request broke off"))?
}

async fn fetch(UrlRequest { url, options }: &UrlRequest) -> Result<Vec<u8>> {
    let given = |name: &str| options.get(name).filter(|value| value.is_true());
    let flag = |name: &str| options.get(name).and_then(Value::as_flag);
    for name in ["ciphers", "unix_socket", "unredirected_headers", "use_gssapi"] {
        ensure!(
            given(name).is_none() || flag(name) == Some(false),
            "the option {name} is not supported"
        );
    }
    let seconds = given("timeout").map_or(Ok(10.0), Value::read_as::<f64>)?;
    let timeout = Duration::try_from_secs_f64(seconds.min(1e9))?;
    let mut builder = reqwest::Client::builder()
        .connect_timeout(timeout)
        .read_timeout(timeout)
        .user_agent(given("http_agent").map_or_else(|| "ansible-httpget".into(), Value::to_string))
        .tls_danger_accept_invalid_certs(flag("validate_certs") == Some(false));
    if flag("use_proxy") == Some(false) {
        builder = builder.no_proxy();
    }
    let is_none = given("follow_redirects").and_then(Value::as_str) == Some("none");
    if is_none || flag("follow_redirects") == Some(false) {
        builder =
            builder.redirect(redirect::Policy::custom(|attempt| attempt.error("it is a redirect")));
    }
    if let Some(path) = given("ca_path") {
        let bundle = read_bytes(&expand_path(&path.to_string()))?;
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&bundle)?);
    }
    let mut request = builder.build()?.get(url);
    if flag("force") == Some(true) {
        request = request.header("Cache-Control", "no-cache");
    }
    for (name, value) in options.get("headers").and_then(Value::as_map).into_iter().flatten() {
        request = request.header(name.to_string(), value.to_string());
    }
    if let Some(user) = options.get("username") {
        request = request.basic_auth(user, options.get("password"));
    }
    let response = request
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map_err(reqwest::Error::without_url)?;
    Ok(response.bytes().await?.into())
}
