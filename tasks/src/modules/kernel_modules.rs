//! Kernel modules that are loaded now.

use anyhow::Result;

use crate::{Fields, Module, Plan, Script};

/// Loads the named kernel modules. One that is built in or absent is skipped, so the caller checks
/// beforehand for those that a host cannot do without.
pub struct KernelModules(pub Vec<String>);

impl Module for KernelModules {
    fn first_boot_script(&self) -> Result<Option<Script>> {
        Ok(Some(Script::new(r#"for module; do modprobe -q "$module"; done; true"#).args(&self.0)))
    }

    fn probe(&self) -> Script {
        Script::new(include_str!("kernel_modules_probe.sh")).args(&self.0)
    }

    fn plan(&self, found: &Fields) -> Result<Option<Plan>> {
        let loadable = found.words("loadable");
        if loadable.is_empty() {
            return Ok(None);
        }
        let summary = format!("load {}", loadable.join(", "));
        Ok(Some(Plan::new(vec![summary], Script::new(r#"modprobe -a "$@""#).args(loadable))))
    }
}
