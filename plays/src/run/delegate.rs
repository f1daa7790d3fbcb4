//! `delegate_to`: which host runs the task, and with which variables it is reached.

use anyhow::{Context, Result, ensure};
use muster_inventory::{HostVars, Layer};
use muster_values::{Map, Value, map};

use super::attempt::Attempt;

impl Attempt<'_> {
    /// The inventory's name for the host that the task is delegated to, or `None` if it is not
    /// delegated.
    pub fn delegate(&self, vars: &HostVars) -> Result<Option<String>> {
        let scope = &self.task.scope;
        let is_set =
            |written: &&Value| written.is_true() || self.release().refuses_empty_delegate();
        let Some(written) = scope.written("delegate_to").filter(is_set) else {
            return Ok(None);
        };
        let rendered = vars.render(written).context("the keyword delegate_to")?;
        ensure!(rendered.is_true(), "Empty hostname produced from delegate_to");
        let name: Option<String> = match vars.without_omitted(rendered) {
            Some(name) => Some(name.read_as().context("the keyword delegate_to")?),
            // With `omit`, the keyword of a block or role around the task applies.
            None => scope.get("delegate_to", vars)?,
        };
        let Some(name) = name else { return Ok(None) };
        let inventory = self.shared.variables.inventory();
        if inventory.has_host(&name) {
            return Ok(Some(name));
        }
        Ok(Some(inventory.host_at(&name).unwrap_or(&name).into()))
    }

    /// Adds `ansible_delegated_vars` if the task is delegated.
    pub fn with_delegated_vars(&self, delegate: Option<&str>, vars: &HostVars) -> Result<HostVars> {
        let Some(name) = delegate else { return Ok(vars.clone()) };
        let by_host = map! { name => self.shared.vars_of(name)?.as_value() };
        Ok(vars.with_layer(Layer::evaluated(map! { "ansible_delegated_vars" => by_host })))
    }

    /// The task's arguments see the delegate's `ansible_host`, user and port, unless the host sets
    /// its own.
    pub fn with_connection_of(&self, delegate: &str, vars: &HostVars) -> Result<HostVars> {
        let of_delegate = self.shared.vars_of(delegate)?;
        let mut defaults = Map::new();
        for name in ["host", "user", "port"] {
            // A value that cannot be evaluated fails the task later, if the task needs a
            // connection.
            let value = of_delegate.expression(&format!("ansible_{name}")).ok();
            defaults.extend(value.map(|value| (format!("_usual_{name}").into(), value)));
        }
        Ok(vars.with_layer(Layer::evaluated(defaults)))
    }

    /// The variables with which the delegate is reached. As in Ansible, `inventory_hostname` stays
    /// the name of the host that delegates.
    ///
    /// # Errors
    /// If that `inventory_hostname` changes the delegate's address to another machine's, which is
    /// hardly ever what was meant.
    pub fn delegate_vars(&self, delegate: &str, vars: &HostVars, item: &Map) -> Result<HostVars> {
        let own_vars = self.shared.vars_of(delegate)?.with_layer(Layer::evaluated(item.clone()));
        if delegate == self.host {
            return Ok(own_vars);
        }
        let delegated =
            own_vars.with_layer(Layer::evaluated(map! { "inventory_hostname" => self.host }));
        let settings = self.connection_settings(vars, &delegated)?;
        if let Ok(own_settings) = self.connection_settings(vars, &own_vars) {
            ensure!(
                settings.address() == own_settings.address(),
                "the ansible_host of {delegate} depends on inventory_hostname, so Ansible would run this task \
                 at {}, and not at {}; give {delegate} an ansible_host of its own",
                settings.address().unwrap_or("localhost"),
                own_settings.address().unwrap_or("localhost")
            );
        }
        Ok(delegated)
    }
}
