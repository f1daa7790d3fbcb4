//! What the controller fetches: upstream's checksums, and with `download_localhost` the binaries.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::digest::{SHA256, digest};
use muster_runner::Host;
use muster_tasks::Permit;
use muster_tasks::transfer::{Checksum, Progress, fetch, read_https};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::download::{DownloadSettings, fetch_file, fetch_text, try_url};
use super::source::{ChecksumList, Download, Source, Verification};

/// Does a piece of work once for each key, however many hosts ask at the same time.
struct OncePerKey<T>(Mutex<HashMap<String, Slot<T>>>);

type Slot<T> = Arc<OnceCell<Result<T, String>>>;

impl<T> Default for OncePerKey<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> OncePerKey<T> {
    async fn get(&self, key: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let cell = self.0.lock().entry(key.to_owned()).or_default().clone();
        let result =
            cell.get_or_init(|| async { work.await.map_err(|error| format!("{error:#}")) }).await;
        result.clone().map_err(|error| anyhow!(error))
    }
}

#[derive(Default)]
pub struct DownloadCache {
    checksum_lists: OncePerKey<String>,
    checked_urls: OncePerKey<()>,
    files: OncePerKey<PathBuf>,
    peer_files: OncePerKey<Arc<File>>,
}

impl DownloadCache {
    /// Fetches upstream's checksum from this machine, and failing that from `host`, since either
    /// may be the one with internet access.
    pub async fn published_checksum(
        &self,
        list: &ChecksumList,
        host: &Host,
        download_settings: &DownloadSettings,
    ) -> Result<Checksum> {
        let url = &list.url;
        let text = match self.checksum_lists.get(url, fetch_text(url, download_settings)).await {
            Ok(text) => text,
            Err(error) if download_settings.cache.is_some() => return Err(error),
            Err(error) => {
                read_https(&host.target, url, &download_settings.env).await.map_err(|_| error)?
            }
        };
        Checksum::listed_in(&text, &list.file_name)
            .with_context(|| format!("{url} does not list {}", list.file_name))
    }

    /// Copies a file from `peer`, once for all workers. The copy is a temporary file with no name,
    /// so nothing is left behind.
    pub async fn peer_file(
        &self,
        peer: &Host,
        path: &str,
        progress: Progress<'_>,
    ) -> Result<Arc<File>> {
        let read = async {
            let mut file = tempfile::tempfile().context("cannot write to the temporary folder")?;
            fetch(&peer.target, path, &mut file, progress).await?;
            Ok(Arc::new(file))
        };
        self.peer_files.get(path, read).await
    }

    /// Returns the download's path in the cache, and fetches it if it is not there. The host
    /// verifies it after the upload.
    pub async fn cached(
        &self,
        _: Permit,
        (source, download): (&Source, &Download),
        folder: &Path,
        download_settings: &DownloadSettings,
        progress: Progress<'_>,
    ) -> Result<PathBuf> {
        let path = cache_path(source, download, folder);
        let fetch = async {
            if !path.is_file() {
                fetch_file(&download.url, &path, download_settings, progress).await?;
            }
            Ok(path.clone())
        };
        self.files.get(&path.to_string_lossy(), fetch).await
    }

    /// Checks that [`Self::cached`] would find the file or could fetch it, and writes nothing.
    pub async fn check_url(
        &self,
        (source, download): (&Source, &Download),
        folder: &Path,
        download_settings: &DownloadSettings,
    ) -> Result<()> {
        if cache_path(source, download, folder).is_file() {
            return Ok(());
        }
        self.checked_urls.get(&download.url, try_url(&download.url, download_settings)).await
    }
}

fn cache_path(source: &Source, download: &Download, folder: &Path) -> PathBuf {
    // The expected checksum is part of the cache key, since a URL may stay the same when the file
    // behind it is replaced.
    let expected = match &download.verification {
        Verification::Checksum { checksum, .. } => checksum.to_string(),
        Verification::ExistingNode { digests, .. } => format!("{digests:?}"),
    };
    let hash = digest(&SHA256, format!("{} {expected}", download.url).as_bytes());
    let key = hex::encode(&hash.as_ref()[..8]);
    folder.join(format!("{}-{}-{key}", source.binary.name(), source.version))
}
