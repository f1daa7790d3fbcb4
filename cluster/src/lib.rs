//! Internal to muster: a Kubernetes node's life, as short lists of phases made of tasks.
//!
//! This crate knows nothing of SSH's details or of the terminal.

mod api;
mod cluster;
mod containerd;
mod control_plane;
mod etcd;
mod fleet;
mod layout;
mod lock;
mod node;
mod outcome;
mod programs;
mod scale;
mod settings;
mod site;
mod status;
#[cfg(test)]
mod testing;
mod version;
mod yaml;

pub use fleet::{Fleet, derive_groups};
pub use scale::{BatchSize, Hook, ScaleOptions, scale};
pub use status::status;
