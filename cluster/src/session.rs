//! What the commands that change the cluster share: taking the locks, and cleaning up at the end.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use muster_runner::{ExitCode, Host, Run};

use crate::api::Tokens;
use crate::cluster::Cluster;
use crate::fleet::Fleet;
use crate::lock::{HostLocks, Lock};
use crate::outcome::until_interrupted;
use crate::site::Site;

/// How to reach the cluster, and how long to wait for another run to release the lock.
#[derive(Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub lock_timeout: Duration,
}

pub struct Session<'a> {
    pub(crate) run: &'a Run,
    pub(crate) fleet: &'a Fleet,
    pub(crate) access: &'a Access,
    pub(crate) tokens: Tokens,
    lease: OnceCell<Lock>,
    host_locks: OnceCell<HostLocks>,
}

impl<'a> Session<'a> {
    pub fn new(run: &'a Run, fleet: &'a Fleet, access: &'a Access) -> Self {
        Self {
            run,
            fleet,
            access,
            tokens: Tokens::default(),
            lease: OnceCell::new(),
            host_locks: OnceCell::new(),
        }
    }

    /// Runs `work`, then deletes its tokens and releases its locks, however it ended. Returns the
    /// exit code if it stopped early.
    pub async fn run_and_clean_up(
        &self,
        work: impl Future<Output = Result<()>>,
    ) -> Option<ExitCode> {
        // `work` is boxed because each wrapper holds a copy of it, which can overflow the stack of
        // a debug build.
        let ended_early = until_interrupted(self.run, Box::pin(work)).await;
        if let Err(error) = self.tokens.delete_all().await {
            self.run.warn(format!("a token is left until it expires: {error:#}"));
        }
        if let Some(locks) = self.host_locks.get() {
            locks.release().await;
        }
        if let Some(lock) = self.lease.get() {
            lock.release(self.run).await;
        }
        self.fleet.close().await;
        ended_early
    }

    pub(crate) async fn site(&self) -> Result<Site<'a>> {
        Site::open(self.run, self.fleet, self.access.kubeconfig.as_deref()).await
    }

    /// Takes the cluster's lock. In check mode it takes nothing and returns `None`.
    async fn take_lease(&self, cluster: &Cluster) -> Result<Option<&Lock>> {
        let Some(permit) = self.run.gate().pass() else { return Ok(None) };
        self.run.phase("lock the cluster");
        let lock = self.lease.get_or_init(|| Lock::new(cluster, permit));
        lock.acquire(self.run, self.access.lock_timeout).await?;
        Ok(Some(lock))
    }

    /// Runs `work` under the cluster's lock. The Nodes are read again once the lock is held.
    pub(crate) async fn locked<T>(
        &self,
        site: &mut Site<'_>,
        work: impl AsyncFnOnce(&Site<'_>) -> Result<T>,
    ) -> Result<T> {
        let Some(lock) = self.take_lease(&site.cluster).await? else {
            return Box::pin(work(site)).await;
        };
        lock.while_held(async {
            site.cluster.nodes = site.cluster.api.nodes().await?;
            site.cluster.removed = site.cluster.api.list(crate::api::List::Removed).await?;
            Box::pin(work(site)).await
        })
        .await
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
        let work = Box::pin(work);
        let Some(permit) = self.run.gate().pass() else { return work.await };
        let lease = match cluster {
            Some(cluster) => self.take_lease(cluster).await?,
            None => None,
        };
        let locks = self.host_locks.get_or_init(|| HostLocks::new(permit));
        let work = async {
            locks.acquire(self.run, hosts, self.access.lock_timeout).await?;
            locks.while_held(work).await
        };
        match lease {
            Some(lease) => lease.while_held_through_outages(work).await,
            None => work.await,
        }
    }
}
