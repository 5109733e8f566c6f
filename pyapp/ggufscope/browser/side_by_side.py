"""The Compare view's heatmaps of one pair, and the figures under them."""

from dataclasses import dataclass

import numpy as np

from ggufscope.browser.compare import Which, comparison, figures_of
from ggufscope.browser.engine import Engine
from ggufscope.browser.heatmap import MatrixInfo, register
from ggufscope.browser.tensor import Position
from ggufscope.compare import measures, stored, verdict
from ggufscope.compare.comparison import Comparison, Result
from ggufscope.compare.importance import importance_for
from ggufscope.compare.pair import Aligned, Pair
from ggufscope.errors import Error
from ggufscope.quants.block import Array
from ggufscope.text import printable, suggestion
from ggufscope.weights.histogram import Buckets, Histogram
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.pictures import as_float32
from ggufscope.weights.views import Computed


@dataclass(frozen=True)
class PairMatrices:
    tensor: str
    label: str
    previous: str | None
    next: str | None
    sides: list[MatrixInfo]  # A, B and any further models
    residual: MatrixInfo
    blocks: MatrixInfo | None  # for two quants of one type
    transform: str | None
    cost: int  # of measuring it


@dataclass(frozen=True)
class Residual:
    figures: list[str]
    remark: str
    histogram: Histogram | None
    largest: Position | None
    first: Position | None
    blocks: str | None


def _place(compared: Comparison, tensor: str | None) -> int:
    """Without a name, the first matrix in a layer."""
    pairs = [result.pair for result in compared.results]
    if not pairs:
        raise Error("No tensors of these two go together. They can be paired by hand.")
    if tensor is None:
        return next((at for at, p in enumerate(pairs) if len(p.own.matrix.shape) > 1 and ".0." in p.own.key), 0)
    # A member without a partner of its own stands for its packed matrix.
    owners = (model.owner(model.tensors[tensor]) for model in (compared.a, compared.b) if tensor in model.tensors)
    names = [tensor, *(owner.name for owner in owners if owner)]
    places = (at for name in names for at, pair in enumerate(pairs) if name == pair.own.key or name in pair.other.keys)
    found = next(places, None)
    if found is None:
        raise Error(f"{tensor} has no partner.{suggestion(tensor, (pair.own.key for pair in pairs))}")
    return found


def _aligned(pair: Pair) -> Aligned:
    if pair.problem or not pair.aligned:
        blocked = Unreadable(pair.own.matrix.shape, pair.problem or "")
        return Aligned(blocked, blocked, [], rounds=False)
    return pair.aligned


def _detail(param: Parameter) -> str:
    return f"stored numbers of {param.tensor.name}" if param.problem else param.key


async def _further(engine: Engine, own: int, model: int, pair: Pair, side: str) -> MatrixInfo:
    """A third or fourth model's tensor, in the layout of the pair."""
    compared, name = await comparison(engine, {"a": own, "b": model, "rules": []}), engine.model(model).name
    partners = (result.pair for result in compared.results if compared.sides(result.pair)[0].key == pair.own.key)
    matrix: Matrix = Unreadable(pair.own.matrix.shape, f"{name} has no tensor that can be laid out like this one.")
    if not (partner := next(partners, None)):
        return await register(engine, (own, model), pair.own.key, matrix, side)
    aligned, param = _aligned(partner), compared.sides(partner)[1]
    if aligned.own.shape == _aligned(pair).own.shape and not (compared.flipped and aligned.said):
        matrix = aligned.own if compared.flipped else aligned.other
    return await register(
        engine, (own, model), (pair.own.key, param.key, aligned.said), matrix, side, _detail(param), param.tensor
    )


async def side_by_side(engine: Engine, which: Which, tensor: str | None, further: list[int]) -> PairMatrices:
    compared, models = await comparison(engine, which), (which["a"], which["b"])
    at = _place(compared, None if "npy" in (compared.a.format, compared.b.format) else tensor)
    await compared.prepare(at)
    result = compared.results[at]
    pair, aligned = result.pair, _aligned(result.pair)
    what = pair.own.key, pair.other.keys[0], len(pair.other.keys), aligned.said
    a, b = (aligned.other, aligned.own) if compared.flipped else (aligned.own, aligned.other)
    sides = [
        await register(engine, models, (side, what), matrix, side, _detail(param), param.tensor)
        for side, matrix, param in zip("AB", (a, b), compared.sides(pair), strict=True)
    ]
    for side, model in zip("CD", further, strict=False):
        sides.append(await _further(engine, models[compared.flipped], model, pair, side))
    blocked = next((matrix for matrix in (a, b) if isinstance(matrix, Unreadable)), None)
    residual = blocked or Computed(lambda x, y: as_float32(measures.residual(x, y)), a, b)
    blocks, names = (
        stored.changed_blocks(pair),
        sorted((r.pair.own.key for r in compared.results), key=verdict.reading_place),
    )
    at = names.index(pair.own.key)
    return PairMatrices(
        tensor=pair.own.key,
        label=printable(pair.own.key),
        previous=names[at - 1] if at else None,
        next=names[at + 1] if at + 1 < len(names) else None,
        sides=sides,
        residual=await register(engine, models, ("residual", what), residual, "Residual", "B − A"),
        blocks=await register(engine, models, ("blocks", what), blocks, "Blocks whose bytes differ")
        if blocks
        else None,
        transform=verdict.transform_of(result),
        cost=residual.cost(range(residual.rows), range(residual.cols)) if residual.size else 0,
    )


async def _count_blocks(blocks: stored.ChangedBlocks) -> str:
    pieces = blocks.pieces([range(blocks.rows)], range(blocks.cols), "Comparing the blocks", 2)
    changed = sum([int(np.count_nonzero(values)) async for _, _, values in pieces]) // blocks.block
    return f"{changed:,} of {blocks.size // blocks.block:,} blocks differ in their bytes."


async def residual_of(engine: Engine, which: Which, tensor: str, imatrix: int | None) -> Residual:
    compared = await comparison(engine, which)
    pair = compared.results[_place(compared, tensor)].pair
    aligned, buckets = _aligned(pair), Buckets()

    def tally(difference: Array) -> None:
        values = as_float32(-difference if compared.flipped else difference)
        buckets.add(values[np.isfinite(values)])

    importance = None if imatrix is None else await importance_for(engine.model(imatrix), tensor, aligned.own.shape)
    reference = compared.own_is_reference(pair)
    errors = await measures.measure(
        aligned, measures.whole(aligned), own_is_reference=reference, importance=importance, each=tally
    )
    bound = float(np.nan_to_num(errors.largest, nan=1e38, posinf=1e38))
    bins = buckets.bins(-min(bound, 1e38), min(bound, 1e38), integers=False, coarse=True) if bound else None
    blocks, result = stored.changed_blocks(pair), Result(pair, errors)
    result = result if pair.guessing else await compared.explained(result)
    return Residual(
        figures=figures_of(errors),
        remark=verdict.remark_on(result) or f"All {errors.count:,} weights are equal.",
        histogram=bins.histogram(buckets.tally(bins)) if bins else None,
        largest=errors.largest_at and Position(*errors.largest_at),
        first=errors.first and Position(*errors.first),
        blocks=await _count_blocks(blocks) if blocks else None,
    )
