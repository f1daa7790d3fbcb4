//! Vars plugins. muster implements only `host_group_vars`, and refuses a run in which another
//! plugin would supply variables.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use muster_values::Value;
use muster_values::paths::sorted_names;
use muster_values::text::read_bytes;

use crate::config::Config;
use crate::error::UsageError;
use crate::inventory::vars_files::ensure_safe_to_descend;

const SOPS: &str = "community.sops.sops";

/// The plugins that `vars_plugins_enabled` lists.
pub(crate) struct EnabledPlugins {
    pub host_group_vars: bool,
    /// The endings of the files that the SOPS plugin decrypts. Empty unless that plugin is enabled.
    sops_endings: Vec<String>,
}

impl EnabledPlugins {
    pub fn read(config: &Config) -> Result<Self> {
        let mut enabled = Self { host_group_vars: false, sops_endings: Vec::new() };
        let names = config.list("defaults", "vars_plugins_enabled", &["ANSIBLE_VARS_ENABLED"]);
        for name in names.unwrap_or_else(|| vec!["host_group_vars".into()]) {
            match name.trim_start_matches("ansible.builtin.").trim_start_matches("ansible.legacy.")
            {
                "host_group_vars" => enabled.host_group_vars = true,
                SOPS => enabled.sops_endings = sops_endings(config),
                _ => bail!(UsageError(format!(
                    "vars_plugins_enabled has the vars plugin {name}, \
                     and muster runs no Python plugins"
                ))),
            }
        }
        Ok(enabled)
    }

    /// Fails if `folder` contains a file that needs the SOPS plugin. `folder` is a `group_vars` or
    /// `host_vars` folder, or is `depth` levels under one.
    pub fn refuse_sops_files(&self, folder: &Path, depth: usize) -> Result<()> {
        if self.sops_endings.is_empty() || !folder.is_dir() {
            return Ok(());
        }
        ensure_safe_to_descend(folder, depth)?;
        for name in sorted_names(folder)?.iter().filter(|name| !name.starts_with('.')) {
            let path = folder.join(name);
            if self.sops_endings.iter().any(|ending| name.ends_with(ending)) {
                bail!(
                    "{} needs the vars plugin {SOPS}, and muster runs no Python plugins",
                    path.display()
                );
            }
            self.refuse_sops_files(&path, depth + 1)?;
        }
        Ok(())
    }
}

fn sops_endings(config: &Config) -> Vec<String> {
    let variable = "ANSIBLE_VARS_SOPS_PLUGIN_VALID_EXTENSIONS";
    let configured = config.list("community.sops", "valid_extensions", &[variable]);
    configured.unwrap_or_else(|| [".sops.yml", ".sops.yaml", ".sops.json"].map(String::from).into())
}

/// Fails if `document` is encrypted with SOPS. Without the plugin, its ciphertext would be used as
/// the variables' values.
pub(crate) fn refuse_sops_content(path: &Path, document: &Value) -> Result<()> {
    let checksum = document.get("sops").and_then(|metadata| metadata.get("mac")?.as_str());
    if checksum.is_some_and(|checksum| checksum.starts_with("ENC[")) {
        bail!(
            "{} is encrypted with SOPS, which needs the vars plugin {SOPS}, \
             and muster runs no Python plugins",
            path.display()
        );
    }
    Ok(())
}

/// The name and path of each plugin in a `vars_plugins` folder that Ansible runs without its being
/// enabled.
pub fn active_vars_plugins(folder: &Path) -> Vec<(String, PathBuf)> {
    let names = sorted_names(folder).unwrap_or_default();
    let stems = names.iter().filter_map(|name| name.strip_suffix(".py"));
    stems
        .filter(|stem| !stem.starts_with(['.', '_']))
        .map(|stem| (stem.to_owned(), folder.join(format!("{stem}.py"))))
        .filter(|(name, file)| name == "host_group_vars" || !must_be_enabled(file))
        .collect()
}

fn must_be_enabled(plugin: &Path) -> bool {
    let source = read_bytes(plugin).unwrap_or_default();
    String::from_utf8_lossy(&source).lines().any(|line| {
        line.split_whitespace().collect::<String>().starts_with("REQUIRES_ENABLED=True")
    })
}

/// Fails if Ansible would run a Python vars plugin. This serves the commands that read no playbook;
/// a playbook's own folders are checked together with its other plugins.
pub(crate) fn refuse_vars_plugins(config: &Config, playbook_dir: Option<&Path>) -> Result<()> {
    let playbook_plugins = playbook_dir.map(|folder| folder.join("vars_plugins"));
    let folders = playbook_plugins.into_iter().chain(config.plugin_path("vars_plugins"));
    match folders.flat_map(|folder| active_vars_plugins(&folder)).next() {
        Some((name, file)) => bail!(
            "Ansible would run the vars plugin {name} ({}), and muster runs no Python plugins",
            file.display()
        ),
        None => Ok(()),
    }
}
