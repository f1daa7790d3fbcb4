"""The socket to muster. A message is one line of JSON, and the two sides take turns."""

import json
import socket
import sys
import threading
from typing import IO, Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError, AnsibleUndefinedVariable

_stream: IO[bytes]
# A plugin may have threads of its own.
turn = threading.RLock()


class Refused(BaseException):
    """muster ends the call. A plugin that catches every `Exception` must not go on."""


def connect(peer: socket.socket) -> None:
    global _stream
    _stream = peer.makefile("rwb")  # type: ignore[assignment]


def send(message: dict[str, Any]) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    _stream.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
    _stream.flush()


def receive() -> Any:
    """Returns `None` once muster has closed the socket."""
    line = _stream.readline()
    return json.loads(line) if line else None


def request(name: str, arguments: Any) -> Any:
    """Asks muster for something during a call. The arguments and the result are in their encoded form."""
    with turn:
        send({"request": name, "arguments": arguments})
        reply = receive()
    match reply:
        case {"result": result}:
            return result
        case {"error": message, "kind": "undefined"}:
            raise AnsibleUndefinedVariable(message)
        case {"error": message, "kind": "unreachable"}:
            raise AnsibleConnectionFailure(message)
        case {"error": message, "kind": "failed"}:
            raise AnsibleError(message)
    raise Refused
