//! The flags of every command that works on hosts.

use std::sync::Arc;

use anyhow::{Result, ensure};
use muster_events::Event;
use muster_inventory::{Config, Map, Value, Variables, map};
use muster_modules::Library;
use muster_plays::{Options, Tags};
use muster_runner::{ConnectionFlags, Run, RunOptions};

use crate::output::{self, OutputOptions, Tool};
use crate::prompt::Terminal;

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
    /// Mask the contents of vault files in all output; !vault values are always masked
    #[arg(long)]
    mask_vaults: bool,
    /// For a file that other users of its host may not read, show only that it changed
    #[arg(long)]
    hide_private_diffs: bool,
    /// The process id of the job server that reads this run's events
    #[arg(long, hide = true)]
    pub served_by: Option<i32>,
    /// How many hosts to work on at once [default: 50]
    #[arg(short, long, value_name = "N")]
    forks: Option<u64>,
    /// Show more: the tasks that change nothing, their results and their times
    #[arg(short, long, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

impl RunArgs {
    pub fn forks(&self, config: &Config) -> Result<usize> {
        let forks = self
            .forks
            .or(config.number("defaults", "forks", &["ANSIBLE_FORKS"])?)
            .unwrap_or(DEFAULT_FORKS);
        ensure!(forks > 0, "forks must be at least 1");
        Ok(usize::try_from(forks).unwrap_or(usize::MAX))
    }

    fn options(&self, config: &Config) -> Result<RunOptions> {
        let forks = self.forks(config)?;
        let diff =
            self.diff || config.flag("diff", "always", &["ANSIBLE_DIFF_ALWAYS"])? == Some(true);
        Ok(RunOptions {
            check: self.check,
            diff,
            hides_private_diffs: self.hide_private_diffs,
            forks,
            interrupt: crate::runtime::INTERRUPT.clone(),
        })
    }

    /// The options for running plays, with defaults for the flags that only `play` has.
    pub fn for_plays(&self, config: &Config, connection: ConnectionFlags) -> Result<Options> {
        let RunOptions { check, diff, forks, .. } = self.options(config)?;
        let verbosity = self.verbosity(config)?;
        Ok(Options {
            connection,
            limit: None,
            only_hosts: None,
            tags: Tags::new(&[], &[], config),
            start_at_task: None,
            step: false,
            force_handlers: false,
            resume_handlers: false,
            flush_cache: false,
            follow: false,
            check,
            diff,
            forks,
            verbosity,
            all_results: self.json || self.served_by.is_some() || verbosity > 0,
            reports_arguments: false,
            operator: Arc::new(Terminal),
            library: Arc::new(Library::new(config, &[])),
            role_files: Arc::default(),
            play_observer: None,
            audit: false,
        })
    }

    pub fn verbosity(&self, config: &Config) -> Result<u8> {
        let configured =
            config.number("defaults", "verbosity", &["ANSIBLE_VERBOSITY"])?.unwrap_or(0);
        Ok(self.verbose.saturating_add(configured.try_into().unwrap_or(u8::MAX)))
    }

    /// Starts the run of one of Ansible's commands, with the callbacks that `config` asks for.
    pub fn start_tool(
        &self,
        tool: &Tool,
        config: &Config,
        variables: Variables,
        options: &mut Options,
    ) -> Result<Run> {
        let loader = variables.inventory().loader();
        loader.plugins.set_flags(flags_for_plugins(options));
        let mut output_options = OutputOptions::of_tool(tool, self, config, Some(loader))?;
        output_options.request_details(options);
        output_options.warnings.drain(..).for_each(|warning| loader.warn(warning));
        let command = if matches!(tool, Tool::Playbook) { "play" } else { "exec" };
        self.start(command, config, variables, output::sink(output_options))
    }

    pub fn start(
        &self,
        command: &str,
        config: &Config,
        variables: Variables,
        sink: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Run> {
        let options = self.options(config)?;
        if let Some(server_pid) = self.served_by {
            crate::runtime::exit_with_parent(server_pid)?;
        }
        if self.mask_vaults {
            variables.inventory().loader().mask_vaults();
        }
        let warnings = variables.inventory().take_warnings();
        let run = Run::start(command, options, variables, output::queued(sink));
        if self.served_by.is_some() {
            mask_secret_extra_vars(&run);
        }
        warnings.into_iter().for_each(|warning| run.warn(warning));
        Ok(run)
    }
}

/// The run's flags, under the names that Ansible's plugins read them by.
fn flags_for_plugins(options: &Options) -> Map {
    let connection = &options.connection;
    map! {
        "check" => options.check,
        "diff" => options.diff,
        "forks" => options.forks,
        "verbosity" => u32::from(options.verbosity),
        "subset" => options.limit.as_ref(),
        "tags" => Value::from_iter(&options.tags.only),
        "skip_tags" => Value::from_iter(&options.tags.skip),
        "connection" => connection.connection.as_deref().unwrap_or("ssh"),
        "remote_user" => connection.user.as_ref(),
        "private_key_file" => connection.private_key.as_ref().map(|path| path.display().to_string()),
        "ssh_common_args" => connection.ssh_common_args.as_ref(),
        "ssh_extra_args" => connection.ssh_extra_args.as_ref(),
        "timeout" => connection.timeout,
        "become" => connection.escalate == Some(true),
        "ask_pass" => connection.password.is_some(),
        "become_ask_pass" => connection.become_password.is_some(),
    }
}

/// Masks the values of the extra variables whose names look like secrets. The job server hides a
/// launch's variables by name, so the run's log must not show their values either.
fn mask_secret_extra_vars(run: &Run) {
    let vars = run.variables().no_host();
    for name in vars.names() {
        if run.variables().is_extra_var(&name) && muster_inventory::is_secret_name(&name) {
            let value = vars.get::<String>(&name).ok().flatten();
            let is_boolean = |text: &String| Value::from(text).as_flag().is_some();
            value.iter().filter(|text| !is_boolean(text)).for_each(|text| run.keep_secret(text));
        }
    }
}
