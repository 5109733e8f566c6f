"""The Control vector view's call."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ggufscope.adapters.control_vector import ControlVector, control_vector_of
from ggufscope.adapters.control_vector_summary import ControlVectorSummary, control_vector_summary
from ggufscope.browser.engine import Engine
from ggufscope.browser.heatmap import MatrixInfo, WithGaps, register
from ggufscope.weights.matrix import InMemory
from ggufscope.weights.pictures import as_float32


@dataclass(frozen=True)
class ControlVectorInfo:
    summary: ControlVectorSummary
    values: MatrixInfo
    cosines: MatrixInfo


async def _control_vector(engine: Engine, model: int) -> ControlVector:
    return await engine.once(model, "control vector", partial(control_vector_of, engine.model(model)))


async def control_vector_info(engine: Engine, model: int, others: list[int]) -> ControlVectorInfo:
    vector, readers = await _control_vector(engine, model), [partial(_control_vector, engine, each) for each in others]
    summary, (pointing, cosines) = await control_vector_summary(engine.model(model), vector, readers), vector.cosines()
    count = summary.rows[-1].layer + 1  # so that a row's number is its layer
    values, angles = np.zeros((count, vector.width), np.float32), np.zeros((count, count), np.float32)
    for layer, direction in vector.directions.items():
        values[layer] = as_float32(direction)
    angles[np.ix_(pointing, pointing)] = cosines
    absent, undefined = (~np.isin(np.arange(count), list(each)) for each in (vector.directions, pointing))
    by_dimension = WithGaps(InMemory(values), "no data", absent)
    by_layer = WithGaps(InMemory(angles), "no cosine", undefined, undefined)
    return ControlVectorInfo(
        summary,
        await register(engine, (model,), "directions", by_dimension, "Control vector", "layer × dimension"),
        await register(engine, (model,), "cosines", by_layer, "Cosines", "layer × layer"),
    )
