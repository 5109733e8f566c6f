"""Writing an edited model to disk. It appears only when it is whole, and takes the place of nothing."""

import asyncio
import os
import posixpath
import shutil
import threading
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

_CHUNK = 2**20
_DOWNLOADED = 8 * 2**20
_SECONDS_BETWEEN_LOOKS = 0.1


def _write_all(out: FileIO, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[out.write(view) :]


def _copy(source: LocalSource, span: Span, out: FileIO, stop: threading.Event) -> None:
    buffer, left = memoryview(bytearray(_CHUNK)), span.length
    with FileIO(source.path) as file:
        file.seek(span.offset)
        while left and not stop.is_set():
            # Writes that end on a boundary of the new file fill whole pages, which is much quicker.
            if not (count := file.readinto(buffer[: min(left, _CHUNK - out.tell() % _CHUNK)])):
                raise ChangedError(source.name)
            _write_all(out, buffer[:count])
            left -= count


async def _copy_aside(source: LocalSource, span: Span, out: FileIO, report: Callable[[], Awaitable[None]]) -> None:
    """On a thread, so that the result is checked meanwhile."""
    stop = threading.Event()
    copying = asyncio.get_running_loop().run_in_executor(None, _copy, source, span, out, stop)
    try:
        while not (await asyncio.wait([copying], timeout=_SECONDS_BETWEEN_LOOKS))[0]:
            await report()
    finally:
        stop.set()
        await copying


async def _fill(path: Path, file: Spliced) -> None:
    """It is open to no more users than its sources are."""
    mode = 0o666
    for source in file.sources:
        mode &= source.path.stat().st_mode | 0o622 if isinstance(source, LocalSource) else mode
    with FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, mode)) as out:
        started = asyncio.get_running_loop().time()

        async def report() -> None:
            left = jobs.time_left(asyncio.get_running_loop().time() - started, out.tell(), file.size)
            await jobs.progress(f"Writing {file.name}{left}", out.tell(), file.size)

        for piece in file.pieces:
            if not isinstance(piece, Span):
                _write_all(out, piece)
            elif isinstance(piece.source, LocalSource):
                await _copy_aside(piece.source, piece, out, report)
            else:
                end, read = piece.offset + piece.length, piece.source.read_once
                reads = (read(at, min(_DOWNLOADED, end - at)) for at in range(piece.offset, end, _DOWNLOADED))
                async with aclosing(jobs.in_order(reads, at_once=3)) as chunks:
                    async for chunk in chunks:
                        _write_all(out, chunk)
                        await report()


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

    def paths(self, model: Model, name: str, *, is_one_of_several: bool) -> list[str]:
        out, inside = self._path, posixpath.dirname(name) if not model.ollama else ""
        names_a_file = out.suffix.lower() == ".gguf"
        is_folder = os.path.isdir(out) or (self.out or "/").endswith(("/", os.sep))  # noqa: PTH112
        if is_folder or (not names_a_file and (is_one_of_several or len(model.files) > 1)):
            inside = "" if posixpath.isabs(inside) or ".." in inside.split("/") else inside
            out = out / inside / (own_name(model) if self.out else copy_name(model))
        elif self._planned:
            raise Error(f"{out} names one file, but there are several models. Give --out a folder.")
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
