//! `muster etcd`.

use std::process::ExitCode;
use std::slice::from_ref;

use anyhow::Result;

use crate::args::errand::{Brief, ErrandArgs, RolloutArgs, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a host of the group etcd a member, and have etcd's clients use it
    Add(Args),
    /// Take a member out, and stop its service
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
    errand: ErrandArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let (Command::Add(args) | Command::Remove(args)) = &command;
    let host = &args.host;
    let options = args.rollout.options(seconds(args.ready_timeout));
    let brief = |command| Brief { command, hosts: from_ref(host), ..Brief::default() };
    match command {
        Command::Add(_) => args.errand.carry_out(brief("etcd add"), async |errand| {
            errand.add_etcd_member(host, options).await
        }),
        Command::Remove(_) => args.errand.carry_out(brief("etcd remove"), async |errand| {
            errand.remove_etcd_member(host, options).await
        }),
    }
}
