//! Fetching and checking every program, and only then installing any.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use muster_runner::Host;
use muster_tasks::transfer::{self, Checksum, DownloadOptions, Stage};
use muster_tasks::{Permit, Unreachable};

use super::loan::Loan;
use super::reference::Digests;
use super::source::{Download, Origin, Proof, Source};
use super::{CNI_DIR, Depot, Fetching, Program};
use crate::version::Version;

/// On each host. More would gain little, and a mirror serves many hosts at once.
const DOWNLOADS_AT_ONCE: usize = 4;

struct Job<'a> {
    host: &'a Host,
    permit: Permit,
    stage: &'a Stage<'a>,
    depot: &'a Depot,
    fetching: &'a Fetching,
    kubernetes: Version,
}

/// With `keeps` false it only shows that they can be had.
pub async fn install(
    host: &Host,
    permit: Permit,
    sources: &[Source],
    bin_dir: &str,
    (depot, fetching): (&Depot, &Fetching),
    kubernetes: Version,
    keeps: bool,
) -> Result<()> {
    let stage = Stage::open(&host.target, permit, bin_dir).await?;
    let job = Job { host, permit, stage: &stage, depot, fetching, kubernetes };
    let installed = async {
        let mut checked = Vec::new();
        for group in sources.chunks(DOWNLOADS_AT_ONCE) {
            checked.extend(job.obtain_all(group).await?);
        }
        for (source, files) in checked.into_iter().filter(|_| keeps) {
            // A network plugin may have put its own builds among the CNI plugins.
            let is_cni = source.program == Program::Cni;
            stage.install(&files, if is_cni { CNI_DIR } else { bin_dir }, !is_cni).await?;
        }
        anyhow::Ok(())
    };
    match installed.await {
        Err(error) if error.is::<Unreachable>() => Err(error),
        installed => installed.and(stage.remove().await),
    }
}

/// A member may well have another version of a tool; the inventory's own checksum must hold.
fn is_grave(error: &anyhow::Error, source: &Source) -> bool {
    let by_member =
        matches!(source.origin, Origin::Download(Download { proof: Proof::Member { .. }, .. }));
    error.is::<Unreachable>() || (error.is::<WrongChecksum>() && !by_member)
}

impl Job<'_> {
    /// Gives each source with its staged files. A tool that cannot be had is left out, with a warning.
    async fn obtain_all<'s>(
        &self,
        sources: &'s [Source],
    ) -> Result<Vec<(&'s Source, Vec<String>)>> {
        let mut fetched = self.fetch_on_host(sources).await?;
        let mut checked = Vec::new();
        for source in sources {
            let obtained = match fetched.remove(source.program.name()) {
                Some(Err(error)) => Err(error),
                _ => self.obtain(source).await,
            };
            match obtained
                .with_context(|| format!("{} from {}", source.program.name(), source.place()))
            {
                Ok(files) => checked.push((source, files)),
                Err(error)
                    if source.program.is_tool(self.kubernetes) && !is_grave(&error, source) =>
                {
                    self.host
                        .warn(format!("it does without {}: {error:#}", source.program.main_file()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(checked)
    }

    /// Stages those of `sources` that the host downloads itself. Gives their outcomes by the programs' names.
    async fn fetch_on_host(&self, sources: &[Source]) -> Result<HashMap<&'static str, Result<()>>> {
        let mut wanted = Vec::new();
        for source in sources.iter().filter(|_| self.fetching.cache.is_none()) {
            if let Origin::Download(download) = &source.origin {
                let name = source.program.name();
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
            env: &self.fetching.env,
            verify_tls: self.fetching.verify_tls,
            tries: self.fetching.tries,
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
            Origin::Loan(loan) => self.borrow(source.program, loan).await?,
        };
        self.try_out(source.program, files).await
    }

    async fn borrow(&self, program: Program, loan: &Loan) -> Result<Vec<String>> {
        let mut staged = Vec::new();
        for (path, digest) in &loan.files {
            let name = format!("{}/{}", program.name(), file_name(path));
            let progress = self.host.progress_of(file_name(path));
            let file = self.depot.borrowed(&loan.lender, path, &progress).await?;
            self.stage.upload(&name, &file, &progress).await?;
            let found = self.stage.checksum(&name, digest.algorithm).await?;
            compare(&found, digest, &format!("{path} on {}", loan.lender.name))?;
            staged.push(name);
        }
        Ok(staged)
    }

    async fn download(&self, source: &Source, download: &Download) -> Result<Vec<String>> {
        let name = source.program.name();
        let fetching = self.fetching;
        let progress = self.host.progress_of(name);
        let Some(folder) = &fetching.cache else {
            // `fetch_on_host` has staged it.
            return self.check(source.program, download).await;
        };
        let cached =
            self.depot.cached(self.permit, (source, download), folder, fetching, &progress).await?;
        let file = std::fs::File::open(&cached)
            .with_context(|| format!("cannot read {}", cached.display()))?;
        self.stage.upload(name, &file, &progress).await?;
        let checked = self.check(source.program, download).await;
        if checked.as_ref().is_err_and(anyhow::Error::is::<WrongChecksum>) {
            // Another host may have removed it first.
            std::fs::remove_file(cached).ok();
        }
        checked
    }

    async fn check(&self, program: Program, download: &Download) -> Result<Vec<String>> {
        match &download.proof {
            Proof::Checksum { checksum, by } => {
                compare(
                    &self.stage.checksum(program.name(), checksum.algorithm).await?,
                    checksum,
                    by,
                )?;
                self.open(program).await
            }
            Proof::Member { name, digests } => {
                self.check_against_member(program, download, name, digests).await
            }
        }
    }

    /// Puts the main file last, once it has been seen to run and to fit the cluster.
    async fn try_out(&self, program: Program, mut files: Vec<String>) -> Result<Vec<String>> {
        let is_main = |file: &String| file_name(file) == program.main_file();
        files.sort_by_key(is_main);
        // Even the main one may have been left for the network plugin to bring.
        if program == Program::Cni && !files.is_empty() {
            return Ok(files);
        }
        let main = files
            .last()
            .filter(|file| is_main(file))
            .with_context(|| format!("it holds no {}", program.main_file()))?;
        if !program.is_tool(self.kubernetes) {
            let said = self
                .stage
                .ask(main, program.version_args())
                .await
                .context("it does not run on this host")?;
            if let Some(found) = Version::find(&said)
                && let Some(reason) = program.misfit(found, self.kubernetes)
            {
                bail!(
                    "it is version {found} and the cluster runs Kubernetes {}: {reason}",
                    self.kubernetes
                );
            }
        }
        Ok(files)
    }

    /// The staged names of the programs in a download.
    async fn open(&self, program: Program) -> Result<Vec<String>> {
        let name = program.name();
        if !program.is_archive() {
            return Ok(vec![name.to_owned()]);
        }
        let files = self.stage.unpack(name).await.context("it is not a .tar.gz archive")?;
        // nerdctl comes with scripts for a rootless containerd.
        let wanted = files.iter().filter(|file| program != Program::Nerdctl || *file == name);
        Ok(wanted.map(|file| format!("{name}/{file}")).collect())
    }

    /// Takes the files that equal the member's. A member's copy may be a distribution's build, or
    /// a network plugin's; then upstream's checksum can still vouch for the whole download.
    async fn check_against_member(
        &self,
        program: Program,
        download: &Download,
        member: &str,
        digests: &Digests,
    ) -> Result<Vec<String>> {
        let whole = self.stage.checksum(program.name(), "sha256").await?;
        let files = self.open(program).await?;
        let mut same = Vec::new();
        let mut different = None;
        for file in &files {
            let Some(expected) = digests.get(file_name(file)) else { continue };
            let found = if program.is_archive() {
                self.stage.checksum(file, "sha256").await?
            } else {
                whole.clone()
            };
            match compare(&found, expected, &format!("{} on {member}", file_name(file))) {
                Ok(()) => same.push(file.clone()),
                Err(wrong) => different = different.or(Some(wrong)),
            }
        }
        if different.is_none() && same.len() == files.len() {
            return Ok(files);
        }
        match (
            self.depot.published_checksum(&download.upstream, self.host, self.fetching).await,
            different,
        ) {
            (Ok(published), _) if published == whole => Ok(files),
            (_, Some(wrong)) => Err(wrong
                .context(format!("set {} if it is the right file", program.checksum_variable()))),
            (_, None) => {
                ensure!(!same.is_empty(), "it shares no file with the copy on {member}");
                let left_out: Vec<_> = files
                    .iter()
                    .filter(|file| !same.contains(file))
                    .map(|file| file_name(file))
                    .collect();
                self.host.warn(format!(
                    "left out of {}, because {member} has no copy to check them against: {}. Set {} to install them",
                    program.name(),
                    left_out.join(", "),
                    program.checksum_variable()
                ));
                Ok(same)
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("wrong checksum: the download has {found}, but {by} has {expected}; nothing was installed")]
struct WrongChecksum {
    found: Checksum,
    expected: Checksum,
    by: String,
}

fn compare(found: &Checksum, expected: &Checksum, by: &str) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(anyhow!(WrongChecksum {
        found: found.clone(),
        expected: expected.clone(),
        by: by.to_owned()
    }))
}

fn file_name(staged: &str) -> &str {
    staged.rsplit('/').next().unwrap_or(staged)
}
