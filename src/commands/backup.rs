//! `muster backup`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{BackupOptions, Recipients, backup};

use crate::args::session::{SessionArgs, SessionSpec};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or a folder in which it is named after the cluster and the time
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["limit", "shard"])]
    output: PathBuf,
    /// An age or SSH public key that can open the backup, or a file of such keys. It may be repeated
    #[arg(short, long, value_name = "KEY", required = true, allow_hyphen_values = true)]
    recipient: Vec<String>,
    /// Afterwards, delete all but this many of the cluster's backups in the folder
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options = BackupOptions {
        output: args.output,
        recipients: Recipients::parse(&args.recipient)?,
        keep: args.keep.map(usize::from),
    };
    let spec = SessionSpec { command: "backup", ..SessionSpec::default() };
    args.session.run_session(spec, async move |session| backup(session, &options).await)
}
