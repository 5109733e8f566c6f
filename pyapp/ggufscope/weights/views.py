"""Matrices that are made from others as they are read: reshaped, reordered, joined or computed."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ggufscope.quants.block import Array
from ggufscope.weights.matrix import READ_WEIGHTS, Matrix, Origin, read_all
from ggufscope.weights.region import extent

Need = tuple[Matrix, range, range]

_GAP_WEIGHTS = 2**14  # between two wanted rows, this many are cheaper to read than to skip
_STRIP_ROWS, _STRIP_WEIGHTS = 64, 2**14
_TURNED_WEIGHTS = 8 * READ_WEIGHTS  # each read of a transposed matrix passes over the whole of its slice


class View(Matrix):
    """A view says which rectangles of others it needs, and how they make one of its own."""

    def __init__(self, shape: Sequence[int], inner: Sequence[Matrix]) -> None:
        super().__init__(shape, [leaf for matrix in inner for leaf in matrix.leaves])
        self.read_weights = max(matrix.read_weights for matrix in inner)
        self._dtype = inner[0].dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @abstractmethod
    def needs(self, rows: range, cols: range) -> list[Need]: ...

    @abstractmethod
    def build(self, rows: range, cols: range, got: list[Array]) -> Array: ...

    async def values(self, rows: range, cols: range) -> Array:
        got = await read_all(self.needs(rows, cols), local=self.local)
        with np.errstate(all="ignore"):
            return self.build(rows, cols, got)

    def cost(self, rows: range, cols: range) -> int:
        return 0 if self.local else sum(matrix.cost(down, across) for matrix, down, across in self.needs(rows, cols))

    def origin(self, row: int, col: int) -> Origin | None:
        matrix, rows, cols = self.needs(range(row, row + 1), range(col, col + 1))[0]
        return matrix.origin(rows.start, cols.start)


def _stacked(got: list[Array]) -> Array:
    return got[0] if len(got) == 1 else np.concatenate(got)


def _turned(array: Array) -> Array:
    """A strip at a time, which stays in the processor's cache."""
    result = np.empty(array.shape[::-1], array.dtype)
    for start in range(0, len(array), step := max(_STRIP_WEIGHTS // array.shape[1], _STRIP_ROWS)):
        result[:, start : start + step] = array[start : start + step].T
    return result


def by_slice(rows: range, size: int) -> Iterator[tuple[int, range]]:
    """Each slice of `size` rows that `rows` touches, with the rows that lie in it, counted from its start."""
    for number in range(rows.start // size, -(-rows.stop // size)):
        yield number, range(max(rows.start - number * size, 0), min(rows.stop - number * size, size))


class Reshaped(View):
    """The first values of `inner`, in the same order and another shape."""

    def __init__(self, inner: Matrix, shape: Sequence[int]) -> None:
        super().__init__(shape, [inner])
        self._inner = inner

    def needs(self, rows: range, cols: range) -> list[Need]:
        inner = self._inner
        if inner.cols == self.cols:
            return [(inner, rows, cols)]
        top, left = divmod(rows.start * self.cols + cols.start, inner.cols)
        bottom, right = divmod((rows.stop - 1) * self.cols + cols.stop - 1, inner.cols)
        if top == bottom:
            return [(inner, range(top, top + 1), range(left, right + 1))]
        middle = [(inner, range(top + 1, bottom), range(inner.cols))] if bottom > top + 1 else []
        first, last = range(top, top + 1), range(bottom, bottom + 1)
        return [(inner, first, range(left, inner.cols)), *middle, (inner, last, range(right + 1))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        if self._inner.cols == self.cols:
            return got[0]
        flat = _stacked([part.reshape(-1) for part in got])
        return np.lib.stride_tricks.sliding_window_view(flat, len(cols))[:: self.cols]


class PickedRows(View):
    """Row i of each slice is row `index[i]` of the same slice of `inner`."""

    def __init__(self, inner: Matrix, index: Array) -> None:
        super().__init__((*inner.shape[:-2], len(index), inner.cols), [inner])
        self._inner, self._index = inner, index

    def _wanted(self, rows: range) -> Array:
        slices, within = np.divmod(np.arange(rows.start, rows.stop, dtype=np.int64), self.slice_rows)
        wanted: Array = slices * self._inner.slice_rows + self._index[within]
        return wanted

    def _runs(self, rows: range, cols: range) -> list[range]:
        wanted = np.sort(self._wanted(rows))
        breaks = np.flatnonzero(np.diff(wanted) > max(_GAP_WEIGHTS // self.cols, 2))
        firsts, lasts = wanted[np.append(0, breaks + 1)], wanted[np.append(breaks, -1)]
        return [range(first, last + 1) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True)]

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(self._inner, run, cols) for run in self._runs(rows, cols)]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        read = np.concatenate([np.arange(run.start, run.stop, dtype=np.int64) for run in self._runs(rows, cols)])
        picked: Array = _stacked(got)[np.searchsorted(read, self._wanted(rows))]
        return picked


class PickedColumns(View):
    def __init__(self, inner: Matrix, index: Array) -> None:
        super().__init__((*inner.shape[:-1], len(index)), [inner])
        self._inner, self._index = inner, index

    def needs(self, rows: range, cols: range) -> list[Need]:
        wanted = self._index[cols.start : cols.stop]
        return [(self._inner, rows, range(int(wanted.min()), int(wanted.max()) + 1))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        wanted = self._index[cols.start : cols.stop]
        picked: Array = got[0].take((wanted - wanted.min()).astype(np.intp), axis=1)
        return picked


class Transposed(View):
    """With the last two axes swapped."""

    def __init__(self, inner: Matrix) -> None:
        super().__init__((*inner.shape[:-2], inner.cols, inner.slice_rows), [inner])
        self._inner, self.read_weights = inner, _TURNED_WEIGHTS

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [
            (self._inner, range(number * self.cols + cols.start, number * self.cols + cols.stop), within)
            for number, within in by_slice(rows, self.slice_rows)
        ]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return _stacked([_turned(part) for part in got])


class Joined(View):
    """The rows of each part in turn. All have the last axis of `shape`."""

    def __init__(self, parts: Sequence[Matrix], shape: Sequence[int]) -> None:
        super().__init__(shape, parts)
        self._parts, self._starts = parts, [0, *accumulate(part.rows for part in parts)]

    def needs(self, rows: range, cols: range) -> list[Need]:
        found = []
        for at in range(bisect_right(self._starts, rows.start) - 1, bisect_right(self._starts, rows.stop - 1)):
            part, start = self._parts[at], self._starts[at]
            found.append((part, range(max(rows.start - start, 0), min(rows.stop - start, part.rows)), cols))
        return found

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return _stacked(got)


class Computed(View):
    """A function of the values at the same place of one or more matrices. To pickle, it must have a name."""

    def __init__(self, function: Callable[..., Array], *inner: Matrix, dtype: DTypeLike = np.float32) -> None:
        super().__init__(inner[0].shape, inner)
        self._function, self._inner, self._dtype = function, inner, np.dtype(dtype)

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(matrix, rows, cols) for matrix in self._inner]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return self._function(*got)


class Repeated(View):
    """Each value of `inner` fills a block of rows × columns. The last blocks of a slice may overhang."""

    def __init__(self, inner: Matrix, shape: Sequence[int], block: tuple[int, int]) -> None:
        super().__init__(shape, [inner])
        self._inner, self._block = inner, block

    def _cells(self, rows: range, cols: range) -> tuple[Array, Array]:
        slices, within = np.divmod(np.arange(rows.start, rows.stop, dtype=np.int64), self.slice_rows)
        down = slices * self._inner.slice_rows + within // self._block[0]
        return down, np.arange(cols.start, cols.stop, dtype=np.int64) // self._block[1]

    def needs(self, rows: range, cols: range) -> list[Need]:
        (top, left), (bottom, right) = (self._cells(rows[end], cols[end]) for end in (slice(1), slice(-1, None)))
        return [(self._inner, range(int(top[0]), int(bottom[0]) + 1), range(int(left[0]), int(right[0]) + 1))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        down, across = ((cells - cells[0]).astype(np.intp) for cells in self._cells(rows, cols))
        repeated: Array = got[0].take(across, axis=1).take(down, axis=0)
        return repeated


class Product(View):
    """`factor` × left · right, slice by slice."""

    def __init__(self, left: Matrix, right: Matrix, factor: float) -> None:
        super().__init__((*left.shape[:-1], right.cols), [left, right])
        self._left, self._right, self._factor = left, right, np.float32(factor)
        self._dtype = np.dtype(np.float32)
        self.read_weights = max(READ_WEIGHTS >> max(left.cols.bit_length() - 4, 0), 2**14)  # one product cannot yield

    def needs(self, rows: range, cols: range) -> list[Need]:
        rank, found = self._left.cols, []
        for number, within in by_slice(rows, self.slice_rows):
            top = number * self.slice_rows + within.start
            found.append((self._left, range(top, top + extent(within)), range(rank)))
            found.append((self._right, range(number * rank, (number + 1) * rank), cols))
        return found

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        halves = zip(got[::2], got[1::2], strict=True)
        return _stacked([np.einsum("ir,rj->ij", left * self._factor, right) for left, right in halves])

    def origin(self, row: int, col: int) -> None:
        return None
