from ansible.inventory.group import Group
from ansible.plugins.vars import BaseVarsPlugin


class VarsModule(BaseVarsPlugin):
    def get_vars(self, loader, path, entities, cache=True):
        found = {}
        for group in entities:
            if isinstance(group, Group) and group.name == "web":
                found["members"] = [host.name for host in group.get_hosts()]
                found["children"] = [child.name for child in group.child_groups]
        return found
