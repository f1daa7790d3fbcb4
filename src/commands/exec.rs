//! `muster exec`, the equivalent of `ansible`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use muster_inventory::{Config, UsageError, Value, map, parse_yaml_map};
use muster_plays::{Options, Playbook};

use super::{play, print, warn_all, with_ansible_exit_code};
use crate::args::connection::ConnectionArgs;
use crate::args::inventory::InventoryArgs;
use crate::args::run::RunArgs;
use crate::output::Tool;

const NO_HOSTS: &str = "No hosts matched, nothing to do";

#[derive(clap::Args)]
pub struct Args {
    /// Which hosts, as in `web:&prod:!web3`
    pattern: String,
    /// The module to run [default: command]
    #[arg(short, long, value_name = "MODULE")]
    module_name: Option<String>,
    /// The module's arguments: a command, name=value words, or JSON
    #[arg(short, long, value_name = "ARGS", allow_hyphen_values = true)]
    args: Option<String>,
    /// Run the module in the background, for at most this long
    #[arg(short = 'B', long, value_name = "SECONDS")]
    background: Option<u32>,
    /// With -B, how often to ask whether it has ended; 0 does not wait [default: 15]
    #[arg(short = 'P', long, value_name = "SECONDS")]
    poll: Option<u32>,
    /// Fail a host that takes longer than this
    #[arg(long, value_name = "SECONDS")]
    task_timeout: Option<u32>,
    /// One line for each host
    #[arg(short, long)]
    one_line: bool,
    /// Also write each host's result to a file in this folder
    #[arg(short, long, value_name = "DIR")]
    tree: Option<PathBuf>,
    /// Forget the cached facts of every host
    #[arg(long)]
    flush_cache: bool,
    /// Show each line of a command's output as it comes
    #[arg(long)]
    follow: bool,
    /// List the matching hosts, and do nothing to them
    #[arg(long)]
    list_hosts: bool,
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

pub fn run(args: Args) -> Result<ExitCode> {
    let config = super::load_ansible_config()?;
    if args.list_hosts {
        return list_hosts(&args, &config);
    }
    let module = args
        .module_name
        .or(config.text("defaults", "module_name", &[]))
        .unwrap_or_else(|| "command".into());
    let module_args = args
        .args
        .or(config.text("defaults", "module_args", &["ANSIBLE_MODULE_ARGS"]))
        .unwrap_or_default();
    if module_args.trim().is_empty()
        && muster_modules::find(&module).is_some_and(|spec| spec.takes_command)
    {
        let hint = if args.pattern.ends_with(".yml") {
            " (did you mean to run `muster play`?)"
        } else {
            ""
        };
        bail!(UsageError(format!("No argument passed to {module} module{hint}")));
    }
    let is_json = serde_json::from_str::<serde_json::Map<_, _>>(&module_args).is_ok();
    let arguments: Value =
        if is_json { parse_yaml_map(&module_args, "-a")?.into() } else { module_args.into() };
    let mut task = map! { &module => arguments, "timeout" => args.task_timeout };
    if let Some(seconds) = args.background {
        task.extend(map! { "async" => seconds, "poll" => args.poll });
    }
    let variables = args.inventory.for_plays(&config).map_err(with_ansible_exit_code)?;
    let limit = args.inventory.limit.clone();
    if variables.inventory().select(&args.pattern, limit.as_deref())?.is_empty() {
        warn_all(variables.inventory().take_warnings());
        anyhow::ensure!(limit.is_none(), "no host matches both `{}` and --limit", args.pattern);
        warn_all([NO_HOSTS.into()]);
        return Ok(ExitCode::SUCCESS);
    }
    let defaults = args.run.for_plays(&config, args.connection.resolve(&config)?)?;
    let library = muster_modules::Library::new(&config, &args.module_path).into();
    let mut options =
        Options { limit, library, follow: args.follow, flush_cache: args.flush_cache, ..defaults };
    // Ansible treats an unknown module as a failure on every host, so the exit code is 2.
    let playbook =
        Playbook::ad_hoc(&args.pattern, task, &variables, &options).map_err(|error| {
            anyhow::Error::msg(super::Exit { code: 2, message: format!("{error:#}") })
        })?;
    let playbooks = [playbook];
    muster_plays::refuse_unsupported(&playbooks, &variables, &options)?;
    let tool = Tool::AdHoc { one_line: args.one_line, tree: args.tree };
    let run = args.run.start_tool(&tool, &config, variables, &mut options)?;
    play::run_playbooks(&run, playbooks.into(), options, |_| {})
}

fn list_hosts(args: &Args, config: &Config) -> Result<ExitCode> {
    let (inventory, _) = args.inventory.load(config).map_err(with_ansible_exit_code)?;
    let limit = args.inventory.limit.as_deref();
    let selected = inventory.targets(&args.pattern, limit);
    warn_all(inventory.take_warnings());
    // Without a limit, Ansible treats an invalid pattern as one that matches nothing.
    let hosts = match (selected, limit) {
        (Ok(hosts), Some(limit)) if hosts.is_empty() && inventory.shard.is_none() => {
            bail!("no host matches both `{}` and --limit `{limit}`", args.pattern)
        }
        (Err(error), None) => {
            warn_all([format!("{error:#}")]);
            Vec::new()
        }
        (selected, _) => selected?,
    };
    warn_all(hosts.is_empty().then(|| NO_HOSTS.into()));
    let lines: String = hosts.iter().map(|host| format!("    {host}\n")).collect();
    print(format!("  hosts ({}):\n{lines}", hosts.len()).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
