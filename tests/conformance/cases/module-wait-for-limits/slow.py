"""Prints a loopback port, and greets its first caller after two seconds."""
import os
import signal
import socket
import time

server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
if os.fork() == 0:
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    signal.alarm(60)
    caller, _ = server.accept()
    time.sleep(2)
    caller.sendall(b"ready\n")
