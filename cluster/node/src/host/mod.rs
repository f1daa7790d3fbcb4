//! What was observed of one host, and its state in the cluster.

mod installation;
mod membership;
mod observed;
mod role;
mod state;

pub use self::installation::Installation;
pub use self::membership::{Membership, embedded_certificates};
pub use self::observed::{ObservedHost, PLACEHOLDER, Placeholder};
pub use self::role::{JoinMethod, Role};
pub use self::state::State;
