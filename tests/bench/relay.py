"""A ProxyCommand that delays each direction: relay.py HOST PORT MILLISECONDS [FILE].

FILE counts round trips: it gets a byte each time that the host sends data after the caller has sent some.
"""

import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable


def forward_with_delay(read: Callable[[], bytes], write: Callable[[bytes], None], delay: float) -> None:
    pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()

    def deliver() -> None:
        while True:
            due, piece = pieces.get()
            time.sleep(max(0.0, due - time.monotonic()))
            if not piece:
                os._exit(0)
            write(piece)

    threading.Thread(target=deliver).start()
    while piece := read():
        pieces.put((time.monotonic() + delay, piece))
    pieces.put((time.monotonic() + delay, b""))


def main() -> None:
    link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    delay = int(sys.argv[3]) / 1000
    round_trip_log = os.open([*sys.argv[4:], os.devnull][0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    caller_has_sent = threading.Event()

    def to_host(piece: bytes) -> None:
        caller_has_sent.set()
        link.sendall(piece)

    def from_host() -> bytes:
        piece = link.recv(1 << 16)
        if caller_has_sent.is_set():
            caller_has_sent.clear()
            os.write(round_trip_log, b".")
        return piece

    def to_caller(piece: bytes) -> None:
        sys.stdout.buffer.write(piece)
        sys.stdout.buffer.flush()

    threading.Thread(target=forward_with_delay, args=(from_host, to_caller, delay)).start()
    forward_with_delay(lambda: os.read(0, 1 << 16), to_host, delay)


main()
