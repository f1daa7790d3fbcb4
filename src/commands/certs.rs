//! `muster certs`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use muster_cluster::RenewOptions;
use muster_inventory::duration;

use crate::args::errand::{Brief, ErrandArgs, RolloutArgs, seconds};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Renew the certificates of etcd, the control plane and the kubelets that end soon, or have ended
    Renew {
        /// Those that end within this many days, or a time such as 36h
        #[arg(long, value_name = "DAYS", default_value = "30", value_parser = days)]
        within: Duration,
        /// All of them
        #[arg(long, conflicts_with = "within")]
        all: bool,
        /// How long a node, and then its pods, may take to be Ready after a restart
        #[arg(long, value_name = "SECONDS", default_value_t = 300)]
        ready_timeout: u32,
        #[command(flatten)]
        rollout: RolloutArgs,
        #[command(flatten)]
        errand: ErrandArgs,
    },
}

fn days(text: &str) -> Result<Duration> {
    if text.ends_with(|last: char| last.is_ascii_digit()) {
        duration(&format!("{text}d"))
    } else {
        duration(text)
    }
}

pub fn run(
    Command::Renew { within, all, ready_timeout, rollout, errand }: Command,
) -> Result<ExitCode> {
    let brief = Brief { command: "certs renew", ..Brief::default() };
    let options = RenewOptions { within, all, rollout: rollout.options(seconds(ready_timeout)) };
    errand.carry_out(brief, async |errand| errand.renew_certificates(&options).await)
}
