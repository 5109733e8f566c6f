"""A matrix whose weights are a formula over several stored tensors."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from ggufscope.kernels.formula import compiled, evaluate
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import READ_WEIGHTS, Matrix, Origin
from ggufscope.weights.region import Weights, extent, widened
from ggufscope.weights.views import Need, Repeated, View

ALL = 2**62  # rows or columns of a block


@dataclass(frozen=True)
class Operand:
    """A term of a formula: a grid of numbers, each of which serves a block of rows × columns in every slice."""

    grid: Matrix
    meaning: str
    block: tuple[int, int] = (1, 1)
    codes: range | None = None  # if it is each weight's code, those that there are
    stated_in: str = ""  # where a number comes from that no stored one equals
    may_move: bool = False  # until the recipe is settled, any number of a row may turn out to serve a weight


class Recipe:
    """`terms` may hold more than `formula` names, such as the code that a value was looked up by."""

    def __init__(self, shape: Sequence[int], formula: str, **terms: Operand) -> None:
        self.shape, self.formula, self.terms = tuple(shape), formula, terms
        cols = self.shape[-1]
        shared = [term.block[1] for term in terms.values() if 1 < term.block[1] < cols]
        self.group = gcd(cols, *shared) if shared else 1  # consecutive weights that share every scale

    def _step(self, term: Operand) -> int:
        """The weights of a row that one number of its `_spread` stands for."""
        return 1 if term.block[1] == 1 else ALL if term.block[1] >= self.shape[-1] else self.group

    @cached_property
    def _spread(self) -> dict[str, Matrix]:
        """Each term with a row for each row of weights."""
        found = {}
        for name, term in self.terms.items():
            (down, across), step = term.block, self._step(term)
            shape, block = (*self.shape[:-1], -(-self.shape[-1] // step)), (down, -(-across // step))
            found[name] = term.grid if block == (1, 1) else Repeated(term.grid, shape, block)
        return found

    def need(self, name: str, rows: range, cols: range) -> Need:
        step = self._step(self.terms[name])
        return self._spread[name], rows, range(cols.start // step, -(-cols.stop // step))

    @property
    def _codes(self) -> Matrix:
        return (self.terms.get("q") or self.terms["x"]).grid

    def read_as_codes(self, matrix: Matrix) -> None:
        """They are most of the bytes, so they decide in which order and bands `matrix` is best read."""
        matrix.is_turned, matrix.by_columns = self._codes.is_turned, self._codes.by_columns
        matrix.read_weights = max(self._codes.read_weights, 4 * READ_WEIGHTS)


class _Evaluated(View):
    """In float32, on (rows, groups, weights of a group), so that no scale is repeated in memory."""

    def __init__(self, recipe: Recipe, formula: str) -> None:
        self._recipe, self._formula, self._code = recipe, formula, compiled(formula)
        super().__init__(recipe.shape, [recipe.terms[name].grid for name in self._code.co_names])
        self._dtype = np.dtype(np.float32)

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [self._recipe.need(name, rows, cols) for name in self._code.co_names]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        group, operands = self._recipe.group, {}
        wide = widened(cols, group)
        if extent(wide) == group:
            wide, group = cols, extent(cols)
        shape, margins = (extent(rows), extent(wide) // group, group), (cols.start - wide.start, wide.stop - cols.stop)
        for name, numbers in zip(self._code.co_names, got, strict=True):
            is_own = self._recipe.terms[name].block[1] == 1
            filled = np.pad(numbers, [(0, 0), margins]) if is_own and any(margins) else numbers
            operands[name] = filled.reshape(shape[0], -1, group if is_own else 1)
        values = evaluate(self._formula, operands, shape).astype(np.float32, copy=False).reshape(shape[0], -1)
        return values[:, cols.start - wide.start : cols.stop - wide.start]


class Packed(Matrix):
    """`outline` is the recipe as far as the header tells it. `settle` reads `settling`, which gives the rest."""

    def __init__(
        self,
        name: str,
        leaves: Mapping[str, Weights],
        outline: Recipe,
        settle: Callable[[], Awaitable[Recipe]] | None,
        settling: Sequence[Weights] = (),
    ) -> None:
        super().__init__(outline.shape, list(leaves.values()))
        self.name, self.outline, self._settle, self._settling = name, outline, settle, settling
        outline.read_as_codes(self)
        self._settled = None if settle else outline
        self.shown: str | None = None

    def showing(self, term: str | None) -> Packed:
        """One term for each weight, or with None the weights."""
        other = copy(self)
        other.shown = term
        return other

    async def recipe(self) -> Recipe:
        if not self._settled:
            assert self._settle
            self._settled = await self._settle()
        return self._settled

    async def values(self, rows: range, cols: range) -> Array:
        if not (extent(rows) and extent(cols)):
            return np.empty((extent(rows), extent(cols)), np.float32)
        return await self._evaluated(await self.recipe()).values(rows, cols)

    async def held(self, rows: range, cols: range) -> Matrix:
        return await self._evaluated(await self.recipe()).held(rows, cols)

    def _evaluated(self, recipe: Recipe) -> View:
        return _Evaluated(recipe, self.shown or recipe.formula)

    def cost(self, rows: range, cols: range) -> int:
        if self.local or not (extent(rows) and extent(cols)):
            return 0
        if self._settled:
            return self._evaluated(self._settled).cost(rows, cols)
        moving = [name for name, term in self.outline.terms.items() if term.may_move]
        needs = [self.outline.need(name, rows, range(self.cols)) for name in moving]
        settling = sum(each.cost(range(each.rows), range(each.cols)) for each in self._settling)
        return (
            self._evaluated(self.outline).cost(rows, cols) + settling + sum(each.cost(*part) for each, *part in needs)
        )

    def origin(self, row: int, col: int) -> Origin:
        return self, row, col
