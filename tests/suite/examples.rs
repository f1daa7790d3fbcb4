//! Each inventory under `examples/` loads as `muster scale` loads it.

use std::path::Path;

use muster_cluster::{Fleet, derive_groups};
use muster_inventory::{Config, Map, Variables};
use muster_runner::ConnectionFlags;
use serde_json::{Value, json};

use crate::local;

fn load(file: &str) -> Variables {
    let mut inventory =
        local::inventory(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(file));
    derive_groups(&mut inventory).unwrap();
    let variables = Variables::new(inventory, Map::default()).unwrap();
    Fleet::new(&variables, None, ConnectionFlags::default(), Config::default(), 1)
        .unwrap()
        .check_workers(None)
        .unwrap();
    assert_eq!(variables.inventory().take_warnings(), Vec::<String>::new());
    variables
}

fn value(variables: &Variables, host: &str, name: &str) -> Value {
    variables.host(host).unwrap().get(name).unwrap().unwrap_or_default()
}

#[test]
fn home_lab() {
    let variables = load("home-lab/inventory.ini");
    assert_eq!(variables.inventory().group_hosts("kube_node"), ["nuc", "pi1", "pi2"]);
    assert_eq!(value(&variables, "pi2", "node_labels")["example.com/board"], "pi2");
    assert_eq!(value(&variables, "nuc", "node_labels"), Value::Null);
}

#[test]
fn highly_available() {
    let variables = load("highly-available/inventory.yml");
    assert_eq!(variables.inventory().group_hosts("k8s_cluster").len(), 17);
    assert_eq!(value(&variables, "gpu1.example.com", "kube_override_hostname"), "gpu1");
    assert_eq!(
        value(&variables, "gpu1.example.com", "node_taints"),
        json!(["nvidia.com/gpu=present:NoSchedule"])
    );
    assert_eq!(value(&variables, "etcd1.example.com", "calico_datastore"), Value::Null);
}

#[test]
fn air_gapped() {
    let variables = load("air-gapped/inventory.ini");
    assert_eq!(value(&variables, "w1", "dl_k8s_io_url"), "http://mirror.example.com/dl.k8s.io");
    assert_eq!(
        value(&variables, "w1", "containerd_registries_mirrors")[0]["prefix"],
        "registry.example.com:5000"
    );
}
