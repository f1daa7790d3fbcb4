//! The binaries that a worker needs: which ones, where they come from, and how they are verified.

mod catalogue;
mod download_cache;
mod install;
mod installed;
mod peer_binaries;
mod reference;
mod source;

pub use self::catalogue::Binary;
pub use self::download_cache::{DownloadCache, DownloadSettings};
pub use self::install::install;
pub use self::installed::Installed;
pub use self::reference::{Reference, References};
pub use self::source::{Download, Origin, Source, SourceInputs, Verification, with_versions};

pub const CNI_DIR: &str = "/opt/cni/bin";
