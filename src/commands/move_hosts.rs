//! `muster move`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use muster_cluster::{Access, Fleet, MoveOptions, ScaleOptions, derive_groups, move_hosts};
use muster_inventory::{Inventory, Variables};

use crate::args::join::JoinArgs;
use crate::args::session::{RolloutArgs, SessionArgs, WorkerArgs};
use crate::output::{self, OutputOptions};
use crate::runtime;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("target")
        .args(["to", "to_kubeconfig"])
        .required(true)
        .multiple(true)
)]
pub struct Args {
    #[command(flatten)]
    workers: WorkerArgs,
    /// The inventory of the destination cluster; may be repeated
    #[arg(long, value_name = "SOURCE")]
    to: Vec<String>,
    /// Reach the destination cluster with this file
    #[arg(long, value_name = "FILE")]
    to_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    join: JoinArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts = args.workers.hosts();
    let cluster = &args.session.cluster;
    let (config, variables, old_fleet, connection) = cluster.load()?;
    let flags = &cluster.run;
    old_fleet.check_named(&hosts)?;
    let load_target = || {
        // Both inventories share one loader, so that a vault password is asked for only once.
        let loader = variables.inventory().loader();
        let mut inventory = Inventory::load(loader.clone(), &args.to, None)?;
        derive_groups(&mut inventory)?;
        let variables = Variables::new(inventory, cluster.inventory.extra_vars(loader)?)?;
        Fleet::new(&variables, None, connection, config.clone(), flags.forks(&config)?)
    };
    let target = (!args.to.is_empty()).then(load_target).transpose().context("--to")?;
    let new_fleet = old_fleet.move_destination(&hosts, target.as_ref())?;
    new_fleet.check_workers(None)?;
    let access = args.session.access();
    let join_options = args
        .join
        .options(Access { kubeconfig: args.to_kubeconfig, ..access.clone() }, &new_fleet)?;
    let join_options = ScaleOptions { rejoin: hosts.clone(), ..join_options };
    if !args.workers.yes && !flags.check {
        crate::prompt::confirm(&format!(
            "Drain and reset {}, and join to the other cluster?",
            hosts.join(", ")
        ))?;
    }
    let run = flags.start(
        "move",
        &config,
        variables,
        output::sink(OutputOptions::from_flags(flags, &config)?),
    )?;
    for host in
        hosts.iter().filter(|host| target.as_ref().is_some_and(|target| !target.has_worker(host)))
    {
        run.warn(format!(
            "the new inventory does not list {host} in kube_node; add it, so that later runs know \
             of it"
        ));
    }
    let rollout = args.rollout.options(join_options.ready_timeout);
    let options = MoveOptions {
        hosts,
        old_fleet: Arc::new(old_fleet),
        old_access: access,
        new_fleet,
        join: Arc::new(join_options),
        rollout,
    };
    runtime::run_to_completion(move_hosts(&run, options))
}
