//! A host's state in the cluster, determined from both the host and the API.

mod drift;
mod installation;
pub mod kubelet_log;
mod labels_and_taints;
mod membership;
mod state;
mod worker;

pub use drift::Drift;
pub use installation::Installation;
pub use labels_and_taints::{Isolation, LabelTaintDiff};
pub use membership::{Membership, embedded_certificates};
pub use state::State;
pub use worker::{PLACEHOLDER, Worker};
