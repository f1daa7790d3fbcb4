//! `muster reconcile`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{Pools, ReconcileOptions};
use muster_runner::ExitCode::{Done, Error, Interrupted};

use super::note;
use crate::args::errand::{DrainArgs, ErrandArgs, seconds};
use crate::args::join::JoinArgs;
use crate::output::{self, Manner, News};
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The file that declares the pools
    #[arg(long, value_name = "FILE", default_value = "pools.yml", conflicts_with_all = ["limit", "shard"])]
    pools: PathBuf,
    /// Do pass after pass until stopped, and print those that have news
    #[arg(long)]
    watch: bool,
    /// The longest pause between passes
    #[arg(long, value_name = "SECONDS", default_value_t = 10, requires = "watch", value_parser = clap::value_parser!(u32).range(1..))]
    interval: u32,
    #[command(flatten)]
    join: JoinArgs,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    errand: ErrandArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut pools = Pools::read(&args.pools)?;
    let (config, variables, fleet, _) = args.errand.cluster.load()?;
    let flags = &args.errand.cluster.run;
    let access = args.errand.access();
    let options = ReconcileOptions {
        scale: args.join.options(&access, &fleet)?,
        access,
        drain: args.drain.options(false),
    };
    let news = News::new(output::reader(Manner::of(flags, &config)?));
    runtime::until_done(async {
        let mut complaint = None;
        loop {
            let started = flags.start("reconcile", &config, variables.clone(), news.reader());
            let Ok(run) = started.inspect_err(|error| note(format_args!("ERROR! {error:#}")))
            else {
                return Error;
            };
            complaint.into_iter().for_each(|error| {
                run.warn(format!("the pools stay as they were declared before: {error:#}"))
            });
            let (code, next_due) = pools.reconcile(&run, &fleet, &options).await;
            if !args.watch || code == Interrupted {
                return code;
            }
            let pause = seconds(args.interval);
            tokio::select! {
                () = tokio::time::sleep(next_due.map_or(pause, |due| due.min(pause))) => {}
                () = run.interrupt().cancelled() => return Done,
            }
            complaint = Pools::read(&args.pools).map(|edited| pools = edited).err();
        }
    })
}
