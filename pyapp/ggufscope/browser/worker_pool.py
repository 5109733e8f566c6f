"""Handing a tile, statistics or a piece of a scan or comparison to a helper.

It travels pickled, with its dropped files beside it.
"""

import io
import pickle
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ggufscope.browser.engine import Engine
from ggufscope.browser.host import BrowserFile, FileSource, Host
from ggufscope.quants.block import BlockType
from ggufscope.quants.registry import DECLARED
from ggufscope.sources.base import Source

T = TypeVar("T")


# The name and job number of the page's call that is being served. Work keeps that name, and its priority, in a helper.
serving: ContextVar[tuple[str, int]] = ContextVar("serving", default=("", 0))


class _Packer(pickle.Pickler):
    """Files go by their place in `sources`, and types by their name."""

    def __init__(self, file: io.BytesIO, sources: list[FileSource]) -> None:
        super().__init__(file)
        self._sources = sources

    def persistent_id(self, value: object) -> int | tuple[str, bool] | None:
        if isinstance(value, FileSource):
            if value not in self._sources:
                self._sources.append(value)
            return self._sources.index(value)
        if isinstance(value, BlockType) and value.name in DECLARED:
            return value.name, value.big_endian
        if isinstance(value, Source | BlockType):
            raise pickle.PicklingError("Only this worker has that file or type.")
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, sources: list[FileSource]) -> None:
        super().__init__(io.BytesIO(data))
        self._sources = sources

    def persistent_load(self, key: int | tuple[str, bool]) -> object:
        if isinstance(key, int):
            return self._sources[key]
        name, big_endian = key
        return DECLARED[name].swapped if big_endian else DECLARED[name]


def _packed(value: object, sources: list[FileSource]) -> NDArray[np.uint8]:
    _Packer(file := io.BytesIO(), sources).dump(value)
    return np.frombuffer(file.getbuffer(), np.uint8)


class Helpers:
    """The first worker's `jobs.Pool`."""

    def __init__(self, host: Host, to_js: Callable[[Any], Any]) -> None:
        self._host, self._to_js = host, to_js

    def size(self) -> int:
        return self._host.helpers()

    async def run(self, work: Callable[[], Awaitable[T]]) -> T | None:
        """Work that fails in a helper comes back too, so that it raises its own error here."""
        sources: list[FileSource] = []
        try:
            packed = _packed(work, sources)
        except (pickle.PicklingError, AttributeError):  # the second is for a lambda, as in a computed matrix
            return None
        call, number = serving.get()
        task = {"call": call, "work": packed, "files": [source.file for source in sources]}
        job = self._host.hand_over(self._to_js(task), number)
        try:
            outcome = await job.outcome
        finally:
            job.abandon()
        if not outcome:
            return None
        result: T
        result, counts = _Unpacker(outcome.to_bytes(), sources).load()
        for source, count in zip(sources, counts, strict=True):
            source.bytes_read += count
        return result


async def take_over(engine: Engine, call: str, work: NDArray[np.uint8], files: list[BrowserFile]) -> NDArray[np.uint8]:
    """In a helper. Gives the result, and the bytes that were read of each file."""
    serving.set((call, 0))
    sources = [FileSource(engine.host, "", file) for file in files]
    result = await _Unpacker(bytes(work), sources).load()()
    return _packed((result, [source.bytes_read for source in sources]), sources)
