"""Streaming a rectangle of a tensor in small chunks, reading no more than it needs."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.quants import registry
from ggufscope.quants.block import CHUNK_WEIGHTS, Array, BlockType
from ggufscope.sources.cache import PAGE

READ_BYTES = 2 * 2**20
_LOCAL_READ_BYTES = 4 * READ_BYTES
_WEIGHTS_PER_ROW_READ = 4 * CHUNK_WEIGHTS
# Between two rows, this many unwanted bytes are cheaper to read than to skip with another request.
_LOCAL_GAP, _REMOTE_GAP = 64 * 1024, 128 * 1024


@dataclass(frozen=True)
class Chunk:
    """The stored blocks that cover `rows` × `cols`."""

    rows: range
    cols: range
    raw: Array
    skip: int  # weights in the blocks before the first wanted one
    stride: int  # weights in the blocks from one row to the next

    def crop(self, flat: Array) -> Array:
        """From one number for each weight in the blocks, to (rows, cols)."""
        if self.stride == len(self.cols) and not self.skip:
            return flat[: len(self.rows) * self.stride].reshape(len(self.rows), self.stride)
        step = flat.strides[0]
        return as_strided(flat[self.skip :], (len(self.rows), len(self.cols)), (self.stride * step, step))


def split(whole: range, size: int) -> Iterator[range]:
    return (range(start, min(start + size, whole.stop)) for start in range(whole.start, whole.stop, size))


def extent(span: range) -> int:
    """`len` overflows at 2**31 in the browser."""
    return max(span.stop - span.start, 0)


def widened(span: range, step: int) -> range:
    return range(span.start // step * step, -(-span.stop // step) * step)


def by_slice(rows: range, size: int) -> Iterator[tuple[int, range]]:
    """Each slice of `size` rows that `rows` touches, with the rows that lie in it, counted from its start."""
    for number in range(rows.start // size, -(-rows.stop // size)):
        yield number, range(max(rows.start - number * size, 0), min(rows.stop - number * size, size))


def power_of_two_within(limit: int) -> int:
    return 1 << max(limit.bit_length() - 1, 0)


class Weights:
    """A tensor as a matrix, with its leading axes counted as rows."""

    def __init__(self, model: Model, tensor: Tensor) -> None:
        self.source = model.part_of(tensor).source
        self.stored = tensor  # as the header lists it
        self._lay_out(tensor, model.block_type(tensor))

    def _lay_out(self, tensor: Tensor, kind: BlockType) -> None:
        self.tensor, self.kind = tensor, kind
        self.rows, self.cols = tensor.rows, tensor.cols
        self.offset = tensor.offset or 0
        self.row_bytes = -(-self.cols * self.kind.block_bytes // self.kind.weights)
        # Only safetensors' 4- and 6-bit floats let a block run on into the next row.
        self.rows_fill_blocks = self.cols % self.kind.weights == 0

    def viewed(self, type: str, shape: tuple[int, ...]) -> Weights:
        """The same bytes, as another type or shape."""
        if (type, shape) == (self.tensor.type, self.tensor.shape):
            return self
        other, kind = copy(self), self.kind if type == self.tensor.type else registry.by_name(type)
        assert kind
        other._lay_out(replace(self.tensor, type=type, shape=shape), kind)
        return other

    def byte_range(self, rows: range, cols: range) -> range:
        """In the file: from the block of the first weight to the end of the block of the last."""
        first, last = rows.start * self.cols + cols.start, (rows.stop - 1) * self.cols + cols.stop - 1
        size, weights = self.kind.block_bytes, self.kind.weights
        return range(self.offset + first // weights * size, self.offset + (last // weights + 1) * size)

    def cost(self, rows: range, cols: range) -> int:
        """How many bytes reading this rectangle would download."""
        if self.source.local or not (rows and cols):
            return 0
        if self._reads_across_rows(cols):
            spans: Iterable[range] = [self.byte_range(rows, cols)]
        elif extent(rows) > 4096:
            pages, whole = -(-extent(self.byte_range(rows[:1], cols)) // PAGE) + 1, self.byte_range(rows, cols)
            return min(extent(rows) * pages * PAGE, self.source.cost(whole.start, extent(whole)))
        else:
            spans = (self.byte_range(row, cols) for row in split(rows, 1))
        return sum(self.source.cost(span.start, extent(span)) for span in spans)

    @property
    def rows_present(self) -> int:
        """Fewer than all in a partial download."""
        weights = max(self.source.size - self.offset, 0) // self.kind.block_bytes * self.kind.weights
        return min(weights // self.cols, self.rows) if self.cols else self.rows

    def require(self, rows: range, cols: range) -> None:
        if rows and cols and self.byte_range(rows, cols).stop > self.source.size:
            raise Error(
                f"{self.tensor.file} is incomplete: it holds {self.rows_present:,} of the {self.rows:,} rows of "
                f"{self.tensor.name}. Finish or repeat the download."
            )

    async def chunks(
        self, bands: list[range], cols: range, doing: str, ahead: int = jobs.AT_ONCE, most: int = CHUNK_WEIGHTS
    ) -> AsyncGenerator[Chunk, None]:
        """Each band of rows in C order. Within a band, chunks start at multiples of a power of two."""
        if not cols:
            return
        for band in bands:
            self.require(band, cols)
        total, done = sum(map(extent, bands)) * extent(cols), 0
        reads = (self._read(*piece) for band in bands for piece in self._pieces(band, cols))
        is_small = self.source.local and sum(map(extent, bands)) * self.row_bytes <= _LOCAL_READ_BYTES
        async with aclosing((await read for read in reads) if is_small else jobs.in_order(reads, ahead)) as results:
            async for rows, read_cols, data in results:
                for chunk in self._cut(rows, read_cols, data, most):
                    yield chunk
                    done += len(chunk.rows) * len(chunk.cols)
                    await jobs.progress(doing, done, total)

    async def values(self, rows: range, cols: range) -> Array:
        self.require(rows, cols)
        values = np.empty((extent(rows), extent(cols)), self.kind.dtype)
        async for chunk in self.chunks([rows], cols, f"Reading {self.tensor.name}"):
            top, left = chunk.rows.start - rows.start, chunk.cols.start - cols.start
            values[top : top + len(chunk.rows), left : left + len(chunk.cols)] = self.decode(chunk)
        return values

    async def blocks(self, rows: range, cols: range) -> Array:
        """The stored bytes, with a row for each row. `cols` are whole blocks."""
        chunks = self.chunks([rows], cols, f"Reading {self.tensor.name}", most=extent(rows) * extent(cols))
        raw = [chunk.raw async for chunk in chunks]
        return (raw[0] if len(raw) == 1 else np.concatenate(raw)).reshape(extent(rows), -1)

    def decode(self, chunk: Chunk) -> Array:
        return chunk.crop(self.kind.decode(chunk.raw))

    def _reads_across_rows(self, cols: range) -> bool:
        gap = self.row_bytes - extent(self.byte_range(range(1), cols))
        return extent(cols) <= CHUNK_WEIGHTS and gap <= (_LOCAL_GAP if self.source.local else _REMOTE_GAP)

    def _pieces(self, rows: range, cols: range) -> Iterator[tuple[range, range]]:
        """The rectangles that each take one read."""
        if self._reads_across_rows(cols):
            most = _LOCAL_READ_BYTES if self.source.local else READ_BYTES
            return ((band, cols) for band in split(rows, power_of_two_within(most // self.row_bytes)))
        return ((row, part) for row in split(rows, 1) for part in split(cols, _WEIGHTS_PER_ROW_READ))

    async def _read(self, rows: range, cols: range) -> tuple[range, range, Array]:
        span = self.byte_range(rows, cols)
        return rows, cols, np.frombuffer(await self.source.read(span.start, len(span)), np.uint8)

    def _cut(self, rows: range, cols: range, data: Array, most: int) -> Iterator[Chunk]:
        base, kind = self.byte_range(rows, cols).start, self.kind
        for band in split(rows, power_of_two_within(most // len(cols))):
            for part in split(cols, most):
                span = self.byte_range(band, part)
                raw = data[span.start - base : span.stop - base]
                skip = (band.start * self.cols + part.start) % kind.weights
                stride = self.cols if len(band) > 1 else len(part)
                if self.rows_fill_blocks and len(band) > 1 and len(part) < self.cols:
                    width = len(self.byte_range(band[:1], part))
                    raw = np.ascontiguousarray(as_strided(raw, (len(band), width), (self.row_bytes, 1))).reshape(-1)
                    stride = width // kind.block_bytes * kind.weights
                yield Chunk(band, part, raw, skip, stride)
