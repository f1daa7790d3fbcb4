//! Reading the cluster and its hosts. Nothing here changes either.

mod blueprint;
mod direct;
mod drift;
mod host;
mod kubelet_log;
mod peers;
mod worker;

pub use self::blueprint::{build_blueprint, desired_state, units_to_restart, worker_spec};
pub use self::direct::read_cluster_facts;
pub use self::drift::Drift;
pub use self::host::{read_binaries, read_containerd, read_membership};
pub use self::kubelet_log::{error_excerpt, with_kubelet_log};
pub use self::worker::Worker;
