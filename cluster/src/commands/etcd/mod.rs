//! `muster etcd add` and `muster etcd remove`.

mod add;
mod admin;
mod core_hosts;
mod endpoints;
mod join;
mod member_certificates;
mod remove;
mod service;
mod uninstall;

pub use self::add::add_etcd_member;
#[cfg(fuzzing)]
pub use self::endpoints::fuzz;
pub use self::remove::remove_etcd_member;
