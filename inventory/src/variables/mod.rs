//! Every host's variables, each templated only when it is asked for.

mod evaluation;
mod host;
mod layers;
mod learned;
mod magic;
mod memory;
mod postponed;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};

pub use self::host::HostVars;
use self::layers::Layers;
pub use self::layers::{Layer, TaskLayers};
use self::learned::Learned;
pub use self::learned::Lesson;
use crate::inventory::Inventory;
use crate::inventory::graph::{Definition, Host};
use crate::loader::{Source, lock};
use crate::value::{Map, OMIT_PREFIX, Value};

/// Cheap to clone.
#[derive(Clone)]
pub struct Variables(Arc<Shared>);

struct Shared {
    inventory: Inventory,
    lasting: Lasting,
    groups: OnceLock<Value>,
    /// Each host's layers from the inventory.
    written: Mutex<HashMap<String, Arc<[Layer]>>>,
    /// Kept so that what one host has computed serves all who read it through `hostvars`.
    hosts: Mutex<HashMap<String, Arc<host::State>>>,
}

/// What outlives a change of the inventory.
#[derive(Clone)]
struct Lasting {
    extra_vars: Layer,
    /// What `omit` stands for: text that nobody could have written by chance.
    omit: Value,
    /// Magic variables that describe the run.
    of_run: Option<Layer>,
    learned: Arc<Mutex<HashMap<String, Learned>>>,
    memory: Arc<memory::Memory>,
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
        let lasting = Lasting {
            extra_vars: Layer::written(Arc::new(extra_vars.collect())),
            omit: format!("{OMIT_PREFIX}{}", hex::encode(random)).into(),
            of_run: None,
            memory: Arc::default(),
            postponed: Arc::default(),
            learned: Arc::default(),
        };
        Ok(Self::of(inventory, lasting))
    }

    fn of(inventory: Inventory, lasting: Lasting) -> Self {
        let (written, hosts) = Default::default();
        Self(Arc::new(Shared { inventory, lasting, groups: OnceLock::new(), written, hosts }))
    }

    /// For playbooks, which start with nothing learned. `magic` describes their run.
    pub fn for_run(&self, magic: Map) -> Self {
        let lasting = Lasting {
            of_run: Some(Layer::results(magic)),
            learned: Arc::default(),
            ..self.0.lasting.clone()
        };
        Self::of(self.inventory().clone(), lasting)
    }

    /// The same run, and all that it has learned, with another inventory.
    pub fn with_inventory(&self, inventory: Inventory) -> Self {
        Self::of(inventory, self.0.lasting.clone())
    }

    pub fn inventory(&self) -> &Inventory {
        &self.0.inventory
    }

    pub fn host(&self, name: &str) -> Result<HostVars> {
        ensure!(self.inventory().has_host(name), "there is no host {name} in the inventory");
        self.any_host(name)
    }

    /// One that the inventory lacks gets the variables of `all`.
    pub fn any_host(&self, name: &str) -> Result<HostVars> {
        if let Some(known) = lock(&self.0.hosts).get(name) {
            return Ok(HostVars::new(self.clone(), known.clone()));
        }
        let mut layers = Layers { inventory: self.written_for(name)?, ..Layers::default() };
        // Held to the end, or what the host learns meanwhile would be missing from the state that is kept.
        let mut hosts = lock(&self.0.hosts);
        if self.0.lasting.of_run.is_some() {
            let inject = self.inventory().loader().settings.inject_facts;
            lock(&self.0.lasting.learned)
                .entry(name.to_owned())
                .or_default()
                .fill(&mut layers, inject);
        }
        let state = hosts.entry(name.to_owned());
        let state = state.or_insert_with(|| Arc::new(host::State::new(name, layers)));
        Ok(HostVars::new(self.clone(), state.clone()))
    }

    fn written_for(&self, name: &str) -> Result<Arc<[Layer]>> {
        if let Some(known) = lock(&self.0.written).get(name) {
            return Ok(known.clone());
        }
        let stranger = Host::default();
        let layers =
            self.inventory().layers(name, self.inventory().host(name).unwrap_or(&stranger))?;
        let layers: Arc<[_]> = layers.into_iter().map(Layer::written).collect();
        lock(&self.0.written).insert(name.to_owned(), layers.clone());
        Ok(layers)
    }

    /// For what a play settles before it has hosts.
    pub fn no_host(&self) -> HostVars {
        HostVars::new(self.clone(), Arc::new(host::State::new("", Layers::default())))
    }

    pub fn learn(&self, host: &str, lesson: Lesson) {
        // Any host's values may have come from this one's, through `hostvars`.
        let mut hosts = lock(&self.0.hosts);
        *hosts = HashMap::new();
        lock(&self.0.lasting.learned).entry(host.to_owned()).or_default().learn(lesson);
    }

    pub fn facts_of(&self, host: &str) -> Arc<Map> {
        lock(&self.0.lasting.learned)
            .get(host)
            .map(|learned| learned.facts.clone())
            .unwrap_or_default()
    }

    pub fn is_extra(&self, name: &str) -> bool {
        self.0.lasting.extra_vars.get(name).is_some()
    }

    /// The plaintext of every `!vault` value decrypted so far, so that output can be masked.
    pub fn revealed_secrets(&self) -> Vec<String> {
        self.inventory().loader().revealed()
    }
}

#[cfg(test)]
mod tests;
