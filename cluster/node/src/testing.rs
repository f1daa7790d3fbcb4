//! What the unit tests share.

use muster_inventory::{Config, HostVars, Inventory, Keyring, Loader, Variables, parse_yaml_map};

/// The variables of a host for which the inventory sets `configured`.
pub(crate) fn vars(configured: serde_json::Value) -> HostVars {
    let loader = Loader::new(&Config::default(), Keyring::default()).unwrap();
    let inventory = Inventory::load(loader, &["w1,".into()], None).unwrap();
    let configured = parse_yaml_map(&configured.to_string(), "test").unwrap();
    Variables::new(inventory, configured).unwrap().host("w1").unwrap()
}
