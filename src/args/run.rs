//! The flags of every command that works on hosts.

use anyhow::{Result, ensure};
use muster_events::Event;
use muster_inventory::{Config, Variables};
use muster_runner::{Run, RunOptions};

const DEFAULT_FORKS: u64 = 50;

#[derive(clap::Args)]
pub struct RunArgs {
    /// Show what would change, and change nothing
    #[arg(short = 'C', long)]
    pub check: bool,
    /// Show how files change
    #[arg(short = 'D', long)]
    diff: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// How many hosts to work on at once [default: 50]
    #[arg(short, long, value_name = "N")]
    forks: Option<u64>,
    /// Also show the tasks that change nothing, and how long each task takes
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

impl RunArgs {
    pub fn start(
        &self,
        command: &str,
        config: &Config,
        variables: Variables,
        reader: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Run> {
        let forks = self
            .forks
            .or(config.number("defaults", "forks", &["ANSIBLE_FORKS"])?)
            .unwrap_or(DEFAULT_FORKS);
        ensure!(forks > 0, "forks must be at least 1");
        let diff =
            self.diff || config.flag("diff", "always", &["ANSIBLE_DIFF_ALWAYS"])? == Some(true);
        let options = RunOptions {
            check: self.check,
            diff,
            forks: usize::try_from(forks).unwrap_or(usize::MAX),
        };
        let warnings = variables.inventory().take_warnings();
        let run = Run::start(command, options, variables, reader);
        warnings.into_iter().for_each(|warning| run.warn(warning));
        Ok(run)
    }
}
