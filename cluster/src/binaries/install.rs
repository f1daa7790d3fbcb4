//! Fetching and verifying every binary, and only then installing any.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::paths::CNI_DIR;
use muster_cluster_node::upgrade::staged_folder;
use muster_runner::Host;
use muster_tasks::transfer::{self, Checksum, DownloadOptions, Stage};
use muster_tasks::{Permit, Unreachable};

use super::advice::with_advice;
use super::download::DownloadSettings;
use super::download_cache::DownloadCache;
use super::source::{Download, Origin, PeerBinaries, Source, Verification};
use crate::observe::Digests;

/// How many files one host downloads at once. More would gain little, and a mirror serves many
/// hosts at once.
const DOWNLOADS_AT_ONCE: usize = 4;

/// Where binaries go once they are verified.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    /// They are only fetched to show that they can be.
    Nowhere,
    InUse,
    /// Each goes to a folder of its own, from which an upgrade later takes it.
    Staged,
}

struct Installer<'a> {
    host: &'a Host,
    permit: Permit,
    stage: &'a Stage<'a>,
    download_cache: &'a DownloadCache,
    download_settings: &'a DownloadSettings,
    kubernetes: Version,
    destination: Destination,
}

/// Fetches and verifies `sources`, and moves them to `destination`.
pub async fn install(
    host: &Host,
    permit: Permit,
    sources: &[Source],
    bin_dir: &str,
    (download_cache, download_settings): (&DownloadCache, &DownloadSettings),
    kubernetes: Version,
    destination: Destination,
) -> Result<()> {
    let stage = Stage::open(&host.target, permit, bin_dir).await?;
    let installer = Installer {
        host,
        permit,
        stage: &stage,
        download_cache,
        download_settings,
        kubernetes,
        destination,
    };
    let installed = async {
        let mut verified = Vec::new();
        for group in sources.chunks(DOWNLOADS_AT_ONCE) {
            verified.extend(installer.obtain_all(group).await?);
        }
        for (source, files) in verified {
            match destination {
                Destination::Nowhere => {}
                // Existing CNI plugins are not overwritten, since a network plugin may have put its
                // own builds among them.
                Destination::InUse if source.binary == Binary::Cni => {
                    stage.install(&files, CNI_DIR, false).await?;
                }
                Destination::InUse => stage.install(&files, bin_dir, true).await?,
                Destination::Staged => {
                    let folder = staged_folder(bin_dir, source.binary, source.version);
                    stage.install(&files, &folder, true).await?;
                }
            }
        }
        anyhow::Ok(())
    };
    match installed.await {
        Err(error) if error.is::<Unreachable>() => Err(error),
        installed => installed.and(stage.remove().await),
    }
}

/// Whether an error fails the install even for an optional tool. A mismatch with an existing node
/// does not, since that node may have another version of the tool. A mismatch with a checksum does.
fn is_fatal(error: &anyhow::Error, source: &Source) -> bool {
    let is_compared_with_node = matches!(
        source.origin,
        Origin::Download(Download { verification: Verification::ExistingNode { .. }, .. })
    );
    error.is::<Unreachable>() || (error.is::<WrongChecksum>() && !is_compared_with_node)
}

impl Installer<'_> {
    /// Returns each source with its staged files. A tool that cannot be obtained is left out, with
    /// a warning.
    async fn obtain_all<'s>(
        &self,
        sources: &'s [Source],
    ) -> Result<Vec<(&'s Source, Vec<String>)>> {
        let mut fetched = self.fetch_on_host(sources).await?;
        let mut verified = Vec::new();
        for source in sources {
            let obtained = match fetched.remove(source.binary.name()) {
                Some(Err(error)) => Err(error),
                _ => self.obtain(source).await,
            };
            let context = || format!("{} from {}", source.binary.name(), source.location());
            match obtained.with_context(context) {
                Ok(files) => verified.push((source, files)),
                Err(error)
                    if source.binary.is_tool(self.kubernetes) && !is_fatal(&error, source) =>
                {
                    self.host
                        .warn(format!("it does without {}: {error:#}", source.binary.main_file()));
                }
                Err(error) => return Err(with_advice(error, source, self.download_settings)),
            }
        }
        Ok(verified)
    }

    /// Stages those of `sources` that the host downloads itself. Returns the outcomes by the
    /// binaries' names.
    async fn fetch_on_host(&self, sources: &[Source]) -> Result<HashMap<&'static str, Result<()>>> {
        let mut wanted = Vec::new();
        for source in sources.iter().filter(|_| self.download_settings.cache.is_none()) {
            if let Origin::Download(download) = &source.origin {
                let name = source.binary.name();
                wanted.push((name, &download.url, self.host.progress_of(name)));
            }
        }
        if wanted.is_empty() {
            return Ok(HashMap::new());
        }
        let files: Vec<_> = wanted
            .iter()
            .map(|(name, url, progress)| transfer::Download { name, url, progress })
            .collect();
        let options = DownloadOptions {
            env: &self.download_settings.env,
            verify_tls: self.download_settings.verify_tls,
            tries: self.download_settings.tries,
        };
        let outcomes = match self.stage.download(&files, &options).await {
            Err(error) if !error.is::<Unreachable>() => {
                files.iter().map(|_| Err(anyhow!("{error:#}"))).collect()
            }
            outcomes => outcomes?,
        };
        Ok(wanted.iter().map(|(name, ..)| *name).zip(outcomes).collect())
    }

    /// Returns the staged files that may be installed, the main one last.
    async fn obtain(&self, source: &Source) -> Result<Vec<String>> {
        let files = match &source.origin {
            Origin::Download(download) => self.download(source, download).await?,
            Origin::Peer(peer_binaries) => {
                self.copy_from_peer(source.binary, peer_binaries).await?
            }
        };
        self.check_main_file(source, files).await
    }

    async fn copy_from_peer(
        &self,
        binary: Binary,
        peer_binaries: &PeerBinaries,
    ) -> Result<Vec<String>> {
        let mut staged = Vec::new();
        for (path, digest) in &peer_binaries.files {
            let name = format!("{}/{}", binary.name(), file_name(path));
            let progress = self.host.progress_of(file_name(path));
            let file = self.download_cache.peer_file(&peer_binaries.peer, path, &progress).await?;
            self.stage.upload(&name, &file, &progress).await?;
            let found = self.stage.checksum(&name, digest.algorithm).await?;
            compare(&found, digest, &format!("{path} on {}", peer_binaries.peer.name))?;
            staged.push(name);
        }
        Ok(staged)
    }

    async fn download(&self, source: &Source, download: &Download) -> Result<Vec<String>> {
        let name = source.binary.name();
        let download_settings = self.download_settings;
        let progress = self.host.progress_of(name);
        let Some(folder) = &download_settings.cache else {
            // `fetch_on_host` has staged it.
            return self.verify(source.binary, download).await;
        };
        let cached = self
            .download_cache
            .cached(self.permit, (source, download), folder, download_settings, &progress)
            .await?;
        let file = std::fs::File::open(&cached)
            .with_context(|| format!("cannot read {}", cached.display()))?;
        self.stage.upload(name, &file, &progress).await?;
        let verified = self.verify(source.binary, download).await;
        if verified.as_ref().is_err_and(anyhow::Error::is::<WrongChecksum>) {
            // Another host may have removed it first.
            std::fs::remove_file(cached).ok();
        }
        verified
    }

    async fn verify(&self, binary: Binary, download: &Download) -> Result<Vec<String>> {
        match &download.verification {
            Verification::Checksum { checksum, checksum_source } => {
                let found = self.stage.checksum(binary.name(), checksum.algorithm).await?;
                compare(&found, checksum, checksum_source)?;
                self.unpack(binary).await
            }
            Verification::ExistingNode { name, digests } => {
                self.verify_against_node(binary, download, name, digests).await
            }
        }
    }

    /// Checks that the main file runs and that its version suits the cluster. Returns the files
    /// with the main one last.
    async fn check_main_file(
        &self,
        source: &Source,
        mut files: Vec<String>,
    ) -> Result<Vec<String>> {
        let binary = source.binary;
        let is_main = |file: &String| file_name(file) == binary.main_file();
        files.sort_by_key(is_main);
        // For the CNI plugins even the main file may be missing, if it is left for the network
        // plugin to install.
        if binary == Binary::Cni && !files.is_empty() {
            return Ok(files);
        }
        let main = files
            .last()
            .filter(|file| is_main(file))
            .with_context(|| format!("it holds no {}", binary.main_file()))?;
        if !binary.is_tool(self.kubernetes) {
            let output = self
                .stage
                .run_binary(main, binary.version_args())
                .await
                .context("it does not run on this host")?;
            // An upgrade that installed another version would find the same work on every run.
            if let Some(found) = Version::find(&output)
                && self.destination == Destination::Staged
            {
                ensure!(
                    found == source.version,
                    "it is version {found}, and not {}; correct {}_download_url",
                    source.version,
                    binary.variable_prefix()
                );
            }
            if let Some(found) = Version::find(&output)
                && let Some(reason) = binary.incompatibility(found, self.kubernetes)
            {
                bail!(
                    "it is version {found} and the cluster runs Kubernetes {}: {reason}",
                    self.kubernetes
                );
            }
        }
        Ok(files)
    }

    /// Unpacks a download if it is an archive. Returns the staged names of the binaries in it.
    async fn unpack(&self, binary: Binary) -> Result<Vec<String>> {
        let name = binary.name();
        if !binary.is_archive() {
            return Ok(vec![name.to_owned()]);
        }
        let files = self.stage.unpack(name).await.context("it is not a .tar.gz archive")?;
        // nerdctl comes with scripts for a rootless containerd.
        let wanted = files.iter().filter(|file| binary != Binary::Nerdctl || *file == name);
        Ok(wanted.map(|file| format!("{name}/{file}")).collect())
    }

    /// Returns the files that are identical to the existing node's. That node's copy may be a
    /// distribution's build, or a network plugin's. In that case the whole download is still
    /// accepted if it matches upstream's checksum.
    async fn verify_against_node(
        &self,
        binary: Binary,
        download: &Download,
        node: &str,
        digests: &Digests,
    ) -> Result<Vec<String>> {
        let download_checksum = self.stage.checksum(binary.name(), "sha256").await?;
        let files = self.unpack(binary).await?;
        let mut matching = Vec::new();
        let mut first_mismatch = None;
        for file in &files {
            let Some(expected) = digests.get(file_name(file)) else { continue };
            let found = if binary.is_archive() {
                self.stage.checksum(file, "sha256").await?
            } else {
                download_checksum.clone()
            };
            match compare(&found, expected, &format!("{} on {node}", file_name(file))) {
                Ok(()) => matching.push(file.clone()),
                Err(mismatch) => first_mismatch = first_mismatch.or(Some(mismatch)),
            }
        }
        if first_mismatch.is_none() && matching.len() == files.len() {
            return Ok(files);
        }
        let published = self
            .download_cache
            .published_checksum(&download.upstream, self.host, self.download_settings)
            .await;
        match (published, first_mismatch) {
            (Ok(published), _) if published == download_checksum => Ok(files),
            (_, Some(mismatch)) => Err(mismatch
                .context(format!("set {} if it is the right file", binary.checksum_variable()))),
            (_, None) => {
                ensure!(!matching.is_empty(), "it shares no file with the copy on {node}");
                let left_out: Vec<_> = files
                    .iter()
                    .filter(|file| !matching.contains(file))
                    .map(|file| file_name(file))
                    .collect();
                self.host.warn(format!(
                    "left out of {}, because {node} has no copy to check them against: {}. \
                     Set {} to install them",
                    binary.name(),
                    left_out.join(", "),
                    binary.checksum_variable()
                ));
                Ok(matching)
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "wrong checksum: the download has {found}, but {checksum_source} has {expected}; \
     nothing was installed"
)]
struct WrongChecksum {
    found: Checksum,
    expected: Checksum,
    checksum_source: String,
}

fn compare(found: &Checksum, expected: &Checksum, checksum_source: &str) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(anyhow!(WrongChecksum {
        found: found.clone(),
        expected: expected.clone(),
        checksum_source: checksum_source.to_owned()
    }))
}

fn file_name(staged: &str) -> &str {
    staged.rsplit('/').next().unwrap_or(staged)
}
