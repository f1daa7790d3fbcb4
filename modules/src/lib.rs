//! Internal to muster: Ansible's modules, without Python.
//!
//! A module is a [`Spec`]: its names, its parameters, and a function from a [`Call`] to a
//! [`Reply`]. It asks the host with shell scripts, decides here, and changes the host only through
//! the methods of `Call` that check mode closes. This crate knows nothing of plays.

mod arguments;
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
mod network;
mod packages;
mod parameters;
mod program;
mod reference;
mod reply;
mod system;

pub use call::{Call, Job, Operator, Setting};
pub use catalogue::{Spec, find, is_ansible_s, names};
pub use network::fetch_on_controller;
pub use reference::reference;
pub use reply::{Effect, InventoryChange, Reply};
