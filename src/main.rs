//! The `muster` binary. It parses the flags, and prints the results to the terminal.

mod args;
mod commands;
mod output;
mod prompt;
mod runtime;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use muster_inventory::{Config, UsageError};

use crate::commands::Exit;

/// musl's own allocator has one lock for all threads, which templates would spend their time on.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(version, about, args_override_self = true, infer_long_args = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Append a debug log to this file: each remote command with its output, and each API request
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    log_file: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Issue certificates and join every kube_node host that is not yet in the cluster
    Scale(Box<commands::scale::Args>),
    /// Show each host's state, versions, certificates and drift, and etcd's health
    Status(Box<args::cluster::ClusterArgs>),
    /// Drain and reset workers, and delete their Nodes
    Remove(Box<commands::remove::Args>),
    /// Upgrade Kubernetes: the control plane first, and then the nodes, drained
    Upgrade(Box<commands::upgrade::Args>),
    /// Drain nodes a batch at a time, run a playbook on them, reboot them and return them
    Maintain(Box<commands::maintain::Args>),
    /// Reserve a node for the pods that tolerate a taint
    Isolate(Box<commands::isolate::Args>),
    /// Print or write a short-lived administrator's kubeconfig
    Kubeconfig(Box<commands::kubeconfig::Args>),
    /// List or copy the files, images and packages that workers need, for use offline
    Mirror(Box<commands::mirror::Args>),
    /// Renew certificates
    #[command(subcommand)]
    Certs(Box<commands::certs::Command>),
    /// Add and remove etcd's members
    #[command(subcommand)]
    Etcd(Box<commands::etcd::Command>),
    /// Add and remove control-plane hosts
    #[command(subcommand)]
    ControlPlane(Box<commands::control_plane::Command>),
    /// Write etcd's data and the control plane's keys and files to one encrypted file
    Backup(Box<commands::backup::Args>),
    /// Take the cluster back to a backup, in place or onto blank machines
    Restore(Box<commands::restore::Args>),
    /// Keep pools of workers at their size, and replace those that are lost
    Reconcile(Box<commands::reconcile::Args>),
    /// Print user data with which a new machine joins by itself
    CloudInit(Box<commands::cloud_init::Args>),
    /// Move workers to another cluster
    Move(Box<commands::move_hosts::Args>),
    /// Convert workers to OpenYurt edge nodes, or revert them
    #[command(subcommand)]
    Edge(Box<commands::edge::Command>),
    /// Run one Deployment over several clusters
    Spread(Box<commands::spread::Args>),
    /// Run playbooks, as ansible-playbook does
    Play(Box<commands::play::Args>),
    /// Run one module on the hosts that a pattern matches, as ansible does
    Exec(Box<commands::exec::Args>),
    /// Show an inventory's hosts, groups and variables, as ansible-inventory does
    Inventory(Box<commands::inventory::Args>),
    /// Encrypt and decrypt files and values, as ansible-vault does
    Vault(commands::vault::Args),
    /// Install roles and collections, as ansible-galaxy does
    Galaxy(Box<commands::galaxy::Args>),
    /// Run jobs on schedules, with web pages and AWX's API
    Serve(commands::serve::Args),
    /// Make, list and revoke the tokens of `muster serve`
    #[command(subcommand)]
    Token(commands::token::Command),
    #[command(hide = true)]
    PackageFiles(commands::package_files::Args),
}

/// The subcommand that muster runs when it is invoked through a link with one of Ansible's names.
const ANSIBLE_ALIASES: [(&str, &str); 5] = [
    ("ansible-playbook", "play"),
    ("ansible", "exec"),
    ("ansible-inventory", "inventory"),
    ("ansible-vault", "vault"),
    ("ansible-galaxy", "galaxy"),
];

fn main() -> ExitCode {
    let mut argv: Vec<_> = std::env::args_os().collect();
    let first_argument = argv.get(1).cloned().unwrap_or_default();
    if let Some(answer) = muster_runner::answer_for_ssh(&first_argument.to_string_lossy()) {
        return commands::print(answer.as_bytes())
            .map_or(ExitCode::FAILURE, |()| ExitCode::from(u8::from(answer.is_empty())));
    }
    muster_runner::ASK.get_or_init(|| prompt::for_ssh);
    let invoked_as = argv.first().and_then(|path| Path::new(path).file_name());
    if let Some((name, command)) =
        ANSIBLE_ALIASES.into_iter().find(|(name, _)| invoked_as == Some(name.as_ref()))
    {
        if asks_for_version(&argv) {
            return print_version(Some(name));
        }
        output::diagnostics::stand_in_for_ansible();
        argv.splice(..1, ["muster".into(), command.into()]);
    }
    if first_argument == "--version" {
        return print_version(None);
    }
    runtime::raise_open_file_limit();
    let Cli { command, log_file } = Cli::parse_from(argv);
    if let Some(Err(error)) = log_file.as_deref().map(output::debug_log::start) {
        return report_error(&error);
    }
    let outcome = match command {
        Command::Play(args) => commands::play::run(*args),
        Command::Scale(args) => commands::scale::run(*args),
        Command::Status(args) => commands::status::run(*args),
        Command::Remove(args) => commands::remove::run(*args),
        Command::Upgrade(args) => commands::upgrade::run(*args),
        Command::Maintain(args) => commands::maintain::run(*args),
        Command::Isolate(args) => commands::isolate::run(*args),
        Command::Kubeconfig(args) => commands::kubeconfig::run(*args),
        Command::Mirror(args) => commands::mirror::run(*args),
        Command::Certs(command) => commands::certs::run(*command),
        Command::Etcd(command) => commands::etcd::run(*command),
        Command::ControlPlane(command) => commands::control_plane::run(*command),
        Command::Backup(args) => commands::backup::run(*args),
        Command::Restore(args) => commands::restore::run(*args),
        Command::Reconcile(args) => commands::reconcile::run(*args),
        Command::CloudInit(args) => commands::cloud_init::run(*args),
        Command::Move(args) => commands::move_hosts::run(*args),
        Command::Edge(command) => commands::edge::run(*command),
        Command::Spread(args) => commands::spread::run(*args),
        Command::Serve(args) => commands::serve::run(args, check_arguments),
        Command::Token(command) => commands::token::run(command),
        Command::PackageFiles(args) => commands::package_files::run(args, Cli::command()),
        Command::Inventory(args) => commands::inventory::run(*args),
        Command::Vault(args) => commands::vault::run(args),
        Command::Galaxy(args) => commands::galaxy::run(*args),
        Command::Exec(args) => commands::exec::run(*args),
    };
    outcome.unwrap_or_else(|error| report_error(&error))
}

/// Ansible's commands take `--version` after other flags too.
fn asks_for_version(argv: &[OsString]) -> bool {
    argv.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--version")
}

/// `alias` is the name of Ansible's that muster was invoked under.
fn print_version(alias: Option<&str>) -> ExitCode {
    let muster = concat!("muster ", env!("CARGO_PKG_VERSION"));
    let text = match (alias, Config::load()) {
        (Some(name), Ok(config)) => {
            let core = config.release().full();
            let file = config.file().map_or("None".into(), Path::to_string_lossy);
            Ok(format!("{name} [core {core}]\n  config file = {file}\n  provided by {muster}\n"))
        }
        (Some(_), Err(error)) => Err(error),
        (None, Ok(config)) => {
            Ok(format!("{muster} (as ansible-core {})\n", config.release().full()))
        }
        // Installers ask for muster's own version, which a broken ansible.cfg must not hide.
        (None, Err(_)) => Ok(format!("{muster}\n")),
    };
    let printed = text.and_then(|text| commands::print(output::printable(&text).as_bytes()));
    printed.map_or_else(|error| report_error(&error), |()| ExitCode::SUCCESS)
}

fn check_arguments(args: &[String]) -> anyhow::Result<()> {
    let parsed = Cli::try_parse_from(["muster"].into_iter().chain(args.iter().map(String::as_str)));
    parsed.map(drop).map_err(|error| {
        let message = error.to_string();
        let first_line = message.lines().next().unwrap_or_default();
        let similar = error.get(clap::error::ContextKind::SuggestedArg);
        let advice = similar.map(|flag| format!("; did you mean {flag}?")).unwrap_or_default();
        anyhow::anyhow!("{}{advice}", first_line.trim_start_matches("error: "))
    })
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    if error.is::<commands::StdoutClosed>() {
        return ExitCode::SUCCESS;
    }
    tracing::debug!("error: {error:#}");
    commands::print_stderr(output::diagnostics::error(&format!("{error:#}")));
    match error.downcast_ref::<Exit>() {
        Some(exit) => exit.code.into(),
        None if error.is::<UsageError>() => commands::BAD_OPTIONS.into(),
        None => ExitCode::FAILURE,
    }
}
