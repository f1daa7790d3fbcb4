//! `muster control-plane`.

use std::process::ExitCode;

use anyhow::Result;
use muster_cluster::{AddControlPlaneOptions, add_control_plane, remove_control_plane};

use crate::args::session::{BootArgs, RestartArgs, SessionArgs, SessionSpec};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a blank host of kube_control_plane a control-plane host, with its etcd member
    Add {
        #[command(flatten)]
        args: Args,
        #[command(flatten)]
        boot: BootArgs,
    },
    /// Take a control-plane host and its etcd member out of the cluster, alive or not
    Remove(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// The host, by its name in the inventory
    #[arg(conflicts_with_all = ["limit", "shard"])]
    host: String,
    /// Do not ask for confirmation. Only `remove` asks
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    restart: RestartArgs,
    #[command(flatten)]
    session: SessionArgs,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let (Command::Add { args, .. } | Command::Remove(args)) = &command;
    let host = args.host.clone();
    let rollout = args.restart.options();
    let spec = SessionSpec { hosts: vec![host.clone()], ..SessionSpec::default() };
    match &command {
        Command::Add { boot, .. } => {
            let options = AddControlPlaneOptions { rollout, boot_timeout: boot.timeout() };
            let spec = SessionSpec { command: "control-plane add", ..spec };
            args.session.run_session(spec, async move |session| {
                add_control_plane(session, &host, &options).await
            })
        }
        Command::Remove(_) => {
            let question = (!args.yes).then(|| {
                format!("Drain and reset {host}, and take it out of the control plane and of etcd?")
            });
            let spec = SessionSpec { command: "control-plane remove", question, ..spec };
            args.session.run_session(spec, async move |session| {
                remove_control_plane(session, &host, rollout).await
            })
        }
    }
}
