//! Internal to muster: what can be done to one host.
//!
//! This crate knows nothing of SSH, plays or the terminal. It reaches a host through [`Shell`].

pub mod certs;
mod facts;
mod fields;
mod gate;
mod module;
pub mod modules;
mod script;
mod shell;
mod target;
pub mod transfer;

pub use facts::{Facts, Family};
pub use fields::Fields;
pub use gate::{Gate, Permit};
pub use module::{Changes, FileChange, Module, Plan};
pub use script::{CachedPayload, Part, Script, quote};
pub use shell::{Command, LineWatcher, Output, Shell, Supervision, Unreachable, last_lines};
pub use target::Target;
