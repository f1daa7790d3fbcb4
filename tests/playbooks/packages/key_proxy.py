"""An HTTP proxy on port 8000 that answers every request with the lab's public key, as a key server would."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(Path("/etc/apt/trusted.gpg.d/muster-lab.asc").read_bytes())


HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
