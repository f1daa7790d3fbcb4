//! The binaries that a worker needs, and those that it has.

mod catalogue;
mod installed;
mod versions;

pub use self::catalogue::Binary;
pub use self::installed::Installed;
pub(crate) use self::versions::with_versions;
