"""The Imatrix view's calls, and the importance that is drawn under other heatmaps."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope.adapters.imatrix_summary import ImatrixSummary, imatrix_summary
from ggufscope.arch.layers import Slot
from ggufscope.browser import overview
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, LegendEntry, ScalePainter, grid_of
from ggufscope.browser.heatmap import MatrixInfo, WithGaps, register
from ggufscope.compare import importance
from ggufscope.text import share_text
from ggufscope.weights.matrix import InMemory, Unreadable, UnreadableError
from ggufscope.weights.parameters import SUMS

_NO_DATA, _NOT_READ = LegendEntry("no data", "#e03131"), LegendEntry("not read", "#868e96")


async def imatrix_info(engine: Engine, model: int) -> ImatrixSummary:
    return await engine.once(model, "imatrix", partial(imatrix_summary, engine.model(model)))


async def imatrix_grid(engine: Engine, model: int, page: int, measure: Literal["mean", "greatest", "coverage"]) -> Grid:
    by_key = {each.name + SUMS: each for each in (await imatrix_info(engine, model)).tensors}

    def read(slot: Slot) -> tuple[float | LegendEntry, str]:
        if not (each := by_key.get(slot.keys[0])) or each.unread:
            return _NOT_READ, "Not read"
        if not (found := each.figures):
            return _NO_DATA, "No data"
        experts = f" · {each.covered} of {each.experts} experts" * (each.experts > 1)
        value = each.covered / each.experts if measure == "coverage" else getattr(found, measure)
        return value, f"mean {found.mean:.4g} · greatest {found.greatest:.4g}, in column {found.greatest_at}{experts}"

    stack = (await overview.layout(engine, model)).stacks[0]
    counts = {role: n for role, n in (await overview.described(engine, model)).stacks[0].roles.items() if SUMS in role}
    label = partial(share_text, digits=0) if measure == "coverage" else "{:.3g}".format
    grid = grid_of(stack, counts, page, ScalePainter(stack, read, label, logarithmic=measure != "coverage"))
    rows = [replace(row, label=row.label.removesuffix(f".weight{SUMS}")) for row in grid.rows]
    return replace(grid, rows=rows, more_rows=0)


async def importance_matrix(engine: Engine, model: int, name: str) -> MatrixInfo:
    name = name.removesuffix(SUMS)
    try:
        found = await importance.importance_of(engine.model(model), name)
    except UnreadableError as error:
        return await register(engine, (model,), name, Unreadable((), str(error)), name)
    if not found.reached.any():
        return await register(engine, (model,), name, Unreadable((), "Calibration never reached this tensor."), name)
    rows, cols = (np.logical_not(found.reached.any(axis=axis)) for axis in (1, 0))
    matrix = WithGaps(InMemory(found.means), "no data", rows, cols)
    return await register(engine, (model,), name, matrix, name, "experts × columns" if matrix.rows > 1 else "by column")


async def column_importance(
    engine: Engine, imatrix: int, tensor: str, shape: list[int], slice: int | None
) -> NDArray[np.float32] | None:
    found = await importance.by_column(engine.model(imatrix), tensor, tuple(shape), slice)
    return None if found is None else found.astype(np.float32)
