//! Internal to muster: the lifecycle of a Kubernetes node, as short lists of phases made of tasks.
//!
//! This crate knows nothing of SSH's details or of the terminal.

mod api;
mod binaries;
mod certs;
mod cloud_init;
mod cluster;
mod containerd;
mod control_plane;
mod direct;
mod drain;
mod edge;
mod etcd;
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
mod isolate;
mod layout;
mod lock;
mod moving;
mod node;
mod pools;
mod remove;
mod rollout;
mod scale;
mod session;
mod settings;
mod site;
mod spread;
mod status;
#[cfg(test)]
mod testing;
mod version;
mod wait;
mod yaml;

pub use certs::RenewOptions;
pub use cloud_init::CloudInitOptions;
pub use drain::DrainOptions;
pub use fleet::{Fleet, derive_groups};
pub use isolate::parse_isolation_taint;
pub use moving::Move;
pub use pools::{Pools, ReconcileOptions};
pub use rollout::{BatchSize, RolloutOptions};
pub use scale::{Hook, ScaleOptions, scale};
pub use session::{Access, Session, run_session};
pub use settings::Taint;
pub use spread::{Destination, MAX_REPLICAS, SpreadAction, SpreadOptions, spread};
pub use status::status;
pub use yaml::write as to_kubernetes_yaml;
