"""What llama.cpp's converter does to a tensor on purpose. Each architecture's record says which it gets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.tensor_names import layer_number
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.views import Computed, PickedColumns, PickedRows, Reshaped, Transposed

LONGEST_AXIS = 2**24  # that can be reordered, since its index is held in memory
_QUERY = re.compile(r"(attn_q|q_proj|wq)\.\w+$")
_KEY = re.compile(r"(attn_k|k_proj|wk)\.\w+$")


class MisfitError(Exception):
    """The tensor's sizes do not allow the transform."""


@dataclass(frozen=True, slots=True)
class Context:
    """Where a tensor is going."""

    hparams: tuple[HParams, HParams]  # of the model that it comes from first, since that is what a converter reads
    name: str
    shape: tuple[int, ...]

    @property
    def models(self) -> tuple[Model, Model]:
        return self.hparams[0].model, self.hparams[1].model

    def number(self, key: str) -> int:
        """0 if neither model states it."""
        layer = layer_number(self.name) or 0
        found = next(filter(None, (each.number(key, layer) for each in self.hparams)), 0)
        return found or (self.number(k.N_HEAD) if key == k.N_HEAD_KV else 0)


@dataclass(frozen=True, slots=True)
class Transform:
    name: str
    apply: Callable[[Matrix, Context], Matrix]  # gives back the same matrix where there is nothing to do
    rounds: bool = False


def _outputs(matrix: Matrix, context: Context) -> int:
    """The length of the axis along which a layer's outputs lie."""
    length = matrix.cols if _is_bias(matrix, context) else matrix.slice_rows
    if not 0 < length <= LONGEST_AXIS:
        raise MisfitError
    return length


def _is_bias(matrix: Matrix, context: Context) -> bool:
    return len(matrix.shape) < 2 or context.name.endswith(".bias")


def _pick(matrix: Matrix, context: Context, index: Array) -> Matrix:
    if len(index) == _outputs(matrix, context) and (np.diff(index) == 1).all():
        return matrix
    return (PickedColumns if _is_bias(matrix, context) else PickedRows)(matrix, index)


def _grid(length: int, *sizes: int) -> Array:
    """The numbers up to `length` in an array of these sizes, and one more axis for the rest."""
    if not all(sizes) or length % int(np.prod(sizes, dtype=object)) or length > LONGEST_AXIS:
        raise MisfitError
    return np.arange(length, dtype=np.int64).reshape(*sizes, -1)


def _pair_halves(matrix: Matrix, context: Context, heads: int) -> Matrix:
    """transformers rotates dimension i of a head with i + half, and llama.cpp with i + 1."""
    return _pick(matrix, context, _grid(_outputs(matrix, context), heads, 2).swapaxes(1, 2).reshape(-1))


def _reorder(matrix: Matrix, context: Context) -> Matrix:
    heads = context.number(k.N_HEAD_KV) if _KEY.search(context.name) else context.number(k.N_HEAD)
    if not (_QUERY.search(context.name) or _KEY.search(context.name)):
        size = context.number(k.N_EMBD_HEAD_K) or context.number(k.N_EMBD) // (heads or 1)
        heads = _outputs(matrix, context) // (size or 1)
    return _pair_halves(matrix, context, heads)


def _reorder_in_heads_of(size: int) -> Transform:
    """For a file that does not say how many heads there are, as an adapter does not."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        if context.number(k.N_HEAD):
            raise MisfitError
        return _pair_halves(matrix, context, _outputs(matrix, context) // size)

    return Transform(f"Q/K rows reordered, in heads of {size}", apply)


def _transpose(matrix: Matrix, _: Context) -> Matrix:
    if len(matrix.shape) < 2 or not matrix.size:
        raise MisfitError
    return Transposed(matrix)


def _add_one(values: Array) -> Array:
    return values.real.astype(np.float32) + np.float32(1)


def _negative_exp(values: Array) -> Array:
    return -np.exp(values.real.astype(np.float32))


def parts_of(length: int, sizes: Sequence[int], groups: int) -> list[Array]:
    """The rows of each part, where each of `groups` runs of rows holds its share of every part."""
    rows = _grid(length, groups)
    if sum(sizes) != length or any(size % groups or not size for size in sizes):
        raise MisfitError
    return [part.reshape(-1) for part in np.split(rows, np.cumsum(sizes[:-1]) // groups, axis=1)]


def _gather_qkv(matrix: Matrix, context: Context) -> Matrix:
    length, heads, shared = _outputs(matrix, context), context.number(k.N_HEAD), context.number(k.N_HEAD_KV)
    size = length // (heads + 2 * shared or 1)
    sizes = [heads * size, shared * size, shared * size]
    return _pick(matrix, context, np.concatenate(parts_of(length, sizes, shared)))


def _transpose_each_head(matrix: Matrix, context: Context) -> Matrix:
    if len(context.shape) != 3 or not context.shape[0] or matrix.rows % context.shape[0]:
        raise MisfitError
    return Transposed(Reshaped(matrix, (context.shape[0], matrix.rows // context.shape[0], matrix.cols)))


def _drop_first_positions(matrix: Matrix, context: Context) -> Matrix:
    """RoBERTa counts positions from one past its padding id."""
    extra = _outputs(matrix, context) - context.shape[0]
    return _pick(matrix, context, np.arange(extra, matrix.slice_rows)) if 0 < extra <= 4 else matrix


def _tile_value_heads(matrix: Matrix, context: Context) -> Matrix:
    """A checkpoint groups the value heads by key head. ggml wants one of each group in turn."""
    keys, values = context.number(k.N_GROUP), context.number(k.DT_RANK)
    if keys == values:
        return matrix
    if not keys or values % keys:
        raise MisfitError
    if "conv1d" in context.name and len(matrix.shape) == 3:
        matrix = Reshaped(matrix, (matrix.shape[0], matrix.size // (matrix.shape[0] or 1)))
    is_input = "ssm_out" in context.name
    length = matrix.cols if is_input else _outputs(matrix, context)
    has_qk = "qkv" in context.name or "conv1d" in context.name
    start = 2 * keys * context.number(k.D_STATE) if has_qk else 0
    if start >= length:
        raise MisfitError
    tiled = _grid(length - start, keys, values // keys).swapaxes(0, 1).reshape(-1)
    index = np.concatenate([np.arange(start), start + tiled])
    return PickedColumns(matrix, index) if is_input else _pick(matrix, context, index)


def split(source: str, sizes: Sequence[int], taken: slice, groups: Callable[[Context], int]) -> Transform:
    """Keeps some parts of a fused matrix. `sizes` counts the weights of each part."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        length = _outputs(matrix, context)
        rows = [size // (matrix.size // length or 1) for size in sizes]
        return _pick(matrix, context, np.concatenate(parts_of(length, rows, groups(context) or rows[0])[taken]))

    return Transform(f"split from {source}", apply)


REORDER = Transform("Q/K rows reordered", _reorder)
REORDER_AS_QUERY = Transform(
    "Q/K rows reordered by the number of query heads",
    lambda m, context: _pair_halves(m, context, context.number(k.N_HEAD)),
)
ADD_ONE = Transform("norm offset of +1", lambda matrix, _: Computed(_add_one, matrix))
NEGATIVE_EXP = Transform("A = -exp(A_log)", lambda matrix, _: Computed(_negative_exp, matrix), rounds=True)
TRANSPOSE = Transform("transposed", _transpose)
TRANSPOSE_EACH_HEAD = Transform("transposed in each head", _transpose_each_head)
GATHER_QKV = Transform("Q, K and V gathered from interleaved heads", _gather_qkv)
DROP_FIRST_POSITIONS = Transform("first positions dropped", _drop_first_positions)
TILE_VALUE_HEADS = Transform("value heads reordered", _tile_value_heads)

# Tried on a pair that differs, and on architectures whose conversion is not known.
KNOWN = (
    REORDER,
    ADD_ONE,
    TRANSPOSE,
    NEGATIVE_EXP,
    GATHER_QKV,
    REORDER_AS_QUERY,
    TILE_VALUE_HEADS,
    *map(_reorder_in_heads_of, (64, 128)),
)
