//! Planning and installing the binaries that one worker is to get.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::desired::DesiredState;
use muster_runner::Stopped;
use muster_tasks::{Changes, Permit, Unreachable};

use super::context::StepContext;
use crate::binaries::{self, Destination, DownloadSettings, Source, SourceInputs};
use crate::observe::Worker;

pub struct BinaryPlan {
    sources: Vec<Source>,
    download_settings: DownloadSettings,
    bin_dir: String,
}

impl BinaryPlan {
    /// Plans where each binary comes from. A binary that cannot be verified is added to `errors`,
    /// or gives a warning if it is only a tool.
    pub async fn plan(
        context: StepContext<'_>,
        worker: &Worker,
        desired: &DesiredState,
        (installed, binaries): (&Installed, &[Binary]),
        errors: &mut Vec<anyhow::Error>,
    ) -> Result<Self> {
        let download_settings = DownloadSettings::read(&desired.vars, &desired.settings.proxy)?;
        if let Some(from_node) = &context.references.from_node {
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
            references: context.references,
            download_settings: &download_settings,
            download_cache: context.download_cache,
            kubernetes: context.snapshot.cluster.spec.version,
        };
        // Each has a thread, since one that is in a slow lookup must not hold up another that is
        // using an existing node's shell.
        let plan = async |binary: &Binary| Source::plan(*binary, &inputs).await;
        let planned = context.run.for_each(binaries, plan).await;
        let mut sources = Vec::new();
        for (binary, source) in binaries.iter().zip(planned) {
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
}

pub async fn install_binaries(
    context: StepContext<'_>,
    worker: &Worker,
    plan: &BinaryPlan,
) -> Result<(), Stopped> {
    obtain(context, worker, plan, ("install binaries", Destination::InUse)).await
}

/// Fetches and verifies the binaries for an upgrade, and keeps them beside those in use.
pub async fn stage_binaries(
    context: StepContext<'_>,
    worker: &Worker,
    plan: &BinaryPlan,
) -> Result<(), Stopped> {
    obtain(context, worker, plan, ("stage binaries", Destination::Staged)).await
}

async fn obtain(
    context: StepContext<'_>,
    worker: &Worker,
    plan: &BinaryPlan,
    (task, destination): (&str, Destination),
) -> Result<(), Stopped> {
    let work = async {
        match context.run.gate().pass() {
            _ if plan.sources.is_empty() => {}
            Some(permit) => fetch(context, worker, plan, permit, destination).await?,
            None => check_urls(context, worker, plan).await?,
        }
        let verb = if destination == Destination::Staged { "fetch" } else { "install" };
        let summaries = plan.sources.iter().map(|source| source.summary(verb)).collect();
        Ok(((), Changes { summaries, files: Vec::new() }))
    };
    worker.host.task(task, work).await
}

async fn check_urls(context: StepContext<'_>, worker: &Worker, plan: &BinaryPlan) -> Result<()> {
    let downloads = (context.download_cache, &plan.download_settings);
    let kubernetes = context.snapshot.cluster.spec.version;
    match binaries::check_urls(&worker.host, &plan.sources, downloads, kubernetes).await {
        Err(error) if context.awaits_pre_join && !error.is::<Unreachable>() => {
            worker.host.warn(format!("unless --pre-join fixes it, this would fail: {error:#}"));
            Ok(())
        }
        checked => checked,
    }
}

/// Fetches and verifies the binaries, but installs none.
pub async fn try_downloads(
    context: StepContext<'_>,
    worker: &Worker,
    plan: &BinaryPlan,
) -> Result<(), Stopped> {
    let Some(permit) = context.run.gate().pass() else { return Ok(()) };
    worker
        .host
        .read_only_task(
            "try the downloads",
            fetch(context, worker, plan, permit, Destination::Nowhere),
        )
        .await
}

async fn fetch(
    context: StepContext<'_>,
    worker: &Worker,
    plan: &BinaryPlan,
    permit: Permit,
    destination: Destination,
) -> Result<()> {
    let downloads = (context.download_cache, &plan.download_settings);
    let kubernetes = context.snapshot.cluster.spec.version;
    binaries::install(
        &worker.host,
        permit,
        &plan.sources,
        &plan.bin_dir,
        downloads,
        kubernetes,
        destination,
    )
    .await
}
