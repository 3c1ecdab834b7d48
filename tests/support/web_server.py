"""A web server on loopback that serves a folder, counts what it sends, and fails on request."""

import collections
import functools
import http.server
import os
import threading
import time
import urllib.parse


class WebServer(http.server.ThreadingHTTPServer):
    """`faults[name]` is what the next GETs meet: "drop", "stall", "cut", "short" or a status."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.faults = collections.defaultdict(list)
        self.sent = collections.Counter()
        self.ranges, self.delay, self.query = True, 0, ""
        self.lock, self.busy, self.busiest = threading.Lock(), 0, 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """A client may hang up at any time."""

    def fetches(self):
        """How many times over each file has been sent."""
        with self.lock:
            return {name: n / (self.folder / name).stat().st_size for name, n in self.sent.items()}


class _Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        if self._allowed():
            super().do_HEAD()

    def do_GET(self):
        server, path = self.server, self.translate_path(self.path)
        if not self._allowed():
            return None
        name = os.path.relpath(path, server.folder)
        with server.lock:
            fault = server.faults[name].pop(0) if server.faults[name] else None
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        time.sleep(server.delay)
        with server.lock:
            server.busy -= 1
        if fault == "stall":
            return self.rfile.read(1)  # until the client hangs up
        if fault == "drop":
            return None
        if not os.path.isfile(path):
            return super().do_GET()
        if isinstance(fault, int):
            return self.send_error(fault)
        wanted = server.ranges and self.headers["Range"]
        with open(path, "rb") as file:
            first, last = map(int, wanted[6:].split("-")) if wanted else (0, -2)
            file.seek(first)
            data = file.read(last + 1 - first)
        part = data[: len(data) // 2] if fault else data
        with server.lock:
            server.sent[name] += len(part)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", len(part if fault == "short" else data))
        self.end_headers()
        return self.wfile.write(part)

    def _allowed(self):
        allowed = self.server.query in ("", urllib.parse.urlsplit(self.path).query)
        if not allowed:
            self.send_error(403)
        return allowed
