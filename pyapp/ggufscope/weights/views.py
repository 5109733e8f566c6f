"""Matrices that are made from others as they are read: reshaped, reordered, joined or computed."""

from __future__ import annotations

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ggufscope import jobs
from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import READ_WEIGHTS, Matrix, Origin, Window, held_beside, read_all, wait_for
from ggufscope.weights.region import by_slice, extent

Need = tuple[Matrix, range, range]

_GAP_WEIGHTS = 2**14  # between two wanted rows, this many are cheaper to read than to skip
_STRIP_ROWS, _STRIP_WEIGHTS = 64, 2**14
_TURNED_BYTES = 32 * 2**20  # each band of a transposed matrix passes over the whole of its slice


class View(Matrix):
    """A view says which rectangles of others it needs, and how they make one of its own.

    What a part of a rectangle needs lies within what the whole needs.
    """

    def __init__(self, shape: Sequence[int], inner: Sequence[Matrix]) -> None:
        super().__init__(shape, [leaf for matrix in inner for leaf in matrix.leaves])
        turned = [matrix.read_weights for matrix in inner if matrix.is_turned]
        self.read_weights = min(turned) if turned else max(matrix.read_weights for matrix in inner)
        self.is_turned, self.by_columns = bool(turned), all(matrix.by_columns for matrix in inner)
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

    async def held(self, rows: range, cols: range) -> Matrix:
        needs = self.needs(rows, cols)
        held = await wait_for((held_beside(*need, turned=self.is_turned) for need in needs), local=self.local)
        return _Held(self, needs, held)

    def cost(self, rows: range, cols: range) -> int:
        return 0 if self.local else sum(matrix.cost(down, across) for matrix, down, across in self.needs(rows, cols))

    def origin(self, row: int, col: int) -> Origin | None:
        matrix, rows, cols = self.needs(range(row, row + 1), range(col, col + 1))[0]
        return matrix.origin(rows.start, cols.start)


class _Held(View):
    """`view`, made from the matrices that hold each of its `needs`."""

    def __init__(self, view: View, needs: list[Need], held: list[Matrix]) -> None:
        super().__init__(view.shape, held)
        self._view = view
        self._held: dict[Matrix, list[Need]] = {}
        for (matrix, rows, cols), own in zip(needs, held, strict=True):
            self._held.setdefault(matrix, []).append((own, rows, cols))

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(self._holder(*need), *need[1:]) for need in self._view.needs(rows, cols)]

    def _holder(self, matrix: Matrix, rows: range, cols: range) -> Matrix:
        for held, down, across in self._held[matrix]:
            if (
                down.start <= rows.start < rows.stop <= down.stop
                and across.start <= cols.start < cols.stop <= across.stop
            ):
                return held
        return matrix

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return self._view.build(rows, cols, got)

    async def held(self, rows: range, cols: range) -> Matrix:
        return await super().held(rows, cols) if self.leaves else self


def _stacked(got: list[Array]) -> Array:
    return got[0] if len(got) == 1 else np.concatenate(got)


def _turn(array: Array, result: Array) -> None:
    """A strip at a time, which stays in the processor's cache. Bytes first move eight at a time."""
    if array.itemsize == 1 and array.shape[1] % 8 == 0:
        words = np.empty((array.shape[1] // 8, len(array)), np.uint64)
        _turn(np.ascontiguousarray(array).view(np.uint64), words)
        result.reshape(len(words), 8, -1)[...] = words.view(array.dtype).reshape(len(words), -1, 8).swapaxes(1, 2)
        return
    for start in range(0, len(array), step := max(_STRIP_WEIGHTS // array.shape[1], _STRIP_ROWS)):
        result[:, start : start + step] = array[start : start + step].T


class Reshaped(View):
    """The first values of `inner`, in the same order and another shape."""

    def __init__(self, inner: Matrix, shape: Sequence[int]) -> None:
        super().__init__(shape, [inner])
        self._inner = inner
        self.by_columns &= inner.cols == self.cols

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
        if extent(cols) == self.cols:
            return flat.reshape(-1, self.cols)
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
        self._inner, self._index, self.by_columns = inner, index.astype(np.intp), False

    def needs(self, rows: range, cols: range) -> list[Need]:
        wanted = self._index[cols.start : cols.stop]
        return [(self._inner, rows, range(int(wanted.min()), int(wanted.max()) + 1))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        wanted = self._index[cols.start : cols.stop]
        return kernels.columns(got[0], wanted - wanted.min())


class Transposed(View):
    """With the last two axes swapped."""

    def __init__(self, inner: Matrix) -> None:
        super().__init__((*inner.shape[:-2], inner.cols, inner.slice_rows), [inner])
        self._inner, self.is_turned, self.by_columns = inner, not inner.by_columns, not inner.is_turned
        self.read_weights = _TURNED_BYTES // inner.dtype.itemsize if self.is_turned else 4 * READ_WEIGHTS

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [
            (self._inner, range(number * self.cols + cols.start, number * self.cols + cols.stop), within)
            for number, within in by_slice(rows, self.slice_rows)
        ]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return _stacked([np.ascontiguousarray(part.T) for part in got])

    async def held(self, rows: range, cols: range) -> Matrix:
        result, top = np.empty((extent(rows), extent(cols)), self.dtype), 0
        for inner, down, across in self.needs(rows, cols):
            pieces = inner.pieces([down], across, "Reading", 1 if self.local else jobs.AT_ONCE, any_order=True)
            async for own_rows, own_cols, values in pieces:
                y, x = top + own_cols.start - across.start, own_rows.start - down.start
                _turn(values, result[y : y + len(own_cols), x : x + len(own_rows)])
            top += extent(across)
        return Window(self, rows, cols, result)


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

    def _row(self, row: int) -> int:
        number, within = divmod(row, self.slice_rows)
        return number * self._inner.slice_rows + within // self._block[0]

    def needs(self, rows: range, cols: range) -> list[Need]:
        across = range(cols.start // self._block[1], (cols.stop - 1) // self._block[1] + 1)
        return [(self._inner, range(self._row(rows.start), self._row(rows.stop - 1) + 1), across)]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        repeated = got[0]
        if repeated.shape[1] < extent(cols):
            across = np.arange(cols.start, cols.stop, dtype=np.int64) // self._block[1]
            repeated = kernels.columns(repeated, across - across[0])
        if len(repeated) == 1:
            return np.broadcast_to(repeated, (extent(rows), extent(cols)))
        if len(repeated) == extent(rows):
            return repeated
        slices, within = np.divmod(np.arange(rows.start, rows.stop, dtype=np.int64), self.slice_rows)
        down = slices * self._inner.slice_rows + within // self._block[0]
        spread: Array = repeated.take((down - down[0]).astype(np.intp), axis=0)
        return spread


class Product(View):
    """`factor` × left · right, slice by slice."""

    def __init__(self, left: Matrix, right: Matrix, factor: float) -> None:
        super().__init__((*left.shape[:-1], right.cols), [left, right])
        self._left, self._right, self._factor = left, right, np.float32(factor)
        self._dtype, self.is_turned, self.by_columns = np.dtype(np.float32), False, False  # its factors are small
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
