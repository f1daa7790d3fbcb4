"""Values on their way to and from muster. `inventory/plugins/src/wire.rs` describes the encoding."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ansible.vars.hostvars import HostVars
from jinja2 import Undefined

from . import channel, releases

# muster keeps a byte that is not UTF-8 as a private-use character, and Python as a lone surrogate.
_TO_PYTHON = {0x10FF00 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}
_TO_MUSTER = dict.fromkeys(range(0xD800, 0xE000), 0xFFFD) | {ours: theirs for theirs, ours in _TO_PYTHON.items()}

# The text that is the value of `omit` in muster.
omit = ""
# The undefined values that muster sent in this call, by id, each with its handle.
undefined_values: dict[int, tuple[Any, int]] = {}
# The entries of each `RemoteMap` that a plugin has read or set in this call, by handle. Plugins edit them in place.
held_entries: defaultdict[int, dict[object, Any]] = defaultdict(dict)


def ask(request: str, /, **arguments: Any) -> Any:
    return decode(channel.request(request, encode(arguments)))


def decode(data: Any, is_written: bool = False) -> Any:
    if type(data) is str:
        if releases.HAS_TAGS and data == omit:
            return releases.OMIT
        return releases.trusted(_text(data), is_written)
    if type(data) is list:
        items = [decode(item, is_written) for item in data]
        return releases.written_list(items) if is_written else items
    if type(data) is not dict:
        return data
    [(tag, content)] = data.items()
    match tag:
        case "map":
            keys = (_text(key) if type(key) is str else decode(key) for key in content[::2])
            entries = {key: decode(value, is_written) for key, value in zip(keys, content[1::2])}
            return releases.written_map(entries) if is_written else entries
        case "unsafe":
            return releases.untrusted(_text(content))
        case "tuple":
            return tuple(decode(item, is_written) for item in content)
        case "integer":
            return int(content)
        case "float":
            return float(content)
        case "time":
            return _time(content)
        case "duration":
            return datetime.timedelta(microseconds=content)
        case "vault":
            return releases.encrypted(content)
        case "lazy":
            return RemoteMap(content)
    handle, reason, name = content
    value = releases.undefined(reason, name)
    undefined_values[id(value)] = (value, handle)
    return value


def _text(text: str) -> str:
    return text if text.isascii() else text.translate(_TO_PYTHON)


def _time(text: str) -> Any:
    try:
        return (datetime.datetime if ":" in text else datetime.date).fromisoformat(text)
    except ValueError:
        return text


def encode(value: Any) -> Any:
    if value is None or value is True or value is False:
        return value
    # An undefined value fails on nearly any use, so only its type is looked at.
    if issubclass(type(value), Undefined):
        _, handle = undefined_values.get(id(value), (None, None))
        return {"undefined": [handle, str(value._undefined_message), None]}
    if isinstance(value, Encoded):
        return value.data
    if isinstance(value, str | bytes):
        text = str.__str__(value) if isinstance(value, str) else bytes.decode(value, errors="surrogateescape")
        text = text if text.isascii() else str.translate(text, _TO_MUSTER)
        is_untrusted = releases.is_untrusted(value) if isinstance(value, str) else "{" in text
        return {"unsafe": text} if is_untrusted else text
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**63 else {"integer": str(int(value))}
    if isinstance(value, float):
        return {"float": repr(float(value))}
    if isinstance(value, RemoteMap):
        return {"lazy": value.handle}
    if isinstance(value, Mapping):
        return {"map": [encode(part) for entry in value.items() for part in entry]}
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, datetime.date):
        return {"time": str(value)}
    if isinstance(value, datetime.timedelta):
        return {"duration": value // datetime.timedelta(microseconds=1)}
    if value is releases.OMIT:
        return omit
    if ciphertext := releases.ciphertext_of(value):
        return {"vault": ciphertext}
    # An object with its own text, such as a network, is that text, even if it can be iterated.
    if isinstance(value, Iterable) and type(value).__str__ is object.__str__:
        return [encode(item) for item in value]
    return encode(str(value))


class Encoded:
    """A value that is encoded at once, because its lazy parts can be read only while their template runs."""

    def __init__(self, value: Any) -> None:
        self.data = encode(value)


class RemoteMap(HostVars):
    """A dictionary that stays in muster, such as `hostvars`. Ansible templates nothing inside a `HostVars`."""

    def __init__(self, handle: int) -> None:
        self.handle = handle

    def fetch(self, name: object, is_written: bool) -> Any:
        found = channel.request("entry", [self.handle, encode(name)])
        if not found:
            raise KeyError(name)
        return decode(found[0], is_written)

    def __getitem__(self, name: object) -> Any:
        held = held_entries[self.handle]
        if name not in held:
            held[name] = self.fetch(name, is_written=False)
        return held[name]

    def __setitem__(self, name: object, value: Any) -> None:
        held_entries[self.handle][name] = value

    def get(self, name: object, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    raw_get = get

    def __contains__(self, name: object) -> bool:
        return name in held_entries[self.handle] or bool(channel.request("contains", [self.handle, encode(name)]))

    def __iter__(self) -> Iterator[str]:
        return iter(channel.request("keys", [self.handle]))

    def __len__(self) -> int:
        return len(channel.request("keys", [self.handle]))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return repr(dict(self))

    def __deepcopy__(self, _: object) -> "RemoteMap":
        return self
