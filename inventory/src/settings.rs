//! The settings that change how an inventory is read.

use std::path::PathBuf;

use anyhow::{Context, Result};
use muster_values::merge::HashBehaviour;
use muster_values::regex::{self, Regex};

use crate::config::Config;
use crate::support::Status;
use crate::vars_plugins::VarsPlugins;

const IGNORED_ENDINGS: [&str; 12] =
    [".pyc", ".pyo", ".swp", ".bak", "~", ".rpm", ".md", ".txt", ".rst", ".orig", ".cfg", ".retry"];
const PRECEDENCE: &str = "all_inventory,groups_inventory,all_plugins_inventory,\
    all_plugins_play,groups_plugins_inventory,groups_plugins_play";

/// What to do about a host pattern that matches nothing.
#[derive(Clone, Copy, Default)]
pub(crate) enum Mismatch {
    #[default]
    Warning,
    Error,
    Ignore,
}

/// What to do about a key that a YAML dictionary has twice.
#[derive(Clone, Copy, Default)]
pub(crate) enum Duplicates {
    #[default]
    Warn,
    Error,
    Ignore,
}

pub(crate) struct Settings {
    pub duplicate_keys: Duplicates,
    pub vars_plugins: VarsPlugins,
    pub config: Config,
    pub default_sources: Option<Vec<PathBuf>>,
    pub playbook_dir: Option<PathBuf>,
    pub hash_behaviour: HashBehaviour,
    pub any_unparsed_is_failed: bool,
    pub unparsed_is_failed: bool,
    pub ignored_endings: Vec<String>,
    pub ignored_patterns: Vec<Regex>,
    pub yaml_extensions: Vec<String>,
    /// The inventory plugins that are enabled. `None` enables all of them.
    pub enabled_plugins: Option<Vec<String>>,
    pub fix_group_names: bool,
    pub pattern_mismatch: Mismatch,
    pub native_templates: bool,
    /// Whether a condition may be empty, or give something other than a boolean.
    pub allows_broken_conditionals: bool,
    pub allows_embedded_templates: bool,
    /// Whether a fact is a variable of its own, besides being in `ansible_facts`.
    pub inject_facts: bool,
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self> {
        crate::support::refuse_settings(config, Status::Refused)?;
        config.parsed(
            "defaults",
            "precedence",
            &["ANSIBLE_PRECEDENCE"],
            "unset: only the default order is supported",
            |order| (order.split_whitespace().collect::<String>() == PRECEDENCE).then_some(()),
        )?;
        let list_with_old_key = |env, key, old_key| {
            config.list("inventory", key, &[env]).or_else(|| config.list("defaults", old_key, &[]))
        };
        let flag = |section, key, env, default| {
            Ok::<_, anyhow::Error>(config.flag(section, key, &[env])?.unwrap_or(default))
        };
        let ignored_patterns = list_with_old_key(
            "ANSIBLE_INVENTORY_IGNORE_REGEX",
            "ignore_patterns",
            "inventory_ignore_patterns",
        )
        .unwrap_or_default()
        .iter()
        .map(|pattern| regex::compile(pattern, regex::Flags::default()).context("ignore_patterns"))
        .collect::<Result<_>>()?;
        Ok(Self {
            config: config.clone(),
            duplicate_keys: choice(
                config,
                ["defaults", "duplicate_dict_key", "ANSIBLE_DUPLICATE_YAML_DICT_KEY"],
                &[
                    ("warn", Duplicates::Warn),
                    ("error", Duplicates::Error),
                    ("ignore", Duplicates::Ignore),
                ],
            )?,
            vars_plugins: VarsPlugins::read(config),
            inject_facts: flag(
                "defaults",
                "inject_facts_as_vars",
                "ANSIBLE_INJECT_FACT_VARS",
                true,
            )?,
            default_sources: config.paths("defaults", "inventory", &["ANSIBLE_INVENTORY"]),
            playbook_dir: config.path("defaults", "playbook_dir", &["ANSIBLE_PLAYBOOK_DIR"]),
            hash_behaviour: choice(
                config,
                ["defaults", "hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR"],
                &[("replace", HashBehaviour::Replace), ("merge", HashBehaviour::Merge)],
            )?,
            any_unparsed_is_failed: flag(
                "inventory",
                "any_unparsed_is_failed",
                "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED",
                true,
            )?,
            unparsed_is_failed: flag(
                "inventory",
                "unparsed_is_failed",
                "ANSIBLE_INVENTORY_UNPARSED_FAILED",
                false,
            )?,
            ignored_endings: list_with_old_key(
                "ANSIBLE_INVENTORY_IGNORE",
                "ignore_extensions",
                "inventory_ignore_extensions",
            )
            .unwrap_or_else(|| {
                let ini = (!config.release().reads_ini_files_in_folders()).then_some(".ini");
                IGNORED_ENDINGS.into_iter().chain(ini).map(String::from).collect()
            }),
            ignored_patterns,
            yaml_extensions: config
                .list("defaults", "yaml_valid_extensions", &["ANSIBLE_YAML_FILENAME_EXT"])
                .unwrap_or_else(|| [".yml", ".yaml", ".json"].map(String::from).into()),
            enabled_plugins: config.list(
                "inventory",
                "enable_plugins",
                &["ANSIBLE_INVENTORY_ENABLED"],
            ),
            fix_group_names: choice(
                config,
                ["defaults", "force_valid_group_names", "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS"],
                &[("never", false), ("ignore", false), ("always", true), ("silently", true)],
            )?,
            pattern_mismatch: choice(
                config,
                ["inventory", "host_pattern_mismatch", "ANSIBLE_HOST_PATTERN_MISMATCH"],
                &[
                    ("warning", Mismatch::Warning),
                    ("error", Mismatch::Error),
                    ("ignore", Mismatch::Ignore),
                ],
            )?,
            native_templates: flag("defaults", "jinja2_native", "ANSIBLE_JINJA2_NATIVE", false)?,
            allows_broken_conditionals: flag(
                "defaults",
                "allow_broken_conditionals",
                "ANSIBLE_ALLOW_BROKEN_CONDITIONALS",
                config.release().allows_broken_conditionals(),
            )?,
            allows_embedded_templates: flag(
                "defaults",
                "allow_embedded_templates",
                "ANSIBLE_ALLOW_EMBEDDED_TEMPLATES",
                true,
            )?,
        })
    }
}

fn choice<T: Copy + Default>(
    config: &Config,
    [section, key, env]: [&str; 3],
    choices: &[(&str, T)],
) -> Result<T> {
    let expected = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
    let chosen = config.parsed(section, key, &[env], &expected, |text| {
        choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value)
    })?;
    Ok(chosen.unwrap_or_default())
}
