//! Ansible's `jsonfile` cache of facts: a file for each host, which both Ansible and muster can
//! read.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_inventory::{Config, Variables, VarsUpdate};
use muster_values::paths::expand_path;
use muster_values::text::read_text;
use muster_values::{Map, Value};

use crate::Options;

pub(super) struct FactCache {
    folder: PathBuf,
    prefix: String,
    /// How long cached facts stay valid. Zero means forever.
    max_age: Duration,
}

impl FactCache {
    pub fn open(config: &Config) -> Result<Option<Self>> {
        let setting = |key: &str, variable: &str| {
            config.text(
                "defaults",
                &format!("fact_caching{key}"),
                &[&format!("ANSIBLE_CACHE_PLUGIN{variable}")],
            )
        };
        match setting("", "").as_deref().map(|name| name.trim_start_matches("ansible.builtin.")) {
            None | Some("memory") => return Ok(None),
            Some("jsonfile") => {}
            Some(other) => bail!("fact_caching {other} is not supported; jsonfile and memory are"),
        }
        let folder = config
            .path("defaults", "fact_caching_connection", &["ANSIBLE_CACHE_PLUGIN_CONNECTION"])
            .context("fact_caching jsonfile needs fact_caching_connection")?;
        let seconds = config
            .number("defaults", "fact_caching_timeout", &["ANSIBLE_CACHE_PLUGIN_TIMEOUT"])?
            .unwrap_or(86400);
        let prefix = setting("_prefix", "_PREFIX").unwrap_or_default();
        Ok(Some(Self {
            folder: expand_path(&folder.to_string_lossy()),
            prefix,
            max_age: Duration::from_secs(seconds),
        }))
    }

    fn path(&self, host: &str) -> PathBuf {
        self.folder.join(format!("{}{}", self.prefix, host.replace('/', "%2F")))
    }

    pub fn load(&self, variables: &Variables, options: &Options) -> Result<()> {
        for host in
            variables.inventory().group_hosts("all").iter().map(String::as_str).chain(["localhost"])
        {
            let path = self.path(host);
            let Ok(modified) = path.metadata().and_then(|metadata| metadata.modified()) else {
                continue;
            };
            if options.flush_cache {
                self.save(host, &Map::new())?;
            } else if self.max_age.is_zero()
                || modified.elapsed().unwrap_or_default() <= self.max_age
            {
                let damaged = || {
                    format!("the cache of facts {} is damaged; use --flush-cache", path.display())
                };
                let read =
                    Value::parse_json(&read_text(&path)?).with_context(damaged)?.into_unsafe();
                variables.update_host(
                    host,
                    VarsUpdate::Facts(read.as_map().with_context(damaged)?.clone()),
                );
            }
        }
        Ok(())
    }

    pub fn save(&self, host: &str, facts: &Map) -> Result<()> {
        let path = self.path(host);
        let write = || {
            if facts.is_empty() {
                if path.exists() {
                    std::fs::remove_file(&path)?;
                }
                return Ok(());
            }
            // The folder is private, because facts hold the host's environment and whatever
            // `set_fact` made cacheable.
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut new = tempfile::NamedTempFile::new_in(&self.folder)?;
            new.write_all(&serde_json::to_vec_pretty(&Value::from(facts.clone()))?)?;
            anyhow::Ok(new.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write the cache of facts {}", path.display()))
    }
}
