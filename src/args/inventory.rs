//! The flags that say which inventory to read.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use muster_inventory::{Config, Inventory, Loader, Map, Shard, Value, Variables};

use super::vault::VaultArgs;
use crate::commands::warn_all;

const SHORTEST_SECRET_WORD: usize = 4;

#[derive(clap::Args)]
#[command(next_help_heading = "Inventory")]
pub struct InventoryArgs {
    /// An inventory file, folder or script, or hosts separated by commas; may be repeated
    #[arg(short, long, alias = "inventory-file", value_name = "SOURCE")]
    inventory: Vec<String>,

    /// Only hosts that also match this pattern, or those listed in @FILE
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,

    /// Only shard I of N, counted from 0; a host's shard depends only on its name
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,

    /// Variables that override the inventory's: name=value, JSON, YAML or @FILE; may be repeated
    #[arg(short, long, value_name = "VARS")]
    extra_vars: Vec<String>,

    /// A pipe from the job server, with one line of JSON: variables that all output masks.
    #[arg(long, hide = true)]
    secret_vars: Option<PathBuf>,

    /// What that pipe held, since it can be read only once.
    #[arg(skip)]
    secrets: OnceLock<IndexMap<String, String>>,

    /// Also read the group_vars and host_vars in this folder
    #[arg(long, value_name = "DIR")]
    playbook_dir: Option<PathBuf>,

    #[command(flatten)]
    vault: VaultArgs,

    /// Whether the command has a use with no inventory.
    #[arg(skip)]
    pub is_optional: bool,

    /// The folders of the playbooks, whose plugins may be needed to read the inventory.
    #[arg(skip)]
    pub playbook_folders: Vec<PathBuf>,

    /// Whether inventory plugins must not use their caches.
    #[arg(skip)]
    pub flushes_cache: bool,
    #[arg(skip)]
    pub is_for_audit: bool,
}

impl InventoryArgs {
    /// The inventory and the extra variables. Asks for vault passwords if the flags say so.
    pub fn load(&self, config: &Config) -> Result<(Inventory, Map)> {
        let load = if self.is_optional { Inventory::load_optional } else { Inventory::load };
        self.load_with(config, load)
    }

    /// The variables for plays, which may need no host but `localhost`.
    pub fn for_plays(&self, config: &Config) -> Result<Variables> {
        let (inventory, extra_vars) = self.load_with(config, Inventory::load_or_empty)?;
        Variables::new(inventory, extra_vars)
    }

    pub fn extra_vars(&self, loader: &Arc<Loader>) -> Result<Map> {
        let mut variables = loader.extra_vars(&self.extra_vars)?;
        if let Some(pipe) = self.secret_vars.as_ref().filter(|_| self.secrets.get().is_none()) {
            let mut line = String::new();
            BufReader::new(File::open(pipe)?).read_line(&mut line)?;
            let secrets = serde_json::from_str(&line).ok().context("--secret-vars is not JSON")?;
            self.secrets.get_or_init(|| secrets);
        }
        for (name, secret) in self.secrets.get().into_iter().flatten() {
            // A command line is shown split into its words.
            let words = secret.split_whitespace().filter(|word| word.len() >= SHORTEST_SECRET_WORD);
            words.chain([secret.as_str()]).for_each(|text| loader.keep_secret(text));
            variables.insert(name.into(), Value::from(secret).into_unsafe());
        }
        Ok(variables)
    }

    fn load_with(
        &self,
        config: &Config,
        load: impl Fn(Arc<Loader>, &[String], Option<&Path>) -> Result<Inventory>,
    ) -> Result<(Inventory, Map)> {
        let keyring = match self.vault.keyring(config) {
            Err(error) if self.is_for_audit => {
                warn_all([format!("the audit has no vault password: {error:#}")]);
                Default::default()
            }
            keyring => keyring?,
        };
        let loader = Loader::new(config, keyring)?;
        self.playbook_folders.iter().for_each(|folder| loader.add_playbook_folder(folder));
        loader.refreshes_inventory.store(self.flushes_cache, Ordering::Relaxed);
        loader.is_for_audit.store(self.is_for_audit, Ordering::Relaxed);
        let read = || {
            let extra_vars = self.extra_vars(&loader)?;
            loader.known_extra_vars.get_or_init(|| extra_vars.clone());
            let mut inventory =
                load(loader.clone(), &self.inventory, self.playbook_dir.as_deref())?;
            inventory.shard = self.shard;
            let sources = inventory.sources().iter().map(|path| path.display().to_string());
            let mut flags = self.vault.flags_for_plugins();
            flags.insert("inventory".into(), sources.collect());
            loader.plugins.set_flags(flags);
            Ok((inventory, extra_vars))
        };
        let loaded = read();
        // On an error, print the warnings now. They often explain it, and there will be no
        // inventory to take them from later.
        loaded.inspect_err(|_| warn_all(loader.take_warnings()))
    }
}
