//! Choosing a run's callbacks from the settings and flags, as Ansible does.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use muster_inventory::{Config, Loader};
use muster_plugins::{Kind, Plugin};

use super::brief::{Minimal, OneLine};
use super::default::DefaultCallback;
use super::json::Json;
use super::junit::Junit;
use super::profile_tasks::ProfileTasks;
use super::python::{PythonCallbacks, Reason};
use super::timer::Timer;
use super::tree::Tree;
use super::verbose::Verbose;
use super::{Callback, Callbacks};
use crate::output::results::{ResultFormat, Syntax};

/// Each callback's collection and short name.
const NATIVE: [(&str, &str); 10] = [
    ("ansible.builtin", "default"),
    ("ansible.builtin", "minimal"),
    ("ansible.builtin", "oneline"),
    ("ansible.builtin", "junit"),
    ("ansible.builtin", "tree"),
    ("ansible.posix", "json"),
    ("ansible.posix", "jsonl"),
    ("ansible.posix", "profile_tasks"),
    ("ansible.posix", "timer"),
    ("community.general", "yaml"),
];

pub enum Tool {
    /// A cluster command, which may run a playbook of the operator's.
    Cluster,
    Playbook,
    AdHoc {
        one_line: bool,
        tree: Option<PathBuf>,
    },
}

pub struct Choice<'a> {
    pub config: &'a Config,
    /// `None` for a cluster command, which runs no Python callbacks.
    pub loader: Option<&'a Arc<Loader>>,
    pub verbosity: u8,
    /// Whether standard output carries events, so that `stdout_callback` does not apply.
    pub prints_events: bool,
    /// One for each callback that was asked for and does not run.
    pub warnings: Vec<String>,
}

impl Choice<'_> {
    pub fn callbacks(&mut self, tool: &Tool) -> Result<Callbacks> {
        let config = self.config;
        let is_configurable = match tool {
            Tool::Cluster => false,
            Tool::Playbook => true,
            Tool::AdHoc { .. } => {
                let env = ["ANSIBLE_LOAD_CALLBACK_PLUGINS"];
                config.flag("defaults", "bin_ansible_callbacks", &env)? == Some(true)
            }
        };
        let configured = config
            .text("defaults", "stdout_callback", &["ANSIBLE_STDOUT_CALLBACK"])
            .filter(|name| is_configurable && !self.prints_events && !name.is_empty());
        let name = match (tool, configured.as_deref()) {
            (Tool::AdHoc { one_line: true, .. }, _) => "oneline",
            (Tool::AdHoc { .. }, None | Some("default")) => "minimal",
            (_, name) => name.unwrap_or("default"),
        };
        let loader = self.loader.filter(|_| is_configurable);
        let python = loader.map(|loader| PythonCallbacks::new(loader.clone()));
        let own = loader.map(|loader| loader.plugins.files(Kind::Callback)).unwrap_or_default();
        let native_name =
            |name: &str| short_name(name).filter(|_| own.iter().all(|file| file.name != name));
        let mut all = Vec::new();
        if native_name(name).is_some() {
            all.push(self.for_stdout(name)?);
        } else if let Some(Err(error)) =
            python.as_ref().map(|python| python.load(name, Reason::Stdout))
        {
            self.warnings.push(format!("stdout_callback: the default is used, because {error:#}"));
            all.push(self.for_stdout("default")?);
        }
        let enabled = config.list("defaults", "callbacks_enabled", &["ANSIBLE_CALLBACKS_ENABLED"]);
        let mut seen = Vec::new();
        if let Tool::AdHoc { tree: Some(folder), .. } = tool {
            all.push(Box::new(Tree::new(folder.clone(), self.verbosity)?));
            seen.push("tree");
        }
        for name in enabled.iter().flatten().filter(|_| is_configurable) {
            match native_name(name) {
                Some(short) if seen.contains(&short) => {}
                Some(short) => {
                    seen.push(short);
                    all.extend(self.additional(short)?);
                }
                None => self.load(python.as_ref(), name, Reason::Enabled),
            }
        }
        let is_named = |plugin: &Plugin| {
            plugin.name == name || enabled.iter().flatten().any(|name| *name == plugin.name)
        };
        for plugin in own.iter().filter(|plugin| may_run_unasked(plugin) && !is_named(plugin)) {
            self.load(python.as_ref(), &plugin.name, Reason::Present);
        }
        let python = python.filter(|python| !python.is_empty());
        all.extend(python.clone().map(|python| Box::new(python) as _));
        if self.verbosity > 1 {
            all.insert(0, Box::new(Verbose::before_results(config)?));
            all.push(Box::new(Verbose::after_banners(config)?));
        }
        let play_observer = python.map(|python| Arc::new(python) as _);
        Ok(Callbacks { play_observer, ..Callbacks::new(all) })
    }

    fn load(&mut self, python: Option<&PythonCallbacks>, name: &str, reason: Reason) {
        if let Some(Err(error)) = python.map(|python| python.load(name, reason)) {
            self.warnings.push(format!("the callback {name} does not run: {error:#}"));
        }
    }

    fn for_stdout(&mut self, name: &str) -> Result<Box<dyn Callback>> {
        let config = self.config;
        let mut format = ResultFormat::configured(config, self.verbosity)?;
        match short_name(name) {
            Some("minimal") => return Ok(Box::new(Minimal::new(format, config.release()))),
            Some("oneline") => return Ok(Box::new(OneLine::new(self.verbosity, config.release()))),
            Some("json") => return Ok(Box::new(Json::document(config)?)),
            Some("jsonl") => return Ok(Box::new(Json::lines(config)?)),
            Some("yaml") => format.syntax = Syntax::CommunityYaml,
            _ => {}
        }
        Ok(Box::new(DefaultCallback::new(config, format, self.verbosity)?))
    }

    /// As in Ansible, a callback for standard output is skipped here.
    fn additional(&mut self, name: &str) -> Result<Option<Box<dyn Callback>>> {
        let config = self.config;
        let made: Result<Box<dyn Callback>> = match name {
            "profile_tasks" => Ok(Box::new(ProfileTasks::new(config, self.verbosity)?)),
            "timer" => Ok(Box::new(Timer::new(config.release()))),
            "junit" => {
                Junit::new(self.verbosity, config.release()).map(|junit| Box::new(junit) as _)
            }
            "tree" => Tree::configured(config, self.verbosity).map(|tree| Box::new(tree) as _),
            _ => return Ok(None),
        };
        let warning = |error| format!("the callback {name} does not run: {error:#}");
        Ok(made.map_err(|error| self.warnings.push(warning(error))).ok())
    }
}

/// Whether a plugin in the project's folders may run though no setting names it. This spares a
/// project that only has such plugins the start of Python.
fn may_run_unasked(plugin: &Plugin) -> bool {
    !plugin.sets("CALLBACK_NEEDS_ENABLED", "True")
        && !plugin.sets("CALLBACK_NEEDS_WHITELIST", "True")
        && !plugin.sets("CALLBACK_TYPE", "'stdout'")
}

/// The short name of the native callback that `name` means.
fn short_name(name: &str) -> Option<&'static str> {
    let (collection, short) = name.trim().rsplit_once('.').unwrap_or(("", name.trim()));
    // Ansible redirects the names that a callback had before it moved to a collection.
    let is_core = ["", "ansible.builtin", "ansible.legacy"].contains(&collection);
    let is_meant =
        |(home, known): &&(&str, &str)| *known == short && (is_core || *home == collection);
    NATIVE.iter().find(is_meant).map(|(_, known)| *known)
}
