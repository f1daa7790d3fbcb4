//! etcd's members, and the client certificates that its CA gives to workers.

mod client_certificate;
mod member;

pub use client_certificate::{ClientCertificate, Issuance};
pub use member::Etcd;
