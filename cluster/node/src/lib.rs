//! Internal to muster: what a node should be. Specifications and observations go in, and a
//! blueprint comes out.
//!
//! This crate does no I/O. It names modules and scripts, and parses their output. `muster-cluster`
//! runs them.

pub mod binaries;
pub mod cluster;
pub mod containerd;
pub mod control_plane;
pub mod desired;
pub mod diagnosis;
pub mod direct;
mod document;
pub mod etcd_consumers;
pub mod host;
pub mod join_config;
pub mod kernel;
pub mod labels_and_taints;
pub mod layout;
pub mod maintenance;
pub mod openyurt;
pub mod paths;
pub mod pod_health;
pub mod rollout_record;
pub mod settings;
pub mod survival;
#[cfg(test)]
mod testing;
pub mod upgrade;
pub mod urls;
pub mod view;
