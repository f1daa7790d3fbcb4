//! The binaries that a worker needs: which ones, where they come from, and how they are verified.

mod catalogue;
mod download_cache;
mod install;
mod installed;
mod peer_binaries;
mod reference;
mod source;

pub use catalogue::Binary;
pub use download_cache::{DownloadCache, DownloadSettings};
pub use install::install;
pub use installed::Installed;
pub use reference::{Reference, References};
pub use source::{Download, Origin, Source, SourceInputs, Verification, with_versions};

pub const CNI_DIR: &str = "/opt/cni/bin";
