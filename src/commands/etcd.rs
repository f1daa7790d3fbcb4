//! `muster etcd`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{add_etcd_member, remove_etcd_member};

use crate::args::session::{RestartArgs, SessionArgs, SessionSpec};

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
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let (Command::Add(args) | Command::Remove(args)) = &command;
    let host = args.host.clone();
    let options = args.restart.options();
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
