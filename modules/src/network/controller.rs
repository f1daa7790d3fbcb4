//! The `url` lookup's request, which the controller makes itself.

use std::time::Duration;

use anyhow::{Result, anyhow};
use muster_inventory::{UrlRequest, Value};

/// Templates are not async, so it waits on a thread of its own.
pub fn fetch_on_controller(request: &UrlRequest) -> Result<Vec<u8>> {
    let wait = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(request))
    };
    std::thread::scope(|scope| scope.spawn(wait).join())
        .map_err(|_| anyhow!("the request broke off"))?
}

async fn fetch(UrlRequest { url, options }: &UrlRequest) -> Result<Vec<u8>> {
    let is_off = |name: &str| options.get(name).and_then(Value::as_flag) == Some(false);
    let seconds =
        options.get("timeout").and_then(|value| value.read_as::<f64>().ok()).unwrap_or(10.0);
    let patience = Duration::try_from_secs_f64(seconds.min(1e9))?;
    let builder = reqwest::Client::builder()
        .connect_timeout(patience)
        .read_timeout(patience)
        .tls_danger_accept_invalid_certs(is_off("validate_certs"));
    let mut request = if is_off("use_proxy") { builder.no_proxy() } else { builder }
        .user_agent("ansible-httpget")
        .build()?
        .get(url);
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
