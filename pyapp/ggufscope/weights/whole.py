"""Matrices whose every value may depend on all of another."""

from collections.abc import Callable, Sequence
from contextlib import aclosing

import numpy as np

from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.views import Need, View


class FromWhole(View):
    """A function of small matrices, each whole and in its own shape. To pickle, it must have a name."""

    def __init__(self, function: Callable[..., Array], shape: Sequence[int], inner: Sequence[Matrix]) -> None:
        super().__init__(shape, inner)
        self._function, self._inner, self._dtype = function, inner, np.dtype(np.float32)

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(matrix, range(matrix.rows), range(matrix.cols)) for matrix in self._inner]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        arrays = (each.real.astype(np.float32).reshape(m.shape) for each, m in zip(got, self._inner, strict=True))
        return self._function(*arrays).reshape(self.rows, self.cols)[rows.start : rows.stop, cols.start : cols.stop]

    def origin(self, row: int, col: int) -> None:
        return None


class Sums(Matrix):
    """Of a function of the values: one for each column, or one for all. `inner` is read once, at first need.

    As in torch, a column is summed from the top in float32, and the whole matrix more exactly.
    """

    def __init__(self, function: Callable[[Array], Array], inner: Matrix, *, by_column: bool) -> None:
        super().__init__((1, inner.cols if by_column else 1), inner.leaves)
        self._function, self._inner = function, inner
        self._sums: Array | None = None

    async def values(self, rows: range, cols: range) -> Array:
        if self._sums is None:
            inner, sums = self._inner, np.zeros(self._inner.cols, np.float32 if self.cols > 1 else np.float64)
            async with aclosing(inner.pieces([range(inner.rows)], range(inner.cols), "Reading")) as pieces:
                async for _, part, values in pieces:
                    own, terms = sums[part.start : part.stop], self._function(values.real.astype(sums.dtype))
                    own[:] = np.concatenate([own[None], terms]).cumsum(axis=0)[-1]
            self._sums = sums.reshape(self.cols, -1).sum(axis=1).astype(np.float32)[None]
        return self._sums[:, cols.start : cols.stop]

    def cost(self, rows: range, cols: range) -> int:
        return self._inner.cost(range(self._inner.rows), range(self._inner.cols)) if self._sums is None else 0
