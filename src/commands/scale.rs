//! `muster scale`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_cluster::{Hook, ScaleOptions, scale};
use muster_plays::{Options, Playbook};
use muster_runner::Run;

use super::with_ansible_exit_code;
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
    let read_playbook = |name: Option<String>| {
        name.map(|name| Playbook::read(&name, &variables, &play_options))
            .transpose()
            .map_err(with_ansible_exit_code)
    };
    let pre_join = read_playbook(args.pre_join)?;
    let post_join = read_playbook(args.post_join)?;
    for playbook in pre_join.iter().chain(&post_join) {
        muster_plays::refuse_unsupported(
            std::slice::from_ref(playbook),
            &variables,
            &play_options,
        )?;
    }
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

fn hook(run: &Run, playbook: Playbook, options: &Options) -> Hook {
    let run = run.clone();
    let options = options.clone();
    let playbooks: Arc<[Playbook]> = Arc::new([playbook]);
    Box::new(move |hosts| {
        let options = Options { only_hosts: Some(hosts), ..options.clone() };
        let running = muster_plays::run(run.clone(), playbooks.clone(), options);
        Box::pin(async move {
            let ending = running.await;
            ensure!(
                !ending.is_error,
                "the playbook did not run to its end, so its hosts go no further"
            );
            Ok(ending.lost)
        })
    })
}
