//! Every host's variables, each templated only when it is asked for.

mod cache;
mod conditions;
mod evaluation;
mod expansion;
mod host;
mod layers;
mod magic;
mod postponed;
mod runtime;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use muster_values::{Map, OMIT_PREFIX, Value, lock};

pub use self::host::HostVars;
use self::layers::Layers;
pub use self::layers::{Layer, TaskLayers};
use self::runtime::RuntimeVars;
pub use self::runtime::VarsUpdate;
use crate::inventory::Inventory;
use crate::inventory::graph::{Definition, Host};
use crate::loader::Source;

/// The variables of all hosts. Cheap to clone.
#[derive(Clone)]
pub struct Variables(Arc<Shared>);

struct Shared {
    inventory: Inventory,
    run_state: RunState,
    groups: OnceLock<Value>,
    /// Each host's layers from the inventory.
    inventory_layers: Mutex<HashMap<String, Arc<[Layer]>>>,
    /// Each host's evaluated variables. They are cached so that every host that reads them through
    /// `hostvars` can reuse them.
    hosts: Mutex<HashMap<String, Arc<host::State>>>,
}

/// The state that is kept when the inventory changes.
#[derive(Clone)]
struct RunState {
    extra_vars: Layer,
    /// The value of `omit`: random text that nobody could have written by chance.
    omit: Value,
    /// Magic variables that describe the run.
    run_vars: Option<Layer>,
    /// Whether the inventory's sources are still being read.
    is_reading_sources: bool,
    runtime: Arc<Mutex<HashMap<String, RuntimeVars>>>,
    cache: Arc<cache::ResultCache>,
    postponed: Arc<postponed::Postponed>,
}

impl Variables {
    /// # Errors
    /// If a `group_vars` or `host_vars` file of any host cannot be read.
    pub fn new(inventory: Inventory, extra_vars: Map) -> Result<Self> {
        for (name, host) in &inventory.graph.hosts {
            inventory.layers(name, host)?;
        }
        let origin = Source::named("-e").at(0);
        let extra_vars = extra_vars
            .into_iter()
            .map(|(name, value)| (name, Definition { value, origin: origin.clone() }));
        let mut random = [0; 20];
        aws_lc_rs::rand::fill(&mut random)?;
        let run_state = RunState {
            extra_vars: Layer::with_origins(Arc::new(extra_vars.collect())),
            omit: format!("{OMIT_PREFIX}{}", hex::encode(random)).into(),
            run_vars: None,
            is_reading_sources: false,
            cache: Arc::default(),
            postponed: Arc::default(),
            runtime: Arc::default(),
        };
        Ok(Self::from_parts(inventory, run_state))
    }

    fn from_parts(inventory: Inventory, run_state: RunState) -> Self {
        Self(Arc::new(Shared {
            inventory,
            run_state,
            groups: OnceLock::new(),
            inventory_layers: Mutex::default(),
            hosts: Mutex::default(),
        }))
    }

    /// Returns the variables for a new playbook run, which starts without facts or other runtime
    /// variables. `magic` holds the magic variables that describe the run.
    pub fn for_run(&self, magic: Map) -> Self {
        let run_state = RunState {
            run_vars: Some(Layer::evaluated(magic)),
            runtime: Arc::default(),
            ..self.0.run_state.clone()
        };
        Self::from_parts(self.inventory().clone(), run_state)
    }

    /// Returns the variables that an inventory plugin's rules see. As in Ansible, the only magic
    /// variables are those that describe the host itself.
    pub(crate) fn for_inventory_rules(&self) -> Self {
        let run_state = RunState { is_reading_sources: true, ..self.0.run_state.clone() };
        Self::from_parts(self.inventory().clone(), run_state)
    }

    /// Returns the same run, with all its runtime variables, on another inventory.
    pub fn with_inventory(&self, inventory: Inventory) -> Self {
        Self::from_parts(inventory, self.0.run_state.clone())
    }

    pub fn inventory(&self) -> &Inventory {
        &self.0.inventory
    }

    pub fn host(&self, name: &str) -> Result<HostVars> {
        ensure!(self.inventory().has_host(name), "there is no host {name} in the inventory");
        self.any_host(name)
    }

    /// Like [`Self::host`], but a host that is not in the inventory gets the variables of `all`.
    pub fn any_host(&self, name: &str) -> Result<HostVars> {
        if let Some(cached) = lock(&self.0.hosts).get(name) {
            return Ok(HostVars::new(self.clone(), cached.clone()));
        }
        let mut layers =
            Layers { inventory: self.inventory_layers_for(name)?, ..Layers::default() };
        // Hold this lock until the state is cached. Otherwise an update to the host in the meantime
        // would be missing from the cached state.
        let mut hosts = lock(&self.0.hosts);
        if self.0.run_state.run_vars.is_some() {
            let inject = self.inventory().loader().settings.inject_facts;
            lock(&self.0.run_state.runtime)
                .entry(name.to_owned())
                .or_default()
                .fill_layers(&mut layers, inject);
        }
        let state = hosts.entry(name.to_owned());
        let state = state.or_insert_with(|| Arc::new(host::State::new(name, layers)));
        Ok(HostVars::new(self.clone(), state.clone()))
    }

    fn inventory_layers_for(&self, name: &str) -> Result<Arc<[Layer]>> {
        if let Some(cached) = lock(&self.0.inventory_layers).get(name) {
            return Ok(cached.clone());
        }
        let unknown_host = Host::default();
        let layers =
            self.inventory().layers(name, self.inventory().host(name).unwrap_or(&unknown_host))?;
        let layers: Arc<[_]> = layers.into_iter().map(Layer::with_origins).collect();
        lock(&self.0.inventory_layers).insert(name.to_owned(), layers.clone());
        Ok(layers)
    }

    /// Variables that belong to no host, for what a play evaluates before it has hosts.
    pub fn no_host(&self) -> HostVars {
        HostVars::new(self.clone(), Arc::new(host::State::new("", Layers::default())))
    }

    pub fn update_host(&self, host: &str, update: VarsUpdate) {
        // Clear every host's cached values, because any of them may have read this host's through
        // `hostvars`.
        let mut hosts = lock(&self.0.hosts);
        *hosts = HashMap::new();
        lock(&self.0.run_state.runtime).entry(host.to_owned()).or_default().apply(update);
    }

    pub fn facts_of(&self, host: &str) -> Arc<Map> {
        lock(&self.0.run_state.runtime)
            .get(host)
            .map(|runtime| runtime.facts.clone())
            .unwrap_or_default()
    }

    pub fn extra_vars(&self) -> Map {
        self.0.run_state.extra_vars.to_map()
    }

    pub fn is_extra_var(&self, name: &str) -> bool {
        self.0.run_state.extra_vars.get(name).is_some()
    }

    /// The plaintext of every `!vault` value decrypted so far, so that output can be masked.
    pub fn decrypted_secrets(&self) -> Vec<String> {
        self.inventory().loader().secrets_to_mask()
    }
}

#[cfg(test)]
mod template_limit_tests;
#[cfg(test)]
mod template_tests;
#[cfg(test)]
mod tests;
