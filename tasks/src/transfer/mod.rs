//! Getting binaries onto a host: into a staging folder first, and into place only once they are
//! checked.

mod checksum;
mod fetch;
mod https;
mod request;
mod stage;

pub use checksum::Checksum;
pub use fetch::fetch;
pub use https::read_https;
pub use request::{Request, Response};
pub use stage::{Download, DownloadOptions, Progress, Stage};
