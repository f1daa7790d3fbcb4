//! The binaries that a machine downloads by itself. Their checksums are determined here, on the
//! controller.

use anyhow::{Context, Result, bail};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::desired::DesiredState;
use muster_cluster_node::paths::CNI_DIR;
use muster_tasks::Script;

use crate::binaries::{
    Download, DownloadCache, DownloadSettings, Origin, Source, SourceInputs, Verification,
};
use crate::observe::{References, Snapshot, Worker, read_binaries};

/// Returns the script that downloads the binaries, and the version of containerd among them.
pub async fn plan(
    snapshot: &Snapshot<'_>,
    example: &Worker,
    desired: &DesiredState,
    references: &References,
) -> Result<(Script, Version)> {
    let DesiredState { vars, settings, .. } = desired;
    let host = &example.host;
    let kubernetes = snapshot.cluster.spec.version;
    let fetching = DownloadSettings::read(vars, &settings.proxy)?;
    let download_cache = DownloadCache::default();
    let installed = read_binaries(&host.target, &settings.bin_dir, false).await?;
    let wish = SourceInputs {
        host,
        vars,
        installed: &installed,
        references,
        kubernetes,
        download_settings: &fetching,
        download_cache: &download_cache,
    };
    let mut words = Vec::new();
    let mut containerd = None;
    for binary in Binary::needed(&snapshot.cluster.spec, vars)?
        .into_iter()
        .filter(|binary| !binary.is_tool(kubernetes))
    {
        let Source {
            version,
            origin: Origin::Download(Download { url, verification: proof, upstream }),
            ..
        } = Source::plan(binary, &wish).await?
        else {
            bail!("{} has no download", binary.name());
        };
        let (download_checksum, file_checksums) = match proof {
            Verification::Checksum { checksum, .. } => (Some(checksum), Vec::new()),
            // As in `scale`, a download may match either the published checksum or an existing
            // node's files, because that node may have a distribution's build.
            Verification::ExistingNode { digests, .. } => {
                let file_checksums =
                    digests.iter().map(|(file, checksum)| format!("{file}={checksum}"));
                (
                    download_cache.published_checksum(&upstream, host, &fetching).await.ok(),
                    file_checksums.collect(),
                )
            }
        };
        let folder = if binary == Binary::Cni { CNI_DIR } else { &settings.bin_dir };
        let name = if binary.is_archive() {
            format!("{}.tgz", binary.name())
        } else {
            binary.name().into()
        };
        words.extend([
            name,
            url,
            folder.into(),
            download_checksum.map(|checksum| checksum.to_string()).unwrap_or_default(),
            file_checksums.join(" "),
        ]);
        containerd = containerd.or((binary == Binary::Containerd).then_some(version));
    }
    let script = Script::new(include_str!("downloads.sh"))
        .env(&fetching.env)
        .flag("UNVERIFIED", !fetching.verify_tls);
    Ok((script.args(words), containerd.context("containerd has no version")?))
}
