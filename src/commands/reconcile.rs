//! `muster reconcile`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use muster_cluster::{Pools, ReconcileOptions, reconcile};
use muster_runner::ExitCode::{Done, Error, Interrupted};

use super::print_stderr;
use crate::args::join::JoinArgs;
use crate::args::session::{DrainArgs, SessionArgs, seconds};
use crate::output::{self, OutputOptions, RepeatFilter};
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The file that declares the pools
    #[arg(
        long,
        value_name = "FILE",
        default_value = "pools.yml",
        conflicts_with_all = ["limit", "shard"]
    )]
    pools: PathBuf,
    /// Repeat until stopped, and print only the passes that report something new
    #[arg(long)]
    watch: bool,
    /// The longest pause between passes
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 10,
        requires = "watch",
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    interval: u32,
    #[command(flatten)]
    join: JoinArgs,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut pools = Arc::new(Pools::read(&args.pools)?);
    let (config, variables, fleet, _) = args.session.cluster.load()?;
    let flags = &args.session.cluster.run;
    let fleet = Arc::new(fleet);
    let options = ReconcileOptions {
        scale: Arc::new(args.join.options(args.session.access(), &fleet)?),
        drain: args.drain.options(false),
    };
    let repeat_filter = RepeatFilter::new(output::sink(OutputOptions::from_flags(flags, &config)?));
    runtime::run_to_completion(async {
        let mut reload_error = None;
        loop {
            let started =
                flags.start("reconcile", &config, variables.clone(), repeat_filter.sink());
            let Ok(run) =
                started.inspect_err(|error| print_stderr(format_args!("ERROR! {error:#}")))
            else {
                return Error;
            };
            reload_error
                .into_iter()
                .for_each(|error| run.warn(format!("the previous pools remain in use: {error:#}")));
            let (code, next_pass) = reconcile(&run, &fleet, &pools, &options).await;
            if !args.watch || code == Interrupted {
                return code;
            }
            let pause = seconds(args.interval);
            tokio::select! {
                () = tokio::time::sleep(next_pass.map_or(pause, |delay| delay.min(pause))) => {}
                () = run.interrupt().cancelled() => return Done,
            }
            reload_error = Pools::read(&args.pools).map(|edited| pools = Arc::new(edited)).err();
        }
    })
}
