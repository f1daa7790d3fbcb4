//! Internal to muster: Ansible's modules.
//!
//! A module is a [`Spec`]: its names, its parameters, and a function from a [`Call`] to a
//! [`Reply`]. It asks the host with shell scripts, decides here, and changes the host only through
//! the methods of `Call` that check mode closes. A [`Library`] also finds the modules of others, which
//! run on the host through the bridge. This crate knows nothing of plays.

mod arguments;
mod bridge;
mod call;
mod catalogue;
mod commands;
mod controller;
mod digest;
mod facts;
mod files;
mod foresight;
#[cfg(fuzzing)]
pub mod fuzzing;
mod library;
mod network;
mod packages;
mod parameters;
mod program;
mod reference;
mod reply;
mod system;

pub use call::{Call, Job, Operator, Setting};
pub use catalogue::{Spec, find, names};
pub use facts::GATHERED;
pub use library::{Library, Module, Unknown};
pub use network::fetch_on_controller;
pub use reference::reference;
pub use reply::{Effect, InventoryChange, Reply};

/// The release whose behaviour muster has, and which `ansible_version` reports.
pub const ANSIBLE_VERSION: &str = "2.18.19";
