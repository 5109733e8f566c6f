"""Steps that read a large matrix: a piece at a time, and only the rows that they need."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ggufscope import jobs
from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Piece
from ggufscope.weights.region import split
from ggufscope.weights.views import PickedRows, Reshaped, Transposed

_TOKENS_AT_ONCE = 256
_WEIGHTS_PER_TOKEN = 2**12  # in one product, so that a long prompt is not passed over for every few rows


async def _bands(matrix: Matrix, rows: range, least: int) -> AsyncIterator[Piece]:
    """Pieces of whole rows are joined until they have `least` weights."""
    held: list[Array] = []
    async for down, across, values in matrix.pieces([rows], range(matrix.cols), "", any_order=True):
        if len(across) < matrix.cols or (not held and values.size >= least):
            yield down, across, values
            continue
        held.append(values)
        if (count := sum(map(len, held))) * matrix.cols >= least or down.stop == rows.stop:
            yield range(down.stop - count, down.stop), across, np.concatenate(held)
            held.clear()


async def products(x: Array, matrix: Matrix, rows: range) -> AsyncIterator[tuple[slice, slice, Array]]:
    """Terms of x · matrix[rows]ᵀ, each with the tokens and the outputs that it is added to."""
    async for down, across, values in _bands(matrix, rows, min(len(x), _TOKENS_AT_ONCE) * _WEIGHTS_PER_TOKEN):
        outputs = slice(down.start - rows.start, down.stop - rows.start)
        for some in split(range(len(x)), _TOKENS_AT_ONCE):
            tokens = slice(some.start, some.stop)
            yield tokens, outputs, kernels.product(x[tokens, across.start : across.stop], values)
            await jobs.progress("")


async def multiply(x: Array, matrix: Matrix, rows: range) -> Array:
    y = np.zeros((len(x), len(rows)), np.float32)
    async for tokens, outputs, term in products(x, matrix, rows):
        y[tokens, outputs] += term
    return y


@dataclass(frozen=True)
class Embed(Op):
    table: Weight
    by_position: bool = False

    def rows(self, ids: Array) -> Array:
        return np.arange(len(ids)) if self.by_position else ids[:, 0].astype(np.int64)

    async def __call__(self, *inputs: Array) -> Array:
        distinct, places = np.unique(self.rows(inputs[0]), return_inverse=True)
        picked = PickedRows(self.table.matrix, distinct)
        rows: Array = (await picked.values(range(len(distinct)), range(picked.cols))).astype(np.float32)[places]
        return rows

    def __str__(self) -> str:
        return f"a row for each {'position' if self.by_position else 'token'}"

    def slips(self) -> Slips:
        matrix = self.table.matrix
        turned = Transposed(Reshaped(matrix, (matrix.cols, matrix.rows)))
        yield f"reads {self.table.name} transposed", replace(self, table=replace(self.table, matrix=turned))


def _transposed(weight: Weight) -> Slips:
    """The same bytes with the axes swapped, and the other way round. Of a square matrix, those are one."""
    matrix = weight.matrix
    swapped = (*matrix.shape[:-2], matrix.cols, matrix.slice_rows)
    forms = [Transposed(Reshaped(matrix, swapped)), Reshaped(Transposed(matrix), matrix.shape)]
    for form in forms[: 1 + (swapped != matrix.shape)]:
        yield f"has {weight.name} transposed", Linear(replace(weight, matrix=form))


@dataclass(frozen=True)
class Linear(Op):
    """y = x · Wᵀ + b"""

    stacks: ClassVar[bool] = True
    weight: Weight
    bias: Weight | None = None

    async def __call__(self, *inputs: Array) -> Array:
        y = await multiply(inputs[0], self.weight.matrix, range(self.weight.matrix.rows))
        return y + await self.bias.array() if self.bias else y

    def __str__(self) -> str:
        return "a matrix product" + " with a bias" * bool(self.bias)

    def slips(self) -> Slips:
        for said, other in _transposed(self.weight):
            yield said, replace(self, weight=other.weights[0])
        if self.bias:
            yield f"leaves out {self.bias.name}", replace(self, bias=None)


@dataclass(frozen=True)
class ExpertLinear(Linear):
    """For each token and each expert that it chose. The input is the token's, or one for each of those experts."""

    async def __call__(self, *inputs: Array) -> Array:
        (x, chosen), matrix = inputs, self.weight.matrix
        size, biases = matrix.slice_rows, await self.bias.array() if self.bias else None
        x = x.reshape(len(x), -1, matrix.cols)
        y = np.zeros((*chosen.shape, size), np.float32)
        for expert in range(matrix.rows // size):
            tokens, slots = np.nonzero(chosen == expert)
            if len(tokens):
                rows = range(expert * size, (expert + 1) * size)
                own = await multiply(x[tokens, slots % x.shape[1]], matrix, rows)
                y[tokens, slots] = own if biases is None else own + biases[rows.start : rows.stop]
        return y.reshape(len(y), -1)

    def __str__(self) -> str:
        return f"{super().__str__()} for each chosen expert"
