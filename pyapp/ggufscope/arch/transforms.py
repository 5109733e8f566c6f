"""What llama.cpp's converter does to a tensor on purpose. Each architecture's record says which it gets."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.tensor_names import layer_number
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.parameters import Parameter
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
    sources: tuple[Parameter, ...] = ()  # what it is made from. The steps are given the first
    target: Matrix | None = None
    widened: bool = False  # the converter makes float32 of a float16 source before it computes

    @property
    def models(self) -> tuple[Model, Model]:
        return self.hparams[0].model, self.hparams[1].model

    def number(self, key: str) -> int:
        """0 if neither model states it. One that has a number for each layer goes first."""
        layer = layer_number(self.name) or 0
        in_order = sorted(self.hparams, key=lambda each: not isinstance(each.get(key), list))
        found = next(filter(None, (each.number(key, layer) for each in in_order)), 0)
        return found or (self.number(k.N_HEAD) if key == k.N_HEAD_KV else 0)

    @property
    def head_size(self) -> int:
        heads = self.number(k.N_HEAD)
        return self.number(k.N_EMBD_HEAD_K) or (heads and self.number(k.N_EMBD) // heads)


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
        heads = _outputs(matrix, context) // (context.head_size or 1)
    return _pair_halves(matrix, context, heads)


def _reorder_fused(matrix: Matrix, context: Context) -> Matrix:
    heads, shared = context.number(k.N_HEAD), context.number(k.N_HEAD_KV)
    rows = _grid(_outputs(matrix, context), heads + 2 * shared, 2)
    rotated, values = np.split(rows, [heads + shared])
    return _pick(matrix, context, np.concatenate([rotated.swapaxes(1, 2).reshape(-1), values.reshape(-1)]))


def _part_neighbours(matrix: Matrix, context: Context) -> Matrix:
    """The other way, for a source that rotates i with i + 1. Only the rotated part of a head moves."""
    length, size = _outputs(matrix, context), context.head_size
    rotated = min(context.hparams[1].number(k.N_ROT) or size, size)
    if not size or length % size or rotated % 2:
        raise MisfitError
    order = np.r_[0:rotated:2, 1:rotated:2, rotated:size]
    return _pick(matrix, context, _grid(length, length // size)[:, order].reshape(-1))


def _gather_halves(matrix: Matrix, context: Context) -> Matrix:
    length = _outputs(matrix, context)
    return _pick(matrix, context, _grid(length, length // 2).T.reshape(-1))


def _regroup_heads(matrix: Matrix, context: Context) -> Matrix:
    """PLaMo's 40 heads, from 8 runs of 5 to 5 runs of 8."""
    if "attn_output" in context.name:
        return PickedColumns(matrix, _grid(matrix.cols, 8, 5).swapaxes(0, 1).reshape(-1))
    return _pick(matrix, context, _grid(_outputs(matrix, context), 8, 5).swapaxes(0, 1).reshape(-1))


def _swap_neighbours(matrix: Matrix, context: Context) -> Matrix:
    length, size = _outputs(matrix, context), context.head_size
    rotated = context.hparams[0].config("rope_n_pairs")
    if not size or length % size or not isinstance(rotated, int) or not 0 <= 2 * rotated <= size:
        raise MisfitError
    order = np.concatenate([np.arange(2 * rotated) ^ 1, np.arange(2 * rotated, size)])
    return _pick(matrix, context, _grid(length, length // size)[:, order].reshape(-1))


def _reorder_in_heads_of(size: int) -> Transform:
    """For a file that does not say how many heads there are, as an adapter does not. 0 stands for any size."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        heads, rest = divmod(_outputs(matrix, context), size) if size else (1, 0)
        if rest or context.number(k.N_HEAD):
            raise MisfitError
        return _pair_halves(matrix, context, heads)

    return Transform("Q/K rows reordered" + f", in heads of {size}" * bool(size), apply)


def _transpose(matrix: Matrix, _: Context) -> Matrix:
    if len(matrix.shape) < 2 or not matrix.size:
        raise MisfitError
    return Transposed(matrix)


def _in_precision(function: Callable[..., Array], in_half: bool, *inputs: Array) -> Array:
    result = function(*(values.real.astype(np.float32, copy=False) for values in inputs))
    return result.astype(np.float16).astype(np.float32) if in_half else result


def _is_half(matrix: Matrix, context: Context) -> bool:
    """The converter leaves a source of float16 in that type."""
    is_conversion = [model.format for model in context.models] == ["safetensors", "gguf"]
    return is_conversion and not context.widened and {leaf.tensor.type for leaf in matrix.leaves} == {"F16"}


def computed(function: Callable[..., Array], context: Context, *inputs: Matrix) -> Matrix:
    """One operation of torch, which works in float32 and rounds the result to the type of its operand."""
    return Computed(partial(_in_precision, function, _is_half(inputs[0], context)), *inputs)


def adding(amount: float, said: str) -> Transform:
    def apply(matrix: Matrix, context: Context) -> Matrix:
        rounded = np.float16(amount) if _is_half(matrix, context) else amount  # unlike a factor
        return computed(partial(np.add, np.float32(rounded)), context, matrix)

    return Transform(f"norm offset of +{said}", apply)


def _negative_exp(values: Array) -> Array:
    return -np.exp(values)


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
    if len(context.shape) != 3 or not context.shape[0] or not matrix.size or matrix.rows % context.shape[0]:
        raise MisfitError
    return Transposed(Reshaped(matrix, (context.shape[0], matrix.rows // context.shape[0], matrix.cols)))


def _drop_first_positions(matrix: Matrix, context: Context) -> Matrix:
    """RoBERTa counts positions from one past its padding id."""
    extra, padding = _outputs(matrix, context) - sum(context.shape[:1]), context.hparams[0].config("pad_token_id")
    is_offset = extra == padding + 1 if isinstance(padding, int) else extra <= 4
    return _pick(matrix, context, np.arange(extra, matrix.slice_rows)) if extra > 0 and is_offset else matrix


def _first_heads(matrix: Matrix, context: Context) -> Matrix:
    heads = context.number(k.N_HEAD)
    return Reshaped(matrix, (heads,)) if 0 < heads < matrix.size else matrix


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
        if len(matrix.shape) == 3 and matrix.slice_rows == 1:  # a convolution's kernels
            matrix = Reshaped(matrix, (matrix.rows, matrix.cols))
        length = _outputs(matrix, context)
        rows = [size // (matrix.size // length or 1) for size in sizes]
        return _pick(matrix, context, np.concatenate(parts_of(length, rows, groups(context) or rows[0])[taken]))

    return Transform(f"split from {source}", apply)


REORDER = Transform("Q/K rows reordered", _reorder)
REORDER_AS_QUERY = Transform(
    "Q/K rows reordered by the number of query heads",
    lambda m, context: _pair_halves(m, context, context.number(k.N_HEAD)),
)
REORDER_FUSED = Transform("Q/K rows of attn_qkv reordered", _reorder_fused)
REORDER_FOR_NEOX = Transform("Q/K rows reordered for NeoX RoPE", _part_neighbours)
SWAP_NEIGHBOURS = Transform("Q/K rows swapped in each rotated pair", _swap_neighbours)
REGROUP_HEADS = Transform("query heads regrouped", _regroup_heads)
GATHER_GATE_UP = Transform("gate and up gathered from alternating rows", _gather_halves)
REORDER_ANY_HEADS = _reorder_in_heads_of(0)
ADD_ONE = adding(1, "1")
NEGATIVE_EXP = Transform("A = -exp(A_log)", lambda m, context: computed(_negative_exp, context, m), rounds=True)
EXP = Transform("A = exp(A_log)", lambda matrix, context: computed(np.exp, context, matrix), rounds=True)
FIRST_HEADS = Transform("padding beyond the heads dropped", _first_heads)
FLATTEN = Transform("flattened", lambda matrix, _: Reshaped(matrix, (matrix.size,)))
TRANSPOSE_EACH_EXPERT = Transform("transposed in each expert", _transpose_each_head)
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
    REORDER_FUSED,
    REORDER_FOR_NEOX,
    GATHER_GATE_UP,
    EXP,
    TRANSPOSE_EACH_HEAD,
    *map(_reorder_in_heads_of, (64, 128, 16, 32, 80, 96, 256)),
    REORDER_ANY_HEADS,
)
