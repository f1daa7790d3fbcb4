//! Internal to muster: the Kubernetes client. Every method that writes takes a `Permit`.
//!
//! This crate knows nothing of hosts.

mod addons;
mod api_servers;
mod connect;
mod debug_log;
mod events;
mod leases;
mod lists;
mod names;
mod nodes;
mod objects;
mod pods;
mod proxy;
mod records;
mod signing_requests;
mod taint;
mod tokens;
mod version;
mod workloads;
pub mod yaml;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use tokio::time::{sleep, timeout};

pub use self::addons::Addons;
pub use self::leases::LOCK;
pub use self::lists::List;
pub use self::names::{check_label, is_dns_name};
pub use self::nodes::Node;
pub use self::objects::{each, text};
pub use self::pods::{Controller, Pod, RUNTIME_CHECK_LABEL};
#[cfg(fuzzing)]
pub use self::proxy::fuzz;
pub use self::proxy::is_exempt_from_proxy;
pub use self::records::{as_record, from_record};
pub use self::signing_requests::Signer;
pub use self::taint::Taint;
pub use self::tokens::{Token, Tokens, random_word};
pub use self::version::Version;
pub use self::workloads::{Budget, Replicas};

/// The annotation, as key and value, that gives the format version of an object that muster owns.
pub const FORMAT: (&str, &str) = ("muster/format", "1");

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    /// The kubeconfig's server URL, and its TLS server name if the kubeconfig sets one.
    pub server: (String, Option<String>),
}

impl Api {
    /// Succeeds if the server, and so its etcd, is ready. Returns how many seconds its clock is
    /// ahead of this machine's.
    pub async fn readiness(&self) -> Result<i64> {
        let request = http::Request::get("/readyz").body(Body::empty())?;
        let response = timeout(REQUEST_TIMEOUT, self.client.send(request)).await;
        let response =
            response.context("the API server did not answer")?.map_err(simplify_error)?;
        let status = response.status();
        let date = response.headers().get(http::header::DATE).cloned();
        let body = response.into_body().collect_bytes().await.unwrap_or_default();
        if !status.is_success() {
            let body = String::from_utf8_lossy(&body);
            let failing: Vec<_> =
                body.lines().filter(|line| line.starts_with("[-]")).take(3).collect();
            return Err(anyhow!("the API server answers {status} {}", failing.join(" ")));
        }
        let date =
            DateTimeParser::new().parse_timestamp(date.context("the API server sent no date")?)?;
        Ok(date.as_second() - Timestamp::now().as_second())
    }

    pub async fn version(&self) -> Result<String> {
        Ok(call("read the version", || self.client.apiserver_version()).await?.git_version)
    }

    /// Checks that the API server can reach the Node's kubelet. If the kubelet denies the request,
    /// it still counts as reachable.
    pub async fn reach_kubelet(&self, node: &str) -> Result<()> {
        let request =
            http::Request::get(format!("/api/v1/nodes/{node}/proxy/healthz")).body(Vec::new())?;
        let response = timeout(Duration::from_secs(10), self.client.request_text(request)).await;
        match response.context("no answer in 10 s")? {
            Err(kube::Error::Api(status))
                if status.code == 401 || status.message.starts_with("Forbidden (user=") =>
            {
                Ok(())
            }
            result => result.map(drop).map_err(simplify_error),
        }
    }

    /// Reads one entry of a ConfigMap. Returns `None` if the ConfigMap or the key does not exist.
    pub async fn config_entry(
        &self,
        namespace: &str,
        name: &str,
        key: &str,
    ) -> Result<Option<String>> {
        let maps = kube::Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        let map =
            call(&format!("read the ConfigMap {namespace}/{name}"), || maps.get_opt(name)).await?;
        Ok(map.and_then(|map| map.data?.remove(key)))
    }
}

/// Sends a request with a timeout, and retries it after an error that may be transient. Every
/// request that muster makes is safe to repeat.
async fn call<T, F>(action: &str, request: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = kube::Result<T>>,
{
    let mut retry_delays = [200, 1000, 3000].into_iter();
    loop {
        muster_runner::stop_if_cancelled().await;
        let error = match timeout(REQUEST_TIMEOUT, request()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => Some(error),
            Err(_) => None,
        };
        sleep(retry_delay(action, error, retry_delays.next())?).await;
    }
}

/// Returns how long to wait before the next try, or the final error. `error` is `None` if the
/// request timed out, and `delay_ms` is `None` after the last try.
fn retry_delay(
    action: &str,
    error: Option<kube::Error>,
    delay_ms: Option<u64>,
) -> Result<Duration> {
    let error = match error {
        Some(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
            return Err(anyhow!("cannot {action}: {}", status.message));
        }
        Some(error) => simplify_error(error),
        None => anyhow!("no answer in {} s", REQUEST_TIMEOUT.as_secs()),
    };
    delay_ms.map(Duration::from_millis).ok_or_else(|| error.context(format!("cannot {action}")))
}

/// Turns an API error with the HTTP status `code` into `None`.
fn unless_status<T>(code: u16, result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => Ok(None),
        other => other.map(Some),
    }
}

/// Reduces an error to its root cause, because kube wraps the cause in several layers that each
/// repeat it.
fn simplify_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("{}", anyhow!(other).root_cause()),
    }
}
