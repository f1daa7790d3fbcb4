"""Action plugins. Their modules, commands and transfers are requests to muster."""

import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ansible
from ansible.errors import (
    AnsibleActionFail,
    AnsibleActionSkip,
    AnsibleConnectionFailure,
    AnsibleError,
    AnsibleFileNotFound,
)
from ansible.playbook.play_context import PlayContext
from ansible.plugins import loader as plugin_loaders
from ansible.plugins.action import ActionBase
from ansible.template import Templar

from . import controller
from .playbook import task_of
from .values import Encoded, RemoteMap, ask
from .variables import Variables


class Options(SimpleNamespace):
    def get_option(self, name: str, *_: object, **__: object) -> Any:
        return vars(self)[name]

    def has_option(self, name: str) -> bool:
        return name in vars(self)


class Connection(Options):
    """Stands for a connection plugin."""

    has_pipelining = True
    supports_persistence = force_persistence = always_pipeline_modules = has_native_async = False
    socket_path = _socket_path = None
    module_implementation_preferences = ("",)

    def __init__(self, shell: Any, is_local: bool, become_user: str | None, **options: Any) -> None:
        super().__init__(**options)
        self._shell = shell
        self._remote_is_local = is_local
        self.transport = self._load_name = "local" if is_local else "ssh"
        self.ansible_name = f"ansible.builtin.{self.transport}"
        self.become = Options(become_user=become_user) if become_user else None

    def exec_command(self, cmd: str, in_data: Any = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        result = run_command(cmd, in_data, becomes=False, executable=None)
        stdout, stderr = (str.encode(result[name], errors="surrogateescape") for name in ("stdout", "stderr"))
        return result["rc"], stdout, stderr

    def put_file(self, in_path: str, out_path: str) -> None:
        if not os.path.exists(in_path):
            raise AnsibleFileNotFound(f"file or module does not exist: {os.fsdecode(in_path)}")
        folder = self._shell.tmpdir
        is_temporary = bool(folder) and Path(os.path.normpath(os.fsdecode(out_path))).is_relative_to(folder)
        ask("put", source=os.path.abspath(in_path), target=out_path, is_harmless=is_temporary)

    def fetch_file(self, in_path: str, out_path: str) -> None:
        ask("fetch", source=in_path, target=os.path.abspath(out_path))

    def is_pipelining_enabled(self, wrap_async: bool = False) -> bool:
        return not wrap_async

    def reset(self) -> None:
        """muster opens a new connection by itself if the old one is gone."""

    close = reset


def run_command(line: str, data: Any, becomes: bool, executable: str | None) -> Any:
    # ansible-core's own commands, such as those for a temporary folder, are right for check mode.
    is_harmless = sys._getframe(2).f_code.co_filename.startswith(tuple(ansible.__path__))
    return ask("command", line=line, input=data, becomes=becomes, shell=executable, is_harmless=is_harmless)


def execute_command(
    action: Any,
    cmd: str,
    sudoable: bool = True,
    in_data: Any = None,
    executable: str | None = None,
    encoding_errors: str = "",
    chdir: str | None = None,
) -> Any:
    line = f"cd {shlex.quote(chdir)} && {cmd}" if chdir else cmd
    return run_command(line, in_data, sudoable, executable)


def execute_module(
    action: Any,
    module_name: str | None = None,
    module_args: dict[str, Any] | None = None,
    *_: object,
    ignore_unknown_opts: bool = False,
    **__: object,
) -> Any:
    task = action._task
    arguments = dict(task.args if module_args is None else module_args)
    if ignore_unknown_opts:
        # Only the module for Windows has this parameter, which ansible-core passes to every `stat`.
        arguments.pop("get_size", None)
    return ask("module", name=module_name or task.action, arguments=arguments, is_check=bool(task.check_mode))


def run(name: str, task: dict[str, Any], connection: dict[str, Any], written: RemoteMap, folder: str) -> Any:
    ActionBase._execute_module = execute_module
    ActionBase._low_level_execute_command = execute_command
    variables = Variables(written)
    shell = plugin_loaders.shell_loader.get("sh")
    shell.set_options(var_options=variables)
    context = PlayContext()
    context.check_mode = task["check_mode"]
    context.diff = task["diff"]
    context.no_log = task["no_log"]
    context.become = task["become"] = bool(connection["become_user"])
    context.become_user = task["become_user"] = connection["become_user"]
    context.remote_addr = connection["host"]
    context.remote_user = connection["remote_user"]
    context.port = connection["port"]
    context.connection = "local" if connection["is_local"] else "ssh"
    loader = controller.data_loader(folder)
    plugin = plugin_loaders.action_loader.get(
        name,
        task=task_of(**task),
        connection=Connection(shell, **connection),
        play_context=context,
        loader=loader,
        templar=Templar(loader=loader, variables=variables),
        shared_loader_obj=plugin_loaders,
    )
    if plugin is None:
        raise AnsibleError("without a playbook, its project must be named with --playbook-dir")
    try:
        with controller.own_environment():
            return Encoded(plugin.run(task_vars=variables))
    except AnsibleActionSkip as skip:
        return {**result_of(skip), "skipped": True}
    except AnsibleActionFail as failure:
        return {**result_of(failure), "failed": True}
    except AnsibleConnectionFailure as failure:
        return {"unreachable": True, "msg": str(failure)}
    finally:
        loader.cleanup_all_tmp_files()
        plugin.cleanup()


def result_of(ending: Any) -> dict[str, Any]:
    extra = getattr(ending, "_result", None) or getattr(ending, "result", None)
    result = {**(extra if isinstance(extra, dict) else {}), "msg": str(ending)}
    result.pop("exception", None)
    return result
