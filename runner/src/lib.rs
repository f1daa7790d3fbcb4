//! Internal to muster: connections, become, parallelism and the event stream.
//!
//! This crate knows nothing of Kubernetes or the terminal.

mod cancel;
mod capacity;
mod connection;
mod debug_log;
mod host;
mod interrupt;
mod run;
mod ssh;
mod threads;
mod wait;

pub use cancel::{Deadline, stop_if_cancelled, until_cancelled, until_ended_by};
pub use capacity::{Capacity, MAX_FORKS, THREAD_STACK_BYTES};
pub use connection::{Connection, ConnectionFlags, ConnectionSettings, Duplex, KeptOpen, Pool};
pub use debug_log::with_no_log;
pub use host::{Host, Stopped};
pub use interrupt::until_interrupted;
pub use run::{ExitCode, Run, RunOptions};
#[cfg(fuzzing)]
pub use ssh::fuzzing;
pub use ssh::{ASK, FORWARDING_FORBIDDEN, SshProbe, answer_for_ssh};
pub use threads::{abandon_if_cancelled, in_forks, map_in_forks, on_own_thread};
pub use tokio_util::sync::CancellationToken;
pub use wait::Wait;
