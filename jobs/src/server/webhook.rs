//! Webhooks, which tell another system how a run ended. The body has AWX's fields, and a `text`
//! field for chat servers.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use muster_values::lock;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::log_line;
use crate::file::{Job, WebhookEvent};
use crate::store::{Approval, ApprovalState, Run, RunResult};
use crate::time_text;

/// The delay before each attempt to deliver a webhook.
const DELAYS_SECONDS: [u64; 4] = [0, 2, 15, 60];

pub struct Webhooks {
    runtime: Handle,
    base_url: String,
    deliveries: Mutex<JoinSet<()>>,
}

impl Webhooks {
    pub fn new(runtime: Handle, base_url: String) -> Self {
        Self { runtime, base_url, deliveries: Mutex::default() }
    }

    pub fn send(
        &self,
        job: &Job,
        run: &Run,
        result: &RunResult,
        events: impl Iterator<Item = WebhookEvent>,
    ) {
        let events: Vec<_> = events
            .filter(|event| job.webhook.as_ref().is_some_and(|hook| hook.on.contains(event)))
            .collect();
        if !events.is_empty() {
            self.post(job, run.id, self.body(job, run, result, &events));
        }
    }

    /// Tells of a request for approval, and of each decision on it.
    pub fn send_approval(&self, job: &Job, run: &Run, approval: &Approval) {
        let event = WebhookEvent::Approval;
        if !job.webhook.as_ref().is_some_and(|hook| hook.on.contains(&event)) {
            return;
        }
        let result = RunResult::without_recap(run.status, &run.explanation);
        let mut body = self.body(job, run, &result, &[event]);
        let news = match (approval.state, &approval.decided_by) {
            (ApprovalState::Pending, _) => "it waits for approval".into(),
            (state, Some(name)) => format!("{} by {name}", state.name()),
            (state, None) => format!("its request has {}", state.name()),
        };
        let url = body["url"].as_str().unwrap_or_default();
        body["text"] = format!("muster: {}, run {}: {news}. {url}", job.name, run.id).into();
        body["finished"] = run.finished.map(time_text).into();
        body["approval"] = approval.to_json();
        self.post(job, run.id, body);
    }

    fn post(&self, job: &Job, id: i64, body: Value) {
        let url = job.webhook_url();
        let mut deliveries = lock(&self.deliveries);
        while deliveries.try_join_next().is_some() {}
        let delivery = async move {
            if let Err(error) = deliver(url, body).await {
                log_line(format_args!("[WARNING]: the webhook of run {id} failed: {error:#}"));
            }
        };
        deliveries.spawn_on(delivery, &self.runtime);
    }

    fn body(&self, job: &Job, run: &Run, result: &RunResult, events: &[WebhookEvent]) -> Value {
        let hosts = result.recap.iter().map(|host| {
            let counts = json!({
                "failed": host.failed + host.unreachable > 0,
                "changed": host.changed,
                "dark": host.unreachable,
                "failures": host.failed,
                "ok": host.ok,
                "processed": 1,
                "skipped": host.skipped,
                "rescued": host.rescued,
                "ignored": host.ignored,
            });
            (host.host.clone(), counts)
        });
        let url = format!("{}/runs/{}", self.base_url, run.id);
        let sources = run.declared("inventory").as_array().into_iter().flatten();
        let sources = Vec::from_iter(sources.filter_map(Value::as_str));
        json!({
            "id": run.id,
            "name": job.name,
            "created_by": run.launched_by,
            "status": result.status.name(),
            "events": events,
            "started": run.started.map(time_text),
            "finished": time_text(result.time),
            "traceback": result.explanation,
            "inventory": sources.join(" "),
            "playbook": run.declared("playbook"),
            "limit": run.limit(),
            "extra_vars": run.launch.masked_variables(),
            "hosts": hosts.collect::<Map<_, _>>(),
            "text": format!("muster: {}, run {}: {}. {url}", job.name, run.id, result.status.name()),
            "url": url,
        })
    }

    /// Waits briefly for the deliveries that are in progress.
    pub fn finish(&self) {
        let deliveries = std::mem::take(&mut *lock(&self.deliveries));
        self.runtime.block_on(async {
            tokio::time::timeout(Duration::from_secs(5), deliveries.join_all()).await.ok()
        });
    }
}

/// Posts the body, with retries. The URL is often a secret, so no error includes it.
async fn deliver(url: Result<Option<url::Url>>, body: Value) -> Result<()> {
    let Some(url) = url? else { return Ok(()) };
    let builder = || {
        reqwest::Client::builder()
            .user_agent("muster")
            .timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none())
    };
    // A machine with no CA certificates can still use plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
    let mut outcome = Ok(());
    for delay in DELAYS_SECONDS {
        tokio::time::sleep(Duration::from_secs(delay)).await;
        let request = client
            .post(url.clone())
            .header("content-type", "application/json")
            .body(body.to_string());
        outcome = match request.send().await {
            Ok(reply) if reply.status().is_success() => return Ok(()),
            Ok(reply) => Err(anyhow::anyhow!("the server answers {}", reply.status())),
            Err(error) => Err(error.without_url().into()),
        };
    }
    outcome
}
