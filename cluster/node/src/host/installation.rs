//! The configuration that a host has now.

use anyhow::Result;
use muster_cluster_api::Version;
use muster_inventory::HostVars;
use muster_tasks::{Fields, Script};
use url::Url;

use crate::cluster::ClusterSpec;
use crate::containerd::{self, ConfigFiles, ImageSources, Imports};
use crate::settings::Read;

/// This does not derive `Debug`, because the files may hold passwords.
#[derive(Default)]
pub struct Installation {
    found: Fields,
    pub containerd_imports: Imports,
    /// The path and text of each file that the probe's output refers to, read in a second step.
    pub referenced_files: Vec<(String, String)>,
}

impl Installation {
    /// `files` are the paths of the files to read.
    pub(crate) fn probe(
        vars: &HostVars,
        cluster: &ClusterSpec,
        bin_dir: &str,
        files: Vec<String>,
    ) -> Script {
        let runc = vars.sets_any(&["runc_version"]).then(|| format!("{bin_dir}/runc"));
        Script::new(include_str!("installation.sh"))
            .var("RUNC", runc.unwrap_or_default())
            .flag("KUBESPRAY", cluster.is_kubespray())
            .args(files)
    }

    pub fn parse(found: Fields) -> Self {
        Self { found, ..Self::default() }
    }

    /// The words of the command that containerd's unit runs.
    fn containerd_command(&self) -> Vec<String> {
        let start = self.found.text("containerd-start");
        let command = start.split_once("argv[]=").and_then(|(_, rest)| rest.split(" ; ").next());
        command.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    pub fn containerd_binary(&self) -> Option<String> {
        self.containerd_command().into_iter().next().filter(|path| path.ends_with("/containerd"))
    }

    /// The path of the main configuration file that containerd's unit starts it with.
    pub fn containerd_config(&self) -> String {
        let command = self.containerd_command();
        let mut words = command.iter().flat_map(|word| word.splitn(2, '='));
        let path =
            words.find(|word| ["--config", "-config", "-c"].contains(word)).and(words.next());
        // systemd expands a variable only when it starts the unit.
        let path = path.filter(|path| path.starts_with('/') && !path.contains('$'));
        path.unwrap_or(containerd::CONFIG).to_owned()
    }

    /// Where the host's containerd, of that version, looks for images now.
    pub fn image_sources(&self, containerd: Version) -> Result<ImageSources> {
        let path = self.containerd_config();
        let text = self.file(&path).unwrap_or_default();
        let files = ConfigFiles::load(&path, text, &self.containerd_imports, containerd)?;
        Ok(ImageSources::new(&files, ImageSources::hosts_files_in(self.files())))
    }

    /// A copy without the host's configuration, which keeps only what describes the kind of
    /// machine.
    pub fn without_files(&self) -> Self {
        let is_configuration = |name: &str| {
            name.starts_with("file ") || ["server", "containerd-start"].contains(&name)
        };
        Self::parse(self.found.only(|name| !is_configuration(name)))
    }

    /// Each file that was read and is text, by its path.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let probed = self.found.under("file ");
        let probed = probed.filter_map(|(path, text)| Some((path, str::from_utf8(text).ok()?)));
        let referenced =
            self.referenced_files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
        probed.chain(referenced).chain(self.containerd_imports.files())
    }

    /// The paths of the files that the probe looked for and did not find.
    pub fn absent_files(&self) -> impl Iterator<Item = &str> {
        self.found.under("absent ").map(|(path, _)| path)
    }

    pub fn file(&self, path: &str) -> Option<&str> {
        self.files().find_map(|(file_path, text)| (file_path == path).then_some(text))
    }

    /// Where its kubelet reaches the API server.
    pub fn server(&self) -> Option<Url> {
        self.found.text("server").lines().next()?.trim_matches(['"', '\'']).parse().ok()
    }

    /// runc's version. It is probed only if the inventory sets `runc_version`.
    pub fn runc_version(&self) -> Option<Version> {
        Version::find(self.found.text("runc").lines().next()?)
    }

    pub fn runs_resolved(&self) -> bool {
        self.is_active(0)
    }

    pub fn runs_network_manager(&self) -> bool {
        self.is_active(1)
    }

    /// Whether NetworkManager runs and has not been told to leave `/etc/resolv.conf` alone.
    pub fn network_manager_sets_dns(&self) -> bool {
        let has_setting = |key, value| {
            self.found.setting("network-manager", key).is_some_and(|actual| actual == value)
        };
        self.runs_network_manager()
            && !has_setting("dns", "none")
            && !has_setting("rc-manager", "unmanaged")
    }

    fn is_active(&self, unit: usize) -> bool {
        self.found.words("units").get(unit).is_some_and(|state| state == "active")
    }

    pub fn is_booting(&self) -> bool {
        matches!(self.found.text("system").as_str(), "initializing" | "starting")
    }

    /// Whether `installation.sh` printed this field, one of those that it has for kubespray's
    /// layout.
    pub fn has(&self, field: &str) -> bool {
        self.found.has(field)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_may_name_another_configuration() {
        for (flags, path) in [
            ("", containerd::CONFIG),
            (" --config /etc/a.toml", "/etc/a.toml"),
            (" -l debug -c=/etc/b.toml", "/etc/b.toml"),
        ] {
            let start =
                format!("{{ path=/bin/containerd ; argv[]=/bin/containerd{flags} ; pid=0 }}");
            let host = Installation::parse(Fields::from([("containerd-start", start.as_str())]));
            assert_eq!(host.containerd_config(), path);
            assert_eq!(host.containerd_binary().unwrap(), "/bin/containerd");
        }
    }
}
