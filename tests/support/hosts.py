"""Stand-ins for static hosts: one whose release can be swapped or taken down, and the Hub's API for a Space."""

import contextlib
import gzip
import json
import re
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.servers import Server, StaticFiles

LARGE_BYTES = 200_000


class Host(contextlib.ExitStack):
    """Serves `site` under /owner/repo/. As a Space does, it redirects large and binary files to another origin."""

    def __init__(self, site):
        super().__init__()
        self.site, self.is_down = site, False
        self.cdn, address = (self.enter_context(Server(partial(_Files, self, is_cdn))).url for is_cdn in (True, False))
        self.url = f"{address}/owner/repo/"


class _Files(StaticFiles):
    def __init__(self, host, is_cdn, *arguments):
        self.host, self.is_cdn = host, is_cdn
        super().__init__(*arguments, directory=host.site)

    def translate_path(self, path):
        return super().translate_path(path.removeprefix("/owner/repo"))

    def end_headers(self):
        self.send_header("Cache-Control", "no-store")  # so that only the service worker can keep anything
        if self.is_cdn:
            self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def do_GET(self):
        file = Path(self.translate_path(self.path))
        is_large = file.is_file() and (file.stat().st_size > LARGE_BYTES or file.suffix == ".woff2")
        if self.host.is_down:
            self.connection.close()
        elif "Range" in self.headers:
            self.send_range_of_gzip(file)
        elif is_large and not self.is_cdn and file.name not in ("app.js", "editor.js"):  # text of this size stays
            self.send_response(302)
            self.send_header("Location", self.host.cdn + self.path)
            self.end_headers()
        else:
            super().do_GET()

    def send_range_of_gzip(self, file):
        """As GitHub Pages may."""
        whole = gzip.compress(file.read_bytes())
        start, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        body = whole[start : last + 1]
        self.send_response(206)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(whole)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class SpaceApi(BaseHTTPRequestHandler):
    """Enough of the Hub to make a Space and commit to it. The server's `files` are the Space's, by path."""

    def log_message(self, *_):
        pass

    def answer(self, value):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body := json.dumps(value).encode())))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        listed = [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in self.server.files]
        self.answer(listed if "/tree/" in self.path else {"id": "o/r", "sha": "1" * 40})

    def do_POST(self):
        body, path = self.rfile.read(int(self.headers["Content-Length"])), urlsplit(self.path).path
        if "/preupload/" in path:
            files = json.loads(body)["files"]
            return self.answer(
                {"files": [{"path": f["path"], "uploadMode": "regular", "shouldIgnore": False} for f in files]}
            )
        if "/commit/" in path:
            self.server.commits += 1
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    self.server.files[line["value"]["path"]] = line["value"]["content"]
                elif line["key"] == "deletedFile":
                    del self.server.files[line["value"]["path"]]
            return self.answer({"commitUrl": f"{self.server.url}/spaces/o/r/commit/1", "commitOid": "1"})
        if path.endswith("/create"):
            self.server.created = json.loads(body)
        return self.answer({"url": f"{self.server.url}/spaces/o/r"})
