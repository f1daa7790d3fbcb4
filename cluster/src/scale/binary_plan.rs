//! The binaries that one worker is to get.

use std::collections::BTreeSet;

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::settings::go_architecture;
use muster_runner::Stopped;
use muster_tasks::Permit;

use super::survey::Surveyed;
use super::{Scale, ScaleOptions};
use crate::binaries::{self, DownloadSettings, References, Source, SourceInputs};
use crate::observe::Worker;
use crate::site::Site;

pub struct BinaryPlan {
    sources: Vec<Source>,
    download_settings: DownloadSettings,
    bin_dir: String,
}

/// Finds the existing nodes to verify binaries against, if any worker is to get binaries.
pub async fn find_references(
    references: &mut References,
    site: &Site<'_>,
    options: &ScaleOptions,
    workers: &[Surveyed],
) -> Result<()> {
    let needs_binaries = |surveyed: &&Surveyed| {
        surveyed.worker.is_joining()
            || surveyed.drift.as_ref().is_some_and(|drift| !drift.binaries.is_empty())
    };
    let architectures: BTreeSet<_> = workers
        .iter()
        .filter(needs_binaries)
        .map(|surveyed| go_architecture(&surveyed.worker.facts.architecture))
        .collect();
    if let Some(from_node) = &options.from_node
        && !architectures.is_empty()
    {
        references.examine_from_node(site, from_node).await?;
    }
    references.find(site, architectures).await
}

impl BinaryPlan {
    /// Plans where each binary comes from. A binary that cannot be verified is added to `errors`,
    /// or gives a warning if it is only a tool.
    pub async fn plan(
        scale: &Scale<'_>,
        worker: &Worker,
        desired: &DesiredState,
        (installed, binaries): (&Installed, &[Binary]),
        errors: &mut Vec<anyhow::Error>,
    ) -> Result<Self> {
        let download_settings = DownloadSettings::read(&desired.vars, &desired.settings.proxy)?;
        if let Some(from_node) = &scale.references.from_node {
            let architecture = installed.architecture();
            let peer_architecture = from_node.installed.architecture();
            anyhow::ensure!(
                architecture == peer_architecture,
                "it is {architecture}, and --from-node {} is {peer_architecture}",
                from_node.host.name
            );
        }
        let inputs = SourceInputs {
            host: &worker.host,
            vars: &desired.vars,
            installed,
            references: &scale.references,
            download_settings: &download_settings,
            download_cache: &scale.download_cache,
            kubernetes: scale.site.cluster.spec.version,
        };
        let planned =
            futures::future::join_all(binaries.iter().map(|binary| Source::plan(*binary, &inputs)));
        let mut sources = Vec::new();
        for (binary, source) in binaries.iter().zip(planned.await) {
            match source {
                Ok(source) => sources.push(source),
                Err(error) if binary.is_tool(inputs.kubernetes) => {
                    worker.host.warn(format!("it does without {}: {error:#}", binary.main_file()));
                }
                Err(error) => errors.push(error),
            }
        }
        Ok(Self { sources, download_settings, bin_dir: desired.settings.bin_dir.clone() })
    }

    pub fn version_of(&self, binary: Binary) -> Option<Version> {
        self.sources.iter().find(|source| source.binary == binary).map(|source| source.version)
    }

    pub fn has_archives(&self) -> bool {
        self.sources.iter().any(Source::is_download)
    }

    pub fn is_fetched_by_host(&self) -> bool {
        self.has_archives() && self.download_settings.cache.is_none()
    }

    pub async fn install(&self, scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
        let summaries = self.sources.iter().map(Source::summary).collect();
        let work = async |permit| self.fetch(scale, worker, permit, true).await;
        worker.host.change("install binaries", summaries, work).await
    }

    /// Fetches and verifies the binaries, but installs none.
    pub async fn try_downloads(&self, scale: &Scale<'_>, worker: &Worker) -> Result<(), Stopped> {
        let Some(permit) = scale.run.gate().pass() else { return Ok(()) };
        worker
            .host
            .read_only_task("try the downloads", self.fetch(scale, worker, permit, false))
            .await
    }

    async fn fetch(
        &self,
        scale: &Scale<'_>,
        worker: &Worker,
        permit: Permit,
        should_install: bool,
    ) -> Result<()> {
        let downloads = (&scale.download_cache, &self.download_settings);
        let kubernetes = scale.site.cluster.spec.version;
        binaries::install(
            &worker.host,
            permit,
            &self.sources,
            &self.bin_dir,
            downloads,
            kubernetes,
            should_install,
        )
        .await
    }
}
