//! `muster scale`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use muster_cluster::{Hook, ScaleOptions, scale};
use muster_plays::{Options, Playbook};
use muster_runner::Run;

use super::as_ansible_exits;
use crate::args::errand::{ErrandArgs, RolloutArgs};
use crate::args::join::JoinArgs;
use crate::output::Manner;
use crate::{output, runtime};

#[derive(clap::Args)]
#[command(mut_args = only_with_fix_drift)]
pub struct Args {
    /// Do not contact the workers whose Nodes are Ready
    #[arg(long, conflicts_with = "fix_drift")]
    new_only: bool,
    /// Also change joined workers to match the inventory, which may restart their services or drain them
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
    errand: ErrandArgs,
}

fn only_with_fix_drift(flag: clap::Arg) -> clap::Arg {
    if RolloutArgs::FLAGS.contains(&flag.get_id().as_str()) {
        flag.requires("fix_drift")
    } else {
        flag
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cluster = &args.errand.cluster;
    let (config, variables, fleet, connection) = cluster.load()?;
    fleet.check_workers(cluster.inventory.limit.as_deref())?;
    fleet.check_named(&args.rejoin).context("--rejoin")?;
    let flags = &cluster.run;
    let plain = args.join.options(&args.errand.access(), &fleet)?;
    let of_plays = flags.for_plays(&config, connection)?;
    let read = |name: Option<String>| {
        name.map(|name| Playbook::read(&name, &variables, &of_plays))
            .transpose()
            .map_err(as_ansible_exits)
    };
    let before = read(args.pre_join)?;
    let after = read(args.post_join)?;
    for playbook in before.iter().chain(&after) {
        muster_plays::refuse_unsupported(std::slice::from_ref(playbook), &variables, &of_plays)?;
    }
    let run =
        flags.start("scale", &config, variables, output::reader(Manner::of(flags, &config)?))?;
    let options = ScaleOptions {
        new_only: args.new_only,
        fix_drift: args.fix_drift.then(|| args.rollout.options(plain.ready_timeout)),
        rejoin: args.rejoin,
        pre_join: before.map(|playbook| hook(&run, playbook, &of_plays)),
        post_join: after.map(|playbook| hook(&run, playbook, &of_plays)),
        ..plain
    };
    runtime::until_done(scale(&run, &fleet, &options))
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
                !ending.is_fault,
                "the playbook did not run to its end, so its hosts go no further"
            );
            Ok(ending.lost)
        })
    })
}
