//! The flags of the commands that change a cluster under its lock.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexSet;
use muster_cluster::{Access, BatchSize, DrainOptions, RolloutOptions, Session, run_session};
use muster_events::Event;

use super::cluster::ClusterArgs;
use crate::output::{self, OutputOptions};
use crate::runtime;

pub fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

#[derive(clap::Args)]
pub struct SessionArgs {
    /// How long to wait for another run that is changing the cluster
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    lock_timeout: u32,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// The workers, by their names in the inventory
    #[arg(
        required = true,
        value_name = "HOST",
        value_delimiter = ',',
        conflicts_with_all = ["limit", "shard"]
    )]
    hosts: Vec<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    pub yes: bool,
}

impl WorkerArgs {
    /// The named hosts, without duplicates.
    pub fn hosts(&self) -> Vec<String> {
        Vec::from_iter(IndexSet::<String>::from_iter(self.hosts.clone()))
    }
}

#[derive(clap::Args)]
pub struct DrainArgs {
    /// Also delete pods that no controller would recreate
    #[arg(long)]
    delete_unmanaged_pods: bool,
    /// Also evict pods that have data in an emptyDir, which is lost
    #[arg(long)]
    delete_emptydir_data: bool,
    /// How long to wait for a Node to be drained
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    drain_timeout: u32,
}

impl DrainArgs {
    pub fn options(&self, force: bool) -> DrainOptions {
        let Self { delete_unmanaged_pods, delete_emptydir_data, drain_timeout } = *self;
        DrainOptions {
            force,
            delete_unmanaged_pods,
            delete_emptydir_data,
            timeout: seconds(drain_timeout),
        }
    }
}

#[derive(clap::Args)]
pub struct RolloutArgs {
    /// How many workers to change at once, as a number or a percentage
    #[arg(long, value_name = "N|N%", default_value = "1")]
    batch_size: BatchSize,
    /// Restart or delete pods although a disruption budget forbids it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    drain: DrainArgs,
}

impl RolloutArgs {
    /// The clap ids of these flags.
    pub const FLAGS: [&str; 5] =
        ["batch_size", "force", "delete_unmanaged_pods", "delete_emptydir_data", "drain_timeout"];

    pub fn options(&self, ready_timeout: Duration) -> RolloutOptions {
        RolloutOptions {
            batch_size: self.batch_size,
            drain: self.drain.options(self.force),
            ready_timeout,
        }
    }
}

/// The flags of a command that restarts something on nodes in service.
#[derive(clap::Args)]
pub struct RestartArgs {
    /// How long an API server or a node, and then its pods, may take to be Ready again
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    ready_timeout: u32,
    #[command(flatten)]
    rollout: RolloutArgs,
}

impl RestartArgs {
    pub fn options(&self) -> RolloutOptions {
        self.rollout.options(seconds(self.ready_timeout))
    }
}

#[derive(clap::Args)]
pub struct BootArgs {
    /// How long a new machine may take to accept SSH and finish booting
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    boot_timeout: u32,
}

impl BootArgs {
    pub fn timeout(&self) -> Duration {
        seconds(self.boot_timeout)
    }
}

/// The parts of a session that differ from command to command.
#[derive(Default)]
pub struct SessionSpec<'a> {
    pub command: &'a str,
    /// The hosts that the command names. They must be in the inventory.
    pub hosts: Vec<String>,
    /// A question that the operator must confirm first, except in check mode.
    pub question: Option<String>,
    /// Receives the events in place of the usual text output.
    pub sink: Option<fn(Event)>,
}

impl SessionArgs {
    pub fn access(&self) -> Access {
        Access {
            kubeconfig: self.cluster.kubeconfig.clone(),
            lock_timeout: seconds(self.lock_timeout),
        }
    }

    pub fn run_session(
        &self,
        spec: SessionSpec<'_>,
        work: impl AsyncFnOnce(&Session<'_>) -> Result<()> + Send + 'static,
    ) -> Result<ExitCode> {
        let (config, variables, fleet, _) = self.cluster.load()?;
        let flags = &self.cluster.run;
        fleet.check_named(&spec.hosts)?;
        if let Some(question) = spec.question.filter(|_| !flags.check) {
            crate::prompt::confirm(&question)?;
        }
        let run = match spec.sink.filter(|_| !flags.json) {
            Some(sink) => flags.start(spec.command, &config, variables, sink),
            None => flags.start(
                spec.command,
                &config,
                variables,
                output::sink(OutputOptions::from_flags(flags, &config)?),
            ),
        }?;
        let access = self.access();
        runtime::run_to_completion(async {
            run.finish(run_session(&run, &Arc::new(fleet), &access, work).await.err())
        })
    }
}
