//! Reading a backup. What is decrypted stays in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use age::stream::StreamReader;
use age::{DecryptError, Decryptor};
use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::digest::{self, SHA256};
use flate2::read::GzDecoder;
use muster_cluster_node::control_plane::{HostFile, HostFiles};

use super::keys::Identities;
use super::manifest::{HOSTS_PREFIX, MANIFEST_ENTRY, Manifest};

/// The most that the manifest and the hosts' files may take together. A large cluster's take a few
/// megabytes.
const MAX_BYTES_IN_MEMORY: u64 = 512 << 20;
const CHUNK_BYTES: u64 = 16 << 20;
const DAMAGED: &str = "it is damaged or cut short";

type Tar = tar::Archive<GzDecoder<StreamReader<BufReader<File>>>>;

/// A backup that has been read to its end and found whole.
pub struct Archive<'a> {
    path: &'a Path,
    identities: &'a Identities,
    pub manifest: Manifest,
    pub hosts: BTreeMap<String, HostFiles>,
}

fn decrypt(path: &Path, identities: &Identities) -> Result<Tar> {
    let explain = |error| match error {
        DecryptError::NoMatchingKeys => anyhow!("it is not encrypted to the key in --identity"),
        DecryptError::InvalidHeader | DecryptError::UnknownFormat => {
            anyhow!("it is not an age file, or its start is damaged")
        }
        other => anyhow!("{DAMAGED}: {other}"),
    };
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let decryptor = Decryptor::new_buffered(BufReader::new(File::open(path)?)).map_err(explain)?;
    let plain = decryptor.decrypt(identities.iter()).map_err(explain)?;
    Ok(tar::Archive::new(GzDecoder::new(plain)))
}

fn name_of(entry: &tar::Entry<'_, impl Read>) -> String {
    String::from_utf8_lossy(&entry.path_bytes()).into_owned()
}

fn next_chunk(reader: &mut impl Read) -> Result<Vec<u8>> {
    let mut chunk = Vec::new();
    reader.take(CHUNK_BYTES).read_to_end(&mut chunk).context(DAMAGED)?;
    Ok(chunk)
}

fn sha256_of(mut reader: impl Read) -> Result<String> {
    let mut hash = digest::Context::new(&SHA256);
    loop {
        match next_chunk(&mut reader)? {
            chunk if chunk.is_empty() => return Ok(hex::encode(hash.finish())),
            chunk => hash.update(&chunk),
        }
    }
}

impl<'a> Archive<'a> {
    /// # Errors
    /// If the identities do not open the file, or any part of it is damaged or missing.
    pub fn open(path: &'a Path, identities: &'a Identities) -> Result<Self> {
        Self::read(path, identities).with_context(|| path.display().to_string())
    }

    fn read(path: &'a Path, identities: &'a Identities) -> Result<Self> {
        let mut tar = decrypt(path, identities)?;
        let mut bytes_left = MAX_BYTES_IN_MEMORY;
        let mut content_of = |entry: &mut tar::Entry<'_, _>| {
            bytes_left = bytes_left.checked_sub(entry.size()).context("its files are too large")?;
            let mut content = Vec::new();
            entry.read_to_end(&mut content).context(DAMAGED)?;
            anyhow::Ok(content)
        };
        let mut entries = tar.entries()?;
        let first =
            entries.next().transpose().context("it is damaged, or is no backup of muster's")?;
        let mut first = first.filter(|entry| name_of(entry) == MANIFEST_ENTRY);
        let manifest =
            Manifest::parse(&content_of(first.as_mut().context("it is no backup of muster's")?)?)?;

        let mut hosts = BTreeMap::<String, HostFiles>::new();
        let mut unseen: BTreeSet<_> = manifest.large_files.keys().cloned().collect();
        for entry in entries {
            let mut entry = entry.context(DAMAGED)?;
            let name = name_of(&entry);
            if let Some(expected) = manifest.large_files.get(&name) {
                ensure!(sha256_of(entry)? == expected.sha256, "{name} in it is damaged");
                unseen.remove(&name);
            } else if let Some((host, path)) =
                name.strip_prefix(HOSTS_PREFIX).and_then(|rest| rest.split_once('/'))
            {
                let file = HostFile {
                    mode: entry.header().mode()? & 0o777,
                    content: content_of(&mut entry)?,
                };
                hosts.entry(host.into()).or_default().0.insert(format!("/{path}"), file);
            }
        }
        ensure!(unseen.is_empty(), "it lacks {}", Vec::from_iter(unseen).join(", "));
        // age and gzip check their last parts only once those are read.
        let mut gzip = tar.into_inner();
        io::copy(&mut gzip, &mut io::sink()).context(DAMAGED)?;
        io::copy(&mut gzip.into_inner(), &mut io::sink()).context(DAMAGED)?;
        Ok(Self { path, identities, manifest, hosts })
    }

    /// Decrypts the file again, and passes the large file `name` to `take`, a chunk at a time.
    pub async fn read_large(
        &self,
        name: &str,
        mut take: impl AsyncFnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut tar = decrypt(self.path, self.identities)?;
        let is_wanted =
            |entry: &io::Result<_>| entry.as_ref().map_or(true, |entry| name_of(entry) == name);
        let entry = tar.entries()?.find(is_wanted).transpose().context(DAMAGED)?;
        let mut entry = entry.with_context(|| format!("the backup lacks {name}"))?;
        loop {
            match next_chunk(&mut entry)? {
                chunk if chunk.is_empty() => return Ok(()),
                chunk => take(&chunk).await?,
            }
        }
    }
}
