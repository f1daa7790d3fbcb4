//! One module for each command. Each begins with the list of what the command does.

mod backup;
mod certs;
mod cloud_init;
mod control_plane;
mod edge;
mod etcd;
mod isolate;
mod kubeconfig;
mod maintain;
mod mirror;
mod move_hosts;
mod reconcile;
mod remove;
mod restore;
mod scale;
mod status;
mod upgrade;

pub use self::backup::{BackupOptions, backup};
pub use self::certs::{RenewOptions, renew_certificates};
pub use self::cloud_init::{CloudInitOptions, make_user_data};
pub use self::control_plane::{AddControlPlaneOptions, add_control_plane, remove_control_plane};
pub use self::edge::{convert_to_edge, revert_from_edge};
#[cfg(fuzzing)]
pub use self::etcd::fuzz;
pub use self::etcd::{add_etcd_member, remove_etcd_member};
pub use self::isolate::{isolate, parse_isolation_taint};
pub use self::kubeconfig::{Kubeconfig, KubeconfigOptions, make_kubeconfig};
pub use self::maintain::{MaintainOptions, Reboot, maintain};
pub use self::mirror::{MirrorOptions, mirror};
pub use self::move_hosts::{MoveOptions, move_hosts};
pub use self::reconcile::{Pools, ReconcileOptions, reconcile};
pub use self::remove::remove;
pub use self::restore::{RestoreOptions, restore};
pub use self::scale::{ScaleOptions, scale};
pub use self::status::status;
pub use self::upgrade::{UpgradeOptions, upgrade};
