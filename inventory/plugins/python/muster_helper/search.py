"""Finds plugins by name, with Ansible's own loaders."""

import functools
import runpy
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins import loader as plugin_loaders


def loader_of(kind: str) -> Any:
    return getattr(plugin_loaders, f"{kind}_loader")


@functools.cache
def function_of(kind: str, name: str) -> Any:
    """A filter or a test, or `None`. Asking Ansible takes longer than most filters do."""
    try:
        return loader_of(kind).get(name)
    except KeyError:
        return None


def locate(kind: str, name: str, suspects: list[str]) -> str | None:
    """The file of a plugin. `suspects` are the project's files that seem to define it."""
    if kind not in ("filter", "test"):
        found = loader_of(kind).find_plugin(name)
        return str(found) if found else None
    if plugin := function_of(kind, name):
        return str(plugin._original_path)
    # Ansible skips a file that it cannot load, so this raises the error that hid the plugin.
    for file in suspects:
        runpy.run_path(file)
    return None


def describe(error: BaseException) -> str:
    text = str(error).strip()
    is_written_for_people = isinstance(error, AnsibleError) or type(error).__module__.startswith("jinja2")
    return text if is_written_for_people and text else f"{type(error).__name__}: {text}".rstrip(": ")
