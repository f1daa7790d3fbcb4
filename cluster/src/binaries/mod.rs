//! Where a worker's binaries come from, and how they are fetched and verified.

mod download_cache;
mod install;
mod peer_binaries;
mod reference;
mod source;

pub use self::download_cache::{DownloadCache, DownloadSettings};
pub use self::install::install;
pub use self::reference::{Reference, References};
pub use self::source::{Download, Origin, Source, SourceInputs, Verification};
