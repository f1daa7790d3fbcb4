//! The lock that lets one run at a time change a cluster's nodes.

mod holder;
mod on_hosts;

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use muster_cluster_api::{Api, FORMAT, LOCK};
use muster_events::Kind;
use muster_runner::{Deadline, Run, until_ended_by};
use muster_tasks::Permit;
use tokio::time::{Instant, sleep, timeout};

pub use self::on_hosts::HostLocks;
use crate::observe::Cluster;
use crate::wait::Wait;

const EXPIRES_AFTER_SECONDS: i32 = 25;
/// How long a holder keeps working after its last renewal. It is shorter than the Lease, so that a
/// holder that cannot renew stops well before another run may begin.
const TRUSTED_FOR: Duration = Duration::from_secs(20);
const RENEWED_EVERY: Duration = Duration::from_secs(2);

const PROCESS_ANNOTATION: &str = "muster/process";

#[derive(Clone)]
pub struct Lock {
    api: Api,
    permit: Permit,
    clock_ahead: i64,
    holder: String,
    trusted_until: Deadline,
}

fn lost(why: &str) -> anyhow::Error {
    anyhow!("the cluster's lock was lost, so nothing more is changed: {why}")
}

fn holder_of(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref()
}

/// Whether the Lease has expired or its holder has died. `now` is by the cluster's clock, as the
/// Lease's times are.
pub fn has_expired(lease: &Lease, now: i64) -> bool {
    let end = lease.spec.as_ref().and_then(|spec| {
        Some(spec.renew_time.as_ref()?.0.as_second() + i64::from(spec.lease_duration_seconds?))
    });
    let process = lease.metadata.annotations.as_ref().and_then(|all| all.get(PROCESS_ANNOTATION));
    end.is_none_or(|end| now > end) || process.is_some_and(|process| holder::has_died(process))
}

impl Lock {
    /// Creates the lock without acquiring it.
    pub fn new(cluster: &Cluster, permit: Permit) -> Self {
        let trusted_until = Deadline::default();
        trusted_until.set(Instant::now());
        Self {
            api: cluster.api.clone(),
            permit,
            clock_ahead: cluster.clock_ahead,
            holder: holder::name(),
            trusted_until,
        }
    }

    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(k8s_openapi::jiff::SignedDuration::from_secs(self.clock_ahead))
            .unwrap_or(now)
    }

    fn is_ours(&self, lease: &Lease) -> bool {
        holder_of(lease) == Some(&self.holder)
    }

    /// Takes or renews the Lease. Returns false if the Lease has changed since it was read as
    /// `found`.
    async fn write(&self, found: Option<Lease>) -> Result<bool> {
        let requested_at = Instant::now();
        let now = MicroTime(self.now());
        let since = found.as_ref().filter(|lease| self.is_ours(lease));
        let since = since.and_then(|lease| lease.spec.as_ref()?.acquire_time.clone());
        let process = holder::fingerprint().map(|process| (PROCESS_ANNOTATION.to_owned(), process));
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(LOCK.into()),
                resource_version: found.and_then(|lease| lease.metadata.resource_version),
                annotations: Some(
                    [(FORMAT.0.into(), FORMAT.1.into())].into_iter().chain(process).collect(),
                ),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(self.holder.clone()),
                lease_duration_seconds: Some(EXPIRES_AFTER_SECONDS),
                acquire_time: since.or(Some(now.clone())),
                renew_time: Some(now),
                ..LeaseSpec::default()
            }),
        };
        let written = self.api.write_lock(self.permit, &lease).await?;
        if written {
            self.trusted_until.set(requested_at + TRUSTED_FOR);
        }
        Ok(written)
    }

    /// Takes the lock, unless another run holds it; then it returns that run's Lease.
    pub async fn try_acquire(&self) -> Result<Option<Lease>> {
        loop {
            let found = self.api.lock().await?;
            let is_held =
                |lease: &Lease| !self.is_ours(lease) && !has_expired(lease, self.now().as_second());
            if found.as_ref().is_some_and(is_held) {
                return Ok(found);
            }
            if self.write(found).await? {
                return Ok(None);
            }
        }
    }

    /// Takes the lock, waiting up to `limit` for it. Returns whether it had to wait.
    pub async fn acquire(&self, run: &Run, limit: Duration) -> Result<bool> {
        let wait = Wait::steady(limit);
        let mut announced = None;
        while let Some(lease) = self.try_acquire().await? {
            let holder = holder_of(&lease).unwrap_or("someone").to_owned();
            if wait.is_over() {
                let since = lease.spec.and_then(|spec| spec.acquire_time);
                let since = since.map(|since| format!(" since {:.0}", since.0)).unwrap_or_default();
                bail!(
                    "the cluster's lock, the Lease kube-system/{LOCK}, is held by {holder}{since}; \
                     nothing was changed after waiting {} s (--lock-timeout)",
                    limit.as_secs()
                );
            }
            if announced.replace(holder.clone()).as_ref() != Some(&holder) {
                run.emit(Kind::LockAwaited { holder, timeout_seconds: limit.as_secs() });
            }
            wait.pause().await;
        }
        Ok(announced.is_some())
    }

    /// Runs `work` while the lock is held, and cancels it as soon as the lock may have been lost.
    pub async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let lock = self.clone();
        let watch = async move {
            tokio::select! {
                biased;
                error = lock.await_end_of_trust() => error,
                error = lock.renew_until_lost() => error,
            }
        };
        // The deadline holds back the work's requests, since a process that was suspended may wake
        // with its work ready to run before the watch.
        until_ended_by(watch, self.trusted_until.apply_to(work)).await?
    }

    /// Like [`Self::while_held`], for work that takes the API down for a while. Failed renewals do
    /// not stop it; only finding the Lease taken or deleted does.
    pub async fn while_held_through_outages<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let lock = self.clone();
        until_ended_by(async move { lock.renew_until_lost().await }, work).await?
    }

    /// Whether another run may hold the lock by now.
    pub fn may_be_lost(&self) -> bool {
        self.trusted_until.has_passed()
    }

    async fn await_end_of_trust(&self) -> anyhow::Error {
        while !self.may_be_lost() {
            sleep(Duration::from_millis(100)).await;
        }
        lost(&format!("it could not be renewed for {} s", TRUSTED_FOR.as_secs()))
    }

    /// Renews the Lease until it is found to be another run's, or deleted.
    async fn renew_until_lost(&self) -> anyhow::Error {
        loop {
            sleep(RENEWED_EVERY).await;
            if let Ok(Ok(Some(why))) = timeout(TRUSTED_FOR / 3, self.renew()).await {
                self.trusted_until.set(Instant::now());
                return lost(&why);
            }
        }
    }

    /// Renews the Lease once. If the lock is lost, returns the reason.
    async fn renew(&self) -> Result<Option<String>> {
        match self.api.lock().await? {
            Some(lease) if self.is_ours(&lease) => self.write(Some(lease)).await.map(|_| None),
            Some(lease) => Ok(Some(format!("{} holds it", holder_of(&lease).unwrap_or("nobody")))),
            None => Ok(Some("its Lease was deleted".to_owned())),
        }
    }

    pub async fn release(&self, run: &Run) {
        if !matches!(timeout(Duration::from_secs(8), self.delete_lease()).await, Ok(Ok(()))) {
            run.warn("the cluster's lock could not be released, and expires by itself");
        }
    }

    /// Deletes the Lease, if it is this run's.
    async fn delete_lease(&self) -> Result<()> {
        while let Some(lease) = self.api.lock().await?.filter(|lease| self.is_ours(lease)) {
            if self.api.delete_lock(self.permit, &lease).await? {
                break;
            }
        }
        Ok(())
    }
}
