//! `muster cloud-init`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_cluster::{CloudInitOptions, make_user_data};
use muster_inventory::duration;

use crate::args::session::{SessionArgs, SessionSpec};
use crate::output;

#[derive(Clone)]
struct Lifetime(Option<Duration>);

#[derive(clap::Args)]
pub struct Args {
    /// How long machines can join with this user data: a time such as 12h or 30d, or never
    #[arg(
        long,
        value_name = "TIME|never",
        value_parser = lifetime,
        conflicts_with_all = ["limit", "shard"]
    )]
    token_ttl: Lifetime,
    /// The machines also have the variables of this group, besides kube_node's; may be repeated
    #[arg(long, value_name = "GROUP")]
    group: Vec<String>,
    /// The machines have this host's architecture and distribution [default: a Ready worker's]
    #[arg(long, value_name = "HOST")]
    like: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
}

fn lifetime(text: &str) -> Result<Lifetime> {
    let time = (text != "never").then(|| duration(text)).transpose()?;
    // kubeadm treats a lifetime of 0 as "never expires", which nobody should get by mistake.
    ensure!(time.is_none_or(|time| !time.is_zero()), "for a token that does not expire, say never");
    Ok(Lifetime(time))
}

pub fn run(args: Args) -> Result<ExitCode> {
    let options =
        CloudInitOptions { token_lifetime: args.token_ttl.0, groups: args.group, like: args.like };
    let spec = SessionSpec {
        command: "cloud-init",
        hosts: Vec::from_iter(options.like.clone()),
        sink: Some(output::print_for_redirection),
        ..SessionSpec::default()
    };
    args.session.run_session(spec, async move |session| make_user_data(session, &options).await)
}
