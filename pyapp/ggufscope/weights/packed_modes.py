"""What a heatmap can show of a packed matrix: the terms of its recipe, and those of the blocks that it scales."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Origin, Show, Stored
from ggufscope.weights.modes import code_span, entropy_of, modes_of, stored_codes
from ggufscope.weights.packed import Packed, Recipe
from ggufscope.weights.region import Weights, extent
from ggufscope.weights.views import Need, View


@dataclass(frozen=True)
class Shown:
    label: str
    matrix: Matrix


class _OfBlocks(Matrix):
    """A mode of the stored blocks. Each of its numbers leads to the real weight."""

    def __init__(self, packed: Packed, weights: Weights, show: Show) -> None:
        super().__init__(packed.shape, [weights])
        self._packed, self._stored = packed, Stored(weights, show)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stored.dtype

    async def values(self, rows: range, cols: range) -> Array:
        values = np.empty((extent(rows), extent(cols)), self.dtype)
        async for down, across, piece in self._stored.pieces([rows], cols, "Reading the blocks"):
            top, left = down.start - rows.start, across.start - cols.start
            values[top : top + len(down), left : left + len(across)] = piece
        return values

    def cost(self, rows: range, cols: range) -> int:
        return self._stored.cost(rows, cols)

    def origin(self, row: int, col: int) -> Origin:
        return self._packed, row, col


class _OfGroups(View):
    """A figure of each `group` neighbouring codes of a row, which has a whole number of them."""

    def __init__(self, codes: Matrix, group: int, figure: Callable[[Array], Array]) -> None:
        super().__init__(codes.shape, [codes])
        self._codes, self._group, self._figure = codes, group, figure

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(self._codes, rows, range(cols.start - cols.start % self._group, cols.stop + -cols.stop % self._group))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        figures = self._figure(got[0].reshape(-1, self._group)).astype(np.float32).reshape(extent(rows), -1)
        spread: Array = figures.repeat(self._group, axis=1)[:, cols.start % self._group :][:, : extent(cols)]
        return spread

    def origin(self, row: int, col: int) -> Origin | None:
        return self._codes.origin(row, col)


def _at_an_end(span: range, codes: Array) -> Array:
    share: Array = ((codes == span[0]) | (codes == span[-1])).mean(axis=1)
    return share


def _scaled_weights(recipe: Recipe) -> Weights | None:
    """The numbers of an ordinary type that the recipe scales."""
    grid = recipe.terms["x"].grid if "x" in recipe.terms else None
    return grid.weights if isinstance(grid, Stored) else None


def group_of(recipe: Recipe, stated: int | None) -> tuple[int, int]:
    """The rows and columns of the neighbours that share every scale, where groups of the `stated` size form a grid."""
    shared = (term.block for name, term in recipe.terms.items() if name != "g" and term.block != (1, 1))
    block = min(shared, default=(1, 1))
    if stated and stated not in block:
        return 1, 1
    rows, cols = (side if side < size else 1 for side, size in zip(block, recipe.shape[-2:], strict=True))
    return rows, cols


async def codes_of(matrix: Packed) -> tuple[Matrix, range] | None:
    """Each weight's code, and the codes that there are."""
    recipe = await matrix.recipe()
    if weights := _scaled_weights(recipe):
        span = code_span(weights.kind)
        return (_OfBlocks(matrix, weights, stored_codes), span) if span else None
    return next(((matrix.showing(name), term.codes) for name, term in recipe.terms.items() if term.codes), None)


async def packed_modes(matrix: Packed, stated_group: int | None) -> dict[str, Shown]:
    """By the name that a link uses."""
    recipe = await matrix.recipe()
    modes = {"value": Shown("value", matrix)}
    modes |= {name: Shown(f"{name}: {term.meaning}", matrix.showing(name)) for name, term in recipe.terms.items()}
    rows, group = group_of(recipe, stated_group)
    if weights := _scaled_weights(recipe):
        for name, mode in modes_of(weights.kind).items():
            modes.setdefault(name, Shown(mode.label, _OfBlocks(matrix, weights, mode.show)))
    elif rows == 1 < group and not matrix.cols % group and (found := await codes_of(matrix)):
        codes, span = found
        modes["entropy"] = Shown("entropy of each group's codes", _OfGroups(codes, group, partial(entropy_of, span)))
        if "v" not in recipe.terms:  # a table need not be in order
            extremes = _OfGroups(codes, group, partial(_at_an_end, span))
            modes["extremes"] = Shown("share of codes at the extremes", extremes)
    return modes
