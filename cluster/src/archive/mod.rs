//! A backup's file: a gzipped tar archive, encrypted with age. docs/backup.md describes it.

mod keys;
mod manifest;
mod reader;
mod writer;

pub use self::keys::{Identities, Recipients};
pub use self::manifest::{EtcdRecord, EtcdService, FORMAT, LargeFile, Manifest, MemberRecord};
pub use self::reader::Archive;
pub use self::writer::ArchiveWriter;

#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    drop(Manifest::parse(text.as_bytes()));
    drop(Identities::parse(text, &|| anyhow::bail!("no passphrase")));
    drop(keys::recipient(text));
}

#[cfg(test)]
mod tests;
