//! The `muster` binary: flags in, results out to the terminal.

mod args;
mod commands;
mod output;
mod prompt;
mod runtime;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use muster_inventory::UsageError;

use crate::commands::Exit;

#[derive(Parser)]
#[command(version, about, args_override_self = true, infer_long_args = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Issue certificates and join every kube_node host that is not yet a member
    Scale(Box<commands::scale::Args>),
    /// Show each host's state, versions, certificates and drift, and etcd's health
    Status(Box<args::cluster::ClusterArgs>),
    /// Show an inventory's hosts, groups and variables, as ansible-inventory does
    Inventory(commands::inventory::Args),
    /// Encrypt and decrypt files and values, as ansible-vault does
    Vault(commands::vault::Args),
    /// List the hosts that a pattern matches, with --list-hosts
    Exec(commands::exec::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Scale(args) => commands::scale::run(*args),
        Command::Status(args) => commands::status::run(*args),
        Command::Inventory(args) => commands::inventory::run(args),
        Command::Vault(args) => commands::vault::run(args),
        Command::Exec(args) => commands::exec::run(args),
    };
    outcome.unwrap_or_else(|error| report(&error))
}

fn report(error: &anyhow::Error) -> ExitCode {
    if error.is::<commands::ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    commands::note(format_args!("ERROR! {error:#}"));
    match error.downcast_ref::<Exit>() {
        Some(exit) => exit.code.into(),
        None if error.is::<UsageError>() => commands::BAD_OPTIONS.into(),
        None => ExitCode::FAILURE,
    }
}
