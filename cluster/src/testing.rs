//! What the unit tests share.

use muster_inventory::{Config, HostVars, Inventory, Keyring, Loader, Variables, parse_yaml_map};

/// The variables of a host whose inventory states `stated`.
pub fn vars(stated: serde_json::Value) -> HostVars {
    let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
    let inventory = Inventory::load(loader, &["w1,".into()], None).unwrap();
    let stated = parse_yaml_map(&stated.to_string(), "test").unwrap();
    Variables::new(inventory, stated).unwrap().host("w1").unwrap()
}
