//! `muster isolate`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{isolate, parse_isolation_taint};
use muster_cluster_api::Taint;

use crate::args::session::{DrainArgs, SessionArgs, SessionSpec};

#[derive(clap::Args)]
pub struct Args {
    /// The host, by its name in the inventory
    #[arg(conflicts_with_all = ["limit", "shard"])]
    host: String,
    /// The taint that pods must tolerate to run there
    #[arg(
        long,
        value_name = "KEY=VALUE:EFFECT",
        value_parser = parse_isolation_taint,
        required_unless_present = "undo"
    )]
    taint: Option<Taint>,
    /// End the isolation
    #[arg(long)]
    undo: bool,
    /// Delete pods that a disruption budget protects
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let spec = SessionSpec {
        command: "isolate",
        hosts: vec![args.host.clone()],
        ..SessionSpec::default()
    };
    let taint = args.taint.filter(|_| !args.undo);
    let drain = args.drain.options(args.force);
    args.session.run_session(spec, async move |session| {
        isolate(session, &args.host, taint.as_ref(), drain).await
    })
}
