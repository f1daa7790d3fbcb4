//! `muster remove`.

use std::process::ExitCode;

use anyhow::Result;

use crate::args::errand::{Brief, DrainArgs, ErrandArgs, WorkerArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workers: WorkerArgs,
    /// Delete pods that a disruption budget protects, and the Node of a live kubelet that cannot be stopped
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    errand: ErrandArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts = args.workers.hosts();
    let question = (!args.workers.yes)
        .then(|| format!("Drain and reset {}, and delete from the cluster?", hosts.join(", ")));
    let brief = Brief { command: "remove", hosts: &hosts, question, ..Brief::default() };
    args.errand.carry_out(brief, async |errand| {
        errand.remove(&hosts, args.drain.options(args.force)).await
    })
}
