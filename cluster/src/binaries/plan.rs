//! Choosing where a binary comes from, and how it is verified.

use anyhow::{Context, Result, anyhow, bail};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::settings::Read;

use super::inputs::{SourceInputs, configured_checksum};
use super::source::{ChecksumList, Download, Origin, PeerBinaries, Source, Verification};
use crate::observe::Reference;

/// The CNI plugins that Calico's pod replaces on every node. An existing node's copies of them
/// cannot be used to verify a download.
const REPLACED_BY_CALICO: [&str; 6] =
    ["bandwidth", "flannel", "host-local", "loopback", "portmap", "tuning"];

impl Source {
    /// # Errors
    /// If there is no checksum to verify the binary with.
    pub async fn plan(binary: Binary, inputs: &SourceInputs<'_>) -> Result<Self> {
        let SourceInputs { vars, installed, .. } = inputs;
        let parse = |text: &str| {
            Version::find(text).ok_or_else(|| anyhow!("'{text}' is not a version such as 1.2.3"))
        };
        let variable = binary.version_variable();
        let version = vars
            .parsed(&variable, parse)?
            .with_context(|| format!("{} has no value", vars.name_with_origin(&variable)))?;
        if let Some(from_node) = &inputs.references.from_node {
            let peer_binaries = PeerBinaries::plan(binary, from_node, inputs).await?;
            return Ok(Self {
                binary,
                version: peer_binaries.version.unwrap_or(version),
                origin: Origin::Peer(peer_binaries),
            });
        }
        let architecture = installed.architecture();
        let configured = configured_checksum(binary, version, &architecture, vars)?;
        // containerd 2's usual build needs glibc 2.35, which Red Hat 9 and Debian 11 lack.
        let old_glibc =
            version.0 >= 2 && installed.glibc().is_none_or(|glibc| glibc < Version(2, 35, 0));
        let is_static =
            vars.get("containerd_static_binary")?.unwrap_or(old_glibc && configured.is_none());

        let release = binary.release(version, &architecture, is_static);
        let site = vars.required::<String>(release.site_variable)?.trim_end_matches('/').to_owned();
        let url =
            vars.parsed(&format!("{}_download_url", binary.variable_prefix()), checked_url)?;
        let url = url.unwrap_or_else(|| format!("{site}/{}", release.file));
        // A checksum list fetched over plain HTTP proves nothing, so it then comes from upstream.
        let list_site = if site.starts_with("https://") { &site } else { release.site };
        let upstream = ChecksumList {
            url: format!("{list_site}/{}", release.checksums),
            file_name: release.file.rsplit('/').next().unwrap_or_default().to_owned(),
        };
        let verification = match configured {
            Some((checksum, checksum_source)) => {
                Verification::Checksum { checksum, checksum_source }
            }
            None => fallback_verification(binary, version, &upstream, inputs).await?,
        };
        Ok(Self {
            binary,
            version,
            origin: Origin::Download(Download { url, verification, upstream }),
        })
    }
}

fn checked_url(text: &str) -> Result<String> {
    match url::Url::parse(text).map(|url| matches!(url.scheme(), "http" | "https" | "ftp" | "file"))
    {
        Ok(true) => Ok(text.to_owned()),
        _ => bail!("'{text}' is not an http, https, ftp or file URL"),
    }
}

async fn fallback_verification(
    binary: Binary,
    version: Version,
    upstream: &ChecksumList,
    inputs: &SourceInputs<'_>,
) -> Result<Verification> {
    // Some builds of the CNI plugins do not report their version. Such a node is still used, since
    // the digests decide.
    let has_same_build = |reference: &&Reference| {
        reference.installed.architecture() == inputs.installed.architecture()
            && reference.installed.path(binary).is_some()
            && reference.installed.version(binary).is_none_or(|found| found == version)
    };
    if let Some(reference) = inputs.references.nodes.iter().find(has_same_build)
        && let Ok(mut digests) = reference.digests(binary).await
    {
        if digests.contains_key("calico") {
            digests.retain(|file, _| !REPLACED_BY_CALICO.contains(&file.as_str()));
        }
        return Ok(Verification::ExistingNode { name: reference.host.name.clone(), digests });
    }
    let published = inputs
        .download_cache
        .published_checksum(upstream, inputs.host, inputs.download_settings)
        .await;
    let checksum = published.map_err(|error| {
        anyhow!(
            "there is no checksum for {} {version}: {} is not set, no reachable node of the \
             cluster has that binary, and {error:#}",
            binary.name(),
            binary.checksum_variable()
        )
    })?;
    Ok(Verification::Checksum { checksum, checksum_source: upstream.url.clone() })
}
