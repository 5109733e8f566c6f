"""What an imatrix says: how strongly each column of each tensor is used."""

from dataclasses import dataclass
from math import prod

import numpy as np

from ggufscope import jobs, limits
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import COUNTS, SUMS, matrix_of


@dataclass(frozen=True)
class Importance:
    """Both are (experts, columns), where a plain matrix counts as one expert."""

    means: Array  # of the squared activations; 0 where there are none
    reached: Array  # whether calibration reached it


@dataclass(frozen=True)
class Figures:
    """Over the values that calibration reached."""

    count: int
    total: float
    mean: float
    deviation: float
    greatest: float
    greatest_at: int  # a column
    top_share: float | None  # of the total, in the top 1% of the values


@dataclass(frozen=True)
class ImatrixEntry:
    name: str
    experts: int = 0
    covered: int = 0  # experts that calibration reached
    figures: Figures | None = None
    unread: str | None = None  # why


@dataclass(frozen=True)
class ImatrixLayer:
    """Over its entries that have figures."""

    layer: int
    tensors: int
    with_figures: int
    total: float | None
    mean: float | None
    greatest: float | None
    coverage: float | None  # the share of its experts that were reached; None if some were not read


def _experts_in_dat(imatrix: Model, name: str) -> int:
    """The .dat form runs all experts together. The router's input is as wide as one expert's, which parts them."""
    layer = split_layer(name)[0]
    router = imatrix.tensors.get(f"{layer}.ffn_gate_inp.weight{SUMS}")
    ups = (imatrix.tensors.get(f"{layer}.ffn_{part}_exps.weight{SUMS}") for part in ("up", "gate_up"))
    count = next((up.size // router.size for up in ups if up and router), 1) or 1
    return count if imatrix.tensors[name + SUMS].size % count == 0 else 1


async def _whole(imatrix: Model, tensor: Tensor) -> Array:
    values = await matrix_of(imatrix, tensor).values(range(tensor.rows), range(tensor.cols))
    return values.real.astype(np.float32)


async def importance_of(imatrix: Model, name: str) -> Importance:
    sums, counts = imatrix.tensors.get(name + SUMS), imatrix.tensors.get(name + COUNTS)
    if not sums or not counts:
        raise UnreadableError(f"{name}{COUNTS if sums else SUMS} was not found in {imatrix.name}.")
    limits.HELD_VALUES.check(sums.size, sums.name)
    if not sums.size or counts.size != sums.rows:
        raise UnreadableError(f"{sums.name} does not hold a row of values for each count.")
    with np.errstate(all="ignore"):
        divisors = (await _whole(imatrix, counts)).reshape(-1, 1)
        means = await _whole(imatrix, sums) / divisors
    reached = np.broadcast_to(divisors != 0, means.shape)
    if imatrix.format == "imatrix" and "_exps" in name:
        means = means.reshape(_experts_in_dat(imatrix, name), -1)
        filled = means == 1  # what llama.cpp writes for an expert without data
        reached = reached.reshape(means.shape) & ~(filled.all(axis=1, keepdims=True) if len(means) > 1 else filled)
    return Importance(np.where(reached, means, np.float32(0)), reached)


async def _fitted(imatrix: Model, name: str, shape: tuple[int, ...]) -> Importance | None:
    sums, slices = imatrix.tensors.get(name + SUMS), prod(shape[:-2])
    if not sums or len(shape) < 2 or sums.size != slices * shape[-1]:
        return None
    try:
        found = await importance_of(imatrix, name)
    except UnreadableError:
        return None
    return Importance(found.means.reshape(slices, -1).astype(np.float64), found.reached.reshape(slices, -1))


async def importance_for(imatrix: Model, name: str, shape: tuple[int, ...]) -> Array | None:
    """With a row for each slice of a tensor of this shape. None if the imatrix has no data that fits it."""
    found = await _fitted(imatrix, name, shape)
    return found.means if found and found.reached.any() else None


async def by_column(imatrix: Model, name: str, shape: tuple[int, ...], expert: int | None) -> Array | None:
    """Of one expert, or the mean of those that were reached; empty if none was. None if no entry fits."""
    if not (found := await _fitted(imatrix, name, shape)):
        return None
    chosen = slice(None) if expert is None else slice(expert, expert + 1)
    rows = found.means[chosen][found.reached[chosen].any(axis=1)]
    with np.errstate(all="ignore"):
        return rows.mean(axis=0) if len(rows) else np.empty(0)


def _figures(found: Importance) -> Figures | None:
    flat = found.means[found.reached].astype(np.float64)
    if not flat.size:
        return None
    with np.errstate(all="ignore"):
        total, top = float(flat.sum()), float(np.sort(flat)[-max(len(flat) // 100, 1) :].sum())
        deviation = float(flat.std())
    at = int(np.flatnonzero(found.reached)[flat.argmax()]) % found.means.shape[1]
    share = top / total if 0 < total < np.inf else None
    return Figures(len(flat), total, total / len(flat), deviation, float(flat.max()), at, share)


async def imatrix_entries(imatrix: Model) -> list[ImatrixEntry]:
    """Every one that it names, whether or not it can be read."""
    names, done = {key.rpartition(".")[0] for key in imatrix.tensors if key.endswith((SUMS, COUNTS))}, 0

    async def one(name: str) -> ImatrixEntry:
        nonlocal done
        await jobs.progress("Reading the imatrix", done := done + 1, len(names))
        jobs.on_progress.set(None)
        try:
            found = await importance_of(imatrix, name)
        except UnreadableError as error:
            return ImatrixEntry(name, unread=str(error))
        return ImatrixEntry(name, len(found.means), int(found.reached.any(axis=1).sum()), _figures(found))

    return await jobs.all_of(map(one, sorted(names, key=lambda name: (layer_number(name) or 0, name))))


def _layer(layer: int, entries: list[ImatrixEntry]) -> ImatrixLayer:
    figures, coverage = [each.figures for each in entries if each.figures], None
    if not any(each.unread for each in entries):
        coverage = sum(each.covered for each in entries) / sum(each.experts for each in entries)
    if not figures:
        return ImatrixLayer(layer, len(entries), 0, None, None, None, coverage)
    total, count = sum(each.total for each in figures), sum(each.count for each in figures)
    greatest = float(np.max([each.greatest for each in figures]))  # unlike max, it keeps a NaN
    return ImatrixLayer(layer, len(entries), len(figures), total, total / count, greatest, coverage)


def imatrix_layers(entries: list[ImatrixEntry]) -> list[ImatrixLayer]:
    by_layer: dict[int | None, list[ImatrixEntry]] = {}
    for each in entries:
        by_layer.setdefault(layer_number(each.name), []).append(each)
    return [_layer(layer, each) for layer, each in by_layer.items() if layer is not None]
