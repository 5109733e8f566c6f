"""One pass over the planned bytes. What it has noted stays usable if it is cancelled."""

import hashlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from itertools import groupby

from ggufscope import jobs
from ggufscope.checks.values.plan import Plan, Share
from ggufscope.checks.values.reading import Reading
from ggufscope.model import Model, Part
from ggufscope.sources.base import Source
from ggufscope.weights.region import READ_BYTES


class _FileHash:
    """Takes the tensors' bytes as they pass, and reads for itself only what lies between them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.sum = hashlib.sha256()
        self.reached = 0

    def add(self, offset: int, data: bytes) -> None:
        fresh = memoryview(data)[self.reached - offset :]  # tensors overlap in a damaged file
        self.sum.update(fresh)
        self.reached += len(fresh)

    async def catch_up(self, offset: int) -> AsyncIterator[int]:
        while self.reached < offset:
            data = await self._source.read(self.reached, min(READ_BYTES, offset - self.reached))
            self.add(self.reached, data)
            yield len(data)


async def _screened(source: Source, share: Share) -> Reading:
    """For another worker, which has no model."""
    reading = share.reading
    for start, length in share.pieces():
        reading.add(start, await source.read((reading.tensor.offset or 0) + start, length))
        await jobs.progress("Reading the weights")
    return reading


class Scan:
    """A full one decodes every weight and hashes each tensor. With `hash_files`, the plan must leave none out."""

    def __init__(self, model: Model, plan: Plan, *, full: bool = False, hash_files: bool = False) -> None:
        self.model, self.plan, self.full = model, plan, full
        self.finished = False
        self.file_hashes: dict[str, str] = {}
        self.data_hashes: dict[str, str] = {}  # of each file's tensors, end to end
        self.hash_files = hash_files
        self._total = sum(part.source.size for part in model.parts) if hash_files else plan.bytes
        self._done, self._started = 0, 0.0

    @property
    def bytes_read(self) -> int:
        return sum(share.reading.bytes_read for share in self.plan.shares)

    async def run(self) -> None:
        self._started = time.monotonic()
        by_file = {name: list(shares) for name, shares in groupby(self.plan.shares, lambda s: s.reading.tensor.file)}
        if self.full:
            for name, part in self.model.files.items():
                if part:
                    await self._hash(name, part, by_file.get(name, []))
        elif self.model.local and (lanes := jobs.local_lanes()) > 1:
            await jobs.in_lanes((self._screen_anywhere(at) for at in range(len(self.plan.shares))), lanes)
        else:
            await self._screen(self.plan.shares)
        self.finished = True

    async def _advance(self, size: int) -> None:
        self._done += size
        doing = "Sampling the weights" if self.plan.is_sample else "Reading the weights"
        left = jobs.time_left(time.monotonic() - self._started, self._done, self._total)
        await jobs.progress(doing + left, min(self._done, self._total), self._total)

    def _pieces(self, shares: Iterable[Share]) -> AsyncGenerator[tuple[Reading, int, bytes], None]:
        async def read(reading: Reading, start: int, length: int) -> tuple[Reading, int, bytes]:
            source = self.model.part_of(reading.tensor).source
            return reading, start, await source.read((reading.tensor.offset or 0) + start, length)

        reads = (read(share.reading, *piece) for share in shares for piece in share.pieces())
        return jobs.in_order(reads, 2 if self.model.local else jobs.AT_ONCE)

    async def _screen_anywhere(self, at: int) -> None:
        share = self.plan.shares[at]
        source = self.model.part_of(share.reading.tensor).source
        if reading := await jobs.elsewhere(partial(_screened, source, share), share.bytes):
            self.plan.shares[at] = replace(share, reading=reading)
            await self._advance(share.bytes)
        else:
            await self._screen([share])

    async def _screen(self, shares: list[Share]) -> None:
        async with aclosing(self._pieces(shares)) as pieces:
            async for reading, start, data in pieces:
                reading.add(start, data)
                await self._advance(len(data))

    async def _hash(self, name: str, part: Part, shares: list[Share]) -> None:
        file = _FileHash(part.source) if self.hash_files else None
        of_all, of_one = hashlib.sha256(), hashlib.sha256()
        for share in shares:
            share.reading.exact = True
            if not share.reading.tensor.bytes:
                share.reading.sha256 = of_one.hexdigest()
        async with aclosing(self._pieces(shares)) as pieces:
            async for reading, start, data in pieces:
                if file:
                    offset = (reading.tensor.offset or 0) + start
                    async for size in file.catch_up(offset):
                        await self._advance(size)
                    file.add(offset, data)
                of_one = of_one if start else hashlib.sha256()
                of_one.update(data)
                of_all.update(data)
                await self._advance(0)
                reading.add(start, data)
                reading.sha256 = of_one.hexdigest() if reading.is_whole else None
                await self._advance(len(data))
        if [share.reading.tensor for share in shares if share.reading.sha256] == part.tensors:
            self.data_hashes[name] = of_all.hexdigest()
        if file:
            async for size in file.catch_up(part.source.size):
                await self._advance(size)
            self.file_hashes[name] = file.sum.hexdigest()
