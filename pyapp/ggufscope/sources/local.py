"""Files on this machine. They are only ever opened for reading."""

import os
import stat
from pathlib import Path

from ggufscope import limits
from ggufscope.errors import ChangedError, Error, NotFoundError
from ggufscope.sources.base import Folder, Source, in_any_case


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class LocalSource(Source):
    """Opens the file for each read, so that hundreds of shards hold no descriptors and a converter can replace it."""

    def __init__(self, path: Path) -> None:
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            broken = " It is a link to a file that is gone." if path.is_symlink() else ""
            raise NotFoundError(f"There is no file {path}.{broken}") from None
        except OSError as error:
            raise Error(f"Cannot read {path}: {error.strerror}.") from None
        if stat.S_ISDIR(status.st_mode):
            raise NotFoundError(f"{path} is a folder, not a file.")
        if not stat.S_ISREG(status.st_mode):
            raise Error(f"{path} is not a regular file. A model is read out of order, so a pipe will not do.")
        super().__init__(path.name, status.st_size, local=True)
        self.path = path
        self._identity = _identity(status)

    async def _read(self, offset: int, length: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(offset)
                data = file.read(length)
                identity = _identity(os.fstat(file.fileno()))
        except FileNotFoundError:
            raise ChangedError(self.name) from None
        except OSError as error:
            raise Error(f"Cannot read {self.path}: {error.strerror}.") from None
        if identity != self._identity:
            raise ChangedError(self.name)
        self.bytes_read += len(data)
        return data


class LocalFolder(Folder):
    local = True

    def __init__(self, root: Path) -> None:
        # Links stay unresolved: in the Hub's cache, the siblings are beside the link and not beside its blob.
        self.root = root.absolute()
        self.name = self.root.name or str(self.root)

    async def open(self, path: str) -> Source:
        return LocalSource(await self.find(path))

    def place(self, path: str) -> str:
        return os.path.normpath(self.root / path)

    async def find(self, path: str) -> Path:
        if not os.path.lexists(self.root / path):
            path = in_any_case(path, await self.beside(path) or ()) or path
        return self.root / path

    async def leads_elsewhere(self, path: str) -> bool:
        file = await self.find(path)
        return Path(os.path.realpath(file)).parent != Path(os.path.realpath(file.parent))

    async def beside(self, path: str) -> list[str] | None:
        parent = Path(path).parent
        try:
            return sorted((parent / entry.name).as_posix() for entry in (self.root / parent).iterdir())
        except OSError:
            return None

    async def files(self, under: str) -> dict[str, int]:
        found, visited, blobs = {}, set(), set()
        for directory, folders, names in os.walk(self.root / under, followlinks=True):
            if (real := Path(directory).resolve()) in visited:  # reached again through a link
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for path in (Path(directory, name) for name in names if not name.startswith(".")):
                if os.path.isfile(path):  # noqa: PTH113  (unlike Path.is_file, it never raises)
                    found[path] = path.stat().st_size
                    if path.is_symlink() and path.resolve().parent.name == "blobs":
                        blobs.add(path.resolve())
            limits.FOLDER_FILES.check(len(found) + len(visited), self.name)
        # The Hub's cache holds each file twice: as a blob, and as a link to that under its real name.
        named = (path for path in found if path.parent.name != "blobs" or path.resolve() not in blobs)
        return {path.relative_to(self.root).as_posix(): found[path] for path in named}
