//! Reading the cluster and its hosts. Nothing here changes either.

mod availability;
mod blueprint;
mod certificates;
mod cluster;
pub mod control_plane;
mod control_plane_files;
mod dead_nodes;
mod diagnosis;
mod direct;
mod drift;
pub mod etcd;
mod host;
mod host_checks;
mod image_access;
mod kubelet_log;
mod openyurt;
mod peers;
mod references;
mod registry;
mod snapshot;
mod survey;
mod worker;

pub use self::availability::{Outage, await_healthy_etcd, check_etcd, outage_without};
pub use self::blueprint::{build_blueprint, desired_state, units_to_restart, worker_spec};
pub use self::certificates::{Authority, CertificateFile, HostCertificates, PENDING_RESTARTS_FILE};
pub use self::cluster::Cluster;
pub use self::control_plane_files::{
    control_plane_servers, read_control_plane_files, read_host_files, read_kubeadm_documents,
};
pub use self::dead_nodes::DeadNodes;
pub use self::diagnosis::Diagnoser;
pub use self::direct::read_cluster_facts;
pub use self::drift::Drift;
pub use self::host::{read_binaries, read_containerd, read_membership};
pub use self::host_checks::{HostChecks, cgroup_mismatch};
pub use self::image_access::pull_error;
pub use self::kubelet_log::with_kubelet_log;
pub use self::openyurt::yurthub_version;
pub use self::references::{Digests, Reference, References};
pub use self::registry::{MANIFEST_TYPES, token_in, token_url};
pub use self::snapshot::{Scope, Snapshot};
pub use self::survey::{SURVEY_TASK, examine_after_boot, report_failure};
pub use self::worker::Worker;
