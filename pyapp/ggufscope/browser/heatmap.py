"""Heatmaps of any matrix. A call that makes one registers it under a key, and the page draws it by that key.

Rows count through all leading axes, and each span is [start, stop].
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ggufscope import jobs
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.tensor_list import owner_of
from ggufscope.errors import Error
from ggufscope.model import PackedTensor, Tensor
from ggufscope.quants.block import Array
from ggufscope.text import number_text, printable
from ggufscope.weights import explain, pictures
from ggufscope.weights.explain import Anatomy
from ggufscope.weights.matrix import Matrix, Stored, Unreadable, UnreadableError
from ggufscope.weights.packed import Packed
from ggufscope.weights.packed_modes import group_of
from ggufscope.weights.pictures import Picture
from ggufscope.weights.region import extent
from ggufscope.weights.views import Computed

_KEPT = 32


@dataclass(frozen=True)
class Gaps:
    """Runs of rows and of columns that have no values, each as [start, stop]. The page hatches them."""

    label: str
    rows: list[list[int]]
    cols: list[list[int]]


def _runs(flags: Array) -> list[list[int]]:
    runs: list[list[int]] = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return runs


class WithGaps(Computed):
    """`inner` has zeros in the flagged rows and columns. Unlike a NaN, a zero hides no neighbour in a shared pixel."""

    def __init__(self, inner: Matrix, label: str, rows: Array, cols: Array | None = None) -> None:
        super().__init__(lambda values: values, inner)
        self.gaps = Gaps(label, _runs(rows), [] if cols is None else _runs(cols))

    def lacks(self, row: int, col: int) -> bool:
        axes = (row, self.gaps.rows), (col, self.gaps.cols)
        return any(start <= at < stop for at, runs in axes for start, stop in runs)


@dataclass(frozen=True)
class MatrixInfo:
    key: str  # the same key always draws the same picture
    models: list[int]  # that it is made from
    title: str
    detail: str
    type: str
    colour: str
    unit: Literal["weight", "stored number", "value"]  # the members of a packed matrix do not hold its weights
    slices: int
    rows: int  # of one slice
    cols: int
    by_columns: bool  # a column is contiguous in the file, and a row is not
    local: bool
    fits_float32: bool  # so that the cells of a picture are the values themselves
    block: int  # weights in a block
    sub_block: int  # weights that share every scale
    block_rows: int  # that a block spans
    problem: str | None  # why it cannot be drawn
    gaps: Gaps | None


@dataclass(frozen=True)
class MatrixValue:
    text: str
    stored: Anatomy | None  # of the weight that it comes from


async def _group(matrix: Matrix, tensor: Tensor | None) -> tuple[int, int]:
    """The rows and columns that share the scales of a packed matrix, unless its layout has been changed."""
    if isinstance(tensor, PackedTensor) and matrix.shape == tensor.shape and (origin := matrix.origin(0, 0)):
        source, (row, col) = origin[0], (matrix.origin(0, matrix.cols - 1) or origin)[1:]
        if isinstance(source, Packed) and (row, col) == (0, matrix.cols - 1):
            return group_of(await source.recipe(), tensor.packing.group)
    return 1, 1


async def register(
    engine: Engine,
    models: tuple[int, ...],
    what: object,
    matrix: Matrix,
    title: str,
    detail: str = "",
    tensor: Tensor | None = None,
) -> MatrixInfo:
    """`what` tells it from every other matrix of these models. `tensor` is the one that it shows, if any."""
    try:
        block_rows, group = await _group(matrix, tensor)
    except UnreadableError as error:
        matrix, block_rows, group = Unreadable(matrix.shape, str(error)), 1, 1

    def is_member(each: Tensor) -> bool:
        return any(owner_of(engine.model(model), each) for model in models)

    key, type, is_stored = repr((models, what)), tensor.type if tensor else "", bool(tensor and is_member(tensor))
    engine.matrices.pop(key, None)
    engine.matrices[key] = models, matrix
    for old in list(engine.matrices)[:-_KEPT]:
        del engine.matrices[old]
    kinds = [
        leaf.kind for leaf in matrix.leaves if leaf.tensor.shape[-1:] == matrix.shape[-1:] and leaf.kind.weights > 1
    ]
    blocked = max((kind for kind in kinds if not kind.float_layout), key=lambda kind: kind.weights, default=None)
    unpacked = [leaf for leaf in matrix.leaves if is_stored or not is_member(leaf.stored)]  # the rest give float32
    return MatrixInfo(
        key=key,
        models=list(models),
        title=printable(title),
        detail=printable(detail),
        type=printable(type),
        colour=colours.of_type(type),
        unit="stored number" if is_stored else "weight",
        slices=matrix.rows // (matrix.slice_rows or 1),
        rows=matrix.slice_rows,
        cols=matrix.cols,
        by_columns=matrix.by_columns,
        local=matrix.local,
        fits_float32=all(np.can_cast(leaf.kind.dtype, np.float32) for leaf in unpacked),
        block=blocked.weights if blocked else group,
        sub_block=blocked.sub_block if blocked else group,
        block_rows=block_rows,
        problem=matrix.reason if isinstance(matrix, Unreadable) else None if matrix.size else "It is empty.",
        gaps=matrix.gaps if isinstance(matrix, WithGaps) else None,
    )


def _matrix(engine: Engine, key: str) -> Matrix:
    if key not in engine.matrices:
        raise Error("A model in this picture has been closed.")
    return engine.matrices[key][1]


async def matrix_cost(engine: Engine, key: str, rows: list[int], cols: list[int]) -> int:
    """The bytes that it would download."""
    return _matrix(engine, key).cost(range(*rows), range(*cols))


async def matrix_tile(
    engine: Engine, key: str, rows: list[int], cols: list[int], steps: list[int], line: bool
) -> Picture:
    matrix, down, across = _matrix(engine, key), range(*rows), range(*cols)
    if line:
        return await pictures.envelope(matrix, down.start, across, steps[1])
    tile = partial(pictures.exact, matrix, down, across, *steps)
    weights = extent(down) * extent(across) if matrix.leaves else 0  # each takes about as long as a byte of a scan
    return await jobs.elsewhere(tile, weights) or await tile()


async def matrix_sample(
    engine: Engine, key: str, rows: list[int], cols: list[int], height: int, col_step: int
) -> Picture | None:
    return await pictures.sampled(_matrix(engine, key), range(*rows), range(*cols), height, col_step)


async def matrix_value(engine: Engine, key: str, row: int, col: int) -> MatrixValue:
    matrix = _matrix(engine, key)
    if isinstance(matrix, WithGaps) and matrix.lacks(row, col):
        return MatrixValue(matrix.gaps.label, None)
    stored = await explain.explain(matrix, row, col) if matrix.origin(row, col) else None
    if stored and isinstance(matrix, Stored | Packed):
        return MatrixValue(stored.text, stored)
    value = await matrix.values(range(row, row + 1), range(col, col + 1))
    return MatrixValue(number_text(value[0, 0]), stored)
