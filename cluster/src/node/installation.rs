//! The configuration that a host has now.

use anyhow::Result;
use muster_inventory::HostVars;
use muster_tasks::modules::File;
use muster_tasks::{Fields, Module, Script, Target};
use url::Url;

use crate::cluster::Cluster;
use crate::containerd::{self, Imports};
use crate::layout;
use crate::settings::Read;
use crate::version::Version;

/// Not `Debug`: the files may hold passwords.
#[derive(Default)]
pub struct Installation {
    found: Fields,
    pub containerd_imports: Imports,
    /// Files that only the first reply names, by their paths.
    named_files: Vec<(String, String)>,
}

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
        Self { found, ..Self::default() }
    }

    /// Reads the files that those of the probe refer to. Most hosts have none.
    pub async fn follow_references(&mut self, target: &Target, vars: &HostVars) -> Result<()> {
        let config = self.containerd_config();
        let named = [Some(config.clone()), layout::own_resolv_conf(self)];
        for path in named.into_iter().flatten().filter(|path| path != containerd::CONFIG) {
            let found = target.read(File::new(&path, "").probe()).await?;
            let text = found.bytes("content").and_then(|bytes| str::from_utf8(bytes).ok());
            self.named_files.extend(text.map(|text| (path, text.to_owned())));
        }
        // A fault in this variable is reported where the settings are read.
        let stated = vars.filled("containerd_extra_args").ok().flatten().unwrap_or_default();
        let present = self.file(&config).unwrap_or_default();
        let patterns = [present, &stated].map(|text| containerd::patterns_in(&config, text));
        self.containerd_imports = Imports::read(target, patterns.concat()).await?;
        Ok(())
    }

    /// The words of the command that containerd's unit runs.
    fn containerd_command(&self) -> Vec<String> {
        let start = self.found.text("containerd-start");
        let command = start.split_once("argv[]=").and_then(|(_, rest)| rest.split(" ; ").next());
        command.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    pub fn containerd_program(&self) -> Option<String> {
        self.containerd_command().into_iter().next().filter(|path| path.ends_with("/containerd"))
    }

    /// The main file that containerd's unit has it read.
    pub fn containerd_config(&self) -> String {
        let command = self.containerd_command();
        let mut words = command.iter().flat_map(|word| word.splitn(2, '='));
        let path =
            words.find(|word| ["--config", "-config", "-c"].contains(word)).and(words.next());
        // systemd expands a variable only when it starts the unit.
        let path = path.filter(|path| path.starts_with('/') && !path.contains('$'));
        path.unwrap_or(containerd::CONFIG).to_owned()
    }

    /// What it tells of the kind of machine alone.
    pub fn without_files(&self) -> Self {
        let is_of_files = |name: &str| {
            name.starts_with("file ") || ["server", "containerd-start"].contains(&name)
        };
        Self::parse(self.found.only(|name| !is_of_files(name)))
    }

    /// Each file that was read and is text, by its path.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        let probed = self.found.under("file ");
        let probed = probed.filter_map(|(path, text)| Some((path, str::from_utf8(text).ok()?)));
        let named = self.named_files.iter().map(|(path, text)| (path.as_str(), text.as_str()));
        probed.chain(named).chain(self.containerd_imports.files())
    }

    /// Those that were looked for, and are not there.
    pub fn absent_files(&self) -> impl Iterator<Item = &str> {
        self.found.under("absent ").map(|(path, _)| path)
    }

    pub fn file(&self, path: &str) -> Option<&str> {
        self.files().find_map(|(own, text)| (own == path).then_some(text))
    }

    /// Where its kubelet reaches the API server.
    pub fn server(&self) -> Option<Url> {
        self.found.text("server").lines().next()?.trim_matches(['"', '\'']).parse().ok()
    }

    /// Only read if the inventory names one.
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
        let is =
            |key, value| self.found.setting("network-manager", key).is_some_and(|own| own == value);
        self.runs_network_manager() && !is("dns", "none") && !is("rc-manager", "unmanaged")
    }

    fn is_active(&self, unit: usize) -> bool {
        self.found.words("units").get(unit).is_some_and(|state| state == "active")
    }

    pub fn is_booting(&self) -> bool {
        matches!(self.found.text("system").as_str(), "initializing" | "starting")
    }

    /// One of the signs that `installation.sh` prints for kubespray's layout.
    pub fn has(&self, sign: &str) -> bool {
        self.found.has(sign)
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
            assert_eq!(host.containerd_program().unwrap(), "/bin/containerd");
        }
    }
}
