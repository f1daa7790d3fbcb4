//! A host's state in the cluster, determined from both the host and the API.

mod drift;
mod installation;
mod kubelet_log;
mod labels_and_taints;
mod membership;
mod state;
mod worker;

pub use self::drift::Drift;
pub use self::installation::Installation;
pub use self::kubelet_log::{error_excerpt, with_kubelet_log};
pub use self::labels_and_taints::{Isolation, LabelTaintDiff};
pub use self::membership::{Membership, embedded_certificates};
pub use self::state::State;
pub use self::worker::{PLACEHOLDER, Worker};
