"""Sets ansible-core up as its own commands do, with its output and its vault passwords left to muster."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible.plugins import loader as plugin_loaders
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display

from . import releases, search
from .values import RemoteMap, ask
from .variables import Variables


class HiddenSecret(VaultSecret):
    """Stands for muster's vault passwords, because Ansible tries no decryption without a secret."""

    @property
    def bytes(self) -> Any:
        raise AnsibleError("muster decrypts for plugins, and does not give them its vault passwords")


SECRETS = [("default", HiddenSecret())]


class FileVault(VaultLib):
    """Decrypts whole files, whose content muster masks by other rules than a `!vault` value."""


def prepare() -> None:
    """Runs once, before any helper is forked."""
    plugin_loaders.init_plugin_loader()
    releases.prepare_templates(Variables, [RemoteMap], SECRETS)
    VaultLib.decrypt_and_get_vault_id = decrypt
    for module in ("ansible.playbook.play", "ansible.plugins.action", "ansible.plugins.lookup"):
        importlib.import_module(module)


def redirect_output() -> None:
    Display.display = show
    Display.warning = warn
    # A deprecation is about the plugin's code and the installed release, which the operator's run cannot change.
    Display.deprecated = Display._deprecated = lambda *_, **__: None


def show(_: object, msg: object, color: str | None = None, stderr: bool = False, *_rest: object, **named: Any) -> None:
    if not named.get("log_only"):
        ask("say", stream="stderr" if stderr else "stdout", text=str(msg), colour=color)


def warn(_: object, msg: object, *_rest: object, **_named: object) -> None:
    ask("say", stream="warning", text=str(msg), colour=None)


def decrypt(vault: Any, ciphertext: Any, *_: object, **__: object) -> tuple[bytes, None, None]:
    plaintext = ask("decrypt", text=ciphertext, is_file=isinstance(vault, FileVault))
    return str.encode(plaintext, errors="surrogateescape"), None, None


def update(state: dict[str, Any]) -> None:
    """Takes over the folders and flags that muster has learnt of since this helper's last call."""
    context.CLIARGS = CLIArgs(state["flags"])
    Display().verbosity = state["flags"].get("verbosity", 0)
    AnsibleCollectionConfig.playbook_paths = list(map(str.__str__, state["playbook_folders"]))
    for folder in state["folders"]:
        plugin_loaders.add_all_plugin_dirs(folder)
    search.function_of.cache_clear()


def data_loader(folder: str) -> Any:
    loader = DataLoader()
    loader._vault = FileVault(SECRETS)
    loader.set_basedir(folder)
    return loader


@contextlib.contextmanager
def own_environment() -> Iterator[None]:
    """Ansible gives each task a new process, so what a plugin exports for one host must not reach another."""
    before = dict(os.environ)
    try:
        yield
    finally:
        if dict(os.environ) != before:
            os.environ.clear()
            os.environ.update(before)
