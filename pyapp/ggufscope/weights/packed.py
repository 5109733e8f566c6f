"""A matrix whose weights are a formula over several stored tensors."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property
from math import gcd
from types import CodeType

import numpy as np

from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Origin, read_all
from ggufscope.weights.region import Weights, extent
from ggufscope.weights.views import Need, Repeated

ALL = 2**62  # rows or columns of a block


@dataclass(frozen=True)
class Operand:
    """A term of a formula: a grid of numbers, each of which serves a block of rows × columns in every slice."""

    grid: Matrix
    meaning: str
    block: tuple[int, int] = (1, 1)
    codes: range | None = None  # if it is each weight's code, those that there are
    stated_in: str = ""  # where a number comes from that no stored one equals


@cache
def _compiled(formula: str) -> CodeType:
    return compile(formula, "scheme", "eval")  # formulas come from our declarations, never from a file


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

    def _widened(self, cols: range) -> range:
        return range(cols.start // self.group * self.group, -(-cols.stop // self.group) * self.group)

    def need(self, name: str, rows: range, cols: range) -> Need:
        step = self._step(self.terms[name])
        return self._spread[name], rows, range(cols.start // step, -(-cols.stop // step))

    def needs(self, formula: str, rows: range, cols: range) -> list[Need]:
        return [self.need(name, rows, self._widened(cols)) for name in _compiled(formula).co_names]

    def evaluate(self, formula: str, rows: range, cols: range, got: list[Array]) -> Array:
        """In float32, on (rows, groups, weights of a group), so that no scale is repeated in memory."""
        wide, code, operands = self._widened(cols), _compiled(formula), {}
        shape = (extent(rows), extent(wide) // self.group, self.group)
        with np.errstate(all="ignore"):
            for name, numbers in zip(code.co_names, got, strict=True):
                each = self.group if self._step(self.terms[name]) == 1 else 1
                operands[name] = numbers.astype(np.float32, copy=False).reshape(shape[0], -1, each)
            values: Array = eval(code, {"__builtins__": {}}, operands)
        values = (values if values.shape == shape else np.broadcast_to(values, shape)).reshape(shape[0], -1)
        return values[:, cols.start - wide.start : cols.stop - wide.start]


class Packed(Matrix):
    """`outline` is the recipe as far as the header tells it. `settle` reads the small tensors that give the rest."""

    def __init__(
        self, name: str, leaves: Mapping[str, Weights], outline: Recipe, settle: Callable[[], Awaitable[Recipe]] | None
    ) -> None:
        super().__init__(outline.shape, list(leaves.values()))
        self.name, self.outline, self._settle = name, outline, settle
        self.read_weights = max(term.grid.read_weights for term in outline.terms.values())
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
        recipe = await self.recipe()
        formula = self.shown or recipe.formula
        got = await read_all(recipe.needs(formula, rows, cols), local=self.local)
        return recipe.evaluate(formula, rows, cols, got)

    def cost(self, rows: range, cols: range) -> int:
        if self.local or not (extent(rows) and extent(cols)):
            return 0
        recipe = self._settled or self.outline
        return sum(matrix.cost(*part) for matrix, *part in recipe.needs(self.shown or recipe.formula, rows, cols))

    def origin(self, row: int, col: int) -> Origin:
        return self, row, col
