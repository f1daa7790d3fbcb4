//! `muster scale`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster::{BatchSize, ScaleOptions, scale};

use crate::args::cluster::ClusterArgs;
use crate::{output, runtime};

#[derive(clap::Args)]
pub struct Args {
    /// Do not contact the workers whose Nodes are Ready
    #[arg(long, conflicts_with = "fix_drift")]
    new_only: bool,
    /// Also change joined workers to match the inventory, which may restart their services
    #[arg(long)]
    fix_drift: bool,
    /// How many workers --fix-drift changes at once, or what share of them
    #[arg(long, value_name = "N|N%", default_value = "20%", requires = "fix_drift")]
    batch_size: BatchSize,
    /// Take the programs from this worker, and download nothing
    #[arg(long, value_name = "HOST")]
    from_node: Option<String>,
    /// How long a new machine may take to accept SSH and finish booting
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    boot_timeout: u32,
    /// How long a joined worker may take to become Ready
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    ready_timeout: u32,
    /// How long to wait for another run that is changing the cluster
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    lock_timeout: u32,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (config, variables, fleet) = args.cluster.load()?;
    fleet.check_workers(args.cluster.inventory.limit.as_deref())?;
    if let Some(lender) = &args.from_node {
        ensure!(
            variables.host(lender).is_ok(),
            "--from-node {lender}: the inventory has no such host"
        );
    }
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let options = ScaleOptions {
        kubeconfig: args.cluster.kubeconfig,
        boot_timeout: seconds(args.boot_timeout),
        ready_timeout: seconds(args.ready_timeout),
        lock_timeout: seconds(args.lock_timeout),
        new_only: args.new_only,
        fix_drift: args.fix_drift.then_some(args.batch_size),
        from_node: args.from_node,
    };
    let flags = args.cluster.run;
    let run =
        flags.start("scale", &config, variables, output::reader(flags.json, flags.verbose > 0))?;
    runtime::until_done(async |interrupted| scale(&run, &fleet, &options, interrupted).await)
}
