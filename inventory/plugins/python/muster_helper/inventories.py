"""Inventory plugins and vars plugins."""

import copy
import functools
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.data import InventoryData
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.utils.vars import load_extra_vars

from . import channel, controller, releases, search
from .values import decode, encode

# muster works these out by itself.
MAGIC = ("inventory_file", "inventory_dir")


class Inventory:
    """muster's inventory as Ansible's object, and what a plugin has since changed in it."""

    def __init__(self) -> None:
        described = decode(channel.request("inventory", encode({})), is_written=True)
        self.data = InventoryData()
        for name in described["groups"]:
            self.data.add_group(name)
        for name, variables in described["hosts"].items():
            self.data.add_host(name)
            self.data.hosts[name].vars.update(variables)
        for name, group in described["groups"].items():
            ours = self.data.groups[name]
            ours.vars.update(group["vars"])
            ours.priority = group["priority"]
            for child in group["children"]:
                ours.add_child_group(self.data.groups[child])
            for host in group["hosts"]:
                ours.add_host(self.data.hosts[host])
        self.data.processed_sources = list(described["sources"])
        self.before = {id(entity): encoded_variables(entity) for entity in self.entities()}

    def entities(self) -> list[Any]:
        return [*self.data.hosts.values(), *self.data.groups.values()]

    def changed_variables(self, entity: Any) -> dict[str, Any]:
        return changed_variables(entity, self.before.get(id(entity), {}))

    def changes(self) -> dict[str, Any]:
        """Every host and group, with only the variables that changed."""
        return {
            "hosts": {name: self.changed_variables(host) for name, host in self.data.hosts.items()},
            "groups": {
                name: {
                    "hosts": [host.name for host in group.hosts],
                    "children": [child.name for child in group.child_groups],
                    "priority": group.priority,
                    "vars": self.changed_variables(group),
                }
                for name, group in self.data.groups.items()
            },
        }


def encoded_variables(entity: Any) -> dict[str, Any]:
    """In this form, text that has only gained a mark counts as changed."""
    return {name: encode(value) for name, value in entity.vars.items()}


def changed_variables(entity: Any, before: dict[str, Any]) -> dict[str, Any]:
    changed = (name for name, now in encoded_variables(entity).items() if name not in before or before[name] != now)
    return {name: entity.vars[name] for name in changed if name not in MAGIC}


def read(name: str, source: str, is_chosen: bool, uses_cache: bool, extra_vars: dict[str, Any], folder: str) -> Any:
    """Returns `None` if the plugin declines a source that does not name it."""
    plugin = search.loader_of("inventory").get(name)
    if not plugin.verify_file(source):
        if is_chosen:
            raise AnsibleError("it does not accept this file; many plugins need a file whose name ends in their own")
        return None
    load_extra_vars.extra_vars = copy.deepcopy(extra_vars)
    inventory = Inventory()
    inventory.data.current_source = source
    data = inventory.data
    if releases.HAS_TAGS:
        from ansible._internal._datatag._tags import Origin
        from ansible.inventory.manager import _InventoryDataWrapper

        # It marks the text of a plugin that Ansible trusts.
        data = _InventoryDataWrapper(data, target_plugin=plugin, origin=Origin(description=str.__str__(source)))
    plugin.parse(data, controller.data_loader(folder), source, cache=uses_cache)
    if getattr(plugin, "_cache", None) is not None and hasattr(plugin, "update_cache_if_changed"):
        plugin.update_cache_if_changed()
    return inventory.changes()


Fetch = Callable[[], Inventory]


def variables_of(name: str, folder: str, entities: list[dict[str, Any]]) -> Any:
    plugin = search.loader_of("vars").get(name)
    inventory = functools.cache(Inventory)
    given = [entity_of(inventory, **entity) for entity in entities]
    return plugin.get_vars(controller.data_loader(folder), folder, given)


class LazyGroup(Group):
    """Fetches the whole inventory only if a plugin asks for the group's hosts or its related groups."""

    RELATIONS = ("hosts", "child_groups", "parent_groups")

    def __init__(self, name: str, inventory: Fetch) -> None:
        super().__init__(name)
        self.inventory = inventory
        for relation in self.RELATIONS:
            delattr(self, relation)

    def __getattr__(self, name: str) -> Any:
        if name not in self.RELATIONS:
            raise AttributeError(name)
        return getattr(self.inventory().data.groups[self.name], name)


def entity_of(inventory: Fetch, name: str, variables: dict[str, Any], groups: list[str] | None) -> Any:
    """A host has `groups`, and a group has none."""
    entity: Any = LazyGroup(name, inventory) if groups is None else Host(name)
    entity.vars.update(variables)
    if groups is not None:
        entity.groups = [LazyGroup(group, inventory) for group in groups]
    return entity
