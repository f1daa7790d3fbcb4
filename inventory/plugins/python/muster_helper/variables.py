"""A task's variables as plugins expect them: a dictionary of values that are not templated yet."""

import copy
from collections.abc import Iterator, MutableMapping
from typing import Any

from .values import RemoteMap

# The type checker cannot combine `dict` with an abstract class.
PlainDictionary: Any = dict


class Variables(MutableMapping[str, Any], PlainDictionary):
    """Fetches each variable when it is first read. It is a `dict` only for plugins that check for one."""

    def __init__(self, remote: RemoteMap) -> None:
        self.remote = remote
        self.known: dict[str, Any] = {}
        self.deleted: set[str] = set()
        # Python's own code takes a `dict` that holds nothing for an empty one, without asking it.
        PlainDictionary.__setitem__(self, "omit", None)

    def __getitem__(self, name: str) -> Any:
        if name in self.deleted:
            raise KeyError(name)
        if name not in self.known:
            self.known[name] = self.remote.fetch(name, is_written=True)
        return self.known[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.deleted.discard(name)
        self.known[name] = value

    def __delitem__(self, name: str) -> None:
        self.known.pop(name, None)
        self.deleted.add(name)

    def __contains__(self, name: object) -> bool:
        return name not in self.deleted and (name in self.known or name in self.remote)

    def __iter__(self) -> Iterator[str]:
        return (name for name in dict.fromkeys([*self.remote, *self.known]) if name not in self.deleted)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> "Variables":
        twin = Variables(self.remote)
        twin.known = self.known.copy()
        twin.deleted = self.deleted.copy()
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> "Variables":
        twin = self.copy()
        twin.known = copy.deepcopy(self.known, memo)
        return twin

    def __or__(self, other: Any) -> "Variables":
        twin = self.copy()
        twin.update(other)
        return twin

    def __ior__(self, other: Any) -> "Variables":
        self.update(other)
        return self

    def __ror__(self, other: Any) -> Any:
        return {**other, **self}
