//! Internal to muster: the commands that change a Kubernetes cluster's nodes.
//!
//! Data moves one way. `observe` reads the cluster and its hosts, `muster-cluster-node` plans what
//! a node should be, and `steps` apply the plan. Each of `commands` lists its steps, and runs in a
//! `session`.
//!
//! This crate knows nothing of SSH's details or of the terminal.

mod archive;
mod binaries;
mod claims;
mod commands;
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hook;
mod lock;
mod observe;
mod rollout;
mod session;
mod steps;
#[cfg(test)]
mod testing;
mod wait;

pub use self::archive::{Identities, Recipients};
pub use self::commands::{
    AddControlPlaneOptions, BackupOptions, CloudInitOptions, Kubeconfig, KubeconfigOptions,
    MaintainOptions, MirrorOptions, MoveOptions, Pools, Reboot, ReconcileOptions, RenewOptions,
    RestoreOptions, ScaleOptions, UpgradeOptions, add_control_plane, add_etcd_member, backup,
    convert_to_edge, isolate, maintain, make_kubeconfig, make_user_data, mirror, move_hosts,
    parse_isolation_taint, reconcile, remove, remove_control_plane, remove_etcd_member,
    renew_certificates, restore, revert_from_edge, scale, status, upgrade,
};
pub use self::fleet::{Fleet, derive_groups};
pub use self::hook::Hook;
pub use self::rollout::{BatchSize, RolloutOptions};
pub use self::session::{Access, Session, run_session};
pub use self::steps::DrainOptions;
