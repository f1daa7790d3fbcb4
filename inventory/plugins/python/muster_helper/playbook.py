"""Ansible's own objects for a task, filled in from what muster knows."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ansible.playbook.task import Task
from ansible.playbook.task_include import TaskInclude


class Described:
    """Answers what a task would ask of its block, role and play, which exist only in muster."""

    place = ""
    search_path: list[str] = []
    role: Any = None
    name: str
    action: str

    def get_name(self, include_role_fqcn: bool = True) -> str:
        return self.name or self.action

    def get_path(self) -> str:
        return self.place

    def get_search_path(self) -> list[str]:
        return list(self.search_path)

    def copy(self, *_: object, **__: object) -> Any:
        twin: Any = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin.args = dict(twin.args)
        return twin


class DescribedTask(Described, Task):
    pass


class DescribedInclude(Described, TaskInclude):
    pass


def task_of(place: str, role_path: str | None = None, **keywords: Any) -> Any:
    is_include = keywords["action"].rpartition(".")[2] in ("include_tasks", "include_role")
    task = DescribedInclude() if is_include else DescribedTask()
    task.place = place
    # With this flag a task reads its own keywords, and asks no parent for them.
    task._squashed = True
    if role_path:
        name = Path(role_path).name
        task._role = SimpleNamespace(_role_path=role_path, _role_name=name, get_name=lambda *_, **__: name)
    for keyword, value in keywords.items():
        setattr(task, keyword, value)
    return task
