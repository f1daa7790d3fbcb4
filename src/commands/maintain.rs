//! `muster maintain`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use muster_cluster::{MaintainOptions, Reboot, Session, maintain, run_session};
use muster_inventory::Variables;
use muster_plays::{Options, Playbook};

use super::hook::{hook, read_playbook};
use crate::args::session::{RestartArgs, SessionArgs, seconds};
use crate::output::{self, OutputOptions};
use crate::{prompt, runtime};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("work").required(true).multiple(true))]
pub struct Args {
    /// The hosts, as a pattern such as kube_node or 'w1,w2'
    pattern: String,
    /// Run this playbook on each host once it is drained
    #[arg(long, value_name = "FILE", group = "work")]
    playbook: Option<String>,
    /// Reboot each host, after the playbook if there is one
    #[arg(long, value_name = "WHEN", group = "work")]
    reboot: Option<RebootFlag>,
    /// Also maintain a control-plane or etcd host that the cluster has too few others to do without
    #[arg(long)]
    allow_downtime: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// How long a host may take to answer again after a reboot
    #[arg(long, value_name = "SECONDS", default_value_t = 900)]
    reboot_timeout: u32,
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    session: SessionArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum RebootFlag {
    Always,
    /// If the distribution asks for it, or a kernel was installed since the host booted
    IfNeeded,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cluster = &args.session.cluster;
    let (config, variables, fleet, connection) = cluster.load()?;
    let hosts = fleet.matching(&args.pattern)?;
    let flags = &cluster.run;
    let play_options = flags.for_plays(&config, connection)?;
    let read = |name: &String| read_covering(name, &hosts, &variables, &play_options);
    let playbook = args.playbook.as_ref().map(read).transpose()?;
    let sink = output::sink(OutputOptions::from_flags(flags, &config)?);
    let run = flags.start("maintain", &config, variables, sink)?;
    let options = MaintainOptions {
        hosts,
        playbook: args.playbook.zip(playbook).map(|(path, playbook)| {
            let name = Path::new(&path).file_name().unwrap_or_default().to_string_lossy();
            (name.into_owned(), hook(&run, playbook, &play_options))
        }),
        reboot: args.reboot.map(|flag| match flag {
            RebootFlag::Always => Reboot::Always,
            RebootFlag::IfNeeded => Reboot::IfNeeded,
        }),
        reboot_timeout: seconds(args.reboot_timeout),
        allows_downtime: args.allow_downtime,
        rollout: args.restart.options(),
        confirm: (!args.yes).then_some(prompt::confirm_during_run),
    };
    let access = args.session.access();
    let work = async move |session: &Session<'_>| maintain(session, &options).await;
    runtime::run_to_completion(async {
        run.finish(run_session(&run, &Arc::new(fleet), &access, work).await.err())
    })
}

/// Reads the playbook, and refuses it if it would do nothing on one of `hosts`.
fn read_covering(
    name: &str,
    hosts: &[String],
    variables: &Variables,
    options: &Options,
) -> Result<Playbook> {
    let playbook = read_playbook(name, variables, options)?;
    let covered = muster_plays::hosts_of(&playbook, variables, options)?;
    let missed = hosts.iter().filter(|host| !covered.contains(*host));
    let missed = Vec::from_iter(missed.map(String::as_str));
    ensure!(
        missed.is_empty(),
        "no play of {name} has these among its hosts, so it would do nothing there: {}",
        missed.join(", ")
    );
    Ok(playbook)
}
