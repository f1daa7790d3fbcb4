//! Internal to muster: reading playbooks and running them.
//!
//! [`Playbook::read`] turns files into plays whose every task knows all that it inherits. [`run`]
//! walks those with a set of hosts. This crate knows nothing of Kubernetes or the terminal.

mod audit;
#[cfg(fuzzing)]
pub mod fuzzing;
mod handlers;
mod listing;
mod model;
mod options;
mod play_roles;
mod play_vars;
mod read;
mod run;
mod scope;
mod tags;
mod unsupported;

pub use audit::{Finding, Missing, Verdict, audit};
pub use listing::{Listing, hosts_of, list};
pub use model::Playbook;
pub use options::Options;
pub use run::{PlayObserver, PlayView, PlaybookResult, run};
pub use tags::Tags;
pub use unsupported::refuse_unsupported;
