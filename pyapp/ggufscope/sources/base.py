"""The two things that readers see: a Source of bytes, and the Folder that holds its siblings."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from ggufscope.errors import ChangedError, Error

# Enough to recognise a file and for the header of most shards; little enough to ask of a thousand of them.
FIRST_READ = 32 * 1024
GGUF_START = 3 * 2**20  # holds the header of a model with a small vocabulary


class Source(ABC):
    """One file, as it was when it was opened."""

    def __init__(self, name: str, size: int, *, local: bool) -> None:
        self.name = name
        self.size = size
        self.local = local
        self.bytes_read = 0

    async def read(self, offset: int, length: int) -> bytes:
        """Exactly these bytes, or an Error."""
        if length == 0:
            return b""
        if offset + length > self.size:
            raise Error(f"{self.name} ends at byte {self.size:,}, before the data at byte {offset + length - 1:,}.")
        data = await self._read(offset, length)
        if len(data) != length:
            raise ChangedError(self.name)
        return data

    async def read_once(self, offset: int, length: int) -> bytes:
        """The same for bytes that will not be wanted again, and should not fill a cache."""
        return await self.read(offset, length)

    async def head(self) -> bytes:
        return await self.read(0, min(self.size, FIRST_READ))

    async def verify(self) -> None:
        """Raise ChangedError if a local file is no longer the one that was opened."""
        if self.local:
            counted = len(await self.read(0, min(self.size, 1)))
            self.bytes_read -= counted

    def cost(self, offset: int, length: int) -> int:
        """How many bytes reading this range would download."""
        return 0

    def close(self) -> None:  # noqa: B027  (most sources hold nothing)
        """Let go of anything cached."""

    @abstractmethod
    async def _read(self, offset: int, length: int) -> bytes:
        """Read, and add what was really transferred to `bytes_read`."""


class Folder(ABC):
    """Files by relative path, with `/` between the parts."""

    name: str
    local: bool

    @abstractmethod
    async def open(self, path: str) -> Source:
        """Raises NotFoundError if there is no such file."""

    @abstractmethod
    async def files(self, under: str) -> dict[str, int]:
        """Path and size of every file below `under`, where "" is the top."""

    async def beside(self, path: str) -> list[str] | None:
        """The files in the same directory as `path`, or None if they cannot be listed."""
        parent = posixpath.dirname(path)
        return [other for other in await self.files(parent) if posixpath.dirname(other) == parent]

    async def leads_elsewhere(self, path: str) -> bool:
        """Whether it is a symbolic link to something outside its own directory."""
        return False

    def link(self, path: str) -> str | None:
        """A link that opens this file again, if there is one."""
        return None

    def place(self, path: str) -> str:
        """What tells this file from those of any other folder."""
        return self.link(path) or path


@dataclass(frozen=True)
class Location:
    """What a user pointed at: one file, or a folder with an optional quant to pick from it."""

    folder: Folder
    path: str
    is_folder: bool = False
    quant: str | None = None


def below(files: dict[str, int], under: str) -> dict[str, int]:
    prefix = f"{under}/" if under else ""
    return {path: size for path, size in files.items() if path.startswith(prefix)}


def in_any_case(path: str, paths: Iterable[str]) -> str | None:
    """The one of `paths` that is `path` but for letter case."""
    return next((other for other in paths if other.casefold() == path.casefold()), None)
