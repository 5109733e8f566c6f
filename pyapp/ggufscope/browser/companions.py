"""The views of imatrices, control vectors and adapters."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope.arch.layers import Slot
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.browser import overview
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, LegendEntry, ScalePainter, grid_of
from ggufscope.browser.heatmap import MatrixInfo, WithGaps, register
from ggufscope.compare import importance
from ggufscope.compare.adapter import Adapter, Target, adapter_of, short_name, with_own_alpha
from ggufscope.compare.control_vector import ControlVector, control_vector_of
from ggufscope.compare.importance import ImatrixEntry, ImatrixLayer
from ggufscope.compare.lora_scaling import is_rank_stabilized
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import listed, plural, printable, shape_text, share_text, shorten, some, spans_text
from ggufscope.weights.matrix import InMemory, Unreadable, UnreadableError
from ggufscope.weights.parameters import SUMS
from ggufscope.weights.pictures import as_float32

_NO_DATA, _NOT_READ = LegendEntry("no data", "#e03131"), LegendEntry("not read", "#868e96")


@dataclass(frozen=True)
class ImatrixInfo:
    sentences: list[str]
    tensors: list[ImatrixEntry]
    layers: list[ImatrixLayer]


@dataclass(frozen=True)
class DirectionRow:
    layer: int
    norm: float | None  # None if it was not read
    with_next: float | None
    with_others: list[float | None]


@dataclass(frozen=True)
class ControlVectorInfo:
    sentences: list[str]
    values: MatrixInfo
    cosines: MatrixInfo
    rows: list[DirectionRow]
    problems: list[str | None]  # for each of the others, why it has no cosines with this one


@dataclass(frozen=True)
class TargetRow:
    name: str
    label: str
    rank: int
    alpha: float | None
    scale: float | None
    shape: str
    size: int | None  # None if it cannot be drawn


@dataclass(frozen=True)
class AdapterInfo:
    sentences: list[str]
    targets: list[TargetRow]


def _said(model: Model, sentences: Iterable[str]) -> list[str]:
    cut = "Part of the header or a shard is missing, so the file may hold more than is listed here."
    return [*map(printable, sentences), *[cut] * (not model.is_whole)]


def _layers_text(layers: Iterable[int]) -> str:
    numbers = sorted(layers)
    return f"layer{'s' * (len(numbers) > 1)} {spans_text(numbers)}"


async def _entries(engine: Engine, model: int) -> list[ImatrixEntry]:
    return await engine.once(model, "imatrix", partial(importance.imatrix_entries, engine.model(model)))


def _about_imatrix(model: Model, entries: list[ImatrixEntry]) -> Iterator[str]:
    datasets, chunks, size = (model.get(f"imatrix.{key}") for key in ("datasets", "chunk_count", "chunk_size"))
    names = [shorten(str(name), 120) for name in datasets if name] if isinstance(datasets, list) else []
    made = f" from {plural(chunks, 'chunk')}" if isinstance(chunks, int) else ""
    made += f" of {size:,} tokens" if made and isinstance(size, int) else ""
    yield f"Made{made} on {listed(names) or 'a dataset that it does not name'}."
    unread = [each.unread for each in entries if each.unread]
    if unread:
        yield f"{len(unread):,} of {plural(len(entries), 'tensor')} cannot be read. {unread[0]}"
    if experts := sum(each.experts for each in entries if each.experts > 1):
        reached = sum(each.covered for each in entries if each.experts > 1)
        which = f"the {experts:,} expert matrices that were read" if unread else f"its {experts:,} expert matrices"
        yield f"Calibration reached {reached:,} of {which}."
    if empty := [each.name for each in entries if not each.figures and not each.unread]:
        yield f"Calibration never reached {some(empty)}."


async def imatrix_info(engine: Engine, model: int) -> ImatrixInfo:
    opened, entries = engine.model(model), await _entries(engine, model)
    return ImatrixInfo(_said(opened, _about_imatrix(opened, entries)), entries, importance.imatrix_layers(entries))


async def imatrix_grid(engine: Engine, model: int, page: int, measure: Literal["mean", "greatest", "coverage"]) -> Grid:
    by_key = {each.name + SUMS: each for each in await _entries(engine, model)}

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
        return register(engine, (model,), name, Unreadable((), str(error)), name)
    if not found.reached.any():
        return register(engine, (model,), name, Unreadable((), "Calibration never reached this tensor."), name)
    rows, cols = (np.logical_not(found.reached.any(axis=axis)) for axis in (1, 0))
    matrix = WithGaps(InMemory(found.means), "no data", rows, cols)
    return register(engine, (model,), name, matrix, name, "experts × columns" if matrix.rows > 1 else "by column")


async def column_importance(
    engine: Engine, imatrix: int, tensor: str, shape: list[int], slice: int | None
) -> NDArray[np.float32] | None:
    found = await importance.by_column(engine.model(imatrix), tensor, tuple(shape), slice)
    return None if found is None else found.astype(np.float32)


async def _control_vector(engine: Engine, model: int) -> ControlVector:
    return await engine.once(model, "control vector", partial(control_vector_of, engine.model(model)))


def _about_control_vector(vector: ControlVector) -> Iterator[str]:
    if vector.directions:
        yield f"Directions of {plural(vector.width, 'value')}, for {_layers_text(vector.directions)}."
    if vector.unread:
        yield f"Not read: {_layers_text(vector.unread)}. {next(iter(vector.unread.values()))}"
    if zeros := [layer for layer, norm in vector.norms().items() if norm == 0]:
        yield f"All zeros, and so without a cosine: {_layers_text(zeros)}."
    if faulty := [layer for layer, norm in vector.norms().items() if not np.isfinite(norm)]:
        yield f"With a NaN or an infinity, and so without a cosine: {_layers_text(faulty)}."
    if vector.strays:
        yield f"Not drawn, being no layer's direction: {some(vector.strays)}."


async def directions_info(engine: Engine, model: int, others: list[int]) -> ControlVectorInfo:
    vector = await _control_vector(engine, model)
    between: list[tuple[dict[int, float], str | None]] = []
    for other in others:
        try:
            between.append((vector.cosines_with(await _control_vector(engine, other)), None))
        except Error as error:
            between.append(({}, printable(str(error))))
    layers, norms, (pointing, cosines) = sorted([*vector.directions, *vector.unread]), vector.norms(), vector.cosines()
    with_next = {layer: float(cosines[i, i + 1]) for i, layer in enumerate(pointing[:-1]) if layer + 1 in pointing}
    rows = [DirectionRow(n, norms.get(n), with_next.get(n), [each.get(n) for each, _ in between]) for n in layers]

    count = layers[-1] + 1  # so that a row's number is its layer
    values, angles = np.zeros((count, vector.width), np.float32), np.zeros((count, count), np.float32)
    for layer, direction in vector.directions.items():
        values[layer] = as_float32(direction)
    angles[np.ix_(pointing, pointing)] = cosines
    absent, undefined = (~np.isin(np.arange(count), list(each)) for each in (vector.directions, pointing))
    by_dimension = WithGaps(InMemory(values), "no data", absent)
    by_layer = WithGaps(InMemory(angles), "no cosine", undefined, undefined)
    return ControlVectorInfo(
        _said(engine.model(model), _about_control_vector(vector)),
        register(engine, (model,), "directions", by_dimension, "Control vector", "layer × dimension"),
        register(engine, (model,), "cosines", by_layer, "Cosines", "layer × layer"),
        rows,
        [problem for _, problem in between],
    )


async def _adapter(engine: Engine, model: int) -> Adapter:
    return await engine.once(model, "adapter", partial(adapter_of, engine.model(model)))


def _range_text(numbers: Iterable[float]) -> str:
    texts = list(dict.fromkeys(f"{number:.4g}" for number in sorted(numbers)))
    return texts[0] if len(texts) == 1 else f"{texts[0]} {'or' if len(texts) == 2 else 'to'} {texts[-1]}"


def _about_scales(model: Model, targets: list[Target]) -> Iterator[str]:
    def which(count: int) -> str:
        return "" if count == len(targets) else f" for {plural(count, 'target')}"

    scalings = [target.scaling for target in targets]
    yield f"Rank {_range_text(each.rank for each in scalings)}."
    if stated := [(each.alpha, each.scale) for each in scalings if each.alpha is not None and each.scale is not None]:
        alphas, scales = (_range_text(column) for column in zip(*stated, strict=True))
        how = " (rsLoRA: alpha / √rank)" * is_rank_stabilized(model)
        yield f"Alpha is {alphas}{which(len(stated))}, which scales B·A by {scales}{how}."
    if plain := sum(each.alpha is None and each.scale is not None for each in scalings):
        yield f"No alpha is stated{which(plain)}, so B·A is drawn as it is."
    for caveat, count in Counter(each.caveat for each in scalings if each.caveat and each.experts).items():
        yield f"The scale is not known{which(count)}. {caveat}"


def _about_adapter(model: Model, adapter: Adapter) -> Iterator[str]:
    if targets := list(adapter.targets.values()):
        yield " ".join(_about_scales(model, targets))
        names = (split_layer(short_name(name))[1].removesuffix(".weight") for name in adapter.targets)
        kinds = listed([shorten(kind, 60) for kind in dict.fromkeys(names)], most=10)
        layers = {number for name in adapter.targets if (number := layer_number(name)) is not None}
        yield f"{plural(len(targets), 'target')}: {kinds}{f', in {_layers_text(layers)}' if layers else ''}."
    else:
        yield "No pair of LoRA matrices was found, such as NAME.lora_a and NAME.lora_b."
    if problems := [target.problem for target in targets if target.problem]:
        yield f"{len(problems):,} of {plural(len(targets), 'target')} cannot be drawn. {problems[0]}"
    yield from adapter.caveats


def _target_row(target: Target) -> TargetRow:
    name, scaling, matrix = target.pair.name, target.scaling, target.change.matrix
    shape, size = ("not drawn", None) if target.problem else (shape_text(matrix.shape), matrix.size)
    return TargetRow(name, printable(short_name(name)), scaling.rank, scaling.alpha, scaling.scale, shape, size)


async def adapter_info(engine: Engine, model: int) -> AdapterInfo:
    opened, adapter = engine.model(model), await _adapter(engine, model)
    return AdapterInfo(_said(opened, _about_adapter(opened, adapter)), list(map(_target_row, adapter.targets.values())))


async def adapter_matrix(engine: Engine, model: int, name: str) -> MatrixInfo:
    opened, adapter = engine.model(model), await _adapter(engine, model)
    if name not in adapter.targets:
        raise Error(f"{opened.name} does not change {name}.")
    target = await with_own_alpha(opened, adapter.targets[name])
    product = "Unscaled B·A" if target.scaling.scale is None else f"{target.scaling.scale:.4g} × B·A"
    detail = "" if target.problem else f"{product}{', before DoRA rescales it' * adapter.is_dora}, {target.change.axes}"
    return register(engine, (model,), name, target.change.matrix, short_name(name), detail)
