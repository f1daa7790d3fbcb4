"""Prints a loopback port, then answers each request with a description of it until /stop, or for five minutes."""
import gzip
import json
import os
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

SHOWN = ["Accept", "Accept-Encoding", "Authorization", "Cache-Control", "Content-Length", "Content-Type", "Cookie", "Empty"]


class Handler(BaseHTTPRequestHandler):
    def answer(self) -> None:
        """The query gives the reply's status and headers."""
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = {name: self.headers[name] for name in SHOWN if name in self.headers}
        seen |= {"method": self.command, "body": sent, "proxied": str(self.path.startswith("http:"))}
        headers = dict(parse_qsl(urlsplit(self.path).query))
        body = headers.pop("text", "").encode("koi8-r") or json.dumps(seen).encode()
        if headers.get("Content-Encoding") == "gzip":
            body = gzip.compress(body, mtime=0)
        self.send_response(int(headers.pop("status", 200)))
        for name, value in ({"Content-Type": "application/json", "Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/stop":
            os._exit(0)

    do_GET = do_POST = do_PUT = do_DELETE = answer


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
if os.fork() == 0:
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    signal.alarm(300)
    server.serve_forever()
