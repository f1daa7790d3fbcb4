//! X.509: reading certificates and requests, judging a client certificate, and issuing one
//! without any private key leaving its host.

mod certificate;
mod client;
mod draft;
mod remote;
mod request;

pub use certificate::{Certificate, public_key_from_pem};
pub use client::client_fault;
pub use draft::Draft;
pub use remote::{Pair, PairState, sign};
pub use request::Request;

pub const DAY: i64 = 24 * 60 * 60;
