"""A web server on loopback that serves a folder, counts what it sends, and fails on request."""

import collections
import functools
import http.server
import os
import threading
import time
import urllib.parse


class WebServer(http.server.ThreadingHTTPServer):
    """`faults[name]` is what the next GETs meet.

    A fault is "drop", "stall", "cut", "short", "trickle", a status, or a status and its headers.
    `fault(method, target)` may give one for any request, and `headers` go with every answer.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.faults = collections.defaultdict(list)
        self.fault, self.headers = lambda *_: None, {}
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

    def end_headers(self):
        for header in self.server.headers.items():
            self.send_header(*header)
        super().end_headers()

    def do_HEAD(self):
        if not self._allowed():
            return
        fault = self.server.fault("HEAD", self.path)
        if not self._refused(fault):
            super().do_HEAD()

    def _refused(self, fault):
        if fault == "stall":
            self.rfile.read(1)  # until the client hangs up
        elif isinstance(fault, int):
            self.send_error(fault)
        elif isinstance(fault, tuple):
            self.send_response(fault[0])
            for header in {**fault[1], "Content-Length": 0}.items():
                self.send_header(*header)
            self.end_headers()
        return fault not in (None, "cut", "short", "trickle")

    def do_GET(self):
        server, path = self.server, self.translate_path(self.path)
        if not self._allowed():
            return None
        name = os.path.relpath(path, server.folder)
        with server.lock:
            fault = server.faults[name].pop(0) if server.faults[name] else None
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        fault = fault or server.fault("GET", self.path)
        time.sleep(server.delay)
        with server.lock:
            server.busy -= 1
        if self._refused(fault):
            return None
        if not os.path.isfile(path):
            return super().do_GET()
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
        for _ in part if fault == "trickle" else ():
            self.wfile.write(b"x")  # This raises once the client has hung up.
            time.sleep(0.05)
        return self.wfile.write(part)

    def _allowed(self):
        allowed = self.server.query in ("", urllib.parse.urlsplit(self.path).query)
        if not allowed:
            self.send_error(403)
        return allowed
