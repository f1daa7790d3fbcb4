//! Where a worker's binaries come from, and how they are fetched and verified.

mod advice;
mod check;
mod download;
mod download_cache;
mod inputs;
mod install;
mod peer_binaries;
mod plan;
mod source;

pub use self::check::check_urls;
pub use self::download::{DownloadSettings, fetch_file, save_body};
pub use self::download_cache::DownloadCache;
pub use self::inputs::SourceInputs;
pub use self::install::{Destination, install};
pub use self::source::{Download, Origin, Source, Verification};
