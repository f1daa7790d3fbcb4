//! `muster remove`.

use std::process::ExitCode;

use anyhow::Result;
use indexmap::IndexSet;

use crate::args::errand::{Brief, DrainArgs, ErrandArgs};

#[derive(clap::Args)]
pub struct Args {
    /// The workers, by their names in the inventory
    #[arg(required = true, value_name = "HOST", value_delimiter = ',', conflicts_with_all = ["limit", "shard"])]
    hosts: Vec<String>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Delete pods that a disruption budget protects, and the Node of a live kubelet that cannot be stopped
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    errand: ErrandArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts = Vec::from_iter(IndexSet::<String>::from_iter(args.hosts));
    let question = (!args.yes)
        .then(|| format!("Drain and reset {}, and delete from the cluster?", hosts.join(", ")));
    let brief = Brief { command: "remove", hosts: &hosts, question, ..Brief::default() };
    args.errand.carry_out(brief, async |errand| {
        errand.remove(&hosts, args.drain.options(args.force)).await
    })
}
