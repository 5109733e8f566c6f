"""A tensor's decoded values, at any rows and columns."""

from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from ggufscope import notes
from ggufscope.errors import Error
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored
from ggufscope.weights.region import Weights
from ggufscope.weights.schemes.reading import not_unpacked, packed_matrix
from ggufscope.weights.selection import select_values

Choice = slice | SupportsIndex | Sequence[int] | Array | None


def tensor_of(model: Model, name: str, *, stored: bool) -> Tensor:
    """A packed matrix, unless the numbers in the file are wanted or are all that can be had. That is then told."""
    tensor = model.stored(name) if stored else model.weight(name)
    if isinstance(tensor, PackedTensor) and tensor.problem:
        notes.tell(f"{not_unpacked(name, tensor.problem)} These are the stored numbers of {tensor.stored.name}.")
        return tensor.stored
    return tensor


def numbers_of(model: Model, tensor: Tensor) -> Matrix:
    """Of a tensor that its file cuts short, the first rows can still be read."""
    return packed_matrix(model, tensor) if isinstance(tensor, PackedTensor) else Stored(Weights(model, tensor))


def _indices(chosen: Choice, count: int, axis: str, tensor: Tensor) -> Array:
    """From 0, in the order given. One index has no axis."""
    if isinstance(chosen, slice | None):
        if chosen and chosen.step not in (None, 1):
            raise Error(f"{axis} must be a slice without a step, such as slice(0, 4). A range may have one.")
        return np.arange(*(chosen or slice(None)).indices(count))
    given = np.asarray(chosen)
    if given.dtype == bool and given.shape == (count,):
        return np.flatnonzero(given)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise Error(f"{axis} must be an index, a slice, a list of indices, or a mask of length {count:,}.")
    if (outside := given[(given < -count) | (given >= count)]).size:
        hint = " A vector is one row: choose its elements with cols." * (axis == "rows" and len(tensor.shape) == 1)
        raise Error(f"{axis} runs from 0 to {count - 1:,} in {tensor.name}, so there is no {outside[0]}.{hint}")
    return np.asarray(given.astype(np.int64) % (count or 1))


async def _gathered(matrix: Matrix, rows: Array, cols: Array) -> Array:
    """Each row is read once, from the first of the columns to the last."""
    wanted, order = np.unique(rows, return_inverse=True)
    result = np.empty((len(wanted), len(cols)), matrix.dtype)
    if result.size:
        runs = np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1)
        bands = [range(int(run[0]), int(run[-1]) + 1) for run in runs]
        span = range(int(cols.min()), int(cols.max()) + 1)
        matrix.require(bands[-1], span)
        async for down, across, piece in matrix.pieces(bands, span, "Reading the values"):
            top = np.searchsorted(wanted, down.start)
            inside = np.flatnonzero((cols >= across.start) & (cols < across.stop))
            result[top : top + len(down), inside] = piece[:, cols[inside] - across.start]
    return result if np.array_equal(wanted, rows) else result[order]


async def values(model: Model, name: str, rows: Choice, cols: Choice, *, stored: bool = False) -> Array:
    """Choosing rows merges the leading axes into one, and a single index takes its axis away."""
    tensor = tensor_of(model, name, stored=stored)
    matrix = numbers_of(model, tensor)
    if isinstance(rows, slice | None) and isinstance(cols, slice | None):
        return await select_values(matrix, rows, cols).array()
    down, across = _indices(rows, tensor.rows, "rows", tensor), _indices(cols, tensor.cols, "cols", tensor)
    found = await _gathered(matrix, down.reshape(-1), across.reshape(-1))
    return found.reshape((tensor.shape[:-1] if rows is None else down.shape) + across.shape)
