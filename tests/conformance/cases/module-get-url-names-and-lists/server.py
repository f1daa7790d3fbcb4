"""Prints a loopback port, then serves in the background until /stop, or for a minute."""
import hashlib
import os
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer

TOOL = b"the tool\n"
SUMS = f"SHA256 (other) = {'0' * 64}\nSHA256 (tool) = {hashlib.sha256(TOOL).hexdigest()}\n"
BODIES = {"/tool": TOOL, "/sums": SUMS.encode(), "/stop": b""}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = BODIES.get(self.path, b"")
        self.send_response(200 if self.path in BODIES else 404)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Disposition", 'inline; filename="suggested"')
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/stop":
            os._exit(0)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
if os.fork() == 0:
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    signal.alarm(60)
    server.serve_forever()
