//! What a host is to the cluster, judged from both the host and the API.

mod drift;
mod installation;
pub mod kubelet_log;
mod marks;
mod membership;
mod state;
mod worker;

pub use drift::Drift;
pub use installation::Installation;
pub use marks::{Isolation, Marks};
pub use membership::{Membership, embedded_certificates};
pub use state::State;
pub use worker::{UNSEEN, Worker};
