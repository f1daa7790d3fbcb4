//! The frame of a command that changes the cluster: its locks, and its end.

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

/// How the cluster is reached, and how long another run is waited for.
#[derive(Clone)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub lock_timeout: Duration,
}

pub struct Errand<'a> {
    pub(crate) run: &'a Run,
    pub(crate) fleet: &'a Fleet,
    pub(crate) access: &'a Access,
    pub(crate) tokens: Tokens,
    lease: OnceCell<Lock>,
    on_hosts: OnceCell<HostLocks>,
}

impl<'a> Errand<'a> {
    pub fn new(run: &'a Run, fleet: &'a Fleet, access: &'a Access) -> Self {
        Self {
            run,
            fleet,
            access,
            tokens: Tokens::default(),
            lease: OnceCell::new(),
            on_hosts: OnceCell::new(),
        }
    }

    /// Does `work`, and leaves no lock or token however it ends. Returns why it stopped early, if it did.
    pub async fn see_through(&self, work: impl Future<Output = Result<()>>) -> Option<ExitCode> {
        // Unboxed, the copies that each wrapper holds can overflow the stack of a debug build.
        let ended_early = until_interrupted(self.run, Box::pin(work)).await;
        if let Err(error) = self.tokens.delete_all().await {
            self.run.warn(format!("a token is left until it expires: {error:#}"));
        }
        if let Some(locks) = self.on_hosts.get() {
            locks.let_go().await;
        }
        if let Some(lock) = self.lease.get() {
            lock.let_go(self.run).await;
        }
        self.fleet.close().await;
        ended_early
    }

    pub(crate) async fn site(&self) -> Result<Site<'a>> {
        Site::open(self.run, self.fleet, self.access.kubeconfig.as_deref()).await
    }

    /// `None` in check mode.
    async fn take_lease(&self, cluster: &Cluster) -> Result<Option<&Lock>> {
        let Some(permit) = self.run.gate().pass() else { return Ok(None) };
        self.run.phase("lock the cluster");
        let lock = self.lease.get_or_init(|| Lock::new(cluster, permit));
        lock.acquire(self.run, self.access.lock_timeout).await?;
        Ok(Some(lock))
    }

    /// Does `work` under the cluster's lock, with the Nodes as they then are.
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

    /// For work that restarts API servers, or finds none: `hosts` are locked too.
    pub(crate) async fn locked_on_hosts<T>(
        &self,
        cluster: Option<&Cluster>,
        hosts: Vec<Host>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // It is large, and each wrapper below would hold a copy.
        let work = Box::pin(work);
        let Some(permit) = self.run.gate().pass() else { return work.await };
        let lease = match cluster {
            Some(cluster) => self.take_lease(cluster).await?,
            None => None,
        };
        let locks = self.on_hosts.get_or_init(|| HostLocks::new(permit));
        let work = async {
            locks.acquire(self.run, hosts, self.access.lock_timeout).await?;
            locks.while_held(work).await
        };
        match lease {
            Some(lease) => lease.through_outages(work).await,
            None => work.await,
        }
    }
}
