//! Package files at URLs, for a host that reaches no package repository.

use std::time::Duration;

use anyhow::Result;

use super::Packages;
use crate::transfer::Checksum;
use crate::{Command, Facts, Fields, Module, Plan, Script};

/// The files are installed if the host lacks any of `wanted`.
pub struct PackageFiles {
    pub wanted: Packages,
    /// Each URL with its SHA-256.
    pub files: Vec<(String, Checksum)>,
}

impl PackageFiles {
    /// The name of all machines that can use the same package files, such as `debian-12-x86_64`.
    pub fn kind_of_machine(facts: &Facts) -> String {
        format!("{}-{}-{}", facts.distribution, facts.distribution_version, facts.architecture)
    }

    fn script(&self) -> Script {
        let pairs = self.files.iter().flat_map(|(url, checksum)| [url, &checksum.hex]);
        let script =
            Script::new(include_str!("package_files.sh")).using(include_str!("packages_lock.sh"));
        script.env(&self.wanted.env).args(pairs)
    }
}

impl Module for PackageFiles {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(Some(self.script()))
    }

    fn probe(&self) -> Script {
        self.wanted.probe()
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let missing = self.wanted.missing(found);
        let summary = format!("install {} from muster_package_files", missing.join(", "));
        let apply = || Command::from(self.script()).deadline(Duration::from_secs(1800));
        Ok((!missing.is_empty()).then(|| Plan::new(vec![summary], apply())))
    }
}
