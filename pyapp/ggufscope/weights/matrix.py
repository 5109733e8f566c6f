"""Matrix: numbers that can be read a rectangle at a time, whether they are stored so or made from others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import aclosing
from math import prod
from typing import Any, TypeVar

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.quants.block import CHUNK_WEIGHTS, Array, BlockType
from ggufscope.weights.region import Weights, by_slice, extent, power_of_two_within, split, widened

T = TypeVar("T")
Show = Callable[[BlockType, Array], Array]  # stored blocks to one number for each weight
Rectangle = tuple[range, range]
Piece = tuple[range, range, Array]
Origin = tuple["Matrix", int, int]  # one whose numbers are stored, with a row and a column of it

READ_WEIGHTS = 2**20
_STRIP_COLS = 512  # narrower strips would cut groups, and slow the work on each row


class Matrix(ABC):
    """Leading axes count as rows. Each index into them is a slice."""

    def __init__(self, shape: Sequence[int], leaves: Sequence[Weights] = ()) -> None:
        self.shape = tuple(shape)
        self.rows, self.cols = prod(self.shape[:-1]), self.shape[-1] if self.shape else 1
        self.slice_rows = self.shape[-2] if len(self.shape) > 1 else 1
        self.leaves = leaves  # the stored tensors that it is made from
        self.read_weights = READ_WEIGHTS  # how many are best read at once
        self.is_turned = False  # some of it is stored transposed, so that a band of rows lies all over its slice
        self.by_columns = False  # all of it is, so that a strip of columns lies together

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

    async def held(self, rows: range, cols: range) -> Matrix:
        """One that gives any part of this rectangle from memory. Of a turned matrix, only what is turned is read."""
        return Window(self, rows, cols, await self.values(rows, cols))

    def require(self, rows: range, cols: range) -> None:  # noqa: B027
        """Raises an Error if it is known beforehand that this rectangle cannot be read."""

    def cost(self, rows: range, cols: range) -> int:
        """How many bytes reading this rectangle would download."""
        return 0

    def origin(self, row: int, col: int) -> Origin | None:
        """The stored weight that a value comes from."""
        return None

    async def pieces(
        self, bands: list[range], cols: range, doing: str, ahead: int = jobs.AT_ONCE, *, any_order: bool = False
    ) -> AsyncGenerator[Piece, None]:
        """Small enough to work on without yielding. Within a band, they start at multiples of a power of two.

        They come in C order. With `any_order` they may follow the file, and start anew with each slice.
        """
        async for rows, part, (values,) in together([self], bands, cols, doing, ahead, any_order=any_order):
            yield rows, part, values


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

    async def held(self, rows: range, cols: range) -> Matrix:
        if not self.weights.rows_fill_blocks:
            return await super().held(rows, cols)
        cols = widened(cols, self.weights.kind.weights)
        return _Blocks(self, rows, cols, await self.weights.blocks(rows, cols))

    def require(self, rows: range, cols: range) -> None:
        self.weights.require(rows, cols)

    def cost(self, rows: range, cols: range) -> int:
        return self.weights.cost(rows, cols)

    def origin(self, row: int, col: int) -> Origin:
        return self, row, col

    async def pieces(
        self, bands: list[range], cols: range, doing: str, ahead: int = jobs.AT_ONCE, *, any_order: bool = False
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


class Window(Matrix):
    """One rectangle of `whole`, in memory."""

    def __init__(self, whole: Matrix, rows: range, cols: range, array: Array) -> None:
        super().__init__(whole.shape)
        self._top, self._left, self._array = rows.start, cols.start, array

    async def values(self, rows: range, cols: range) -> Array:
        top, left = self._top, self._left
        return self._array[rows.start - top : rows.stop - top, cols.start - left : cols.stop - left]

    async def held(self, rows: range, cols: range) -> Matrix:
        return self


class _Blocks(Window):
    """It holds the stored bytes, and decodes what is asked for."""

    def __init__(self, whole: Stored, rows: range, cols: range, raw: Array) -> None:
        super().__init__(whole, rows, cols, raw)
        self._kind = whole.weights.kind

    async def values(self, rows: range, cols: range) -> Array:
        kind, wide = self._kind, widened(cols, self._kind.weights)
        first, last = ((col - self._left) // kind.weights * kind.block_bytes for col in (wide.start, wide.stop))
        raw = np.ascontiguousarray(self._array[rows.start - self._top : rows.stop - self._top, first:last])
        return kind.decode(raw).reshape(len(raw), -1)[:, cols.start - wide.start : cols.stop - wide.start]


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


def _strips(rows: range, cols: range, slice_rows: int, most: int) -> Iterator[Rectangle]:
    """Each slice from left to right. A strip gains nothing by size, so it is a quarter of `most` if it can be."""
    for number, within in by_slice(rows, slice_rows):
        top = number * slice_rows
        for band in split(range(top + within.start, top + within.stop), power_of_two_within(most // _STRIP_COLS)):
            width = max(power_of_two_within(most // 4 // len(band)), _STRIP_COLS)
            yield from ((band, part) for part in split(cols, width))


async def wait_for(reads: Iterable[Coroutine[Any, Any, T]], *, local: bool) -> list[T]:
    """Remote reads wait side by side. For local ones, that would only cost time."""
    return [await read for read in reads] if local else await jobs.all_of(reads)


async def read_all(needs: Iterable[tuple[Matrix, range, range]], *, local: bool) -> list[Array]:
    return await wait_for((matrix.values(rows, cols) for matrix, rows, cols in needs), local=local)


async def held_beside(matrix: Matrix, rows: range, cols: range, *, turned: bool) -> Matrix:
    """Beside a turned matrix, whose bands are large, any other is left to be read later."""
    return await matrix.held(rows, cols) if matrix.is_turned or not turned else matrix


async def _bands_in_memory(
    matrices: Sequence[Matrix], bands: list[range], cols: range, ahead: int, *, any_order: bool = False
) -> AsyncGenerator[tuple[range, range, list[Matrix]], None]:
    local, turned = all(each.local for each in matrices), [each.read_weights for each in matrices if each.is_turned]
    most = min(turned) if turned else max(each.read_weights for each in matrices)
    in_strips = any_order and all(each.by_columns for each in matrices)

    async def read(rows: range, part: range) -> tuple[range, range, list[Matrix]]:
        jobs.on_progress.set(None)  # in this task alone; a single read's progress would make the whole's jump
        reads = (held_beside(each, rows, part, turned=bool(turned)) for each in matrices)
        return rows, part, await wait_for(reads, local=local)

    cuts = (
        _strips(band, cols, matrices[0].slice_rows, most) if in_strips else tiles(band, cols, most)
        for band in bands
        if band
    )
    reads = (read(*rectangle) for cut in cuts for rectangle in cut)
    async with aclosing(
        jobs.in_order(reads, 1 if local else min(ahead, 1 + in_strips) if turned else ahead)
    ) as results:
        async for rows, part, held in results:
            if any(each.leaves for each in held):
                async with aclosing(_bands_in_memory(held, [rows], part, ahead)) as smaller:
                    async for band in smaller:
                        yield band
            else:
                yield rows, part, held
            held.clear()  # before the next is read


async def together(
    matrices: Sequence[Matrix], bands: list[range], cols: range, doing: str, ahead: int = 2, *, any_order: bool = False
) -> AsyncGenerator[tuple[range, range, list[Array]], None]:
    """The same pieces of several matrices. They are read in large bands, and computed in pieces that fit the cache."""
    total, done = sum(map(extent, bands)) * extent(cols), 0
    size = min(CHUNK_WEIGHTS, *(matrix.read_weights for matrix in matrices))
    async with aclosing(_bands_in_memory(matrices, bands, cols, ahead, any_order=any_order)) as results:
        async for rows, part, held in results:
            for down, across in tiles(rows, part, size):
                yield down, across, [await each.values(down, across) for each in held]
                done += len(down) * len(across)
                await jobs.progress(doing, done, total)
