"""Print each setting, keyword and connection variable of the installed Ansible, as the table of settings spells it."""

from ansible import constants
from ansible.playbook.block import Block
from ansible.playbook.handler import Handler
from ansible.playbook.play import Play
from ansible.playbook.role.include import RoleInclude
from ansible.plugins import loader

PLUGINS = {
    "connection": ["ssh", "paramiko_ssh", "local"],
    "become": ["sudo", "su", "community.general.doas"],
    "shell": ["sh"],
    "vars": ["host_group_vars"],
}
# Ansible's own names for `async` and `with_*`.
INTERNAL_KEYWORDS = {"async_val", "loop_with"}


def spellings(option):
    yield from (f"{entry['section']}.{entry['key']}" for entry in option.get("ini") or [])
    for kind in ("env", "vars"):
        yield from (entry["name"] for entry in option.get(kind) or [])


def everything():
    for name, option in constants.config.get_configuration_definitions().items():
        yield name
        yield from spellings(option)
    loader.init_plugin_loader()
    for kind, names in PLUGINS.items():
        for name in names:
            plugin = getattr(loader, f"{kind}_loader").get(name, class_only=True)
            for option in constants.config.get_configuration_definitions(kind, plugin._load_name).values():
                yield from spellings(option)
    for variables in constants.MAGIC_VARIABLE_MAPPING.values():
        yield from variables
    for owner in (Play, RoleInclude, Block, Handler):
        yield from (f"{keyword}:" for keyword in owner.fattributes if keyword not in INTERNAL_KEYWORDS)


print(*everything(), sep="\n")
