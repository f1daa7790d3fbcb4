//! `muster scale`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use muster_cluster::{Fleet, ScaleOptions, derive_groups, scale};
use muster_inventory::{Config, Variables};

use crate::args::connection::ConnectionArgs;
use crate::args::inventory::InventoryArgs;
use crate::args::run::RunArgs;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// Reach the API server with this file, and not through a control-plane host
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long a new machine may take to accept SSH
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    boot_timeout: u32,
    /// How long a joined worker may take to become Ready
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    ready_timeout: u32,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    inventory: InventoryArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let config = Config::load()?;
    let (mut inventory, extra_vars) = args.inventory.load(&config)?;
    derive_groups(&mut inventory)?;
    let variables = Variables::new(inventory, extra_vars)?;
    let flags = args.connection.resolve(&config)?;
    let fleet = Fleet::new(&variables, args.inventory.limit.as_deref(), flags, config.clone())?;
    let options = ScaleOptions {
        kubeconfig: args.kubeconfig,
        boot_timeout: Duration::from_secs(args.boot_timeout.into()),
        ready_timeout: Duration::from_secs(args.ready_timeout.into()),
    };
    let run = args.run.start("scale", &config, variables)?;
    run.variables().inventory().take_warnings().into_iter().for_each(|warning| run.warn(warning));
    runtime::until_done(async |interrupted| scale(&run, &fleet, &options, interrupted).await)
}
