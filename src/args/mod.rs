//! Flags that several commands share.

pub mod cluster;
pub mod connection;
pub mod inventory;
pub mod run;
pub mod vault;
