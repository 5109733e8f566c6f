"""Matrix: numbers that can be read a rectangle at a time, whether they are stored so or made from others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from math import prod
from typing import Any

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.quants.block import CHUNK_WEIGHTS, Array, BlockType
from ggufscope.quants.peaks import peaks, varying_term
from ggufscope.weights.region import Weights, extent, power_of_two_within, split

Show = Callable[[BlockType, Array], Array]  # stored blocks to one number for each weight
Rectangle = tuple[range, range]
Piece = tuple[range, range, Array]
Origin = tuple["Matrix", int, int]  # one whose numbers are stored, with a row and a column of it

READ_WEIGHTS = 2**20


class Matrix(ABC):
    """Leading axes count as rows. Each index into them is a slice."""

    def __init__(self, shape: Sequence[int], leaves: Sequence[Weights] = ()) -> None:
        self.shape = tuple(shape)
        self.rows, self.cols = prod(self.shape[:-1]), self.shape[-1] if self.shape else 1
        self.slice_rows = self.shape[-2] if len(self.shape) > 1 else 1
        self.leaves = leaves  # the stored tensors that it is made from
        self.read_weights = READ_WEIGHTS  # how many are best read at once

    @property
    def size(self) -> int:
        return self.rows * self.cols

    @property
    def local(self) -> bool:
        return all(leaf.source.local for leaf in self.leaves)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @abstractmethod
    async def values(self, rows: range, cols: range) -> Array: ...

    def require(self, rows: range, cols: range) -> None:  # noqa: B027
        """Raises an Error if it is known beforehand that this rectangle cannot be read."""

    def cost(self, rows: range, cols: range) -> int:
        """How many bytes reading this rectangle would download."""
        return 0

    def origin(self, row: int, col: int) -> Origin | None:
        """The stored weight that a value comes from."""
        return None

    async def pieces(
        self, bands: list[range], cols: range, doing: str, ahead: int = jobs.AT_ONCE
    ) -> AsyncGenerator[Piece, None]:
        """Small enough to work on without yielding. Within a band, they start at multiples of a power of two."""
        async for rows, part, (values,) in together([self], bands, cols, doing, ahead):
            yield rows, part, values

    async def peaks(
        self, bands: list[range], cols: range, steps: tuple[int, int], doing: str, ahead: int = jobs.AT_ONCE
    ) -> AsyncGenerator[tuple[int, int, Array, int], None]:
        """Enough to find the largest of each cell: (row, column, values, the weights of a row that each stands for)."""
        async for rows, part, values in self.pieces(bands, cols, doing, ahead):
            yield rows.start, part.start, values, 1


class Stored(Matrix):
    def __init__(self, weights: Weights, show: Show | None = None) -> None:
        """`show` is for `pieces` alone."""
        super().__init__(weights.tensor.shape, [weights])
        self.weights, self._show = weights, show or BlockType.decode

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._show is BlockType.decode:
            return self.weights.kind.dtype
        return self._show(self.weights.kind, np.zeros(self.weights.kind.block_bytes, np.uint8)).dtype

    async def values(self, rows: range, cols: range) -> Array:
        return await self.weights.values(rows, cols)

    def require(self, rows: range, cols: range) -> None:
        self.weights.require(rows, cols)

    def cost(self, rows: range, cols: range) -> int:
        return self.weights.cost(rows, cols)

    def origin(self, row: int, col: int) -> Origin:
        return self, row, col

    async def peaks(
        self, bands: list[range], cols: range, steps: tuple[int, int], doing: str, ahead: int = jobs.AT_ONCE
    ) -> AsyncGenerator[tuple[int, int, Array, int], None]:
        kind = self.weights.kind
        is_aligned = self.weights.rows_fill_blocks and cols.start % kind.weights == cols.stop % kind.weights == 0
        if self._show is not BlockType.decode or not varying_term(kind) or steps[1] % kind.sub_block or not is_aligned:
            async for piece in super().peaks(bands, cols, steps, doing, ahead):
                yield piece
            return
        async for chunk in self.weights.chunks(bands, cols, doing, ahead, most=READ_WEIGHTS):
            yield chunk.rows.start, chunk.cols.start, peaks(kind, chunk.raw, len(chunk.rows), steps[0]), kind.sub_block

    async def pieces(
        self, bands: list[range], cols: range, doing: str, ahead: int = jobs.AT_ONCE
    ) -> AsyncGenerator[Piece, None]:
        async for chunk in self.weights.chunks(bands, cols, doing, ahead):
            yield chunk.rows, chunk.cols, chunk.crop(self._show(self.weights.kind, chunk.raw))


class InMemory(Matrix):
    def __init__(self, array: Array) -> None:
        super().__init__(array.shape)
        self._array = array.reshape(self.rows, self.cols)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    async def values(self, rows: range, cols: range) -> Array:
        return self._array[rows.start : rows.stop, cols.start : cols.stop]


class UnreadableError(Error):
    """One tensor cannot be decoded or is not all there. Others may be."""


class Unreadable(Matrix):
    def __init__(self, shape: tuple[int, ...], reason: str) -> None:
        super().__init__(shape)
        self.reason = reason

    async def values(self, rows: range, cols: range) -> Array:
        raise UnreadableError(self.reason)

    def require(self, rows: range, cols: range) -> None:
        raise UnreadableError(self.reason)


class Zeros(Matrix):
    async def values(self, rows: range, cols: range) -> Array:
        return np.zeros((len(rows), len(cols)), np.float32)


def tiles(rows: range, cols: range, weights: int) -> Iterator[Rectangle]:
    """In C order, with at most this many weights in each."""
    height = power_of_two_within(weights // max(extent(cols), 1))
    return ((band, part) for band in split(rows, height) for part in split(cols, weights))


async def read_all(needs: Iterable[tuple[Matrix, range, range]], *, local: bool) -> list[Array]:
    """Remote reads wait side by side. For local ones, that would only cost time."""
    reads = (matrix.values(rows, cols) for matrix, rows, cols in needs)
    return [await read for read in reads] if local else await jobs.all_of(reads)


async def together(
    matrices: Sequence[Matrix], bands: list[range], cols: range, doing: str, ahead: int = 2
) -> AsyncGenerator[tuple[range, range, list[Array]], None]:
    """The same pieces of several matrices."""
    local, most = all(matrix.local for matrix in matrices), max(matrix.read_weights for matrix in matrices)

    async def read(rows: range, part: range) -> tuple[range, range, list[Array]]:
        jobs.on_progress.set(None)  # in this task alone; a single read's progress would make the whole's jump
        return rows, part, await read_all(((matrix, rows, part) for matrix in matrices), local=local)

    total, done = sum(map(extent, bands)) * extent(cols), 0
    reads = (read(*tile) for band in bands for tile in tiles(band, cols, most))
    async with aclosing(jobs.in_order(reads, 1 if local or most > READ_WEIGHTS else ahead)) as results:
        async for rows, part, arrays in results:
            for down, across in tiles(rows, part, CHUNK_WEIGHTS):
                top, left = down.start - rows.start, across.start - part.start
                yield down, across, [each[top : top + len(down), left : left + len(across)] for each in arrays]
                done += len(down) * len(across)
                await jobs.progress(doing, done, total)
