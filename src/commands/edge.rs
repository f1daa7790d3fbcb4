//! `muster edge`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{convert_to_edge, revert_from_edge};

use crate::args::session::{RolloutArgs, SessionArgs, SessionSpec, WorkerArgs, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put YurtHub between a worker's kubelet and the API server, and restart its pods
    Convert(Args),
    /// Turn an edge node back into a plain worker, and restart its pods
    Revert(Args),
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workers: WorkerArgs,
    /// How long YurtHub, and then the Node and its pods, may take to be ready before the change is
    /// rolled back
    #[arg(long, value_name = "SECONDS", default_value_t = 180)]
    ready_timeout: u32,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let converts = matches!(command, Command::Convert(_));
    let (Command::Convert(args) | Command::Revert(args)) = command;
    let hosts = args.workers.hosts();
    let options = args.rollout.options(seconds(args.ready_timeout));
    let question = (!args.workers.yes)
        .then(|| format!("This restarts the kubelet and the pods of {}. Go on?", hosts.join(", ")));
    let command = if converts { "edge convert" } else { "edge revert" };
    let spec = SessionSpec { command, hosts: hosts.clone(), question, ..SessionSpec::default() };
    args.session.run_session(spec, async move |session| {
        if converts {
            convert_to_edge(session, &hosts, options).await
        } else {
            revert_from_edge(session, &hosts, options).await
        }
    })
}
