"""Reading and writing .npz. A trace notes its prompt and its weights' types in the zip's comments."""

import base64
import io
import re
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from typing import IO, Any, TypeVar

import numpy as np
from numpy.lib import format as npy_format

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.forward.dumps.arrays import ids_among, npy_entry
from ggufscope.forward.dumps.dump import Dump
from ggufscope.quants.block import Array
from ggufscope.sources.base import FIRST_READ, Source

T = TypeVar("T")

MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_IDS_MARK, _ID_BYTES = b"ggufscope ids ", 3  # so that the longest prompt fits in a comment
_ERROR_MARK = b"weight error "
_DIRECTORY_BYTES = 256 * limits.DUMP_ARRAYS.most


class _NotFetchedError(Exception):
    """Its arguments are an offset and a length."""


class _Fetched(io.RawIOBase):
    """For zipfile, which cannot wait: a read of what has not been fetched stops it, and it is tried again."""

    def __init__(self, source: Source) -> None:
        self._source, self._at = source, 0
        self._spans: list[tuple[int, bytes]] = []

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (at := offset + (0, self._at, self._source.size)[whence]) < 0:
            raise OSError("it is too short")
        self._at = at
        return at

    def read(self, size: int = -1) -> bytes:
        end = self._source.size if size < 0 else min(self._at + size, self._source.size)
        for start, data in self._spans if self._at < end else [(self._at, b"")]:
            if start <= self._at and end <= start + len(data):
                piece, self._at = data[self._at - start : end - start], max(end, self._at)
                return piece
        raise _NotFetchedError(self._at, end - self._at)

    async def doing(self, work: Callable[[], T], most: int, first: tuple[int, int] | None = None) -> T:
        """`first` is the span to start with, and `most` the bytes of any further one."""
        try:
            while True:
                if first:
                    length = min(max(first[1], FIRST_READ), self._source.size - first[0])
                    self._spans.append((first[0], await self._source.read_once(first[0], max(length, 0))))
                try:
                    return work()
                except _NotFetchedError as missing:
                    if (first := (missing.args[0], missing.args[1]))[1] > most:
                        raise zipfile.BadZipFile("it lists more than a dump may hold") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
            raise Error(f"{self._source.name} is a damaged or cut .npz file: {error}.") from None
        finally:
            self._spans.clear()


class _Member(Source):
    def __init__(self, file: _Fetched, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> None:
        super().__init__(info.filename, info.file_size, local=True)
        self._file, self._archive, self._info = file, archive, info

    async def _read(self, offset: int, length: int) -> bytes:
        def work() -> bytes:
            with self._archive.open(self._info) as member:
                member.read(offset)
                return member.read(length)

        stored = min(self._info.compress_size, 2 * (offset + length)) + FIRST_READ
        data = await self._file.doing(work, stored, (self._info.header_offset, stored))
        if len(data) < length:
            raise Error(f"{self.name} is cut short.")
        return data


def _noted_ids(comment: bytes) -> list[int] | None:
    try:
        data = base64.b85decode(comment[len(_IDS_MARK) :]) if comment.startswith(_IDS_MARK) else b""
    except ValueError:
        return None
    return [int.from_bytes(data[at : at + _ID_BYTES]) for at in range(0, len(data), _ID_BYTES)] or None


async def read(source: Source) -> Dump:
    limits.DUMP_BYTES.check(source.size, source.name)
    file: Any = _Fetched(source)
    archive = await file.doing(lambda: zipfile.ZipFile(file), _DIRECTORY_BYTES)
    members = {info.filename[: -len(".npy")]: info for info in archive.infolist() if info.filename.endswith(".npy")}
    if any(name.endswith(".pkl") for name in archive.namelist()):
        raise Error(f"{source.name} holds pickles, which can run code and are never loaded. Save it with numpy.savez.")
    limits.DUMP_ARRAYS.check(len(members), source.name)
    limits.DUMP_BYTES.check(sum(info.file_size for info in members.values()), f"{source.name}, unpacked,")
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in members.values()):
        raise Error(f"{source.name} is compressed in a way that NumPy does not use. Save it with numpy.savez.")
    entries = {name: partial(npy_entry, _Member(file, archive, info)) for name, info in members.items()}
    noted = {name: re.fullmatch(_ERROR_MARK + rb"(0\.\d+)", info.comment) for name, info in members.items()}
    errors = {name: float(match[1]) for name, match in noted.items() if match}
    ids = _noted_ids(archive.comment) or await ids_among(source.name, entries)
    return Dump(source.name, entries, ids, weight_errors=errors)


class Writer(zipfile.ZipFile):
    """It writes each step as it comes."""

    def __init__(self, file: IO[bytes], ids: list[int]) -> None:
        super().__init__(file, "w")
        self.comment = _IDS_MARK + base64.b85encode(b"".join(each.to_bytes(_ID_BYTES) for each in ids))

    def add(self, name: str, values: Array, weight_error: float) -> None:
        info = zipfile.ZipInfo(f"{name}.npy")
        info.comment = _ERROR_MARK + b"%.5f" % weight_error if weight_error else b""
        with self.open(info, "w", force_zip64=True) as member:
            npy_format.write_array(member, np.ascontiguousarray(values), allow_pickle=False)
