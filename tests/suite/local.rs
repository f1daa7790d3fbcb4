//! This machine as a host, through the same shell protocol that SSH carries.

use std::path::Path;

use muster_inventory::{Config, Inventory, Keyring, Loader, Map, Variables};
use muster_runner::{ConnectionFlags, ConnectionSettings, Host, Run, RunOptions};
use muster_tasks::{Gate, Permit};

pub fn inventory(source: &Path) -> Inventory {
    let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
    Inventory::load(loader, &[source.to_string_lossy().into()], None).unwrap()
}

pub fn host(gate: Gate) -> Host {
    let variables = Variables::new(inventory("here,".as_ref()), Map::default()).unwrap();
    let flags = ConnectionFlags { connection: Some("local".into()), ..ConnectionFlags::default() };
    let settings =
        ConnectionSettings::resolve(&variables.host("here").unwrap(), &flags, &Config::default());
    let options = RunOptions {
        check: gate == Gate::Closed,
        diff: true,
        hides_private_diffs: false,
        forks: 1,
        interrupt: Default::default(),
    };
    Host::new(&Run::start("test", options, variables, drop), "here", settings.unwrap())
}

pub fn permit() -> Permit {
    Gate::Open.pass().unwrap()
}
