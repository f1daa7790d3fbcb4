//! `muster play`, the equivalent of `ansible-playbook`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use muster_events::Kind;
use muster_inventory::{absolute, expand_path};
use muster_plays::{Listing, Options, Playbook, PlaybookResult, Tags, Verdict};
use muster_runner::{ConnectionFlags, Run};
use muster_values::Release;

use super::retry_files::RetryFiles;
use super::{print, warn_all, with_ansible_exit_code};
use crate::args::connection::ConnectionArgs;
use crate::args::inventory::InventoryArgs;
use crate::args::run::RunArgs;
use crate::output::{self, Tool};
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "PLAYBOOK")]
    playbooks: Vec<String>,
    /// Only run the tasks with these tags
    #[arg(short, long, value_name = "TAGS")]
    tags: Vec<String>,
    /// Leave out the tasks with these tags
    #[arg(long, value_name = "TAGS")]
    skip_tags: Vec<String>,
    /// Start at the first task whose name matches
    #[arg(long, value_name = "NAME")]
    start_at_task: Option<String>,
    /// Ask before each task
    #[arg(long)]
    step: bool,
    /// Run handlers on hosts that have failed, too
    #[arg(long)]
    force_handlers: bool,
    /// Also run the handlers that an earlier run notified and never ran
    #[arg(long)]
    resume_handlers: bool,
    /// Forget the cached facts of every host
    #[arg(long)]
    flush_cache: bool,
    /// Show each line of a command's output as it comes
    #[arg(long)]
    follow: bool,
    /// List each play's hosts, and run nothing
    #[arg(long)]
    list_hosts: bool,
    /// List the tasks, and run nothing
    #[arg(long)]
    list_tasks: bool,
    /// List the tags, and run nothing
    #[arg(long)]
    list_tags: bool,
    /// Read the playbooks, and run nothing
    #[arg(long)]
    syntax_check: bool,
    /// List what is native, what is bridged and what cannot run, and contact no host
    #[arg(long, conflicts_with_all = ["list_hosts", "list_tasks", "list_tags", "syntax_check"])]
    audit: bool,
    /// With --audit, also list what would change under this newer release of ansible-core
    #[arg(long, value_name = "RELEASE", requires = "audit", value_parser = parse_release)]
    audit_release: Option<Release>,
    /// Look for modules in these folders first
    #[arg(short = 'M', long, value_name = "DIR[:DIR]")]
    module_path: Vec<String>,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    inventory: InventoryArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

fn parse_release(text: &str) -> Result<Release, String> {
    let known = Release::ALL.map(|release| release.to_string()).join(", ");
    Release::parse(text).ok_or_else(|| format!("muster knows the releases {known}"))
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let config = super::load_ansible_config()?;
    let files = args.playbooks.iter().flat_map(|name| absolute(&expand_path(name)));
    let folders =
        files.filter(|file| file.is_file()).filter_map(|file| Some(file.parent()?.into()));
    args.inventory.playbook_folders = folders.collect();
    args.inventory.flushes_cache = args.flush_cache;
    args.inventory.is_for_audit = args.audit;
    let variables = args.inventory.for_plays(&config).map_err(with_ansible_exit_code)?;
    let mut options = Options {
        limit: args.inventory.limit.clone(),
        tags: Tags::new(&args.tags, &args.skip_tags, &config),
        start_at_task: args.start_at_task,
        step: args.step,
        force_handlers: args.force_handlers,
        resume_handlers: args.resume_handlers,
        flush_cache: args.flush_cache,
        follow: args.follow,
        audit: args.audit,
        library: muster_modules::Library::new(&config, &args.module_path).into(),
        ..args.run.for_plays(&config, ConnectionFlags::default())?
    };
    let playbooks = args
        .playbooks
        .iter()
        .map(|name| Playbook::read(name, &variables, &options))
        .collect::<Result<Vec<_>>>();
    let playbooks = playbooks
        .inspect_err(|_| warn_all(variables.inventory().take_warnings()))
        .map_err(with_ansible_exit_code)?;
    if args.audit {
        let current = config.release();
        if let Some(other) = args.audit_release.filter(|other| current.has(*other)) {
            bail!("--audit-release {other} is not newer than {current}, which muster behaves as");
        }
        let findings = muster_plays::audit(&playbooks, &variables, &options, args.audit_release);
        let report = if args.run.json {
            output::audit::json(&findings)
        } else {
            output::audit::text(&findings, args.run.verbose > 0, args.audit_release.is_some())
        };
        print(output::printable(&report).as_bytes())?;
        let can_run = findings.iter().all(|finding| finding.verdict != Verdict::CannotRun);
        return Ok(if can_run { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    if args.list_hosts || args.list_tasks || args.list_tags || args.syntax_check {
        let listing =
            Listing { hosts: args.list_hosts, tasks: args.list_tasks, tags: args.list_tags };
        let listed = playbooks
            .iter()
            .map(|playbook| muster_plays::list(playbook, &variables, &options, listing))
            .collect::<Result<String>>();
        warn_all(variables.inventory().take_warnings());
        print(output::printable(&listed.map_err(with_ansible_exit_code)?).as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    muster_plays::refuse_unsupported(&playbooks, &variables, &options)
        .map_err(with_ansible_exit_code)?;
    options.connection = args.connection.resolve(&config)?;
    let run = args.run.start_tool(&Tool::Playbook, &config, variables, &mut options)?;
    let retry_files = RetryFiles::configured(&config)?;
    let playbooks: Arc<[Playbook]> = playbooks.into();
    run_playbooks(&run, playbooks.clone(), options, |ending| {
        retry_files.iter().for_each(|files| files.write(&run, &playbooks, ending))
    })
}

pub(super) fn run_playbooks(
    run: &Run,
    playbooks: Arc<[Playbook]>,
    options: Options,
    on_finish: impl FnOnce(&PlaybookResult),
) -> Result<ExitCode> {
    options.connection.secrets().for_each(|secret| run.keep_secret(secret));
    runtime::run_to_completion(async {
        let ending = muster_plays::run(run.clone(), playbooks, options).await;
        if ending.code == muster_runner::ExitCode::Interrupted {
            run.emit(Kind::Error { message: "User interrupted execution".into() });
        } else {
            on_finish(&ending);
        }
        run.finish(Some(ending.code))
    })
}
