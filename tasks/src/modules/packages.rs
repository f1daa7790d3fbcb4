//! Packages that provide a command or a file, installed through apt or dnf when it is missing.

use std::time::Duration;

use anyhow::{Result, bail};

use crate::{Command, Fields, Module, Plan, Script};

#[derive(Clone, Copy)]
pub struct Package {
    /// A command, or an absolute path, whose presence makes the package unnecessary.
    pub provides: &'static str,
    pub deb: &'static str,
    pub rpm: &'static str,
}

impl Package {
    pub const fn new(provides: &'static str, deb: &'static str, rpm: &'static str) -> Self {
        Self { provides, deb, rpm }
    }
}

pub struct Packages {
    pub needed: Vec<Package>,
    pub env: Vec<(String, String)>,
    /// Whether to install the packages that are available, with short timeouts, before failing for
    /// the rest.
    pub lenient: bool,
}

impl Packages {
    /// The names of the packages that the host lacks, by the output of [`Module::probe`].
    pub fn missing(&self, found: &Fields) -> Vec<&'static str> {
        let missing = found.words("missing");
        let has_apt = found.text("manager") == "apt-get";
        let mut names: Vec<_> = (self.needed.iter())
            .filter(|package| missing.iter().any(|provides| provides == package.provides))
            .map(|package| if has_apt { package.deb } else { package.rpm })
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

impl Module for Packages {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        let script = Script::new(include_str!("packages_apply.sh"))
            .using(include_str!("packages_first_boot.sh"));
        let needed =
            self.needed.iter().flat_map(|package| [package.provides, package.deb, package.rpm]);
        Ok(Some(script.flag("LENIENT", self.lenient).env(&self.env).args(needed)))
    }

    fn probe(&self) -> Script {
        Script::new(include_str!("packages_probe.sh"))
            .args(self.needed.iter().map(|package| package.provides))
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let missing = found.words("missing");
        if missing.is_empty() {
            return Ok(None);
        }
        let Some(manager) = found.filled("manager") else {
            bail!(
                "the host lacks {}, and has neither apt nor dnf to install it",
                missing.join(", ")
            );
        };
        let names = self.missing(found);
        let summary = format!("install {} with {manager}", names.join(", "));
        let script = Script::new(include_str!("packages_apply.sh"))
            .using(include_str!("packages_lock.sh"))
            .var("MANAGER", manager)
            .flag("LENIENT", self.lenient)
            .env(&self.env)
            .args(names);
        Ok(Some(Plan::new(
            vec![summary],
            Command::from(script).deadline(Duration::from_secs(1800)),
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(manager: &str, missing: &str) -> Result<Vec<String>> {
        let needed = vec![
            Package::new("ip", "iproute2", "iproute"),
            Package::new("tc", "iproute2", "iproute-tc"),
            Package::new("curl", "curl", "curl"),
        ];
        let found = Fields::from([("manager", manager), ("missing", missing)]);
        let plan = Packages { needed, env: Vec::new(), lenient: false }.plan(&found)?;
        Ok(plan.map(|plan| plan.changes.summaries).unwrap_or_default())
    }

    #[test]
    fn installs_only_what_is_missing_by_the_family_s_name() {
        assert_eq!(summary("apt-get", "ip\ntc").unwrap(), ["install iproute2 with apt-get"]);
        assert_eq!(summary("dnf", "ip").unwrap(), ["install iproute with dnf"]);
        assert!(summary("", "").unwrap().is_empty());
        assert!(summary("", "curl").unwrap_err().to_string().contains("lacks curl"));
    }
}
