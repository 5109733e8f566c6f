"""The Tensor view's calls. Rows count through all leading axes, and each span is [start, stop]."""

import io
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope import jobs, limits
from ggufscope.browser.engine import Engine
from ggufscope.weights import explain, exports, statistics
from ggufscope.weights.matrix import Stored
from ggufscope.weights.modes import modes_of
from ggufscope.weights.region import extent
from ggufscope.weights.selection import select_values
from ggufscope.weights.statistics import Statistics


@dataclass(frozen=True)
class Position:
    row: int
    col: int


async def locate(engine: Engine, model: int, tensor: str, index: str, rows: list[int]) -> Position:
    """Two typed numbers are a row and column of the slice `rows`; one is its row, or an element of a line."""
    found, numbers, span = engine.model(model).tensor(tensor), explain.parse_index(index), range(*rows)
    if len(numbers) == 1:
        numbers = [0, *numbers] if extent(span) == 1 else [*numbers, 0]
    if len(numbers) == 2:
        row, col = explain.position(replace(found, name="the matrix shown", shape=(extent(span), found.cols)), numbers)
        row += span.start
    else:
        row, col = explain.position(found, numbers)
    engine.weights(model, tensor).require(range(row, row + 1), range(found.cols))
    return Position(row, col)


async def measuring_cost(engine: Engine, model: int, tensor: str, rows: list[int]) -> int:
    return statistics.cost(Stored(engine.weights(model, tensor)), range(*rows))


async def measure(engine: Engine, model: int, tensor: str, rows: list[int]) -> Statistics:
    weights, span = engine.weights(model, tensor), range(*rows)
    work = partial(statistics.statistics, Stored(weights), span)
    return await jobs.elsewhere(work, extent(span) * weights.row_bytes) or await work()


async def export_region(
    engine: Engine,
    model: int,
    tensor: str,
    mode: str,
    rows: list[int],
    cols: list[int],
    form: Literal["csv", "npy", "zip"],
) -> NDArray[np.uint8]:
    """A zip holds the values, whatever the mode."""
    opened = engine.model(model)
    found, row_slice, col_slice = opened.tensor(tensor), slice(*rows), slice(*cols)
    limit = limits.CSV_WEIGHTS if form == "csv" else limits.EXPORT_WEIGHTS
    limit.check(extent(range(*rows)) * extent(range(*cols)), "The region")
    file = io.BytesIO()
    if form == "zip":
        await exports.write_test_vectors(opened, found, row_slice, col_slice, file)
    else:
        write = exports.write_csv if form == "csv" else exports.write_npy
        weights = engine.weights(model, tensor)
        await write(select_values(Stored(weights, modes_of(weights.kind)[mode].show), row_slice, col_slice), file)
    return np.frombuffer(file.getbuffer(), np.uint8)
