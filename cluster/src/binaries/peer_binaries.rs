//! `--from-node`: binaries copied from an existing worker, in place of a download.

use anyhow::{Context, Result, ensure};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::Binary;
use muster_cluster_node::settings::Read;
use muster_tasks::transfer::Checksum;

use super::inputs::{SourceInputs, configured_checksum};
use super::source::PeerBinaries;
use crate::observe::Reference;

/// The CNI reference plugins. The other files in that folder belong to the network plugin, which
/// installs them itself.
const CNI_PLUGINS: [&str; 19] = [
    "bandwidth",
    "bridge",
    "dhcp",
    "dummy",
    "firewall",
    "host-device",
    "host-local",
    "ipvlan",
    "loopback",
    "macvlan",
    "portmap",
    "ptp",
    "sbr",
    "static",
    "tap",
    "tuning",
    "vlan",
    "vrf",
    "flannel",
];

impl PeerBinaries {
    pub async fn plan(binary: Binary, peer: &Reference, inputs: &SourceInputs<'_>) -> Result<Self> {
        let name = binary.main_file();
        let from = &peer.host.name;
        let main = peer
            .installed
            .path(binary)
            .with_context(|| format!("--from-node {from} has no {name}"))?;
        let version = peer.installed.version(binary);
        if let Some(version) = version
            && let Some(reason) = binary.incompatibility(version, inputs.kubernetes)
        {
            anyhow::bail!("the {name} on {from} is {version}, and {reason}");
        }
        let variable = binary.version_variable();
        let configured =
            inputs.vars.filled(&variable)?.filter(|_| inputs.vars.sets_any(&[&variable]));
        if let Some(configured) = configured
            && let Some(version) = version
            && Version::find(&configured) != Some(version)
        {
            inputs.host.warn(format!(
                "it gets {name} {version} from {from}, although {variable} is {configured}"
            ));
        }

        let mut digests = peer.digests(binary).await?;
        digests.retain(|file, _| binary != Binary::Cni || CNI_PLUGINS.contains(&file.as_str()));
        let peer_digest =
            digests.get(name).with_context(|| format!("{main} on {from} cannot be read"))?;
        let mut checksum_source = format!("the copy on {from}");
        if let Some((expected, expected_source)) =
            independent_checksum(binary, peer, inputs).await?
        {
            let found = match expected.algorithm == peer_digest.algorithm {
                true => peer_digest.clone(),
                false => peer.checksum(&main, expected.algorithm).await?,
            };
            ensure!(
                found == expected,
                "wrong checksum: {main} on {from} has {found}, but {expected_source} has {expected}"
            );
            checksum_source = expected_source;
        }
        let folder = main.rsplit_once('/').map_or("", |(folder, _)| folder);
        let files = digests
            .into_iter()
            .map(|(file, digest)| (format!("{folder}/{file}"), digest))
            .collect();
        Ok(Self { peer: peer.host.clone(), files, checksum_source, version })
    }
}

/// Finds a checksum that does not come from `peer`, and where it comes from: the inventory, or else
/// another existing node. There is none for an archive, whose checksum says nothing of the files in
/// it.
async fn independent_checksum(
    binary: Binary,
    peer: &Reference,
    inputs: &SourceInputs<'_>,
) -> Result<Option<(Checksum, String)>> {
    let version = peer.installed.version(binary);
    let architecture = peer.installed.architecture();
    let Some(version) = version.filter(|_| !binary.is_archive()) else { return Ok(None) };
    if let Some(configured) = configured_checksum(binary, version, &architecture, inputs.vars)? {
        return Ok(Some(configured));
    }
    let has_same_build = |reference: &&Reference| {
        reference.host.name != peer.host.name
            && reference.installed.architecture() == architecture
            && reference.installed.version(binary) == Some(version)
    };
    let Some(reference) = inputs.references.nodes.iter().find(has_same_build) else {
        return Ok(None);
    };
    let digest = reference.digests(binary).await?.remove(binary.main_file());
    Ok(digest.map(|digest| (digest, format!("the copy on {}", reference.host.name))))
}
