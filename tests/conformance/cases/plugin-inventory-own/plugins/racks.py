from ansible.plugins.inventory import BaseInventoryPlugin, Constructable

DOCUMENTATION = """
name: racks
short_description: numbered machines
extends_documentation_fragment: [constructed]
options:
  plugin: {description: the name, required: true}
  count: {description: how many, type: int}
"""


class InventoryModule(BaseInventoryPlugin, Constructable):
    NAME = "racks"

    def parse(self, inventory, loader, path, cache=True):
        super().parse(inventory, loader, path, cache)
        self._read_config_data(path)
        inventory.set_variable("old", "known_before", sorted(inventory.hosts))
        for number in range(self.get_option("count")):
            name = inventory.add_host(f"m{number}", port=2200 + number)
            known = {"number": number, "rack": "ab"[number % 2]}
            for key, value in known.items():
                inventory.set_variable(name, key, value)
            self._set_composite_vars(self.get_option("compose"), known, name, strict=True)
            self._add_host_to_composed_groups(self.get_option("groups"), known, name, strict=True)
            self._add_host_to_keyed_groups(self.get_option("keyed_groups"), known, name, strict=True)
