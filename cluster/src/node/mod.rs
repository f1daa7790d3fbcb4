//! What a host is to the cluster, judged from both the host and the API.

mod membership;
mod state;

pub use membership::{Membership, embedded_certificates};
pub use state::State;
