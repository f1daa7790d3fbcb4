//! Internal to muster: the lifecycle of a Kubernetes node, as short lists of phases made of tasks.
//!
//! This crate knows nothing of SSH's details or of the terminal.

mod binaries;
mod certs;
mod cloud_init;
mod cluster;
mod control_plane;
mod drain;
mod edge;
mod etcd;
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
mod isolate;
mod lock;
mod moving;
mod observe;
mod pools;
mod remove;
mod rollout;
mod scale;
mod session;
mod site;
mod status;
mod steps;
mod wait;

pub use self::certs::RenewOptions;
pub use self::cloud_init::CloudInitOptions;
pub use self::drain::DrainOptions;
pub use self::fleet::{Fleet, derive_groups};
pub use self::isolate::parse_isolation_taint;
pub use self::moving::Move;
pub use self::pools::{Pools, ReconcileOptions};
pub use self::rollout::{BatchSize, RolloutOptions};
pub use self::scale::{Hook, ScaleOptions, scale};
pub use self::session::{Access, Session, run_session, until_interrupted};
pub use self::status::status;
