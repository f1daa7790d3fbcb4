//! What a run changes in its inventory: `add_host`, `group_by` and `refresh_inventory`.

use anyhow::Result;
use muster_inventory::{Inventory, Origin};
use muster_modules::InventoryChange;

use super::Session;

impl Session<'_> {
    pub(super) fn change_inventory(
        &self,
        change: impl FnOnce(&mut Inventory) -> Result<()>,
    ) -> Result<()> {
        let variables = self.variables();
        let mut inventory = variables.inventory().clone();
        change(&mut inventory)?;
        *self.variables.lock() = variables.with_inventory(inventory);
        Ok(())
    }

    pub(super) fn add_to_inventory(
        &self,
        changes: &[&InventoryChange],
        origin: &Origin,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let remembered = changes.iter().map(|&change| (change.clone(), origin.clone()));
        self.inventory_changes.borrow_mut().extend(remembered);
        self.change_inventory(|inventory| {
            changes.iter().try_for_each(|change| apply(change, origin, inventory))?;
            inventory.reconcile()
        })
    }

    /// Reads the sources again. The hosts and groups that tasks have added stay.
    pub(super) fn refresh_inventory(&self) -> Result<()> {
        let changes = self.inventory_changes.borrow();
        let (hosts, groups): (Vec<_>, Vec<_>) = changes
            .iter()
            .partition(|(change, _)| matches!(change, InventoryChange::AddHost { .. }));
        self.change_inventory(|inventory| {
            *inventory = inventory.reloaded()?;
            for (change, origin) in hosts.into_iter().chain(groups) {
                let is_for_lost_host = matches!(change, InventoryChange::AddToGroup { host, .. }
                    if !inventory.has_host(host));
                if !is_for_lost_host {
                    apply(change, origin, inventory)?;
                }
            }
            inventory.reconcile()
        })
    }
}

fn apply(change: &InventoryChange, origin: &Origin, inventory: &mut Inventory) -> Result<()> {
    match change {
        InventoryChange::AddHost { name, groups, vars } => {
            inventory.add_host(name, groups, vars, origin)
        }
        InventoryChange::AddToGroup { host, group, parents } => {
            inventory.add_to_group(host, group, parents)
        }
    }
}
