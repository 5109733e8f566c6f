"""Writing an edited model to disk. It appears only when it is whole, and takes the place of nothing."""

import asyncio
import ctypes
import os
import posixpath
import shutil
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from io import FileIO
from pathlib import Path

from ggufscope import jobs
from ggufscope.api.several import Member
from ggufscope.edit.result import copy_name, file_names, own_name
from ggufscope.errors import ChangedError, Error
from ggufscope.model import Model
from ggufscope.native.scratch import Scratch
from ggufscope.sources.local import LocalSource
from ggufscope.sources.spliced import Span, Spliced
from ggufscope.text import size_text

_CHUNK = 2 * 2**20
_KEEP_SIZE = 1  # FALLOC_FL_KEEP_SIZE
_DOWNLOADED = 8 * 2**20
_SECONDS_BETWEEN_LOOKS = 0.1


def _write_all(out: FileIO, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[out.write(view) :]


def _reserve(out: FileIO, size: int) -> None:
    """It nearly halves the time on ext4. os.posix_fallocate would write every block where the file system cannot."""
    if sys.platform == "linux":
        ctypes.CDLL(None).fallocate(out.fileno(), _KEEP_SIZE, ctypes.c_int64(0), ctypes.c_int64(size))


def _copy(file: Spliced, out: FileIO, stop: threading.Event) -> None:
    buffer = memoryview(bytearray(_CHUNK))
    for piece in file.pieces:
        if not isinstance(piece, Span):
            _write_all(out, piece)
            continue
        assert isinstance(piece.source, LocalSource)
        with FileIO(piece.source.path) as source:
            end = source.seek(piece.offset) + piece.length
            while (left := end - source.tell()) and not stop.is_set():
                # Writes that end on a boundary of the new file fill whole pages, which is much quicker.
                if not (count := source.readinto(buffer[: min(left, _CHUNK - out.tell() % _CHUNK)])):
                    raise ChangedError(piece.source.name)
                _write_all(out, buffer[:count])


async def _copy_aside(file: Spliced, out: FileIO, report: Callable[[], Awaitable[None]]) -> None:
    """On a thread, so that the result is checked meanwhile."""
    stop = threading.Event()
    copying = asyncio.get_running_loop().run_in_executor(None, _copy, file, out, stop)
    try:
        while not (await asyncio.wait([copying], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            await report()
    finally:
        stop.set()
        await copying


async def _download(file: Spliced, out: FileIO, report: Callable[[], Awaitable[None]]) -> None:
    reads = (file.read_once(at, min(_DOWNLOADED, file.size - at)) for at in range(0, file.size, _DOWNLOADED))
    async with aclosing(jobs.in_order(reads, at_once=3)) as chunks:
        async for chunk in chunks:
            _write_all(out, chunk)
            await report()


async def _fill(path: Path, file: Spliced) -> None:
    """It is open to no more users than its sources are."""
    on_disk, mode = [source for source in file.sources if isinstance(source, LocalSource)], 0o666
    for source in on_disk:
        mode &= source.path.stat().st_mode | 0o600
    with FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as out:
        _reserve(out, file.size)
        started = time.monotonic()

        async def report() -> None:
            left = jobs.time_left(time.monotonic() - started, out.tell(), file.size)
            await jobs.progress(f"Writing {file.name}{left}", out.tell(), file.size)

        await (_copy_aside if on_disk == file.sources else _download)(file, out, report)


def _linked(old: Path, new: Path) -> bool:
    """False where the file system has no hard links, or the two are on different ones."""
    try:
        new.hardlink_to(old)
    except FileExistsError:
        raise
    except OSError:
        return False
    return True


def _require_room(path: Path, files: Sequence[Spliced]) -> None:
    folder = next(filter(os.path.isdir, path.absolute().parents))
    if (needed := sum(file.size for file in files)) > (free := shutil.disk_usage(folder).free):
        raise Error(f"{path} needs {size_text(needed)}, but only {size_text(free)} is free there.")


def _taken(path: Path) -> Error:
    return Error(f"{path} exists, and an edit never replaces a file. Choose another name, or remove it first.")


@dataclass
class OnDisk:
    """An `api.edit.Destination`. A dry run writes nothing, and needs no `out`."""

    out: str | None
    scratch: Scratch
    dry_run: bool = False
    _planned: set[Path] = field(default_factory=set)

    def __post_init__(self) -> None:
        if not self.out and not (self.dry_run and self.out is None):
            raise Error("Say where the copy goes, with --out.")

    @property
    def _path(self) -> Path:
        return Path(os.path.expanduser(self.out or ""))  # noqa: PTH111  (Path.expanduser raises for an unknown user)

    def holds(self, member: Member) -> bool:
        place, top = (Path(member.folder.place(path)).resolve() for path in (posixpath.dirname(member.path), ""))
        out = self._path.resolve()
        return bool(self.out) and place.is_relative_to(out) and not top.is_relative_to(out)

    def _is_folder(self, *, by_default: bool) -> bool:
        is_stated = os.path.isdir(self._path) or (self.out or "/").endswith(("/", os.sep))  # noqa: PTH112
        return is_stated or (by_default and self._path.suffix.lower() != ".gguf")

    def require_folder(self) -> None:
        if not self._is_folder(by_default=True):
            raise Error(f"{self.out} names one file, but there are several models. Give --out a folder.")

    def paths(self, model: Model, name: str, *, is_one_of_several: bool) -> list[str]:
        out, inside = self._path, posixpath.dirname(name) if not model.ollama else ""
        if self._is_folder(by_default=is_one_of_several or len(model.files) > 1):
            inside = "" if posixpath.isabs(inside) or ".." in inside.split("/") else inside
            out = out / inside / (own_name(model) if self.out else copy_name(model))
        elif not os.path.isdir(out.parent):  # noqa: PTH112
            raise Error(f"There is no folder {out.parent} to write {out.name} into.")
        paths = [out.with_name(each) for each in file_names(model, out.name)]
        if self.out and (taken := next((p for p in paths if os.path.lexists(p) or p in self._planned), None)):
            raise _taken(taken)
        self._planned |= {*paths}
        return list(map(str, paths))

    async def write(self, files: Sequence[Spliced], paths: Sequence[str], meanwhile: Awaitable[object]) -> bool:
        targets = list(map(Path, paths))
        if self.dry_run:
            _require_room(targets[0], [file for file in files if self.out and not (len(files) > 1 and file.copy_of)])
            await meanwhile
            return False
        try:
            partials = await self._write_aside(files, targets)
            await meanwhile
            for file in files:
                await file.verify()
            self._publish(partials, targets)
        except OSError as error:
            raise Error(f"Cannot write {paths[0]}: {error.strerror}.") from None
        finally:
            self.scratch.clear()
        return True

    async def _write_aside(self, files: Sequence[Spliced], targets: list[Path]) -> list[Path]:
        folder = targets[0].parent
        self.scratch.paths += [each for each in (*folder.parents[::-1], folder) if not os.path.lexists(each)]
        folder.mkdir(parents=True, exist_ok=True)
        partials, due = list(map(self.scratch.beside, targets)), []
        for partial, file in zip(partials, files, strict=True):
            same = file.copy_of if len(files) > 1 else None
            if not (isinstance(same, LocalSource) and _linked(same.path.resolve(), partial)):
                due.append((partial, file))
        _require_room(targets[0], [file for _, file in due])
        for partial, file in due:
            await _fill(partial, file)
        return partials

    def _publish(self, partials: list[Path], targets: list[Path]) -> None:
        """The first shard last, since that is the one that a program opens. A link, unlike a move, replaces nothing."""
        for partial, target in zip(partials[::-1], targets[::-1], strict=True):
            if os.path.lexists(target):
                raise _taken(target)
            if not _linked(partial, target):
                partial.rename(target)
            self.scratch.paths.append(target)
        self.scratch.paths = partials
