//! `muster certs`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use muster_cluster::{RenewOptions, renew_certificates};
use muster_inventory::duration;

use crate::args::session::{RestartArgs, SessionArgs, SessionSpec};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Renew the etcd, control-plane and kubelet certificates that expire soon or have expired
    Renew {
        /// Renew certificates that expire within this many days, or within a time such as 36h
        #[arg(long, value_name = "DAYS", default_value = "30", value_parser = days)]
        within: Duration,
        /// Renew all certificates, whenever they expire
        #[arg(long, conflicts_with = "within")]
        all: bool,
        #[command(flatten)]
        restart: RestartArgs,
        #[command(flatten)]
        session: SessionArgs,
    },
}

fn days(text: &str) -> Result<Duration> {
    if text.ends_with(|last: char| last.is_ascii_digit()) {
        duration(&format!("{text}d"))
    } else {
        duration(text)
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    let Command::Renew { within, all, restart, session } = command;
    let spec = SessionSpec { command: "certs renew", ..SessionSpec::default() };
    let options = RenewOptions { within, all, rollout: restart.options() };
    session.run_session(spec, async move |session| renew_certificates(session, &options).await)
}
