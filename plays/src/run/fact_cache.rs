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
use muster_values::{Map, Value, map};

use crate::Options;

pub(super) struct FactCache {
    folder: PathBuf,
    prefix: String,
    /// How long cached facts stay valid. Zero means forever.
    max_age: Duration,
    /// Whether the files have the newer format, whose names start with the schema's id and which
    /// hold the facts as JSON text under `__payload__`.
    is_wrapped: bool,
}

const SCHEMA_PREFIX: &str = "s1_";
const PAYLOAD_KEY: &str = "__payload__";
const TYPE_KEY: &str = "__ansible_type";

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
        let release = config.release();
        let persists_metadata = config.flag(
            "jsonfile_cache",
            "persist_metadata",
            &["ANSIBLE_CACHE_JSONFILE_PERSIST_METADATA"],
        )?;
        let is_plain = persists_metadata == Some(false) && release.can_cache_plain_facts();
        Ok(Some(Self {
            is_wrapped: release.wraps_cached_facts() && !is_plain,
            folder: expand_path(&folder.to_string_lossy()),
            prefix,
            max_age: Duration::from_secs(seconds),
        }))
    }

    fn path(&self, host: &str) -> PathBuf {
        let schema = if self.is_wrapped { SCHEMA_PREFIX } else { "" };
        self.folder.join(format!("{}{schema}{}", self.prefix, host.replace('/', "%2F")))
    }

    fn decode(&self, text: &str) -> Result<Map> {
        let mut facts = Value::parse_json(text)?;
        if self.is_wrapped {
            let payload = facts.get(PAYLOAD_KEY).and_then(Value::as_str);
            facts = without_tags(&Value::parse_json(payload.context("it has no payload")?)?);
        }
        facts.into_unsafe().as_map().cloned().context("it holds no dictionary")
    }

    fn encode(&self, facts: &Map) -> Result<Vec<u8>> {
        let facts = Value::from(facts.clone());
        Ok(match self.is_wrapped {
            true => serde_json::to_vec(&map! { PAYLOAD_KEY => serde_json::to_string(&facts)? })?,
            false => serde_json::to_vec_pretty(&facts)?,
        })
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
                let facts = self.decode(&read_text(&path)?).with_context(damaged)?;
                variables.update_host(host, VarsUpdate::Facts(facts));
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
            new.write_all(&self.encode(facts)?)?;
            anyhow::Ok(new.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write the cache of facts {}", path.display()))
    }
}

/// Replaces the objects in which Ansible stores a value with its origin, or a date, by the value.
fn without_tags(stored: &Value) -> Value {
    let kind = stored.get(TYPE_KEY).and_then(Value::as_str).unwrap_or_default();
    match (stored, stored.get("value"), stored.get("iso8601").and_then(Value::as_str)) {
        (_, Some(value), _) if kind.starts_with("_AnsibleTagged") => without_tags(value),
        (_, _, Some(time)) if kind.starts_with("AnsibleSerializable") => {
            Value::Timestamp(time.replacen('T', " ", 1).into())
        }
        (Value::Map(entries), ..) => {
            let entries = entries.iter().map(|(key, value)| (key.clone(), without_tags(value)));
            entries.collect::<Map>().into()
        }
        (Value::List(items), ..) => items.iter().map(without_tags).collect(),
        _ => stored.clone(),
    }
}
