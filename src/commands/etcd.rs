//! `muster etcd`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{add_etcd_member, remove_etcd_member};

use crate::args::session::{RolloutArgs, SessionArgs, SessionSpec, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a host of the etcd group as a member, and have etcd's clients use it
    Add(Args),
    /// Remove a member, and stop its service
    Remove(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The host, by its name in the inventory
    #[arg(conflicts_with_all = ["limit", "shard"])]
    host: String,
    /// Accepted as in `muster remove`; nothing is asked
    #[arg(short, long, hide = true)]
    yes: bool,
    /// How long an API server or a network plugin's pod may take to be Ready after its restart
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    ready_timeout: u32,
    #[command(flatten)]
    rollout: RolloutArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let (Command::Add(args) | Command::Remove(args)) = &command;
    let host = args.host.clone();
    let options = args.rollout.options(seconds(args.ready_timeout));
    let spec =
        |command| SessionSpec { command, hosts: vec![args.host.clone()], ..SessionSpec::default() };
    match command {
        Command::Add(_) => args.session.run_session(spec("etcd add"), async move |session| {
            add_etcd_member(session, &host, options).await
        }),
        Command::Remove(_) => args.session.run_session(spec("etcd remove"), async move |session| {
            remove_etcd_member(session, &host, options).await
        }),
    }
}
