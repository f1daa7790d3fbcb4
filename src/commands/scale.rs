//! `muster scale`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_cluster::{ScaleOptions, scale};

use super::hook::{hook, read_playbook};
use crate::args::join::JoinArgs;
use crate::args::session::{RolloutArgs, SessionArgs};
use crate::output::OutputOptions;
use crate::{output, runtime};

#[derive(clap::Args)]
#[command(mut_args = only_with_fix_drift)]
pub struct Args {
    /// Do not contact the workers whose Nodes are Ready
    #[arg(long, conflicts_with = "fix_drift")]
    new_only: bool,
    /// Also change joined workers to match the inventory, which may restart their services or drain
    /// them
    #[arg(long)]
    fix_drift: bool,
    #[command(flatten)]
    rollout: RolloutArgs,
    /// Join this host although `muster remove` took it out; may be repeated
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    rejoin: Vec<String>,
    /// Run this playbook on the new workers before they join
    #[arg(long, value_name = "PLAYBOOK")]
    pre_join: Option<String>,
    /// Run this playbook on the new workers once they are Ready
    #[arg(long, value_name = "PLAYBOOK")]
    post_join: Option<String>,
    #[command(flatten)]
    join: JoinArgs,
    #[command(flatten)]
    session: SessionArgs,
}

fn only_with_fix_drift(flag: clap::Arg) -> clap::Arg {
    if RolloutArgs::FLAGS.contains(&flag.get_id().as_str()) {
        flag.requires("fix_drift")
    } else {
        flag
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cluster = &args.session.cluster;
    let (config, variables, fleet, connection) = cluster.load()?;
    fleet.check_workers(cluster.inventory.limit.as_deref())?;
    fleet.check_named(&args.rejoin).context("--rejoin")?;
    let flags = &cluster.run;
    let join_options = args.join.options(args.session.access(), &fleet)?;
    let play_options = flags.for_plays(&config, connection)?;
    let read = |name: String| read_playbook(&name, &variables, &play_options);
    let pre_join = args.pre_join.map(read).transpose()?;
    let post_join = args.post_join.map(read).transpose()?;
    let run = flags.start(
        "scale",
        &config,
        variables,
        output::sink(OutputOptions::from_flags(flags, &config)?),
    )?;
    let options = ScaleOptions {
        new_only: args.new_only,
        fix_drift: args.fix_drift.then(|| args.rollout.options(join_options.ready_timeout)),
        rejoin: args.rejoin,
        pre_join: pre_join.map(|playbook| hook(&run, playbook, &play_options)),
        post_join: post_join.map(|playbook| hook(&run, playbook, &play_options)),
        ..join_options
    };
    runtime::run_to_completion(scale(&run, fleet, options))
}
