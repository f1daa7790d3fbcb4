//! Checksums, as Ansible's modules give them.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use aws_lc_rs::digest;
use md5::{Digest, Md5};

pub fn sha1(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, bytes))
}

pub fn md5(bytes: &[u8]) -> String {
    hex::encode(Md5::digest(bytes))
}

/// Computes a file's SHA-1 and MD5 on another thread, so that a large file can be uploaded
/// meanwhile.
pub async fn sha1_and_md5_of(path: &Path) -> Result<(String, String)> {
    let path = path.to_owned();
    let sums = move || {
        let mut file = std::fs::File::open(&path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let mut sha1 = digest::Context::new(&digest::SHA1_FOR_LEGACY_USE_ONLY);
        let mut md5 = Md5::new();
        let mut buffer = vec![0; 256 << 10];
        while let length @ 1.. = file.read(&mut buffer)? {
            sha1.update(&buffer[..length]);
            md5.update(&buffer[..length]);
        }
        Ok((hex::encode(sha1.finish()), hex::encode(md5.finalize())))
    };
    tokio::task::spawn_blocking(sums).await?
}

/// Sixteen random hex digits, which no host or user can predict.
pub fn random_hex() -> Result<String> {
    muster_templates::Random::System.text(16, "0123456789abcdef")
}
