//! What every command on a cluster shares: its thread, its locks, and cleaning up at the end.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use muster_cluster_api::Tokens;
use muster_runner::{ExitCode, Host, Run, until_interrupted};
use muster_tasks::Permit;
use tokio::time::timeout;

use crate::claims::Claims;
use crate::fleet::Fleet;
use crate::lock::{HostLocks, Lock, has_expired};
use crate::observe::{Cluster, Scope, Snapshot};

/// How to reach the cluster, and how long to wait for another run to release the lock.
#[derive(Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub lock_timeout: Duration,
}

pub struct Session<'a> {
    pub run: &'a Run,
    pub(crate) fleet: &'a Fleet,
    pub(crate) access: &'a Access,
    pub(crate) resources: &'a HeldResources,
}

/// What a run must release, however it ends.
#[derive(Default)]
pub struct HeldResources {
    pub tokens: Tokens,
    pub claims: Claims,
    lease: OnceLock<Lock>,
    host_locks: OnceLock<HostLocks>,
}

/// Runs `work` until it ends or is interrupted. Then deletes its tokens, releases its locks and
/// closes its connections.
///
/// # Errors
/// The exit code, if the work failed or was interrupted. The reason has been reported.
pub async fn run_session<T: Send + 'static>(
    run: &Run,
    fleet: &Arc<Fleet>,
    access: &Access,
    work: impl AsyncFnOnce(&Session<'_>) -> Result<T> + Send + 'static,
) -> Result<T, ExitCode> {
    let resources = Arc::new(HeldResources::default());
    let in_session = {
        let fleet = fleet.clone();
        let access = access.clone();
        let resources = resources.clone();
        async move |run: &Run| {
            let session = Session { run, fleet: &fleet, access: &access, resources: &resources };
            Box::pin(work(&session)).await
        }
    };
    let outcome = until_interrupted(run, in_session).await;
    resources.release(run).await;
    if matches!(outcome, Err(ExitCode::Interrupted)) {
        // A thread that was left behind may still hold a host's shell.
        timeout(Duration::from_millis(300), fleet.close()).await.ok();
    } else {
        fleet.close().await;
    }
    outcome
}

impl HeldResources {
    /// The cluster's lock, which may not be held yet.
    fn lease(&self, cluster: &Cluster, permit: Permit) -> &Lock {
        self.lease.get_or_init(|| Lock::new(cluster, permit))
    }

    async fn release(&self, run: &Run) {
        const TIME_LIMIT: Duration = Duration::from_secs(8);
        let release_claims = async {
            // Once the lock is lost, another run may be using the claimed hosts.
            if !self.lease.get().is_some_and(Lock::may_be_lost) {
                self.claims.release_all(run.forks()).await;
            }
        };
        let (_, tokens) = tokio::join!(
            timeout(TIME_LIMIT, release_claims),
            timeout(TIME_LIMIT, self.tokens.delete_all())
        );
        if let Some(locks) = self.host_locks.get() {
            locks.release().await;
        }
        // If a token cannot be deleted, the Lease is not released either, so that the run that finds
        // it expired deletes the token.
        if let Err(error) =
            tokens.unwrap_or_else(|_| Err(anyhow!("the API server does not answer")))
        {
            run.warn(format!("a join token is left until it expires or the next run: {error:#}"));
        } else if let Some(lease) = self.lease.get() {
            lease.release(run).await;
        }
    }
}

impl<'a> Session<'a> {
    pub(crate) async fn snapshot(&self) -> Result<Snapshot<'a>> {
        self.snapshot_of(Scope::default()).await
    }

    pub(crate) async fn snapshot_of<'s>(&self, scope: Scope<'s>) -> Result<Snapshot<'s>>
    where
        'a: 's,
    {
        Snapshot::take(self.run, self.fleet, self.access.kubeconfig.as_deref(), scope).await
    }

    /// The control-plane and etcd hosts that answer.
    pub(crate) async fn reachable_core_hosts(&self) -> Result<Vec<Host>> {
        let hosts = self.fleet.hosts(self.run, &self.fleet.control_plane, &self.fleet.etcd)?;
        let connect = async |host: Host| host.connect(Duration::ZERO).await.ok().map(|()| host);
        Ok(self.run.for_each(hosts, connect).await.into_iter().flatten().collect())
    }

    /// Takes the cluster's lock. Also returns whether it had to wait for another run.
    pub(crate) async fn take_lease(
        &self,
        cluster: &Cluster,
        permit: Permit,
    ) -> Result<(&Lock, bool)> {
        self.run.phase("lock the cluster");
        let lock = self.resources.lease(cluster, permit);
        let waited = lock.acquire(self.run, self.access.lock_timeout).await?;
        Ok((lock, waited))
    }

    /// Cleans up after a run that was killed, which may have left an expired lock and its tokens.
    pub(crate) async fn clear_expired_lock(&self, cluster: &Cluster, permit: Permit) -> Result<()> {
        if cluster.lock.as_ref().is_some_and(|lease| has_expired(lease, cluster.now()))
            && self.resources.lease(cluster, permit).try_acquire().await?.is_none()
        {
            cluster.api.delete_stale_tokens(permit).await?;
        }
        Ok(())
    }

    /// Runs `work` under the cluster's lock. It gets a snapshot whose Nodes were read once the lock
    /// was held. In check mode no lock is taken.
    pub(crate) async fn locked<T>(
        &self,
        snapshot: Snapshot<'_>,
        work: impl AsyncFnOnce(&Snapshot<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(permit) = self.run.gate().pass() else { return Box::pin(work(&snapshot)).await };
        let (lock, _) = self.take_lease(&snapshot.cluster, permit).await?;
        let work = async {
            let snapshot = snapshot.with_current_nodes().await?.with_current_removals().await?;
            Box::pin(work(&snapshot)).await
        };
        lock.while_held(work.boxed_local()).await
    }

    /// Runs `work` with `hosts` locked, and the cluster too if it is given. This is for work that
    /// restarts API servers or finds none running, when the Lease alone is not enough.
    pub(crate) async fn locked_on_hosts<T>(
        &self,
        cluster: Option<&Cluster>,
        hosts: Vec<Host>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // The future is boxed because it is large, and each wrapper below would hold a copy.
        let work = work.boxed_local();
        let Some(permit) = self.run.gate().pass() else { return work.await };
        let lease = match cluster {
            Some(cluster) => Some(self.take_lease(cluster, permit).await?.0),
            None => None,
        };
        let for_lock = |host: &Host| self.fleet.host_for_lock(self.run, host);
        let hosts = hosts.iter().map(for_lock).collect();
        let locks = self.resources.host_locks.get_or_init(|| HostLocks::new(permit));
        let work = async {
            locks.acquire(self.run, hosts, self.access.lock_timeout).await?;
            locks.while_held(work).await
        };
        match lease {
            Some(lease) => lease.while_held_through_outages(work.boxed_local()).await,
            None => work.await,
        }
    }
}

#[cfg(test)]
mod tests;
