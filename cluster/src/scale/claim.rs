//! One writer on a host at a time. The cluster's lock cannot see to that alone: behind a cut link,
//! a dead run's commands go on until sshd notices.

use std::cell::RefCell;

use anyhow::Result;
use muster_runner::Host;
use muster_tasks::transfer::Stage;
use muster_tasks::{Permit, Script};

use super::join_config;
use crate::node::{Membership, Worker};
use crate::programs::CNI_DIR;
use crate::settings::Read;

const CLAIM: &str = "/run/muster-claim";

#[derive(Clone)]
struct Claim {
    host: Host,
    permit: Permit,
    scraps: Vec<String>,
}

/// Remembers the hosts that are being changed, so that a run which is interrupted can tidy them.
#[derive(Default)]
pub struct Claims(RefCell<Vec<Claim>>);

impl Claim {
    async fn run(&self, take: bool, more: Option<&str>) -> Result<()> {
        let script = Script::new(include_str!("claim.sh")).var("CLAIM", CLAIM).flag("TAKE", take);
        let scraps = self.scraps.iter().map(String::as_str).chain(more);
        self.host.target.write(self.permit, script.args(scraps)).await.map(drop)
    }
}

impl Claims {
    pub async fn take(&self, permit: Permit, worker: &Worker) -> Result<()> {
        let bin_dir = worker.vars.absolute_path("bin_dir")?;
        let mut scraps = vec![Stage::folder_in(&bin_dir), join_config::FOLDER.to_owned()];
        scraps.extend([&bin_dir, CNI_DIR].map(Stage::landing_in));
        let claim = Claim { host: worker.host.clone(), permit, scraps };
        self.0.borrow_mut().push(claim.clone());
        claim.run(true, None).await
    }

    /// With `joined`, the host also stops counting as half-joined.
    pub async fn release(&self, host: &Host, joined: bool) -> Result<()> {
        let is_own = |claim: &Claim| claim.host.name == host.name;
        let Some(claim) = self.0.borrow().iter().find(|claim| is_own(claim)).cloned() else {
            return Ok(());
        };
        claim.run(false, joined.then_some(Membership::JOINING)).await?;
        self.0.borrow_mut().retain(|claim| !is_own(claim));
        Ok(())
    }

    /// A host that cannot be reached is tidied by the next run.
    pub async fn release_all(&self) {
        let releases =
            self.0.take().into_iter().map(|claim| async move { claim.run(false, None).await.ok() });
        futures::future::join_all(releases).await;
    }

    /// Once the lock is lost, a host may be another run's.
    pub fn forget_all(&self) {
        self.0.take();
    }
}
