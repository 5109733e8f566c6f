"""A file on any web server that honours Range requests."""

import json
import posixpath
import re
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from ggufscope.errors import ChangedError, Error, NotFoundError, RefusedError
from ggufscope.sources.base import FIRST_READ, GGUF_START, Folder, Location, Source
from ggufscope.sources.client import Client, NoAnswerError, Response, host_of

LOCAL_HEADER = "x-ggufscope-local"  # how `ggufscope serve` says that its files are on this machine
SERVED_PATH = "/models"  # where it puts them
SMALL_FILE = 16 * 2**20  # the most that is taken whole from a server that ignores Range
_TRIES_FOR_A_WHOLE_BODY = 3


def _content_range(response: Response) -> tuple[int | None, int | None]:
    """(first byte, size of the file), as far as the header is there and readable."""
    match = re.fullmatch(r"bytes (\d{1,20})-\d+/(?:(\d{1,20})|\*)", response.headers.get("content-range", "").strip())
    return (int(match[1]), int(match[2]) if match[2] else None) if match else (None, None)


def holds_gguf_metadata(name: str) -> bool:
    """By its name. Later shards have a header of a few kilobytes."""
    return bool(re.search(r"(?i)\.gguf$", name)) and not re.search(r"-(?!0*1-)\d{5,6}-of-\d{5,6}\.", name)


class HttpSource(Source):
    def __init__(self, client: Client, url: str, name: str, *, ranged: bool = True) -> None:
        """Unless `ranged`, a small file is asked for whole."""
        super().__init__(name, 0, local=False)
        self._ranged = ranged
        self._client = client
        self._url = url
        self._file: object = object()  # its name in the cache
        self._version: dict[str, str] = {}

    async def start(self) -> Self:
        """Learn the size from the first range, which every reader wants anyway."""
        is_served = f"{SERVED_PATH}/" in self._url and host_of(self._url).startswith(("127.0.0.1:", "localhost:"))
        wanted = GGUF_START if holds_gguf_metadata(self.name) and not is_served else FIRST_READ  # nothing keeps it then
        response = await self._get_start(wanted)
        if response.body is None and not self._ranged:
            self._ranged = True
            response = await self._get(0, wanted)
        if response.status != 416:  # the answer for an empty file
            body = self._body(response)
            self.local = LOCAL_HEADER in response.headers
            self.size = len(body) if response.status == 200 else await self._size(response)
            self._version = self._version_of(response)
            self.bytes_read += len(body)
            if len(body) >= min(self.size, wanted) and not self.local:
                self._client.cache.put(self._file, 0, body)
        return self

    def cost(self, offset: int, length: int) -> int:
        return 0 if self.local else self._client.cache.absent(self._file, offset, length)

    def close(self) -> None:
        self._client.cache.forget(self._file)

    async def read_once(self, offset: int, length: int) -> bytes:
        return await (self._fetch(offset, offset + length) if self.cost(offset, length) else self.read(offset, length))

    async def _read(self, offset: int, length: int) -> bytes:
        if self.local:
            return await self._fetch(offset, offset + length)
        return await self._client.cache.read(self._file, offset, length, self._fetch)

    async def _fetch(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        for _ in range(_TRIES_FOR_A_WHOLE_BODY):
            response = await self._get(start, end)
            if response.status in (404, 416):
                raise ChangedError(self.name)
            body = self._body(response)
            self.bytes_read += len(body)
            first, size = _content_range(response)
            changed = any(self._version.get(name, value) != value for name, value in self._version_of(response).items())
            if changed or size not in (None, self.size):
                raise ChangedError(self.name)
            if response.status == 200 and len(body) == self.size:
                self._client.cache.put(self._file, 0, body)
                return body[start:end]
            if response.status == 206 and len(body) == end - start and first in (None, start):
                return body
        raise Error(
            f"{host_of(response.url)} keeps sending the wrong part of {self.name}: "
            f"{len(body):,} bytes for a request of {end - start:,} at byte {start:,}."
        )

    async def _get_start(self, length: int) -> Response:
        return await self._get(0, length)

    async def _get(self, start: int, end: int) -> Response:
        span = (start, end) if self._ranged else None
        return await self._client.request("GET", self._url, span=span, most=max(end - start, SMALL_FILE))

    async def _size(self, first: Response) -> int:
        if (size := _content_range(first)[1]) is not None:
            return size
        response = await self._client.request("HEAD", self._url)
        length = response.headers.get("content-length", "")
        if response.status != 200 or not length.isdecimal():
            raise Error(
                f"{host_of(self._url)} does not tell the size of {self.name}. It must answer HEAD requests, "
                "or expose Content-Range through CORS (Access-Control-Expose-Headers)."
            )
        return int(length)

    def _version_of(self, response: Response) -> dict[str, str]:
        return {name: response.headers[name] for name in ("etag", "last-modified") if name in response.headers}

    def _body(self, response: Response) -> bytes:
        if response.status not in (200, 206):
            raise self._refusal(response)
        if response.body is None:
            raise Error(
                f"{host_of(response.url)} does not support range requests: it answered with the whole of "
                f"{self.name}. Download the file and open it from disk."
            )
        return response.body

    def _refusal(self, response: Response) -> Error:
        host = host_of(self._url)
        if response.status in (404, 410):
            return NotFoundError(f"{host} has no file {self.name} at that address (HTTP {response.status}).")
        if response.status in (401, 403):
            return RefusedError(f"{host} refuses access to {self.name} (HTTP {response.status}).")
        return Error(f"{host} answered HTTP {response.status} for {self.name}.")


class UrlFolder(Folder):
    """The directory of a URL. Only `ggufscope serve` lists one; elsewhere, siblings are asked for by name."""

    local = False

    def __init__(self, client: Client, url: str, shown_as: str, *, whole_if_small: bool) -> None:
        self._client = client
        self._ranged = not whole_if_small
        self._parts = urlsplit(url)._replace(fragment="")
        self._shown_as = urlsplit(shown_as)._replace(fragment="")
        self.name = host_of(url)
        self.entry = unquote(posixpath.basename(self._parts.path))

    def _address(self, path: str, *, shown: bool = False) -> str:
        parts = self._shown_as if shown else self._parts
        if path == self.entry:  # keep the spelling, which a signature may cover
            return parts.geturl()
        return parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(path)}").geturl()

    def link(self, path: str) -> str:
        return self._address(path, shown=True)

    async def open(self, path: str) -> Source:
        name = posixpath.basename(path) or self.name
        try:
            return await HttpSource(self._client, self._address(path), name, ranged=self._ranged).start()
        except NoAnswerError as error:
            if error.blocked and path != self.entry:  # many servers send no CORS header with a 404
                raise NotFoundError(str(error)) from None
            raise

    async def beside(self, path: str) -> None:
        return None

    async def files(self, under: str) -> dict[str, int]:
        response = await self._client.request("GET", self._address(""), most=SMALL_FILE)
        if response.status != 200 or LOCAL_HEADER not in response.headers or response.body is None:
            raise Error(
                f"That address on {self.name} is a page or a folder, not a model file. Link to the file itself."
            )
        listing = json.loads(response.body)
        self.name = listing["name"]
        return dict(listing["files"])


def locate_url(client: Client, url: str, shown_as: str, *, whole_if_small: bool = False) -> Location:
    folder = UrlFolder(client, url, shown_as, whole_if_small=whole_if_small)
    return Location(folder, folder.entry, is_folder=not folder.entry and not urlsplit(url).query)
