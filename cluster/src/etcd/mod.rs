//! etcd's members, and the client certificates that its CA gives to workers.

mod client_certificate;
mod consumers;
mod member;
mod members;

pub use client_certificate::{ClientCertificate, Issuance};
pub use member::Etcd;
pub use members::members;
