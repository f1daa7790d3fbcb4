//! What the command line says about a run of playbooks.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use muster_inventory::{Config, Layer, Variables};
use muster_modules::{Library, Operator};
use muster_runner::ConnectionFlags;
use muster_values::{Map, Release, Value, map};
use parking_lot::Mutex;

use crate::{PlayObserver, Tags};

#[derive(Clone)]
pub struct Options {
    pub connection: ConnectionFlags,
    pub limit: Option<String>,
    /// No other host takes part in any play.
    pub only_hosts: Option<Vec<String>>,
    pub tags: Tags,
    pub start_at_task: Option<String>,
    pub step: bool,
    pub force_handlers: bool,
    pub resume_handlers: bool,
    pub flush_cache: bool,
    pub follow: bool,
    pub check: bool,
    pub diff: bool,
    pub forks: usize,
    pub verbosity: u8,
    /// Whether events carry the results of tasks that succeeded.
    pub all_results: bool,
    /// Whether events carry the tasks' arguments.
    pub reports_arguments: bool,
    pub operator: Arc<dyn Operator>,
    pub library: Arc<Library>,
    /// A cache of roles' variable files, which many roles may need through one dependency.
    pub role_files: Arc<Mutex<HashMap<PathBuf, Layer>>>,
    /// The callback plugins that are written in Python, which may change variables as a play starts.
    pub play_observer: Option<Arc<dyn PlayObserver>>,
    /// Whether tasks that cannot run are still read, so that `--audit` can list them.
    pub audit: bool,
}

impl Options {
    /// Returns `variables` with the magic variables that describe the run, and without any facts or
    /// registered results.
    pub(crate) fn variables(&self, variables: &Variables) -> Variables {
        variables
            .inventory()
            .loader()
            .fetch_url
            .get_or_init(|| muster_modules::fetch_on_controller);
        variables.inventory().loader().is_read_only.store(self.audit, Ordering::Relaxed);
        let release = variables.inventory().loader().config().release();
        let mut run_tags = Value::from_iter(&self.tags.only);
        if release.has_tuple_of_run_tags() && self.tags.only == ["all"] {
            run_tags = Value::Tuple(run_tags.one_or_many().to_vec().into());
        }
        let mut magic: Map = map! {
            "ansible_version" => ansible_version(release),
            "ansible_check_mode" => self.check,
            "ansible_diff_mode" => self.diff,
            "ansible_forks" => self.forks,
            "ansible_verbosity" => u32::from(self.verbosity),
            "ansible_run_tags" => run_tags,
            "ansible_skip_tags" => Value::from_iter(&self.tags.skip),
            "ansible_playbook_python" => muster_plugins::playbook_python(),
        };
        magic.extend(self.limit.as_ref().map(|limit| ("ansible_limit".into(), limit.into())));
        variables.for_run(magic)
    }
}

/// The value of the variable `ansible_version`.
pub(crate) fn ansible_version(release: Release) -> Map {
    map! {
        "full" => release.full(),
        "string" => release.full(),
        "major" => 2,
        "minor" => u32::from(release.minor()),
        "revision" => u32::from(release.patch()),
    }
}

/// Reads a boolean setting of `[defaults]` whose environment variable is `ANSIBLE_` and its name in
/// capitals.
pub(crate) fn switch(config: &Config, key: &str) -> Result<Option<bool>> {
    config.flag("defaults", key, &[&format!("ANSIBLE_{}", key.to_uppercase())])
}
