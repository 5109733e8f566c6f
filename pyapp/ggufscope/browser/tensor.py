"""The Tensor view's calls. Rows count through all leading axes, and each span is [start, stop]."""

from dataclasses import dataclass

from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import BlockType
from ggufscope.text import plural, printable, shape_text
from ggufscope.weights import explain, pictures
from ggufscope.weights.explain import Anatomy
from ggufscope.weights.pictures import Picture
from ggufscope.weights.region import Weights, extent

_QUICK_WEIGHTS, _QUICK_BYTES = 6 * 2**20, 3 * 2**20


@dataclass(frozen=True)
class TensorInfo:
    name: str
    label: str
    type: str
    colour: str
    description: str
    leading: list[int]  # the axes before the last two; each index into them is a slice
    rows: int  # of one slice
    cols: int
    bytes: int
    obstacle: str | None  # why it cannot be drawn


@dataclass(frozen=True)
class Plan:
    cost: int  # bytes to download
    quick: bool  # so quick that a sample first would be no help


def _description(model: Model, tensor: Tensor) -> str:
    shape = shape_text(tensor.shape)
    if len(tensor.shape) == 2:
        shape = f"{tensor.rows} rows × {tensor.cols} columns"
    elif len(tensor.shape) == 1:
        shape = plural(tensor.cols, "value")
    return f"{shape} · ne = {list(tensor.shape[::-1])}" if model.format == "gguf" else shape


def _obstacle(model: Model, tensor: Tensor) -> str | None:
    try:
        Weights(model, tensor).require(range(tensor.rows), range(tensor.cols))
    except Error as error:
        return str(error)
    return None if tensor.size else f"{tensor.name} is empty: its shape is {shape_text(tensor.shape)}."


async def tensor_info(engine: Engine, model: int, tensor: str) -> TensorInfo:
    opened = engine.model(model)
    found = opened.tensor(tensor)
    return TensorInfo(
        name=tensor,
        label=printable(tensor),
        type=found.type,
        colour=colours.of_type(found.type),
        description=_description(opened, found),
        leading=list(found.shape[:-2]),
        rows=found.shape[-2] if len(found.shape) > 1 else 1,
        cols=found.cols,
        bytes=found.bytes,
        obstacle=_obstacle(opened, found),
    )


async def plan(engine: Engine, model: int, tensor: str, rows: list[int], cols: list[int]) -> Plan:
    row_span, col_span = range(*rows), range(*cols)
    cost = engine.weights(model, tensor).cost(row_span, col_span)
    return Plan(cost, extent(row_span) * extent(col_span) <= _QUICK_WEIGHTS and cost <= _QUICK_BYTES)


async def tile(
    engine: Engine, model: int, tensor: str, rows: list[int], cols: list[int], row_step: int, col_step: int
) -> Picture:
    weights = engine.weights(model, tensor)
    return await pictures.exact(weights, BlockType.decode, range(*rows), range(*cols), row_step, col_step)


async def sample(
    engine: Engine, model: int, tensor: str, rows: list[int], cols: list[int], height: int, col_step: int
) -> Picture | None:
    weights = engine.weights(model, tensor)
    return await pictures.sampled(weights, BlockType.decode, range(*rows), range(*cols), height, col_step)


async def anatomy(engine: Engine, model: int, tensor: str, row: int, col: int) -> Anatomy:
    return await explain.explain(engine.weights(model, tensor), row, col)
