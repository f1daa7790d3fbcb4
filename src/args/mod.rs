//! Flags that several commands share.

pub mod cluster;
pub mod connection;
pub mod inventory;
pub mod join;
pub mod run;
pub mod session;
pub mod vault;
