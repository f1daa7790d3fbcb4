//! `muster move`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_cluster::{Access, Fleet, Move, ScaleOptions, derive_groups};
use muster_inventory::{Inventory, Variables};

use crate::args::errand::{ErrandArgs, RolloutArgs, WorkerArgs};
use crate::args::join::JoinArgs;
use crate::output::{self, Manner};
use crate::runtime;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").args(["to", "to_kubeconfig"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    workers: WorkerArgs,
    /// The inventory of the cluster that they go to; may be repeated
    #[arg(long, value_name = "SOURCE")]
    to: Vec<String>,
    /// Reach the cluster that they go to with this file
    #[arg(long, value_name = "FILE")]
    to_kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    join: JoinArgs,
    #[command(flatten)]
    errand: ErrandArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts = args.workers.hosts();
    let cluster = &args.errand.cluster;
    let (config, variables, old, connection) = cluster.load()?;
    let flags = &cluster.run;
    old.check_named(&hosts)?;
    let target = || {
        // One loader, so that a vault's password is asked for once.
        let loader = variables.inventory().loader();
        let mut inventory = Inventory::load(loader.clone(), &args.to, None)?;
        derive_groups(&mut inventory)?;
        let variables = Variables::new(inventory, cluster.inventory.extra_vars(loader)?)?;
        Fleet::new(&variables, None, connection, config.clone())
    };
    let target = (!args.to.is_empty()).then(target).transpose().context("--to")?;
    let new = old.receiving(&hosts, target.as_ref())?;
    new.check_workers(None)?;
    let access = args.errand.access();
    let joining =
        args.join.options(&Access { kubeconfig: args.to_kubeconfig, ..access.clone() }, &new)?;
    let joining = ScaleOptions { rejoin: hosts.clone(), ..joining };
    if !args.workers.yes && !flags.check {
        crate::prompt::confirm(&format!(
            "Drain and reset {}, and join to the other cluster?",
            hosts.join(", ")
        ))?;
    }
    let run =
        flags.start("move", &config, variables, output::reader(Manner::of(flags, &config)?))?;
    for host in
        hosts.iter().filter(|host| target.as_ref().is_some_and(|target| !target.has_worker(host)))
    {
        run.warn(format!("the new inventory does not list {host} in kube_node; add it, so that later runs know of it"));
    }
    let rollout = args.rollout.options(joining.ready_timeout);
    let work = Move { hosts: &hosts, from: (&old, &access), to: (&new, &joining), rollout };
    runtime::until_done(work.carry_out(&run))
}
