//! `muster upgrade`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{UpgradeOptions, upgrade};
use muster_cluster_api::Version;

use crate::args::session::{RestartArgs, SessionArgs, SessionSpec};
use crate::prompt;

#[derive(clap::Args)]
pub struct Args {
    /// The version of Kubernetes, such as 1.34.3, in place of the inventory's kube_version
    #[arg(long, value_name = "VERSION")]
    to: Option<Version>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = UpgradeOptions {
        to: args.to,
        rollout: args.restart.options(),
        confirm: (!args.yes).then_some(prompt::confirm_during_run),
    };
    let spec = SessionSpec { command: "upgrade", ..SessionSpec::default() };
    args.session.run_session(spec, async move |session| upgrade(session, &options).await)
}
