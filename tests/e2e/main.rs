//! End-to-end tests: the real binary against the lab's hosts and clusters.
//!
//! They need root. `scripts/test` runs those named `smoke_*`, and `scripts/test --full` all.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod accounts;
mod awx;
mod backup;
mod bastions;
mod become_users;
mod broken_hosts;
mod certificates;
mod check_mode;
mod cloud_init;
mod clouds;
mod connection_options;
mod control_plane;
mod debug_log;
mod direct;
mod discovery;
mod downloads;
mod drift;
mod edge;
mod engine;
mod etcd;
mod etcd_clients;
mod facts;
mod faults;
mod from_node;
mod galaxy;
mod getting_started;
mod hooks;
mod host_keys;
mod install;
mod isolate;
mod joining;
mod kubeconfig;
mod kubespray;
mod kubespray_network;
mod links;
mod lock;
mod logins;
mod maintain;
mod mirror;
mod modules;
mod moving;
mod network_modules;
mod packages;
mod pages;
mod plugins;
mod pools;
mod preflight;
mod recovery;
mod releases;
mod removal;
mod renewal;
mod rollout;
// The lab's tests use only a part of it.
#[allow(dead_code)]
#[path = "../suite/support.rs"]
mod sandbox;
mod serve;
#[path = "../served/mod.rs"]
mod served;
mod settings;
mod spread;
mod ssh;
#[path = "../stand_ins/mod.rs"]
mod stand_ins;
mod status;
mod support;
mod system_modules;
mod systems;
mod untidy;
mod upgrade;
mod uutils;
mod vault;
