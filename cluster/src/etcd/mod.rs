//! etcd's members, and the client certificates that its CA gives to workers.

mod add;
mod admin;
mod client_certificate;
mod endpoints;
mod instance;
mod join;
mod member;
mod member_certificates;
mod members;
mod remove;
mod service;
mod uninstall;

pub use self::client_certificate::{ClientCertificate, Issuance};
pub use self::endpoints::endpoints_of;
#[cfg(fuzzing)]
pub use self::endpoints::fuzz;
pub use self::member::{Etcd, check_health};
pub use self::members::members;
