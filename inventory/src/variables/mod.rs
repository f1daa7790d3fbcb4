//! Every host's variables, each templated only when it is asked for.

mod host;
mod magic;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};

pub use self::host::HostVars;
use crate::inventory::Inventory;
use crate::inventory::graph::{Definition, Vars};
use crate::loader::{Source, lock};
use crate::value::{Map, Value};

/// Cheap to clone.
#[derive(Clone)]
pub struct Variables(Arc<Shared>);

struct Shared {
    inventory: Inventory,
    extra_vars: Arc<Vars>,
    /// What `omit` stands for: text that nobody could have written by chance.
    omit: Value,
    groups: OnceLock<Value>,
    /// Kept so that what one host has computed serves all who read it through `hostvars`.
    hosts: Mutex<HashMap<String, Arc<host::State>>>,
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
        Ok(Self(Arc::new(Shared {
            inventory,
            extra_vars: Arc::new(extra_vars.collect()),
            omit: format!("__omit_place_holder__{}", hex::encode(random)).into(),
            groups: OnceLock::new(),
            hosts: Mutex::default(),
        })))
    }

    pub fn inventory(&self) -> &Inventory {
        &self.0.inventory
    }

    pub fn host(&self, name: &str) -> Result<HostVars> {
        let mut hosts = lock(&self.0.hosts);
        if let Some(known) = hosts.get(name) {
            return Ok(HostVars::new(self.clone(), known.clone()));
        }
        let host = self
            .inventory()
            .host(name)
            .with_context(|| format!("there is no host {name} in the inventory"))?;
        let state = Arc::new(host::State::new(name, self.inventory().layers(name, host)?));
        hosts.insert(name.to_owned(), state.clone());
        Ok(HostVars::new(self.clone(), state))
    }

    /// The plaintext of every `!vault` value decrypted so far, so that output can be masked.
    pub fn revealed_secrets(&self) -> Vec<String> {
        self.inventory().loader().revealed()
    }
}

#[cfg(test)]
mod tests;
