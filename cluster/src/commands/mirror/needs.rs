//! What each worker would need if it were blank.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::containerd::{ImageSources, LiveState};
use muster_cluster_node::layout::InstallState;
use muster_cluster_node::settings::{Read, go_architecture};
use muster_runner::Host;
use muster_tasks::modules::Package;
use muster_tasks::transfer::Checksum;

use crate::binaries::{
    DownloadCache, DownloadSettings, Origin, Source, SourceInputs, Verification,
};
use crate::observe::{
    References, SURVEY_TASK, Snapshot, Worker, build_blueprint, read_binaries, report_failure,
    worker_spec,
};

pub struct Needs {
    pub worker: Worker,
    pub files: Vec<NeededFile>,
    /// The images that no DaemonSet names: the pause image, and those of static pods.
    pub images: Vec<String>,
    pub image_sources: ImageSources,
    /// The packages that it gets if it lacks them.
    pub packages: Vec<Package>,
    pub download_settings: DownloadSettings,
}

pub struct NeededFile {
    pub binary: Binary,
    pub version: Version,
    pub url: String,
    pub checksum: Checksum,
}

impl NeededFile {
    /// The checksum keeps apart the builds of one version.
    pub fn path_in_mirror(&self) -> String {
        let Self { binary, version, checksum, .. } = self;
        let ending = if binary.is_archive() { ".tar.gz" } else { "" };
        format!("files/{}-{version}-{:.12}{ending}", binary.name(), checksum.hex)
    }
}

/// Returns the needs of the workers that could be examined. The others have been reported.
pub async fn find_needs(snapshot: &Snapshot<'_>) -> Result<Vec<Needs>> {
    let Snapshot { run, fleet, .. } = snapshot;
    let examine = async |host: Host| {
        let started = host.begin(SURVEY_TASK);
        let examined = Worker::examine(snapshot, &host).await;
        examined.inspect_err(|error| report_failure(snapshot, &host, error, started.elapsed())).ok()
    };
    let examined = run.for_each(fleet.hosts(run, &fleet.workers, &[])?, examine).await;
    let workers: Vec<_> = examined.into_iter().flatten().collect();
    ensure!(
        !workers.is_empty(),
        "no worker of kube_node can be reached, to show what kind of machine it is"
    );

    if workers.iter().all(|worker| !worker.is_joining()) {
        run.warn(
            "every worker has joined, so the copy lacks the packages that only a new machine \
             needs; add one to kube_node",
        );
    }
    let mut references = References::default();
    let architectures = workers.iter().map(|worker| go_architecture(&worker.facts.architecture));
    references.find(snapshot, architectures.collect()).await?;
    let download_cache = DownloadCache::default();
    let plan = async |worker: Worker| {
        let host = worker.host.clone();
        host.read_only_task(SURVEY_TASK, needs_of(snapshot, worker, &references, &download_cache))
            .await
            .ok()
    };
    Ok(run.for_each(workers, plan).await.into_iter().flatten().collect())
}

async fn needs_of(
    snapshot: &Snapshot<'_>,
    worker: Worker,
    references: &References,
    download_cache: &DownloadCache,
) -> Result<Needs> {
    let cluster = &snapshot.cluster.spec;
    let worker = worker.into_blank();
    let reference = references.best_for(go_architecture(&worker.facts.architecture));
    let spec = worker_spec(snapshot, &worker, reference).await?;
    let desired = &spec.desired;
    let download_settings = DownloadSettings::read(&desired.vars, &desired.settings.proxy)?;
    let inputs = SourceInputs {
        host: &worker.host,
        vars: &desired.vars,
        installed: &read_binaries(&worker.host.target, &desired.settings.bin_dir, true).await?,
        // A copy must have the checksums of whole downloads, which an existing node cannot give.
        references: &References::default(),
        download_settings: &download_settings,
        download_cache,
        kubernetes: cluster.version,
    };
    let mut binaries = Binary::needed(cluster, &desired.vars)?;
    binaries.extend(desired.vars.filled("muster_node_type")?.map(|_| Binary::Yurthub));
    let mut files = Vec::new();
    for binary in binaries {
        match needed_file(binary, &inputs).await {
            Ok(file) => files.push(file),
            Err(error) if binary.is_tool(cluster.version) => {
                worker
                    .host
                    .warn(format!("the copy does without {}: {error:#}", binary.main_file()));
            }
            Err(error) => return Err(error),
        }
    }
    let containerd = files.iter().find(|file| file.binary == Binary::Containerd);
    let install_state = InstallState {
        installed: &Installed::default(),
        containerd: &LiveState::default(),
        containerd_version: containerd.context("containerd has no version")?.version,
        kubelet_unit: "",
        unpacks: true,
        downloads: true,
        direct: None,
    };
    let blueprint = build_blueprint(&spec, snapshot, &worker, Some(install_state)).await?;
    let image_sources = blueprint.image_sources.context("containerd has no configuration")?;
    let mut images: Vec<_> =
        image_sources.pause_image.iter().cloned().chain(blueprint.proxy_image).collect();
    images.extend(desired.vars.filled("muster_yurthub_image")?);
    if worker.is_direct() {
        snapshot.run.warn(
            "the copy lacks the image of kube-proxy, if direct joins run that as a static pod",
        );
    }
    Ok(Needs {
        worker,
        files,
        images,
        image_sources,
        packages: blueprint.packages,
        download_settings,
    })
}

async fn needed_file(binary: Binary, inputs: &SourceInputs<'_>) -> Result<NeededFile> {
    let Source { version, origin, .. } = Source::plan(binary, inputs).await?;
    if let Origin::Download(download) = origin
        && let Verification::Checksum { checksum, .. } = download.verification
    {
        return Ok(NeededFile { binary, version, url: download.url, checksum });
    }
    anyhow::bail!("{} has no download with a checksum", binary.name())
}
