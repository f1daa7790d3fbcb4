//! Internal to muster: connections, become, parallelism and the event stream.
//!
//! This crate knows nothing of Kubernetes or the terminal.

mod connection;
mod host;
mod redact;
mod run;
mod ssh;

pub use connection::{Connection, ConnectionFlags, ConnectionSettings, Duplex, Pool};
pub use host::{Host, Stopped};
pub use run::{ExitCode, Run, RunOptions};
pub use ssh::FORWARDING_FORBIDDEN;
