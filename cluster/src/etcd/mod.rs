//! etcd's members, and the client certificates that its CA gives to workers.

mod add;
mod client_certificate;
mod consumers;
mod control;
mod endpoints;
mod member;
mod members;
mod remove;
mod service;

pub use client_certificate::{ClientCertificate, Issuance};
pub use endpoints::endpoints_of;
pub use member::{Etcd, check_health};
pub use members::members;
