"""A helper's life: it answers one call after another."""

import os
import socket
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ansible
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from jinja2 import UndefinedError

from . import actions, callbacks, channel, controller, inventories, search, templates, values

CALLS: dict[str, Callable[..., Any]] = {
    "locate": search.locate,
    "filter": templates.apply,
    "test": templates.apply,
    "map": templates.apply_to_each,
    "lookup": templates.look_up,
    "is_invalid": templates.is_invalid,
    "action": actions.run,
    "vars": inventories.variables_of,
    "inventory": inventories.read,
    "load_callback": callbacks.load,
    "play_starts": callbacks.play_starts,
    "event": callbacks.handle,
}
NOT_PLUGINS = (str(Path(__file__).parent), *ansible.__path__, "<")


def answer_calls(peer: socket.socket) -> None:
    channel.connect(peer)
    controller.redirect_output()
    channel.send({"result": os.getpid()})
    folder = os.getcwd()
    while message := channel.receive():
        reply = answer(message)
        # Ansible gives each task a new process, so no plugin expects another's change of folder.
        os.chdir(folder)
        with channel.turn:
            channel.send(reply)


def answer(message: dict[str, Any]) -> dict[str, Any]:
    values.undefined_values.clear()
    values.held_entries.clear()
    values.omit = message["omit"]
    try:
        if message["state"]:
            controller.update(values.decode(message["state"]))
        result = CALLS[message["call"]](**values.decode(message["arguments"]))
        return {"result": values.encode(result)}
    except BaseException as error:
        is_undefined = isinstance(error, UndefinedError | AnsibleUndefinedVariable)
        return {
            "error": values.encode(search.describe(error)),
            "place": values.encode(place_of(error, message["file"])),
            "is_undefined": is_undefined,
        }


def place_of(error: BaseException, plugin_file: str | None) -> str | None:
    """The innermost line of the plugin's own file, or else of any code that is not Ansible's or Python's."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if plugin_file and frame.filename == os.path.realpath(plugin_file)]
    library = sysconfig.get_path("stdlib")
    foreign = [
        frame
        for frame in frames
        if not frame.filename.startswith(NOT_PLUGINS)
        and ("-packages/" in frame.filename or not frame.filename.startswith(library))
    ]
    if found := own or foreign:
        return f"{found[-1].filename}:{found[-1].lineno}"
    cause = error.__cause__ or error.__context__ if isinstance(error, AnsibleError) else None
    return place_of(cause, plugin_file) if cause else None
