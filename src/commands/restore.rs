//! `muster restore`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{Identities, RestoreOptions, restore};

use crate::args::session::{BootArgs, RestartArgs, SessionArgs, SessionSpec};
use crate::prompt;

#[derive(clap::Args)]
pub struct Args {
    /// The file that `muster backup` wrote
    #[arg(conflicts_with_all = ["limit", "shard", "kubeconfig"])]
    file: PathBuf,
    /// The age or SSH private key of one of the backup's recipients
    #[arg(long, value_name = "FILE")]
    identity: PathBuf,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    boot: BootArgs,
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let ask = || prompt::password(&format!("Passphrase of {}: ", args.identity.display()));
    let options = RestoreOptions {
        identities: Identities::read(&args.identity, &ask)?,
        file: args.file,
        rollout: args.restart.options(),
        boot_timeout: args.boot.timeout(),
        confirm: (!args.yes).then_some(prompt::confirm_during_run),
    };
    // A backup can be verified with no cluster.
    let cluster = &mut args.session.cluster;
    cluster.inventory.is_optional = cluster.run.check;
    let spec = SessionSpec { command: "restore", ..SessionSpec::default() };
    args.session.run_session(spec, async move |session| restore(session, &options).await)
}
