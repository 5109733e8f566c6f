"""One pass over the planned bytes. What it has noted stays usable if it is cancelled."""

import hashlib
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.checks.values.plan import Plan, Share
from ggufscope.checks.values.unpacking import with_cache
from ggufscope.model import Model, Part
from ggufscope.quants.block import Array
from ggufscope.sources.base import Source
from ggufscope.weights.packed import Packed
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


@dataclass(frozen=True)
class _Piece:
    share: Share
    start: int
    data: bytes
    blank: Array | None  # which lines of real weights are zeros

    def note(self) -> None:
        self.share.reading.add(self.start, self.data)
        if self.share.unpacked:
            self.share.unpacked.passed(self.start, len(self.data), self.blank)


@dataclass(frozen=True)
class _Task:
    """A share with all that reading it takes. It pickles, for another worker, which has no model."""

    share: Share
    source: Source
    matrix: Packed | None

    async def read(self, start: int, length: int) -> _Piece:
        """Weights are unpacked here, so that the reads of their scales wait side by side."""
        share, blank = self.share, None
        data = await self.source.read((share.reading.tensor.offset or 0) + start, length)
        if share.unpacked and self.matrix:
            jobs.on_progress.set(None)  # in this task alone
            blank = await share.unpacked.decode(self.matrix, start, data)
        return _Piece(share, start, data, blank)

    async def screened(self) -> Share:
        for piece in self.share.pieces():
            (await self.read(*piece)).note()
            await jobs.progress("Reading the weights")
        return self.share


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
        self._for_members = model

    @property
    def bytes_read(self) -> int:
        return sum(share.reading.bytes_read for share in self.plan.shares)

    async def run(self) -> None:
        self._started = time.monotonic()
        self._for_members = with_cache(self.model) if self.model.packed else self.model
        try:
            await self._read_all()
        finally:
            self._for_members = self.model
        self.finished = True

    async def _read_all(self) -> None:
        if self.full:
            by_file = defaultdict(list)
            for share in sorted(self.plan.shares, key=lambda share: share.reading.tensor.offset or 0):
                by_file[share.reading.tensor.file].append(share)
            for name, part in self.model.files.items():
                if part:
                    await self._hash(name, part, by_file[name])
        elif self.model.local and (lanes := jobs.local_lanes()) > 1:
            await jobs.in_lanes((self._screen_anywhere(at) for at in range(len(self.plan.shares))), lanes)
        else:
            await self._screen(self.plan.shares)

    async def _advance(self, size: int) -> None:
        self._done += size
        doing = "Sampling the weights" if self.plan.is_sample else "Reading the weights"
        left = jobs.time_left(time.monotonic() - self._started, self._done, self._total)
        await jobs.progress(doing + left, min(self._done, self._total), self._total)

    def _task(self, share: Share) -> _Task:
        model = self._for_members if share.reading.member else self.model
        matrix = share.unpacked.matrix_in(model) if share.unpacked else None
        return _Task(share, model.part_of(share.reading.tensor).source, matrix)

    def _pieces(self, shares: Iterable[Share]) -> AsyncGenerator[_Piece, None]:
        tasks = (self._task(share) for share in shares if share.numbers)
        reads = (task.read(*piece) for task in tasks for piece in task.share.pieces())
        return jobs.in_order(reads, 2 if self.model.local else jobs.AT_ONCE)

    async def _screen_anywhere(self, at: int) -> None:
        share = self.plan.shares[at]
        if share.numbers and (done := await jobs.elsewhere(self._task(share).screened, share.bytes)):
            self.plan.shares[at] = done
            await self._advance(share.bytes)
        else:
            await self._screen([share])

    async def _screen(self, shares: list[Share]) -> None:
        async with aclosing(self._pieces(shares)) as pieces:
            async for piece in pieces:
                piece.note()
                await self._advance(len(piece.data))

    async def _hash(self, name: str, part: Part, shares: list[Share]) -> None:
        file = _FileHash(part.source) if self.hash_files else None
        of_all, of_one = hashlib.sha256(), hashlib.sha256()
        for share in shares:
            share.reading.exact = True
            if share.unpacked:
                share.unpacked.exact = True
            if not share.reading.tensor.bytes:
                share.reading.sha256 = of_one.hexdigest()
        async with aclosing(self._pieces(shares)) as pieces:
            async for piece in pieces:
                reading, start, data = piece.share.reading, piece.start, piece.data
                if file:
                    offset = (reading.tensor.offset or 0) + start
                    async for size in file.catch_up(offset):
                        await self._advance(size)
                    file.add(offset, data)
                of_one = of_one if start else hashlib.sha256()
                of_one.update(data)
                of_all.update(data)
                await self._advance(0)
                piece.note()
                reading.sha256 = of_one.hexdigest() if reading.is_whole else None
                await self._advance(len(data))
        if [share.reading.tensor for share in shares if share.reading.sha256] == part.tensors:
            self.data_hashes[name] = of_all.hexdigest()
        if file:
            async for size in file.catch_up(part.source.size):
                await self._advance(size)
            self.file_hashes[name] = file.sum.hexdigest()
