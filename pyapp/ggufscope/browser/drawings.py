"""Heatmaps of any matrix: a call that makes one keeps it under a key, and the page draws it by that key."""

from dataclasses import dataclass

import numpy as np

from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.errors import Error
from ggufscope.quants.block import Array
from ggufscope.text import number_text, printable
from ggufscope.weights import explain, pictures
from ggufscope.weights.explain import Anatomy
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.pictures import Picture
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
class Drawing:
    key: str  # the same key always draws the same picture
    title: str
    detail: str
    type: str
    colour: str
    slices: int
    rows: int  # of one slice
    cols: int
    local: bool
    block: int  # weights in a block, for outlines
    sub_block: int
    problem: str | None
    gaps: Gaps | None


@dataclass(frozen=True)
class DrawnValue:
    text: str
    stored: Anatomy | None  # of the weight that it comes from


def drawing(
    engine: Engine, models: tuple[int, ...], what: object, matrix: Matrix, title: str, detail: str = "", type: str = ""
) -> Drawing:
    """`what` tells it from every other matrix of these models."""
    key = f"#{'#'.join(map(str, models))}# {what!r}"  # the page drops a closed model's tiles by this start
    engine.drawings.pop(key, None)
    engine.drawings[key] = models, matrix
    for old in list(engine.drawings)[:-_KEPT]:
        del engine.drawings[old]
    kinds = [leaf.kind for leaf in matrix.leaves if leaf.tensor.shape[-1:] == matrix.shape[-1:]]
    blocked = max((kind for kind in kinds if not kind.float_layout), key=lambda kind: kind.weights, default=None)
    return Drawing(
        key=key,
        title=printable(title),
        detail=printable(detail),
        type=printable(type),
        colour=colours.of_type(type),
        slices=matrix.rows // (matrix.slice_rows or 1),
        rows=matrix.slice_rows,
        cols=matrix.cols,
        local=matrix.local,
        block=blocked.weights if blocked else 1,
        sub_block=blocked.sub_block if blocked else 1,
        problem=matrix.reason if isinstance(matrix, Unreadable) else None if matrix.size else "It is empty.",
        gaps=matrix.gaps if isinstance(matrix, WithGaps) else None,
    )


def _matrix(engine: Engine, key: str) -> Matrix:
    if key not in engine.drawings:
        raise Error("A model in this picture has been closed.")
    return engine.drawings[key][1]


async def drawing_cost(engine: Engine, key: str, rows: list[int], cols: list[int]) -> int:
    return _matrix(engine, key).cost(range(*rows), range(*cols))


async def drawing_tile(engine: Engine, key: str, rows: list[int], cols: list[int], steps: list[int]) -> Picture:
    return await pictures.exact(_matrix(engine, key), range(*rows), range(*cols), *steps)


async def drawing_sample(
    engine: Engine, key: str, rows: list[int], cols: list[int], height: int, col_step: int
) -> Picture | None:
    return await pictures.sampled(_matrix(engine, key), range(*rows), range(*cols), height, col_step)


async def drawn_value(engine: Engine, key: str, row: int, col: int) -> DrawnValue:
    matrix = _matrix(engine, key)
    if isinstance(matrix, WithGaps) and matrix.lacks(row, col):
        return DrawnValue(matrix.gaps.label, None)
    value, origin = await matrix.values(range(row, row + 1), range(col, col + 1)), matrix.origin(row, col)
    return DrawnValue(number_text(value[0, 0]), await explain.explain(matrix, row, col) if origin else None)
