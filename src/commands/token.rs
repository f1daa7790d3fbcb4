//! `muster token`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use muster_jobs::{Access, Store, time_text};

use super::print;

#[derive(clap::Args)]
pub struct State {
    /// The folder that `muster serve` has as its --state
    #[arg(long, value_name = "DIR")]
    state: PathBuf,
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
        #[command(flatten)]
        place: State,
    },
    /// List the tokens' names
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
        Command::Create { name, read_only, metrics_only, place } => {
            let access = Access::new(read_only, metrics_only);
            Store::open(&place.state)?.create_token(&name, access)? + "\n"
        }
        Command::Revoke { name, place } => {
            open_existing(place)?.revoke_token(&name).map(|()| String::new())?
        }
        Command::List(place) => {
            let line = |(name, access, created): (String, Access, i64)| {
                format!("{name:<24} {:<10} {:.10}\n", access.name(), time_text(created))
            };
            open_existing(place)?.tokens()?.into_iter().map(line).collect()
        }
    };
    print(text.as_bytes()).map(|()| ExitCode::SUCCESS)
}
