//! `muster exec PATTERN --list-hosts`, which is `ansible PATTERN --list-hosts`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use muster_inventory::Config;

use super::{as_ansible_exits, print, warn_all};
use crate::args::inventory::InventoryArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Which hosts, as in `web:&prod:!web3`
    pattern: String,

    /// List the matching hosts, and do nothing to them
    #[arg(long)]
    list_hosts: bool,

    #[command(flatten)]
    without_effect: RunFlags,

    #[command(flatten)]
    inventory: InventoryArgs,
}

/// People add `--list-hosts` to a whole command to see whom it would reach. These do not change the answer.
#[derive(clap::Args)]
struct RunFlags {
    #[arg(short, long, hide = true)]
    module_name: Option<String>,
    #[arg(short, long, hide = true)]
    args: Option<String>,
    #[arg(short, long, hide = true)]
    user: Option<String>,
    #[arg(short, long, hide = true)]
    connection: Option<String>,
    #[arg(short, long, hide = true)]
    forks: Option<u32>,
    #[arg(long, alias = "key-file", hide = true)]
    private_key: Option<String>,
    #[arg(short, long, hide = true)]
    r#become: bool,
    #[arg(short = 'C', long, hide = true)]
    check: bool,
    #[arg(short = 'D', long, hide = true)]
    diff: bool,
    #[arg(short, long, action = clap::ArgAction::Count, hide = true)]
    verbose: u8,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.list_hosts,
        "running a module with `muster exec` is not supported; only --list-hosts is"
    );
    let (inventory, _) = args.inventory.load(&Config::load()?).map_err(as_ansible_exits)?;
    let limit = args.inventory.limit.as_deref();
    let selected = inventory.select(&args.pattern, limit);
    warn_all(inventory.take_warnings());
    // Without a limit, Ansible takes a pattern that fails for one that matches nothing.
    let hosts = match (selected, limit) {
        (Ok(hosts), Some(limit)) if hosts.is_empty() => {
            bail!("no host matches both `{}` and --limit `{limit}`", args.pattern)
        }
        (Err(error), None) => {
            warn_all([format!("{error:#}")]);
            Vec::new()
        }
        (selected, _) => selected?,
    };
    warn_all(hosts.is_empty().then(|| "No hosts matched, nothing to do".into()));
    let lines: String = hosts.iter().map(|host| format!("    {host}\n")).collect();
    print(format!("  hosts ({}):\n{lines}", hosts.len()).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
