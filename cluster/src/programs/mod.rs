//! The programs that a worker needs: which, from where, and by whose checksum.

mod catalogue;
mod depot;
mod install;
mod installed;
mod loan;
mod reference;
mod source;

pub use catalogue::Program;
pub use depot::{Depot, Fetching};
pub use install::install;
pub use installed::Installed;
pub use reference::{Reference, References};
pub use source::{Download, Origin, Proof, Source, Wish, with_versions};

pub const CNI_DIR: &str = "/opt/cni/bin";
