//! The lock on the control-plane and etcd hosts themselves, for work during which there is no API.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::future::join_all;
use muster_events::Kind;
use muster_runner::{Host, Run, until_ended_by};
use muster_tasks::{Permit, Script};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::holder;
use crate::wait::Wait;

/// How long the lock lasts without renewal. It also expires at once when its holder's connection
/// ends.
const EXPIRES_AFTER_SECONDS: u32 = 120;

#[derive(Clone)]
pub struct HostLocks {
    holder: String,
    permit: Permit,
    held: Arc<Mutex<Vec<Host>>>,
}

impl HostLocks {
    pub fn new(permit: Permit) -> Self {
        Self { holder: holder::name(), permit, held: Arc::default() }
    }

    /// With `take`, takes or renews the lock on `host`, and otherwise releases it. If another run
    /// holds a lock that was to be taken, returns that holder.
    async fn update_lock(&self, host: &Host, take: bool) -> Result<Option<String>> {
        let script = Script::new(include_str!("on_hosts.sh"))
            .var("LOCK", "/run/muster-lock")
            .var("HOLDER", &self.holder)
            .var("EXPIRES_AFTER", EXPIRES_AFTER_SECONDS)
            .flag("TAKE", take);
        let found = host.target.write(self.permit, script).await?;
        Ok(found.filled("holder"))
    }

    /// Locks `hosts`, which must be reachable. They are locked in the order of their addresses, so
    /// that two runs cannot each hold some of them.
    pub async fn acquire(&self, run: &Run, mut hosts: Vec<Host>, limit: Duration) -> Result<()> {
        hosts.sort_by_key(|host| host.connection.settings().machine_key());
        let wait = Wait::steady(limit);
        let mut announced = false;
        for host in hosts {
            self.held.lock().push(host.clone());
            while let Some(holder) = self.update_lock(&host, true).await? {
                ensure!(
                    !wait.is_over(),
                    "the lock on {} is held by {holder}; nothing was changed after waiting {} s \
                     (--lock-timeout)",
                    host.name,
                    limit.as_secs()
                );
                if !announced {
                    announced = true;
                    run.emit(Kind::LockAwaited { holder, timeout_seconds: limit.as_secs() });
                }
                wait.pause().await;
            }
        }
        Ok(())
    }

    pub async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let hosts = self.held.lock().clone();
        until_ended_by(self.clone().renew_until_lost(hosts), work).await?
    }

    async fn renew_until_lost(self, hosts: Vec<Host>) -> anyhow::Error {
        loop {
            sleep(Duration::from_secs(10)).await;
            let replies = join_all(hosts.iter().map(|host| self.update_lock(host, true))).await;
            if let Some(holder) = replies.into_iter().flatten().flatten().next() {
                return anyhow!(
                    "the lock on the hosts was lost, so nothing more is changed: {holder} holds it"
                );
            }
        }
    }

    pub async fn release(&self) {
        let hosts = std::mem::take(&mut *self.held.lock());
        let releases = join_all(hosts.iter().map(|host| self.update_lock(host, false)));
        timeout(Duration::from_secs(8), releases).await.ok();
    }
}
