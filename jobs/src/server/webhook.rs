//! Telling another system how a run ended. The body has AWX's fields, and a `text` for chat servers.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use super::remark;
use crate::file::{Job, Occasion};
use crate::store::{Ending, Run};
use crate::{lock, time_text};

/// In seconds, before each try.
const PAUSES: [u64; 4] = [0, 2, 15, 60];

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
        ending: &Ending,
        occasions: impl Iterator<Item = Occasion>,
    ) {
        let occasions: Vec<_> = occasions
            .filter(|occasion| job.webhook.as_ref().is_some_and(|hook| hook.on.contains(occasion)))
            .collect();
        if occasions.is_empty() {
            return;
        }
        let url = job.webhook_url();
        let body = self.body(job, run, ending, &occasions);
        let id = run.id;
        let mut deliveries = lock(&self.deliveries);
        while deliveries.try_join_next().is_some() {}
        let delivery = async move {
            if let Err(error) = deliver(url, body).await {
                remark(format_args!("[WARNING]: the webhook of run {id} failed: {error:#}"));
            }
        };
        deliveries.spawn_on(delivery, &self.runtime);
    }

    fn body(&self, job: &Job, run: &Run, ending: &Ending, occasions: &[Occasion]) -> Value {
        let hosts = ending.recap.iter().map(|host| {
            let counts = json!({
                "failed": host.failed + host.unreachable > 0, "changed": host.changed, "dark": host.unreachable, "failures": host.failed,
                "ok": host.ok, "processed": 1, "skipped": host.skipped, "rescued": host.rescued, "ignored": host.ignored,
            });
            (host.host.clone(), counts)
        });
        let url = format!("{}/runs/{}", self.base_url, run.id);
        json!({
            "id": run.id, "name": job.name, "created_by": run.launched_by, "status": ending.status.name(), "events": occasions,
            "started": run.started.map(time_text), "finished": time_text(ending.time), "traceback": ending.explanation,
            "inventory": job.inventory.join(" "), "playbook": job.playbook, "limit": run.launch.limit.as_ref().or(job.limit.as_ref()),
            "extra_vars": run.launch.shown_variables(), "hosts": hosts.collect::<Map<_, _>>(),
            "text": format!("muster: {}, run {}: {}. {url}", job.name, run.id, ending.status.name()), "url": url,
        })
    }

    /// Gives those that are under way a moment.
    pub fn finish(&self) {
        let deliveries = std::mem::take(&mut *lock(&self.deliveries));
        self.runtime.block_on(async {
            tokio::time::timeout(Duration::from_secs(5), deliveries.join_all()).await.ok()
        });
    }
}

/// The URL is often a secret, so no error has it.
async fn deliver(url: Result<Option<url::Url>>, body: Value) -> Result<()> {
    let Some(url) = url? else { return Ok(()) };
    let builder = || {
        reqwest::Client::builder()
            .user_agent("muster")
            .timeout(Duration::from_secs(10))
            .redirect(reqwest::redirect::Policy::none())
    };
    // A machine with no CA certificates can still speak plain HTTP.
    let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
    let mut outcome = Ok(());
    for pause in PAUSES {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        outcome = match client
            .post(url.clone())
            .header("content-type", "application/json")
            .body(body.to_string())
            .send()
            .await
        {
            Ok(reply) if reply.status().is_success() => return Ok(()),
            Ok(reply) => Err(anyhow::anyhow!("the server answers {}", reply.status())),
            Err(error) => Err(error.without_url().into()),
        };
    }
    outcome
}
