//! Internal to muster: Ansible's modules.
//!
//! A module is a [`Spec`]: its names, a struct of its arguments, and a function from a [`Call`] and
//! that struct to a [`Reply`]. It queries the host with shell scripts, decides on the controller,
//! and changes the host only through the methods of `Call` that check mode disables. A [`Library`]
//! also finds modules that are not muster's own, which run on the host through the bridge. This
//! crate knows nothing of plays.

mod action;
mod arguments;
mod bridge;
mod call;
mod catalogue;
mod commands;
mod controller;
mod digest;
mod facts;
mod files;
#[cfg(fuzzing)]
pub mod fuzzing;
mod library;
mod network;
mod packages;
mod parameters;
mod prefetch;
mod program;
mod reference;
mod reply;
mod system;

pub use call::{Call, Job, Operator, TaskContext};
pub use catalogue::{Spec, find, names};
pub use facts::GATHERED;
pub use library::{Library, Module, UnknownModule};
pub use network::fetch_on_controller;
pub use reference::reference;
pub use reply::{Effect, InventoryChange, Reply};
