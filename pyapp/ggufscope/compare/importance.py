"""What an importance matrix says: how strongly each column of each tensor is used."""

from dataclasses import dataclass

import numpy as np

from ggufscope import jobs, limits
from ggufscope.architecture import roles
from ggufscope.compare.entries import COUNTS, SUMS, UnreadableError, mean_squares
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.views import Reshaped


@dataclass(frozen=True)
class Figures:
    """Of the mean squared activations that reach one tensor's columns."""

    name: str
    columns: int
    experts: int
    covered: int  # experts that calibration reached
    total: float
    mean: float
    deviation: float
    least: float
    greatest: float
    greatest_at: int  # a column
    top_share: float  # of the total, in the top 1% of the values


def covered_names(imatrix: Model) -> list[str]:
    names = (key.removesuffix(SUMS) for key in imatrix.tensors if key.endswith(SUMS))
    return [name for name in names if name + COUNTS in imatrix.tensors]


def _experts(imatrix: Model, name: str) -> int:
    """The .dat form runs all experts together. The router's input is as wide as one expert's, which parts them."""
    sums, (layer, role) = imatrix.tensors[name + SUMS], roles.split_layer(name)
    if imatrix.format != "imatrix" or "_exps" not in role:
        return sums.rows
    router = imatrix.tensors.get(f"{layer}.ffn_gate_inp.weight{SUMS}")
    ups = (imatrix.tensors.get(f"{layer}.ffn_{part}_exps.weight{SUMS}") for part in ("up", "gate_up"))
    count = next((up.size // router.size for up in ups if up and router), 1) or 1
    return count if sums.size % count == 0 else 1


def importance_matrix(imatrix: Model, name: str) -> Matrix:
    """(experts, columns), where a plain matrix counts as one expert."""
    sums = imatrix.tensor(name + SUMS)
    limits.HELD_VALUES.check(sums.size, name + SUMS)
    if not sums.size:
        raise UnreadableError(f"{imatrix.name} holds no values for {name}.")
    experts = _experts(imatrix, name)
    return Reshaped(mean_squares(imatrix, name + SUMS), (experts, sums.size // experts))


async def _read(imatrix: Model, name: str) -> Array:
    matrix = importance_matrix(imatrix, name)
    return np.array(await matrix.values(range(matrix.rows), range(matrix.cols)), np.float64)


async def importance_for(imatrix: Model, name: str, shape: tuple[int, ...]) -> Array | None:
    """With a row for each slice of a tensor of this shape. None if the imatrix has nothing that fits it."""
    sums, slices = imatrix.tensors.get(name + SUMS), int(np.prod(shape[:-2], dtype=object))
    if not sums or name + COUNTS not in imatrix.tensors or len(shape) < 2 or sums.size != slices * shape[-1]:
        return None
    try:
        return (await _read(imatrix, name)).reshape(slices, shape[-1])
    except UnreadableError:
        return None


def _figures(name: str, values: Array) -> Figures:
    reached = values[values.any(axis=1)]
    flat = (reached if reached.size else values).reshape(-1)
    with np.errstate(all="ignore"):
        total, top = flat.sum(), np.sort(flat)[-max(len(flat) // 100, 1) :].sum()
        numbers = map(float, (total, flat.mean(), flat.std(), flat.min(), flat.max()))
        share = float(top / total) if total else 0.0
    total, mean, deviation, least, greatest = numbers
    experts, columns = values.shape
    at = int(flat.argmax()) % columns
    return Figures(name, columns, experts, len(reached), total, mean, deviation, least, greatest, at, share)


async def figures_of(imatrix: Model) -> list[Figures]:
    """Of each entry that can be read, over the experts that calibration reached."""
    names, done = covered_names(imatrix), 0

    async def one(name: str) -> Figures | None:
        nonlocal done
        await jobs.checkpoint("Reading the importance matrix", done := done + 1, len(names))
        jobs.on_progress.set(None)
        try:
            return _figures(name, await _read(imatrix, name))
        except UnreadableError:
            return None  # the checks say what is wrong with the file

    found = [each for each in await jobs.all_of(map(one, names)) if each]
    return sorted(found, key=lambda each: (roles.layer_number(each.name) or 0, each.name))
