//! Getting programs onto a host: into a stage first, and into place only once they are checked.

mod checksum;
mod https;
mod stage;

pub use checksum::Checksum;
pub use https::read_https;
pub use stage::{Download, Progress, Stage};
