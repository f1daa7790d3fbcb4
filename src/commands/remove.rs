//! `muster remove`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::remove;

use crate::args::session::{DrainArgs, SessionArgs, SessionSpec, WorkerArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workers: WorkerArgs,
    /// Delete pods that a disruption budget protects, and the Node of a live kubelet that cannot be
    /// stopped
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let hosts = args.workers.hosts();
    let question = (!args.workers.yes)
        .then(|| format!("Drain and reset {}, and delete from the cluster?", hosts.join(", ")));
    let spec =
        SessionSpec { command: "remove", hosts: hosts.clone(), question, ..SessionSpec::default() };
    let drain = args.drain.options(args.force);
    args.session.run_session(spec, async move |session| remove(session, &hosts, drain).await)
}
