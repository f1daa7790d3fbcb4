//! Where a binary comes from, and how it is verified.

use anyhow::{Context, Result, anyhow, bail};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::settings::Read;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::transfer::Checksum;
use serde_json::Value;

use super::download_cache::{DownloadCache, DownloadSettings};
use super::peer_binaries::PeerBinaries;
use super::reference::{Digests, Reference, References};

/// The CNI plugins that Calico's pod replaces on every node. An existing node's copies of them
/// cannot be used to verify a download.
const REPLACED_BY_CALICO: [&str; 6] =
    ["bandwidth", "flannel", "host-local", "loopback", "portmap", "tuning"];

pub struct Source {
    pub binary: Binary,
    pub version: Version,
    pub origin: Origin,
}

pub enum Origin {
    Download(Download),
    Peer(PeerBinaries),
}

pub struct Download {
    pub url: String,
    pub verification: Verification,
    pub upstream: ChecksumList,
}

pub enum Verification {
    /// The whole download must have `checksum`. `checksum_source` says where that comes from.
    Checksum { checksum: Checksum, checksum_source: String },
    /// Each file in the download must match its copy on the existing node `name`.
    ExistingNode { name: String, digests: Digests },
}

pub struct ChecksumList {
    pub url: String,
    pub file_name: String,
}

/// What planning a download needs to know.
pub struct SourceInputs<'a> {
    pub host: &'a Host,
    pub vars: &'a HostVars,
    pub installed: &'a Installed,
    pub references: &'a References,
    pub kubernetes: Version,
    pub download_settings: &'a DownloadSettings,
    pub download_cache: &'a DownloadCache,
}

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

    pub fn is_download(&self) -> bool {
        matches!(self.origin, Origin::Download(_))
    }

    /// Where the binary comes from: a URL, or a host's name.
    pub fn location(&self) -> &str {
        match &self.origin {
            Origin::Download(download) => &download.url,
            Origin::Peer(peer_binaries) => &peer_binaries.peer.name,
        }
    }

    pub fn summary(&self) -> String {
        let checksum_source = match &self.origin {
            Origin::Peer(PeerBinaries { checksum_source, .. })
            | Origin::Download(Download {
                verification: Verification::Checksum { checksum_source, .. },
                ..
            }) => checksum_source.clone(),
            Origin::Download(Download {
                verification: Verification::ExistingNode { name, .. },
                ..
            }) => {
                format!("the copy on {name}")
            }
        };
        let version = match &self.origin {
            Origin::Peer(PeerBinaries { version: None, .. }) => String::new(),
            _ => format!(" {}", self.version),
        };
        format!(
            "install {}{version} from {}, checked against {checksum_source}",
            self.binary.name(),
            self.location()
        )
    }
}

fn checked_url(text: &str) -> Result<String> {
    match url::Url::parse(text).map(|url| matches!(url.scheme(), "http" | "https" | "ftp" | "file"))
    {
        Ok(true) => Ok(text.to_owned()),
        _ => bail!("'{text}' is not an http, https, ftp or file URL"),
    }
}

/// The checksum that the inventory gives for the binary, and where it is set.
pub(super) fn configured_checksum(
    binary: Binary,
    version: Version,
    architecture: &str,
    vars: &HostVars,
) -> Result<Option<(Checksum, String)>> {
    let variable = binary.checksum_variable();
    if let Some(checksum) = vars.parsed(&variable, str::parse)? {
        return Ok(Some((checksum, vars.name_with_origin(&variable))));
    }
    let variable = binary.checksum_table();
    let table: Value = vars.or_default(&variable)?;
    let entry = [version.to_string(), format!("v{version}")]
        .into_iter()
        .find_map(|key| table[architecture][key].as_str());
    let checksum =
        entry.map(str::parse).transpose().with_context(|| vars.name_with_origin(&variable))?;
    Ok(checksum.map(|checksum| (checksum, vars.name_with_origin(&variable))))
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
