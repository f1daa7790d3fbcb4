//! The flags of every command that works on a cluster.

use std::path::PathBuf;

use anyhow::Result;
use muster_cluster::{Fleet, derive_groups};
use muster_inventory::{Config, Variables};
use muster_runner::ConnectionFlags;

use super::connection::ConnectionArgs;
use super::inventory::InventoryArgs;
use super::run::RunArgs;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Reach the API server with this file, and not through a control-plane host
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub run: RunArgs,
    #[command(flatten)]
    pub inventory: InventoryArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl ClusterArgs {
    /// Loads the configuration and the inventory, without contacting any host.
    pub fn load(&self) -> Result<(Config, Variables, Fleet, ConnectionFlags)> {
        let config = Config::load()?;
        let (mut inventory, extra_vars) = self.inventory.load(&config)?;
        derive_groups(&mut inventory)?;
        let variables = Variables::new(inventory, extra_vars)?;
        let flags = self.connection.clone().resolve(&config)?;
        let limit = self.inventory.limit.as_deref();
        let forks = self.run.forks(&config)?;
        let fleet = Fleet::new(&variables, limit, flags.clone(), config.clone(), forks)?;
        Ok((config, variables, fleet, flags))
    }
}
