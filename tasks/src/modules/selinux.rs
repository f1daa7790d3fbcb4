//! SELinux that logs and does not deny.

use anyhow::Result;

use crate::modules::File;
use crate::{Fields, Module, Plan, Script};

/// Stops SELinux from enforcing now. [`SelinuxPermissive::at_boot`] makes that persistent.
pub struct SelinuxPermissive;

impl SelinuxPermissive {
    pub fn at_boot() -> File<'static> {
        File::edit("/etc/selinux/config", |text| Ok(text.map(permissive))).restorable()
    }
}

fn permissive(config: &str) -> String {
    let lines = config.split_inclusive('\n');
    lines
        .map(|line| if line.trim() == "SELINUX=enforcing" { "SELINUX=permissive\n" } else { line })
        .collect()
}

impl Module for SelinuxPermissive {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(Some(Script::new(
            "setenforce 0; sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config; true",
        )))
    }

    fn probe(&self) -> Script {
        Script::new("field enforcing; cat /sys/fs/selinux/enforce || true")
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let apply = Script::new("echo 0 >/sys/fs/selinux/enforce");
        let enforcing = found.text("enforcing") == "1";
        Ok(enforcing.then(|| Plan::new(vec!["make SELinux permissive".into()], apply)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_enforcing_is_changed() {
        assert_eq!(
            permissive("# SELINUX=enforcing\nSELINUX=enforcing\nSELINUXTYPE=targeted\n"),
            "# SELINUX=enforcing\nSELINUX=permissive\nSELINUXTYPE=targeted\n"
        );
        assert_eq!(permissive("SELINUX=disabled\n"), "SELINUX=disabled\n");
    }
}
