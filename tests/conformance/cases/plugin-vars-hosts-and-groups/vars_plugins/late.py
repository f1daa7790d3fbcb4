from ansible.inventory.host import Host
from ansible.plugins.vars import BaseVarsPlugin


class VarsModule(BaseVarsPlugin):
    REQUIRES_ENABLED = True

    def get_vars(self, loader, path, entities):
        found = {}
        for entity in entities:
            if isinstance(entity, Host):
                found["own_name"] = entity.name
            else:
                found.update({"shade": entity.name, "from_inventory": "group", f"in_{entity.name}": True})
        return found
