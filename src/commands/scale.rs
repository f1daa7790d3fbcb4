//! `muster scale`.

use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster::{BatchSize, Hook, ScaleOptions, scale};
use muster_plays::{Options, Playbook};
use muster_runner::Run;

use super::as_ansible_exits;
use crate::args::cluster::ClusterArgs;
use crate::output::Manner;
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
    /// Run this playbook on the new workers before they join
    #[arg(long, value_name = "PLAYBOOK")]
    pre_join: Option<String>,
    /// Run this playbook on the new workers once they are Ready
    #[arg(long, value_name = "PLAYBOOK")]
    post_join: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (config, variables, fleet, connection) = args.cluster.load()?;
    fleet.check_workers(args.cluster.inventory.limit.as_deref())?;
    if let Some(lender) = &args.from_node {
        ensure!(
            variables.host(lender).is_ok(),
            "--from-node {lender}: the inventory has no such host"
        );
    }
    let flags = args.cluster.run;
    let of_plays = flags.for_plays(&config, connection)?;
    let read = |name: Option<String>| {
        name.map(|name| Playbook::read(&name, &variables, &of_plays))
            .transpose()
            .map_err(as_ansible_exits)
    };
    let (before, after) = (read(args.pre_join)?, read(args.post_join)?);
    let run =
        flags.start("scale", &config, variables, output::reader(Manner::of(&flags, &config)?))?;
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let options = ScaleOptions {
        kubeconfig: args.cluster.kubeconfig,
        boot_timeout: seconds(args.boot_timeout),
        ready_timeout: seconds(args.ready_timeout),
        lock_timeout: seconds(args.lock_timeout),
        new_only: args.new_only,
        fix_drift: args.fix_drift.then_some(args.batch_size),
        from_node: args.from_node,
        pre_join: before.map(|playbook| hook(&run, playbook, &of_plays)),
        post_join: after.map(|playbook| hook(&run, playbook, &of_plays)),
    };
    runtime::until_done(async |interrupted| scale(&run, &fleet, &options, interrupted).await)
}

fn hook(run: &Run, playbook: Playbook, options: &Options) -> Hook {
    let shared = Rc::new((run.clone(), [playbook], options.clone()));
    Box::new(move |hosts| {
        let shared = shared.clone();
        Box::pin(async move {
            let (run, playbooks, options) = &*shared;
            let ending = muster_plays::run(
                run,
                playbooks,
                &Options { only_hosts: Some(hosts), ..options.clone() },
            )
            .await;
            ensure!(
                !ending.is_fault,
                "the playbook did not run to its end, so its hosts go no further"
            );
            Ok(ending.lost)
        })
    })
}
