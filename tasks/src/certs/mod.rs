//! X.509: reading certificates and requests, validating a client certificate, and issuing one
//! without any private key leaving its host.

mod certificate;
mod client;
mod draft;
mod new_key;
mod remote;
mod request;

pub use certificate::{Certificate, public_key_from_pem};
pub use client::client_certificate_error;
pub use draft::Draft;
pub use new_key::NewKey;
pub use remote::{Pair, PairState, sign};
pub use request::Request;

pub const DAY: i64 = 24 * 60 * 60;
