"""The views of importance matrices, control vectors and adapters."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope.architecture import roles
from ggufscope.architecture.layers import Slot
from ggufscope.browser import overview
from ggufscope.browser.drawings import Drawing, drawing
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, Meant, ScalePainter, grid_of
from ggufscope.compare import importance, lora
from ggufscope.compare.directions import Directions, directions_of
from ggufscope.compare.entries import SUMS
from ggufscope.compare.importance import Figures
from ggufscope.compare.verdict import reading_place
from ggufscope.errors import Error
from ggufscope.text import listed, plural, printable, shape_text, share_text, shorten, spans_text
from ggufscope.weights.matrix import Held

_NO_DATA = Meant("no data", "#e03131")


@dataclass(frozen=True)
class LayerImportance:
    layer: int
    tensors: int
    total: float
    mean: float
    greatest: float
    coverage: float  # the share of its experts that were reached


@dataclass(frozen=True)
class ImatrixInfo:
    sentences: list[str]
    tensors: list[Figures]
    layers: list[LayerImportance]


@dataclass(frozen=True)
class DirectionRow:
    layer: int
    norm: float
    with_next: float | None
    with_others: list[float | None]


@dataclass(frozen=True)
class DirectionsInfo:
    values: Drawing
    cosines: Drawing
    rows: list[DirectionRow]


@dataclass(frozen=True)
class TargetRow:
    name: str
    label: str
    rank: int
    shapes: str


@dataclass(frozen=True)
class AdapterInfo:
    sentences: list[str]
    targets: list[TargetRow]


async def _figures(engine: Engine, model: int) -> list[Figures]:
    return await engine.once(model, "importance", partial(importance.figures_of, engine.model(model)))


def _of_layer(layer: int, found: list[Figures]) -> LayerImportance:
    total, count = sum(each.total for each in found), sum(each.columns * each.covered for each in found)
    coverage = sum(each.covered for each in found) / sum(each.experts for each in found)
    return LayerImportance(layer, len(found), total, total / (count or 1), max(f.greatest for f in found), coverage)


async def imatrix_info(engine: Engine, model: int) -> ImatrixInfo:
    opened, found = engine.model(model), await _figures(engine, model)
    datasets, chunks, size = (opened.get(f"imatrix.{key}") for key in ("datasets", "chunk_count", "chunk_size"))
    names = [shorten(str(name), 120) for name in datasets if name] if isinstance(datasets, list) else []
    made = f" from {plural(chunks, 'chunk')}" if isinstance(chunks, int) else ""
    made += f" of {size:,} tokens" if made and isinstance(size, int) else ""
    sentences = [f"Made{made} on {listed(names) or 'a dataset that it does not name'}."]
    if experts := sum(each.experts for each in found if each.experts > 1):
        reached = sum(each.covered for each in found if each.experts > 1)
        sentences.append(f"Calibration reached {reached:,} of its {experts:,} expert matrices.")
    by_layer = defaultdict(list)
    for each in found:
        by_layer[roles.layer_number(each.name)].append(each)
    layers = [_of_layer(layer, each) for layer, each in by_layer.items() if layer is not None]
    return ImatrixInfo(list(map(printable, sentences)), found, layers)


async def imatrix_grid(engine: Engine, model: int, page: int, measure: Literal["mean", "greatest", "coverage"]) -> Grid:
    by_key = {each.name + SUMS: each for each in await _figures(engine, model)}

    def read(slot: Slot) -> tuple[float | Meant, str]:
        if not (each := by_key.get(slot.keys[0])) or not each.covered:
            return _NO_DATA, "No data"
        experts = f" · {each.covered} of {each.experts} experts" * (each.experts > 1)
        value = each.covered / each.experts if measure == "coverage" else getattr(each, measure)
        return value, f"mean {each.mean:.4g} · greatest {each.greatest:.4g}, in column {each.greatest_at}{experts}"

    stack = (await overview.layout(engine, model)).stacks[0]
    counts = {role: n for role, n in (await overview.described(engine, model)).stacks[0].roles.items() if SUMS in role}
    label = partial(share_text, digits=0) if measure == "coverage" else "{:.3g}".format
    grid = grid_of(stack, counts, page, ScalePainter(stack, read, label, logarithmic=measure != "coverage"))
    rows = [replace(row, label=row.label.removesuffix(f".weight{SUMS}")) for row in grid.rows]
    return replace(grid, rows=rows, more_rows=0)


async def importance_drawing(engine: Engine, model: int, name: str) -> Drawing:
    name = name.removesuffix(SUMS)
    matrix = importance.importance_matrix(engine.model(model), name)
    return drawing(engine, (model,), name, matrix, name, "experts × columns" if matrix.rows > 1 else "by column")


async def column_importance(
    engine: Engine, imatrix: int, tensor: str, shape: list[int], slice: int | None
) -> NDArray[np.float32] | None:
    """Of one slice of a model's tensor, or the mean of all. None if the imatrix has nothing that fits."""
    found = await importance.importance_for(engine.model(imatrix), tensor, tuple(shape))
    return None if found is None else (found.mean(axis=0) if slice is None else found[slice]).astype(np.float32)


async def _directions(engine: Engine, model: int) -> Directions:
    return await engine.once(model, "directions", partial(directions_of, engine.model(model)))


async def directions_info(engine: Engine, model: int, others: list[int]) -> DirectionsInfo:
    found, between = await _directions(engine, model), []
    for other in others:
        try:
            between.append(found.cosines_with(await _directions(engine, other)))
        except Error:
            between.append({})  # its own view says why
    cosines, norms = found.cosines(), found.norms
    rows = [
        DirectionRow(
            layer,
            float(norms[layer]),
            float(cosines[layer, layer + 1]) if layer + 1 in found.layers else None,
            [each.get(layer) for each in between],
        )
        for layer in found.layers
    ]
    return DirectionsInfo(
        drawing(engine, (model,), "directions", Held(found.values), "Directions", "layer × dimension"),
        drawing(engine, (model,), "cosines", Held(cosines.astype(np.float32)), "Cosines", "layer × layer"),
        rows,
    )


async def adapter_info(engine: Engine, model: int) -> AdapterInfo:
    opened = engine.model(model)
    targets = sorted(lora.targets_of(opened).values(), key=lambda target: reading_place(target.name))
    if not targets:
        raise Error(f"{opened.name} holds no pair of LoRA matrices, such as NAME.lora_a and NAME.lora_b.")
    ranks, alpha = sorted({target.rank for target in targets}), await lora.alpha_of(opened, targets[0])
    scaled = "No alpha is stated, so B·A is drawn as it is."
    if alpha is not None:
        scaled = f"Alpha is {alpha:g}, which scales B·A by {lora.scale_of(opened, targets[0], alpha):.4g}."
    kinds = dict.fromkeys(roles.split_layer(target.name)[1].removesuffix(".weight") for target in targets)
    layers = sorted({number for target in targets if (number := roles.layer_number(target.name)) is not None})
    where = f", in layer{'s' * (len(layers) > 1)} {spans_text(layers)}" if layers else ""
    sentences = [
        f"Rank {listed(list(map(str, ranks)))}. {scaled}",
        f"{plural(len(targets), 'target')}: {listed([shorten(kind, 60) for kind in kinds], most=10)}{where}.",
    ]
    rows = [
        TargetRow(
            t.name,
            printable(re.sub(r"^(base_model\.|model\.)+", "", t.name)),
            t.rank,
            f"{shape_text(t.b.shape)} · {shape_text(t.a.shape)}",
        )
        for t in targets
    ]
    return AdapterInfo(list(map(printable, sentences)), rows)


async def adapter_drawing(engine: Engine, model: int, name: str) -> Drawing:
    opened = engine.model(model)
    if not (target := lora.targets_of(opened).get(name)):
        raise Error(f"{opened.name} does not change {name}.")
    scale = lora.scale_of(opened, target, await lora.alpha_of(opened, target))
    matrix = lora.change_of(opened, target, scale)
    return drawing(engine, (model,), name, matrix, name, f"{scale:.4g} × B·A, {shape_text(matrix.shape)}")
