"""The Tensor view's calls. Rows count through all leading axes, and each span is [start, stop]."""

import io
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope import jobs, limits
from ggufscope.api.values import numbers_of
from ggufscope.browser.engine import Engine
from ggufscope.browser.subject import Subject, modes_for, tensor_of
from ggufscope.weights import explain, exports, statistics
from ggufscope.weights.region import extent
from ggufscope.weights.selection import select_values
from ggufscope.weights.statistics import Statistics


@dataclass(frozen=True)
class Position:
    row: int
    col: int


async def locate(engine: Engine, subject: Subject, index: str, rows: list[int]) -> Position:
    """Two typed numbers are a row and column of the slice `rows`; one is its row, or an element of a line."""
    (model, found), numbers, span = tensor_of(engine, subject), explain.parse_index(index), range(*rows)
    if len(numbers) == 1:
        numbers = [0, *numbers] if extent(span) == 1 else [*numbers, 0]
    if len(numbers) == 2:
        row, col = explain.position(replace(found, name="the matrix shown", shape=(extent(span), found.cols)), numbers)
        row += span.start
    else:
        row, col = explain.position(found, numbers)
    numbers_of(model, found).require(range(row, row + 1), range(found.cols))
    return Position(row, col)


async def measuring_cost(engine: Engine, subject: Subject, rows: list[int]) -> int:
    return statistics.cost(numbers_of(*tensor_of(engine, subject)), range(*rows))


async def measure(engine: Engine, subject: Subject, rows: list[int]) -> Statistics:
    (model, found), span = tensor_of(engine, subject), range(*rows)
    work = partial(statistics.statistics, numbers_of(model, found), span, with_codes=True)
    return await jobs.elsewhere(work, extent(span) * found.bytes // (found.rows or 1)) or await work()


async def export_region(
    engine: Engine,
    subject: Subject,
    mode: str,
    rows: list[int],
    cols: list[int],
    form: Literal["csv", "npy", "zip"],
) -> NDArray[np.uint8]:
    """A zip holds the values, whatever the mode."""
    (model, found), row_slice, col_slice = tensor_of(engine, subject), slice(*rows), slice(*cols)
    limit = limits.CSV_WEIGHTS if form == "csv" else limits.EXPORT_WEIGHTS
    limit.check(extent(range(*rows)) * extent(range(*cols)), "The region")
    file = io.BytesIO()
    if form == "zip":
        await exports.write_test_vectors(model, found, row_slice, col_slice, file)
    else:
        write = exports.write_csv if form == "csv" else exports.write_npy
        await write(select_values((await modes_for(model, found))[mode].matrix, row_slice, col_slice), file)
    return np.frombuffer(file.getbuffer(), np.uint8)
