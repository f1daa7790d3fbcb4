//! Writing a backup. Everything is encrypted before it reaches the disk.

use std::io::Write;

use age::stream::StreamWriter;
use anyhow::{Result, ensure};
use aws_lc_rs::digest::{self, SHA256};
use flate2::Compression;
use flate2::write::GzEncoder;
use muster_cluster_node::control_plane::HostFiles;

use super::keys::Recipients;
use super::manifest::{HOSTS_PREFIX, LargeFile, MANIFEST_ENTRY, Manifest};

const TAR_BLOCK_BYTES: u64 = 512;

pub struct ArchiveWriter<W: Write> {
    tar: tar::Builder<GzEncoder<StreamWriter<W>>>,
    /// The time of every entry, in seconds since the Unix epoch.
    time: u64,
}

impl<W: Write> ArchiveWriter<W> {
    pub fn start(
        output: W,
        recipients: &Recipients,
        manifest: &Manifest,
        time: u64,
    ) -> Result<Self> {
        let encrypted = recipients.encryptor()?.wrap_output(output)?;
        let tar = tar::Builder::new(GzEncoder::new(encrypted, Compression::fast()));
        let mut writer = Self { tar, time };
        writer.add(MANIFEST_ENTRY, 0o600, &serde_json::to_vec_pretty(manifest)?)?;
        Ok(writer)
    }

    fn header(&self, mode: u32, bytes: u64) -> tar::Header {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_mode(mode);
        header.set_size(bytes);
        header.set_mtime(self.time);
        header.set_uid(0);
        header.set_gid(0);
        header
    }

    fn add(&mut self, name: &str, mode: u32, content: &[u8]) -> Result<()> {
        let mut header = self.header(mode, content.len() as u64);
        Ok(self.tar.append_data(&mut header, name, content)?)
    }

    pub fn add_host(&mut self, host: &str, files: &HostFiles) -> Result<()> {
        for (path, file) in &files.0 {
            self.add(&format!("{HOSTS_PREFIX}{host}{path}"), file.mode, &file.content)?;
        }
        Ok(())
    }

    /// Adds a file that is too large for memory. `next_chunk` is given the number of bytes so far.
    pub async fn add_large(
        &mut self,
        (name, mode): (&str, u32),
        expected: &LargeFile,
        mut next_chunk: impl AsyncFnMut(u64) -> Result<Vec<u8>>,
    ) -> Result<()> {
        let mut header = self.header(mode, expected.bytes);
        header.set_path(name)?;
        header.set_cksum();
        let output = self.tar.get_mut();
        output.write_all(header.as_bytes())?;
        let mut hash = digest::Context::new(&SHA256);
        let mut written = 0;
        while written < expected.bytes {
            let chunk = next_chunk(written).await?;
            ensure!(!chunk.is_empty(), "{name} ends early");
            hash.update(&chunk);
            output.write_all(&chunk)?;
            written += chunk.len() as u64;
        }
        ensure!(hex::encode(hash.finish()) == expected.sha256, "{name} was damaged on the way");
        let padding = written.next_multiple_of(TAR_BLOCK_BYTES) - written;
        Ok(output.write_all(&vec![0; padding as usize])?)
    }

    pub fn finish(self) -> Result<W> {
        Ok(self.tar.into_inner()?.finish()?.finish()?)
    }
}
