"""Files and fetch, as the worker's JavaScript supplies them (web/src/engine/host.ts)."""

import json
import posixpath
from typing import Any, Protocol, TypedDict

from ggufscope.errors import ChangedError
from ggufscope.formats.shard_faults import NotDroppedError
from ggufscope.sources.base import Folder, Source, below, in_any_case
from ggufscope.sources.client import NoAnswerError, Response


class BrowserFile(Protocol):
    size: int
    lastModified: float


class PickedFile(TypedDict):
    path: str
    file: BrowserFile


class Host(Protocol):
    async def read(self, file: BrowserFile, offset: int, length: int) -> Any:
        """An ArrayBuffer, which is short if the file has changed."""

    async def turn(self) -> None:
        """Returns once the worker has taken its waiting messages."""

    def alarm(self, seconds: float) -> None:
        """Sends SIGALRM after this long, even while Python is busy. 0 calls it off."""

    async def fetch(self, method: str, url: str, headers: str, most: int) -> Any: ...

    def render(self, request: str, seconds: int, memory: int) -> Any:
        """A job in another worker, with an `outcome` to await and `abandon()`."""

    def helpers(self) -> int:
        """How many there are, with those that are still starting."""

    def hand_over(self, task: Any, job: int) -> Any:
        """A part of `job` in a helper, like `render`'s. Its outcome is null if none was free, or if it failed."""


class FileSource(Source):
    def __init__(self, host: Host, name: str, file: BrowserFile) -> None:
        super().__init__(name, int(file.size), local=True)
        self._host, self.file = host, file

    async def _read(self, offset: int, length: int) -> bytes:
        data: bytes = (await self._host.read(self.file, offset, length)).to_bytes()
        if len(data) != length:
            raise ChangedError(self.name)
        self.bytes_read += length
        return data


class PickedFolder(Folder):
    """The files that the user handed to the page."""

    local = True

    def __init__(self, host: Host, files: list[PickedFile]) -> None:
        self._host = host
        self._files = {picked["path"]: picked["file"] for picked in files}
        self.name = next(iter(self._files), "The folder").partition("/")[0]

    async def open(self, path: str) -> Source:
        found = path if path in self._files else in_any_case(path, self._files)
        if found is None:
            raise NotDroppedError(
                f"A page sees only the files that it is given: drop {posixpath.basename(path)} with it."
            )
        return FileSource(self._host, posixpath.basename(found), self._files[found])

    async def files(self, under: str) -> dict[str, int]:
        return below({path: int(file.size) for path, file in self._files.items()}, under)


async def fetch(host: Host, method: str, url: str, headers: dict[str, str], most: int) -> Response:
    answer = await host.fetch(method, url, json.dumps(headers), most)
    if answer.failure:
        raise NoAnswerError(url, answer.failure, blocked=answer.blocked)
    body = answer.body.to_bytes() if answer.whole else None
    return Response(answer.status, answer.url, json.loads(answer.headers), body)
