//! `muster inventory`, the equivalent of `ansible-inventory`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use muster_inventory::{Format, Report, UsageError, Variables};

use super::{print_lines, warn_all, with_ansible_exit_code};
use crate::args::inventory::InventoryArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The group that --graph starts from
    #[arg(default_value = "all")]
    group: String,

    /// Show every group, and every host's variables
    #[arg(long)]
    list: bool,

    /// Show one host's variables; ignores --limit
    #[arg(long)]
    host: Option<String>,

    /// Draw the groups and their hosts; ignores --limit
    #[arg(long)]
    graph: bool,

    /// Show each place that sets a host's variable, and which one wins
    #[arg(long, num_args = 2, value_names = ["HOST", "VARIABLE"])]
    explain: Option<Vec<String>>,

    /// Add variables to --graph
    #[arg(long)]
    vars: bool,

    /// Write YAML instead of JSON
    #[arg(short, long)]
    yaml: bool,

    /// Write JSON, which is the default
    #[arg(long, conflicts_with = "yaml")]
    json: bool,

    /// Has no effect, since muster caches no inventory; refused if facts are cached
    #[arg(long)]
    flush_cache: bool,

    #[arg(long, hide = true)]
    toml: bool,

    /// Show variables on the group or host that sets them, instead of merged for each host
    #[arg(long)]
    export: bool,

    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[arg(short, long, action = clap::ArgAction::Count, hide = true)]
    verbose: u8,

    #[command(flatten)]
    inventory: InventoryArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let actions = [args.list, args.host.is_some(), args.graph, args.explain.is_some()];
    if actions.into_iter().filter(|&chosen| chosen).count() != 1 {
        bail!(UsageError("give exactly one of --list, --host, --graph and --explain".into()));
    }
    ensure!(!args.toml, "--toml is not supported; use JSON or --yaml");
    let text = describe(&args).map_err(with_ansible_exit_code)?;
    match &args.output {
        Some(path) => std::fs::write(path, text)
            .with_context(|| format!("cannot write {}", path.display()))?,
        None => print_lines(text.as_bytes())?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(args: &Args) -> Result<String> {
    let config = super::load_ansible_config()?;
    let fact_cache = config.text("defaults", "fact_caching", &["ANSIBLE_CACHE_PLUGIN"]);
    ensure!(
        !args.flush_cache || fact_cache.is_none_or(|name| name.ends_with("memory")),
        "--flush-cache cannot clear the fact cache here; use it with `muster play` or `muster exec`"
    );
    let export = args.export
        || config.flag("inventory", "export", &["ANSIBLE_INVENTORY_EXPORT"])? == Some(true);
    let (inventory, extra_vars) = args.inventory.load(&config)?;
    if let Some([host, name]) = args.explain.as_deref() {
        warn_all(inventory.take_warnings());
        let variables = Variables::new(inventory, extra_vars)?;
        return super::explain::explain(&variables, host, name, args.json);
    }
    let report = Report::new(&inventory, &extra_vars, export);
    let format = if args.yaml { Format::Yaml } else { Format::Json };
    let text = match &args.host {
        Some(host) => report.host(host, format),
        None if args.graph => report.graph(&args.group, args.vars),
        None => report.list(args.inventory.limit.as_deref(), format),
    };
    warn_all(inventory.take_warnings());
    // As in Ansible, a file gets the values themselves.
    if args.output.is_some() { text } else { Ok(inventory.loader().redact(&text?)) }
}
