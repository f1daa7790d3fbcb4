//! How a run is shown, as the flags and Ansible's settings say.

use std::sync::Arc;

use anyhow::Result;
use console::style;
use muster_inventory::{Config, Loader};
use muster_plays::Options;

use super::callbacks::{Callbacks, Choice, Tool, verbose_stream};
use super::log_file::LogFile;
use super::printout::Printout;
use super::{has_terminal, printable, text};
use crate::args::run::RunArgs;

pub struct OutputOptions {
    pub(super) json: bool,
    /// Whether the output must be line for line as Ansible prints it.
    pub(super) is_like_ansible: bool,
    pub(super) is_served: bool,
    pub(super) verbosity: u8,
    pub(super) callbacks: Callbacks,
    /// What one of Ansible's commands prints first.
    pub(super) preamble: Printout,
    pub(super) log_file: Option<LogFile>,
    /// One for each callback that was asked for and does not run.
    pub warnings: Vec<String>,
}

impl OutputOptions {
    /// The output of a cluster command.
    pub fn from_flags(flags: &RunArgs, config: &Config) -> Result<Self> {
        Self::of_tool(&Tool::Cluster, flags, config, None)
    }

    pub fn of_tool(
        tool: &Tool,
        flags: &RunArgs,
        config: &Config,
        loader: Option<&Arc<Loader>>,
    ) -> Result<Self> {
        let is_served = flags.served_by.is_some();
        if let Some(on) = forced_colour(config)?.filter(|_| !is_served) {
            console::set_colors_enabled(on);
            console::set_colors_enabled_stderr(on);
        }
        let verbosity = flags.verbosity(config)?;
        let prints_events = flags.json || is_served;
        let mut choice = Choice { config, loader, verbosity, prints_events, warnings: Vec::new() };
        let callbacks = choice.callbacks(tool)?;
        let mut preamble = verbose_preamble(config, verbosity)?;
        // Ansible prints no such line, so only people get it.
        if flags.check && (is_served || has_terminal() && !callbacks.need_stdout_alone()) {
            preamble.say(text::CHECK_MODE);
        }
        Ok(Self {
            json: flags.json,
            is_like_ansible: !matches!(tool, Tool::Cluster),
            is_served,
            verbosity,
            callbacks,
            preamble,
            log_file: LogFile::open(config),
            warnings: choice.warnings,
        })
    }

    /// Has the plays' events carry all that the callbacks read.
    pub fn request_details(&self, options: &mut Options) {
        options.all_results |= self.callbacks.need_all_results();
        options.reports_arguments |= self.callbacks.need_arguments();
        options.play_observer.clone_from(&self.callbacks.play_observer);
    }
}

fn forced_colour(config: &Config) -> Result<Option<bool>> {
    let force_on = config.flag("defaults", "force_color", &["ANSIBLE_FORCE_COLOR"])?;
    let force_off = config.flag("defaults", "nocolor", &["ANSIBLE_NOCOLOR"])?;
    Ok(match (force_on, force_off) {
        (Some(true), _) => Some(true),
        (_, Some(true)) => Some(false),
        _ => None,
    })
}

fn verbose_preamble(config: &Config, verbosity: u8) -> Result<Printout> {
    let mut preamble = Printout::default();
    if verbosity > 0 {
        let line = match config.file() {
            Some(file) => format!("Using {} as config file", file.display()),
            None => "No config file found; using defaults".into(),
        };
        preamble.add(verbose_stream(config)?, "INFO", style(printable(&line)).blue());
    }
    Ok(preamble)
}
