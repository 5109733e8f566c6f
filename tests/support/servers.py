"""Loopback web servers: a plain static host, and a stand-in for the Hub with its CDN on another origin."""

import contextlib
import hashlib
import json
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_standInToken123"  # any other has expired
_used_ports = set()  # the page that tests share caches bytes by their address


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        while self.server_port in _used_ports:
            self.server_close()
            super().__init__(("127.0.0.1", 0), handler)
        _used_ports.add(self.server_port)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients abandon answers on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class StaticFiles(SimpleHTTPRequestHandler):
    """`python -m http.server`: no ranges, no CORS, no special headers."""

    def log_message(self, *_):
        pass


def static_server(folder):
    return Server(partial(StaticFiles, directory=folder))


@dataclass
class Seen:
    host: str  # "hub" or "cdn"
    method: str
    path: str
    headers: dict
    span: range | None = None  # of the file, where bytes of one were sent
    time: float = field(default_factory=time.monotonic)


class Hub:
    """Behaves as the Hub does towards a browser. The CDN also serves any repo file at /plain/REPO/PATH.

    `faults[name] = n` makes the next n CDN reads fail so: "403", "429", "503", "drop", "cut", "short", "ignore-range".
    """

    def __init__(self):
        self.repos = {}  # name: {path: local file}
        self.hashes = {}  # path: the SHA-256 to list for it
        self.cards = {}  # name: the front matter of its README
        self.gated = set()
        self.private = set()
        self.revisions = {"main": COMMIT, "refs/pr/3": COMMIT}
        self.pushed = {}  # the files of a branch that has moved on since its commit was given
        self.faults = Counter()
        self.hub_faults = Counter()  # "429" or "503", on the Hub itself
        self.page_size = 1000
        self.lists_commits = True  # some mirrors list only branches
        self.delay = 0  # seconds before each read of the CDN
        self.own_delay = 0  # before each other answer
        self.signature = 0  # raising it expires every CDN address
        self.bind_to_range = False  # a signed address works only for the Range that it was asked with
        self.cors = True  # on the CDN
        self.expose = True  # whether a page may read the CDN's Content-Range and ETag
        self.seen = []
        self.most_at_once = self._at_once = 0
        self._lock = threading.Lock()
        self._servers = contextlib.ExitStack()
        self.url, self.cdn = (
            self._servers.enter_context(Server(partial(_Handler, self, host))).url for host in ("hub", "cdn")
        )

    def close(self):
        self._servers.close()

    def add(self, repo, *files, **named):
        self.repos.setdefault(repo, {}).update({file.name: file for file in files} | named)

    def bytes_sent(self):
        return sum(len(request.span or ()) for request in self.seen)

    def take(self, faults):
        with self._lock:
            name = next(iter(+faults), None)
            faults[name] -= 1
            return name

    @contextlib.contextmanager
    def busy(self):
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.delay)
        with self._lock:
            self._at_once -= 1
        yield


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, hub, host, *arguments):
        self.hub, self.host = hub, host
        super().__init__(*arguments)

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=(), cors=True, length=None):
        time.sleep(0 if self.host == "cdn" and self.command == "GET" else self.hub.own_delay)
        self.send_response(status)
        headers = {"Content-Length": len(body) if length is None else length, **dict(headers)}
        if cors and (self.host == "hub" or self.hub.cors):
            headers["Access-Control-Allow-Origin"] = "*"
            if self.host == "hub" or self.hub.expose:
                headers["Access-Control-Expose-Headers"] = "Link, X-Error-Code, Content-Range, ETag"
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_OPTIONS(self):
        self.hub.seen.append(Seen(self.host, self.command, self.path, dict(self.headers)))
        self.answer(204, headers={"Access-Control-Allow-Headers": "authorization, range"})

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        self.record = Seen(self.host, self.command, self.path, dict(self.headers))
        self.hub.seen.append(self.record)
        url = urlsplit(self.path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        with self.hub.busy():
            (self.on_hub if self.host == "hub" else self.on_cdn)(url.path, query)

    def on_hub(self, path, query):
        if fault := self.hub.take(self.hub.hub_faults):
            return self.answer(int(fault))
        api = re.fullmatch(r"/api/(?:models/|(?=datasets|spaces))(.+?)/(revision|tree)/([^/]+)", path)
        file = re.fullmatch(r"/(.+?)/(resolve|small)/([^/]+)/(.+)", path)
        if bucket := re.fullmatch(r"/buckets/([^/]+/[^/]+)/resolve/(.+)", path):
            return self.answer(302, headers={"Location": f"{self.hub.cdn}/plain/{bucket[1]}/{bucket[2]}"})
        if re.fullmatch(r"/api/models/.+/refs", path):
            branches = [{"name": "main", "targetCommit": self.hub.revisions["main"]}]
            return self.answer(200, json.dumps({"branches": branches}).encode())
        if not (api or file):
            return self.answer(404)
        repo, verb, revision = (api or file).group(1, 2, 3)
        allowed = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        expired = "Authorization" in self.headers and not allowed
        if expired or repo not in self.hub.repos or (repo in self.hub.private and not allowed):
            return self.answer(401)
        commit = self.hub.revisions.get(unquote(revision), revision)
        if commit not in self.hub.revisions.values():
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if verb == "revision":
            siblings = [{"rfilename": name} for name in self.hub.repos[repo]]
            info = {"id": repo, "sha": commit, "cardData": self.hub.cards.get(repo), "siblings": siblings}
            return self.answer(200, json.dumps(info).encode())
        if verb == "tree" and revision == commit and not self.hub.lists_commits:
            return self.answer(404)
        if verb == "tree":
            files = self.hub.repos[repo] if revision == commit else self.hub.pushed or self.hub.repos[repo]
            return self.list_files(files, path, int(query.get("cursor", 0)))
        if repo in self.hub.gated and not allowed:
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        local = self.hub.repos[repo].get(unquote(file[4]))
        if local is None:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        about = {"X-Repo-Commit": commit}
        if digest := self.hub.hashes.get(unquote(file[4])):
            about |= {"X-Linked-ETag": f'"{digest}"', "X-Linked-Size": local.stat().st_size}
        if verb == "small":
            return self.answer(200, local.read_bytes(), about)
        if local.suffix == ".json":
            return self.answer(307, headers={"Location": path.replace("/resolve/", "/small/")})
        signed = f"signature={self.hub.signature}&range={quote(self.headers.get('Range', 'none'))}"
        return self.answer(302, headers={"Location": f"{self.hub.cdn}/signed/{repo}/{file[4]}?{signed}"} | about)

    def list_files(self, files, path, cursor):
        end = cursor + self.hub.page_size
        entries = [{"type": "file", "path": name, "size": file.stat().st_size} for name, file in files.items()]
        for entry in entries:
            entry["oid"] = hashlib.sha1(repr((files[entry["path"]], entry["size"])).encode()).hexdigest()
            if entry["path"] in self.hub.hashes:
                entry["lfs"] = {"oid": self.hub.hashes[entry["path"]], "size": entry["size"], "pointerSize": 130}
        entries.insert(0, {"type": "directory", "path": "docs", "size": 0, "oid": COMMIT})
        link = f'<{self.hub.url}{path}?recursive=true&cursor={end}>; rel="next"'
        self.answer(200, json.dumps(entries[cursor:end]).encode(), {"Link": link} if end < len(entries) else {})

    def on_cdn(self, path, query):
        _, kind, rest = unquote(path).split("/", 2)
        local = {f"{repo}/{name}": file for repo, files in self.hub.repos.items() for name, file in files.items()}.get(
            rest
        )
        if local is None:
            return self.answer(404, cors=False)
        if kind == "signed":
            wrong_range = self.hub.bind_to_range and query["range"] != self.headers.get("Range", "none")
            if wrong_range or query["signature"] != str(self.hub.signature):
                return self.answer(403, cors=False)
        return self.send_file(local, self.hub.take(self.hub.faults) if self.command == "GET" else None)

    def send_file(self, local, fault):
        status = local.stat()
        size, headers = status.st_size, {"ETag": f'"{status.st_mtime_ns}"'}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return None
        if fault in ("403", "429", "503"):
            return self.answer(int(fault))
        if self.command == "HEAD":
            return self.answer(200, headers=headers, length=size)
        ranged = asked and fault != "ignore-range"
        span = range(int(asked[1]), min(int(asked[2]) + 1, size)) if ranged else range(size)
        if ranged and not span:
            return self.answer(416)
        if ranged:
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{size}"
        self.record.span = span[: len(span) // 2] if fault in ("short", "cut") else span
        with local.open("rb") as file:
            file.seek(span.start)
            body = file.read(len(self.record.span))
        return self.answer(206 if ranged else 200, body, headers, length=len(span) if fault == "cut" else None)
