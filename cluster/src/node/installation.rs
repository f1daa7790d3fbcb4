//! The configuration that a host has now.

use anyhow::Result;
use muster_inventory::HostVars;
use muster_tasks::{Fields, Script};
use url::Url;

use crate::cluster::Cluster;
use crate::layout;
use crate::settings::Read;
use crate::version::Version;

/// Not `Debug`: the files may hold passwords.
#[derive(Default)]
pub struct Installation(Fields);

impl Installation {
    pub fn probe(vars: &HostVars, cluster: &Cluster) -> Result<Script> {
        let bin_dir = vars.absolute_path("bin_dir")?;
        let runc = vars.states(&["runc_version"]).then(|| format!("{bin_dir}/runc"));
        Ok(Script::new(include_str!("installation.sh"))
            .var("RUNC", runc.unwrap_or_default())
            .flag("KUBESPRAY", cluster.is_kubespray())
            .args(layout::files_to_read(vars, cluster)?))
    }

    pub fn parse(found: Fields) -> Self {
        Self(found)
    }

    /// What it tells of the kind of machine alone.
    pub fn without_files(&self) -> Self {
        Self(self.0.only(|name| !name.starts_with("file ") && name != "server"))
    }

    /// Each file that was read and is text, by its path.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.under("file ").filter_map(|(path, text)| Some((path, str::from_utf8(text).ok()?)))
    }

    /// Those that were looked for, and are not there.
    pub fn absent_files(&self) -> impl Iterator<Item = &str> {
        self.0.under("absent ").map(|(path, _)| path)
    }

    pub fn file(&self, path: &str) -> Option<&str> {
        self.files().find_map(|(own, text)| (own == path).then_some(text))
    }

    /// Where its kubelet reaches the API server.
    pub fn server(&self) -> Option<Url> {
        self.0.text("server").lines().next()?.trim_matches(['"', '\'']).parse().ok()
    }

    /// Only read if the inventory names one.
    pub fn runc_version(&self) -> Option<Version> {
        Version::find(self.0.text("runc").lines().next()?)
    }

    pub fn runs_resolved(&self) -> bool {
        self.is_active(0)
    }

    pub fn runs_network_manager(&self) -> bool {
        self.is_active(1)
    }

    fn is_active(&self, unit: usize) -> bool {
        self.0.words("units").get(unit).is_some_and(|state| state == "active")
    }

    pub fn is_booting(&self) -> bool {
        matches!(self.0.text("system").as_str(), "initializing" | "starting")
    }

    /// One of the signs that `installation.sh` prints for kubespray's layout.
    pub fn has(&self, sign: &str) -> bool {
        self.0.has(sign)
    }
}
