//! `muster token`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use muster_jobs::{Identity, Rights, Store, now, time_text};

use super::print;

#[derive(clap::Args)]
pub struct State {
    /// The folder that `muster serve` has as its --state
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Action {
    Read,
    /// Also relaunch and cancel
    Launch,
    /// Also deny
    Approve,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token, which is stored only as a hash
    Create {
        /// The token's name, which is recorded on the runs that it launches
        name: String,
        /// The token may read, but not launch or cancel runs
        #[arg(long)]
        read_only: bool,
        /// The token may only read /metrics, which is all that Prometheus needs
        #[arg(long, conflicts_with = "read_only")]
        metrics_only: bool,
        /// What the token may do besides reading, with commas between [default: launch]
        #[arg(long, value_name = "ACTION", value_delimiter = ',', conflicts_with_all = ["read_only", "metrics_only"])]
        may: Vec<Action>,
        /// Limit the token to these jobs, with commas between; * stands for any text
        #[arg(long = "job", value_name = "NAME", value_delimiter = ',')]
        jobs: Vec<String>,
        /// The token stops working after this time, such as 30d
        #[arg(long, value_name = "TIME", value_parser = lifetime)]
        expires: Option<Duration>,
        #[command(flatten)]
        place: State,
    },
    /// List the tokens, with their rights
    List(State),
    /// Revoke a token, and end every login made with it immediately
    Revoke {
        name: String,
        #[command(flatten)]
        place: State,
    },
}

pub fn run(command: Command) -> Result<ExitCode> {
    let open_existing = |State { state }: State| {
        ensure!(state.is_dir(), "there is no folder {}", state.display());
        Store::open(&state)
    };
    let text = match command {
        Command::Create { name, read_only, metrics_only, may, jobs, expires, place } => {
            let is_default = may.is_empty() && !read_only && !metrics_only;
            let rights = Rights {
                is_metrics_only: metrics_only,
                may_launch: is_default || may.contains(&Action::Launch),
                may_approve: may.contains(&Action::Approve),
                jobs,
            };
            Store::open(&place.state)?.create_token(&name, &rights, expires)? + "\n"
        }
        Command::Revoke { name, place } => {
            open_existing(place)?.revoke_token(&name).map(|()| String::new())?
        }
        Command::List(place) => open_existing(place)?.tokens()?.iter().map(describe).collect(),
    };
    print(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}

fn lifetime(text: &str) -> Result<Duration> {
    ensure!(!text.ends_with(|c: char| c.is_ascii_digit()), "it needs a unit, as in 12h or 30d");
    let lifetime = muster_inventory::duration(text)?;
    ensure!(!lifetime.is_zero(), "it must be above 0");
    Ok(lifetime)
}

fn describe(token: &Identity) -> String {
    let mut line =
        format!("{:<24} {:<10} {:.10}", token.name, token.rights, time_text(token.created));
    if let Some(time) = token.expires {
        let verb = if time > now() { "expires" } else { "expired" };
        line += &format!("  {verb} {:.16}Z", time_text(time));
    }
    if !token.rights.jobs.is_empty() {
        line += &format!("  only {}", token.rights.jobs.join(", "));
    }
    line + "\n"
}
