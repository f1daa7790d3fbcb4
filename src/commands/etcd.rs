//! `muster etcd`.

use std::process::ExitCode;
use std::slice::from_ref;

use anyhow::Result;

use crate::args::errand::{Brief, ErrandArgs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a host of the group etcd a member, and have the API servers use it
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
    #[command(flatten)]
    errand: ErrandArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let brief = |command, host| Brief { command, hosts: from_ref(host), ..Brief::default() };
    match &command {
        Command::Add(Args { host, errand, .. }) => errand
            .carry_out(brief("etcd add", host), async |errand| errand.add_etcd_member(host).await),
        Command::Remove(Args { host, errand, .. }) => errand
            .carry_out(brief("etcd remove", host), async |errand| {
                errand.remove_etcd_member(host).await
            }),
    }
}
