//! What choosing a binary's source needs to know.

use anyhow::{Context, Result};
use muster_cluster_api::Version;
use muster_cluster_node::binaries::{Binary, Installed};
use muster_cluster_node::settings::Read;
use muster_inventory::HostVars;
use muster_runner::Host;
use muster_tasks::transfer::Checksum;
use serde_json::Value;

use super::download::DownloadSettings;
use super::download_cache::DownloadCache;
use crate::observe::References;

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
