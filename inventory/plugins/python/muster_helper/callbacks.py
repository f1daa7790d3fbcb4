"""Callback plugins. muster's events become calls of their `v2_` methods."""

import functools
import traceback
import uuid
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from ansible.executor.stats import AggregateStats
from ansible.inventory.host import Host
from ansible.inventory.manager import InventoryManager
from ansible.playbook.play import Play
from ansible.utils.display import Display

from . import channel, controller, search
from .inventories import Inventory, changed_variables, encoded_variables
from .playbook import task_of
from .values import RemoteMap, ask, decode, encode
from .variables import Variables

Call = tuple[str, list[Any]]

COUNTS = {"ok": "ok", "changed": "changed", "unreachable": "dark", "failed": "failures"} | {
    name: name for name in ("skipped", "rescued", "ignored")
}
# Ansible passes the second argument of these methods by name, so plugins take it in `**kwargs`.
LAST_BY_NAME = {"v2_runner_on_failed": "ignore_errors", "v2_playbook_on_task_start": "is_conditional"}
RUN_ID = uuid.uuid4()

plugins: list[Any] = []
# The task of each host under the free strategy, and under `None` that of all hosts.
tasks: dict[str | None, Any] = {}
# How often each host has tried its current task or item in vain.
attempts: Counter[str] = Counter()
host_of = functools.cache(Host)


class Result:
    """A task's result on one host, with the names that it has in every release."""

    exception = None
    warnings = deprecations = ()

    def __init__(self, host: str, task: Any, values: dict[str, Any], status: str) -> None:
        self.host = self._host = host_of(host)
        self.task = self._task = task
        self.result = self._result = dict(values)
        self.task_name = task.get_name()
        self.task_fields = self._task_fields = {"name": task.name, "action": task.action, "args": task.args}
        self.status = status

    def is_changed(self) -> bool:
        return bool(self.result.get("changed"))

    def is_failed(self) -> bool:
        return self.status == "failed"

    def is_skipped(self) -> bool:
        return self.status == "skipped"

    def is_unreachable(self) -> bool:
        return self.status == "unreachable"

    def clean_copy(self) -> "Result":
        """Plugins edit the result that they get."""
        return Result(self.host.name, self.task, self.result, self.status)


class VariableManager:
    """What a plugin changes in the inventory applies to the run only if the play is starting."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader
        self.inventory: Inventory | None = None

    @functools.cached_property
    def _inventory(self) -> Any:
        self.inventory = Inventory()
        manager = InventoryManager(self._loader, parse=False)
        manager._inventory = self.inventory.data
        return manager

    @property
    def extra_vars(self) -> Any:
        return ask("extra_vars")

    def get_vars(self, play: object = None, host: Any = None, *_: object, **__: object) -> Variables:
        variables = Variables(ask("variables", host=host and host.name))
        variables["hostvars"] = CurrentHostVars()
        return variables


class CurrentHostVars(RemoteMap):
    """Plugins keep `hostvars` for the whole play, and expect to find new facts in it."""

    def __init__(self) -> None:
        pass

    @property
    def handle(self) -> int:  # type: ignore[override]
        return int(ask("variables", host=None)["hostvars"].handle)


def load(name: str, is_for_stdout: bool, is_enabled: bool) -> bool:
    """Returns whether the plugin takes part in the run."""
    loader = search.loader_of("callback")
    kind = loader.get(name, class_only=True)
    needs_enabling = getattr(kind, "CALLBACK_NEEDS_ENABLED", getattr(kind, "CALLBACK_NEEDS_WHITELIST", False))
    is_stdout_kind = getattr(kind, "CALLBACK_TYPE", "") == "stdout"
    if not is_for_stdout and (is_stdout_kind or needs_enabling and not is_enabled):
        return False
    plugin = loader.get(name)
    plugin.set_options()
    plugins.append(plugin)
    return True


def dispatch(method: str, arguments: list[Any]) -> None:
    for plugin in plugins:
        for name in (method, "v2_on_any"):
            if getattr(plugin, "disabled", False) or not hasattr(plugin, name):
                continue
            try:
                copies = [part.clean_copy() if isinstance(part, Result) else part for part in arguments]
                if method in LAST_BY_NAME:
                    getattr(plugin, name)(copies[0], **{LAST_BY_NAME[method]: copies[1]})
                else:
                    getattr(plugin, name)(*copies)
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                frame = [frames[-1], *(frame for frame in frames if frame.filename == plugin._original_path)][-1]
                place = f"{frame.filename}:{frame.lineno}"
                Display().warning(f"the callback plugin {plugin._load_name} ({place}): {search.describe(error)}")


def play_starts(play: dict[str, Any], place: str, folder: str) -> Any:
    """Returns what the plugins changed in the inventory and in the play's variables."""
    described = Play()
    described._squashed = True
    described._loader = controller.data_loader(folder)
    described._variable_manager = manager = VariableManager(described._loader)
    described.get_path = lambda: place
    for keyword, value in play.items():
        setattr(described, keyword, value)
    described.vars = decode(channel.request("play_vars", encode({})), is_written=True)
    before = encoded_variables(described)
    tasks.clear()
    dispatch("v2_playbook_on_play_start", [described])
    return {
        "inventory": manager.inventory and manager.inventory.changes(),
        "vars": changed_variables(described, before),
    }


def handle(event: dict[str, Any], recap: list[dict[str, Any]] | None, custom_stats: dict[str, Any]) -> None:
    calls = calls_for(event) if recap is None else [("v2_playbook_on_stats", [stats_of(recap, custom_stats)])]
    for method, arguments in calls:
        dispatch(method, arguments)


def calls_for(event: dict[str, Any]) -> Iterator[Call]:
    match event["event"]:
        case "playbook_started":
            yield "v2_playbook_on_start", [SimpleNamespace(_file_name=event["playbook"], _entries=[], get_plays=list)]
        case "play_started" if not event["hosts"]:
            yield "v2_playbook_on_no_hosts_matched", []
        case "no_hosts_left":
            yield "v2_playbook_on_no_hosts_remaining", []
        case "step_started":
            keywords = {"name": event["task"], "action": event["module"], "check_mode": event["check"]}
            task = task_of(event["place"], event.get("role_path"), tags=event.get("tags", []), **keywords)
            task._uuid = str(uuid.uuid5(RUN_ID, str(event["id"])))
            tasks[event["host"]] = task
            if event["handler"]:
                yield "v2_playbook_on_handler_task_start", [task]
            else:
                yield "v2_playbook_on_task_start", [task, False]
        case "task_started" if tasks:
            yield "v2_runner_on_start", [host_of(event["host"]), task_on(event["host"])]
        case "task_retried":
            attempts[event["host"]] += 1
            values = {"retries": event["retries_left"] + attempts[event["host"]], "attempts": attempts[event["host"]]}
            yield "v2_runner_retry", [Result(event["host"], task_on(event["host"]), values, "failed")]
        case "included":
            hosts = [host_of(name) for name in event["hosts"]]
            item = {} if event["item"] is None else {"item": event["item"]}
            task = task_on(event["hosts"][0])
            yield (
                "v2_playbook_on_include",
                [SimpleNamespace(_filename=event["included"], _hosts=hosts, _vars=item, _args={}, _task=task)],
            )
        case "task_finished" | "item_finished":
            attempts.pop(event["host"], None)
            yield from result_calls(event)


def task_on(host: str) -> Any:
    return tasks.get(host) or tasks.get(None) or task_of("", action="")


def result_calls(event: dict[str, Any]) -> Iterator[Call]:
    play = event["play"]
    is_item = event["event"] == "item_finished"
    status = {"changed": "ok", "ignored": "unreachable" if play["unreachable"] else "failed"}.get(
        event["status"], event["status"]
    )
    task = task_on(event["host"]).copy()
    task.delegate_to = play["delegate"]
    task.no_log = play["censored"]
    task.ignore_errors = event["status"] == "ignored"
    task.loop = [None] if is_item or play["looped"] else None
    values = {**(play["result"] or {}), "changed": play["changed"]}
    if play["show"]:
        values["_ansible_verbose_always"] = True
    if is_item:
        values["_ansible_item_label"] = play["item"]
    result = Result(event["host"], task, values, status)
    if event["diffs"]:
        differences = [
            {"before": diff["before"] or "", "after": diff["after"]}
            | {"before_header": diff["path"], "after_header": diff["path"]}
            for diff in event["diffs"]
        ]
        yield "v2_on_file_diff", [Result(event["host"], task, values | {"diff": differences}, status)]
    if is_item:
        yield f"v2_runner_item_on_{'failed' if status == 'unreachable' else status}", [result]
    else:
        yield f"v2_runner_on_{status}", [result, task.ignore_errors] if status == "failed" else [result]


def stats_of(recap: list[dict[str, Any]], custom: dict[str, Any]) -> Any:
    stats = AggregateStats()
    stats.custom = custom
    for host in recap:
        stats.processed[host["host"]] = 1
        for ours, theirs in COUNTS.items():
            if host[ours]:
                getattr(stats, theirs)[host["host"]] = host[ours]
    return stats
