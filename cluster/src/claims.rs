//! Making sure that only one run writes to a host at a time. The cluster's lock is not enough for
//! that: when a connection is cut, a dead run's commands go on until sshd notices.

use anyhow::Result;
use futures::StreamExt;
use muster_cluster_node::host::Membership;
use muster_cluster_node::join_config;
use muster_cluster_node::paths::CNI_DIR;
use muster_cluster_node::settings::Read;
use muster_runner::Host;
use muster_tasks::transfer::Stage;
use muster_tasks::{Permit, Script};
use parking_lot::Mutex;

use crate::observe::Worker;

const CLAIM: &str = "/run/muster-claim";

#[derive(Clone)]
struct Claim {
    host: Host,
    permit: Permit,
    temporary_paths: Vec<String>,
}

/// Remembers the hosts that are being changed, so that a run which is interrupted can clean them
/// up.
#[derive(Default)]
pub struct Claims(Mutex<Vec<Claim>>);

impl Claim {
    async fn run(&self, take: bool, extra_path: Option<&str>) -> Result<()> {
        let script = Script::new(include_str!("claims.sh")).var("CLAIM", CLAIM).flag("TAKE", take);
        let temporary_paths = self.temporary_paths.iter().map(String::as_str).chain(extra_path);
        self.host.target.write(self.permit, script.args(temporary_paths)).await.map(drop)
    }
}

impl Claims {
    pub async fn take(&self, permit: Permit, worker: &Worker) -> Result<()> {
        let bin_dir = worker.vars.absolute_path("bin_dir")?;
        let mut temporary_paths = vec![Stage::folder_in(&bin_dir), join_config::FOLDER.to_owned()];
        temporary_paths.extend([&bin_dir, CNI_DIR].map(Stage::temp_folder_in));
        let claim = Claim { host: worker.host.clone(), permit, temporary_paths };
        self.0.lock().push(claim.clone());
        claim.run(true, None).await
    }

    /// Releases the host's claim. With `joined`, the host also stops counting as half-joined.
    pub async fn release(&self, host: &Host, joined: bool) -> Result<()> {
        let is_for_host = |claim: &Claim| claim.host.name == host.name;
        let Some(claim) = self.0.lock().iter().find(|claim| is_for_host(claim)).cloned() else {
            return Ok(());
        };
        claim.run(false, joined.then_some(Membership::JOINING)).await?;
        self.0.lock().retain(|claim| !is_for_host(claim));
        Ok(())
    }

    /// Releases every claim. A host that cannot be reached is cleaned up by the next run.
    pub async fn release_all(&self, forks: usize) {
        let claims = std::mem::take(&mut *self.0.lock());
        let release = async |claim: Claim| drop(claim.run(false, None).await);
        // The latest come first, since those of an interrupted run may still have commands running.
        futures::stream::iter(claims.into_iter().rev()).for_each_concurrent(forks, release).await;
    }
}
