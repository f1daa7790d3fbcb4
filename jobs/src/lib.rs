//! Internal to muster: the job server. It runs muster as a child process and reads its events.
//!
//! This crate does not depend on the engine. From `muster-values` it uses small helpers, such as
//! the reading of text and YAML.

mod file;
#[cfg(fuzzing)]
pub mod fuzzing;
mod invocation;
mod kubernetes;
mod launch;
mod log;
mod rights;
mod schedule;
mod secret_key;
mod server;
mod store;
mod survey;
mod web;

pub use file::{ArgumentCheck, JobsFile, NamedFiles};
pub use kubernetes::cron_jobs;
pub use rights::Rights;
pub use server::{Options, serve};
pub use store::{Identity, Store};

/// The current time. All times in this crate are milliseconds since the Unix epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Formats a time as ISO 8601.
pub fn time_text(time: i64) -> String {
    format!("{:.6}", jiff::Timestamp::from_millisecond(time).unwrap_or_default())
}
