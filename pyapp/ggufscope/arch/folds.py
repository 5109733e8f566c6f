"""The converter's transforms that few architectures have: constants and other tensors, folded into weights."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.tensor_names import layer_number
from ggufscope.arch.transforms import LONGEST_AXIS, Context, MisfitError, Transform, computed
from ggufscope.model import Strings
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import InMemory, Matrix
from ggufscope.weights.views import Computed, Joined, PickedColumns, PickedRows, Repeated, Reshaped
from ggufscope.weights.whole import FromWhole, Sums

_LARGEST_SMALL = 2**24  # weights that may be held in memory at once
_MEAN_ROUNDING = 2**-20


def as_factor(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e38:
        raise MisfitError
    return float(value)


def factor(context: Context, *fields: str, at: int | None = None) -> float:
    """The first of these fields of config.json, or an item of it. 1 if there is none."""
    value = context.hparams[0].config(*fields)
    if at is not None and value is not None:
        value = value[at] if isinstance(value, list) and at < len(value) else None
        return as_factor(value)
    return 1.0 if value is None else as_factor(value)


def _times(matrix: Matrix, context: Context, amount: float) -> Matrix:
    return matrix if amount == 1 else computed(partial(np.multiply, np.float32(as_factor(amount))), context, matrix)


def scaling(said: str, amount: Callable[[Context], float]) -> Transform:
    return Transform(f"scaled by {said}", lambda matrix, context: _times(matrix, context, amount(context)))


def scaled_by(*fields: str, at: int | None = None) -> Transform:
    return scaling(fields[0] + ("" if at is None else f"[{at}]"), lambda context: factor(context, *fields, at=at))


def _spread(vector: Matrix, over: Matrix) -> Matrix:
    """A row, a column or one value, as large as a plain matrix."""
    if len(over.shape) > 2 or not over.size:
        raise MisfitError
    return Repeated(vector, over.shape, (over.rows // vector.rows, over.cols // vector.cols))


def _by_row(matrix: Matrix, context: Context, amounts: Sequence[float], counts: Sequence[int]) -> Matrix:
    """Each amount multiplies so many rows in turn."""
    if min(counts) < 0 or not 0 < sum(counts) == matrix.rows <= LONGEST_AXIS:
        raise MisfitError
    column = InMemory(np.repeat(np.array(amounts, np.float32), counts)[:, None])
    return computed(np.multiply, context, matrix, _spread(column, matrix))


def _scale_ssm_parts(matrix: Matrix, context: Context) -> Matrix:
    """The gate, x, B, C and dt."""
    inner, state = context.hparams[1].number(k.D_INNER), context.number(k.N_GROUP) * context.number(k.D_STATE)
    amounts = [factor(context, "ssm_multipliers", at=at) for at in range(5)]
    return _by_row(matrix, context, amounts, [inner, inner, state, state, matrix.rows - 2 * (inner + state)])


def _negate_second_halves(matrix: Matrix, context: Context) -> Matrix:
    if not (half := context.head_size // 2) or not 2 * half <= matrix.rows <= LONGEST_AXIS:
        raise MisfitError
    heads = matrix.rows // (2 * half)
    return _by_row(matrix, context, [1, -1] * heads, [half] * 2 * heads)


def _inputs(matrix: Matrix, context: Context) -> list[Matrix]:
    inputs = [matrix, *(param.matrix for param in context.sources[1:])]
    if not all(each.size for each in inputs):
        raise MisfitError
    return inputs


def _scale_by_others(matrix: Matrix, context: Context) -> Matrix:
    for other in _inputs(matrix, context)[1:]:
        if other.size != 1:
            raise MisfitError
        matrix = Computed(np.multiply, matrix, _spread(Reshaped(other, (1, 1)), matrix))
    return matrix


def _join_rows(matrix: Matrix, context: Context) -> Matrix:
    inputs, width = _inputs(matrix, context), context.shape[-1] if context.shape else 1
    if sum(each.size for each in inputs) != math.prod(context.shape):
        raise MisfitError
    cols = 1 if any(each.size % width for each in inputs) else width
    rows = [Reshaped(each, (each.size // cols, cols)) for each in inputs]
    return Reshaped(Joined(rows, (sum(each.rows for each in rows), cols)), context.shape)


def _join_columns(matrix: Matrix, context: Context) -> Matrix:
    inputs = _inputs(matrix, context)
    rows, cols = matrix.rows * len(inputs), matrix.cols
    if any(each.shape != (matrix.rows, cols) for each in inputs) or rows > LONGEST_AXIS:
        raise MisfitError
    in_turn = np.arange(rows).reshape(len(inputs), -1).T.reshape(-1)
    return Reshaped(PickedRows(Joined(inputs, (rows, cols)), in_turn), (matrix.rows, cols * len(inputs)))


def of_small(
    name: str, function: Callable[..., Array], *settings: Callable[[Context], Any], rounds: bool = False
) -> Transform:
    """`function` gets the settings, and then each source whole."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        inputs, bound = _inputs(matrix, context), partial(function, *(setting(context) for setting in settings))
        if max(math.prod(context.shape), *(each.size for each in inputs)) > _LARGEST_SMALL:
            raise MisfitError
        try:
            with np.errstate(all="ignore"):
                shape = bound(*(np.zeros(each.shape, np.float32) for each in inputs)).shape
        except (ValueError, IndexError, TypeError):
            raise MisfitError from None
        return FromWhole(bound, shape, inputs)

    return Transform(name, apply, rounds)


def constant(name: str, value: Callable[[Context], float]) -> Transform:
    """A norm of one head, which the checkpoint does without."""

    def apply(_: Matrix, context: Context) -> Matrix:
        if not 0 < context.head_size <= LONGEST_AXIS:
            raise MisfitError
        return InMemory(np.full(context.head_size, value(context), np.float32))

    return Transform(name, apply)


def _ternary(count: int, weights: Array, total: Array) -> Array:
    inverse = 1 / np.maximum(total / np.float32(count), np.float32(1e-5))
    rounded: Array = np.clip(np.rint(weights * inverse), -1, 1) / inverse
    return rounded


def _round_to_ternary(matrix: Matrix, context: Context) -> Matrix:
    total = _spread(Sums(np.abs, matrix, by_column=False), matrix)
    return computed(partial(_ternary, matrix.size), context, matrix, total)


def _over_norm(weights: Array, squares: Array) -> Array:
    divided: Array = weights / (np.sqrt(squares) + np.float32(1e-7))
    return divided


def _normalise_columns(matrix: Matrix, context: Context) -> Matrix:
    if matrix.cols > LONGEST_AXIS:
        raise MisfitError
    return computed(_over_norm, context, matrix, _spread(Sums(np.square, matrix, by_column=True), matrix))


def _to_bfloat16(values: Array) -> Array:
    bits = np.asarray(values, np.float32).view(np.uint32)
    rounded: Array = ((bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) & np.uint32(0xFFFF0000)).view(np.float32)
    return rounded


def _centred(kind: str, values: Array, converted: Array) -> Array:
    """The last bits of a float32 mean depend on the order of its sum, so the GGUF's is taken if it is that close."""
    mean = np.float32(values.mean(dtype=np.float64))
    if kind == "BF16":
        return _to_bfloat16(values - _to_bfloat16(np.array([mean])))
    if kind == "F16":
        return (values - np.float16(mean)).astype(np.float16).astype(np.float32)
    taken = (values - converted).flat[np.abs(converted).argmin()]
    return values - (taken if abs(taken - mean) <= _MEAN_ROUNDING * np.abs(values).mean() else mean)


def _centre(matrix: Matrix, context: Context) -> Matrix:
    target = context.target
    if not (target and context.sources and target.shape == matrix.shape and 0 < matrix.size <= _LARGEST_SMALL):
        raise MisfitError
    return FromWhole(partial(_centred, context.sources[0].tensor.type), matrix.shape, [matrix, target])


def _add_indices(matrix: Matrix, _: Context) -> Matrix:
    if len(matrix.shape) != 1 or not 0 < matrix.size <= LONGEST_AXIS:
        raise MisfitError
    return Computed(np.add, matrix, InMemory(np.arange(matrix.size, dtype=np.int64)), dtype=np.int64)


def _rows_of_answers(matrix: Matrix, context: Context) -> Matrix:
    stored = context.models[1].metadata.get("tokenizer.ggml.tokens")
    tokens = stored.content.raw(0, matrix.rows) if stored and isinstance(stored.content, Strings) else []
    if len(matrix.shape) != 2 or b"yes" not in tokens or b"no" not in tokens:
        raise MisfitError
    return PickedRows(matrix, np.array([tokens.index(b"yes"), tokens.index(b"no")], np.int64))


def _padded_runs(matrix: Matrix, context: Context, runs: int, size: int, padded: int) -> Matrix:
    """The first runs of columns, each followed by zeros."""
    if not (0 < size <= padded and 0 < runs * size <= matrix.cols and runs * padded <= LONGEST_AXIS):
        raise MisfitError
    index = np.arange(runs)[:, None] * size + np.minimum(np.arange(padded), size - 1)
    kept, picked = np.tile(np.arange(padded) < size, (1, runs)), PickedColumns(matrix, index.reshape(-1))
    return computed(np.multiply, context, picked, _spread(InMemory(kept.astype(np.float32)), picked))


def _pad_columns(matrix: Matrix, context: Context) -> Matrix:
    return _padded_runs(matrix, context, 1, matrix.cols, context.number(k.N_EMBD))


def _pad_value_heads(matrix: Matrix, context: Context) -> Matrix:
    size = int(factor(context, "ve_dim"))
    return _padded_runs(matrix, context, context.number(k.N_HEAD_KV), size, context.head_size)


def _first_kv_heads(matrix: Matrix, context: Context) -> Matrix:
    heads = context.number(k.N_HEAD_KV)
    return Reshaped(matrix, (heads, matrix.cols)) if 0 < heads < matrix.rows else matrix


def column_part(number: int) -> Transform:
    """Of three parts as wide as the model, and a fourth with the rest."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        width = context.number(k.N_EMBD)
        if not 0 < 3 * width < matrix.cols <= LONGEST_AXIS:
            raise MisfitError
        return PickedColumns(matrix, np.arange(number * width, (number + 1) * width if number < 3 else matrix.cols))

    return Transform("split by columns", apply)


def layer_of(context: Context) -> int:
    return layer_number(context.name) or 0


def _product(first: Array, second: Array) -> Array:
    product: Array = first.reshape(second.shape) * second
    return product


def _with_empty_slot(adapters: Array) -> Array:
    return np.concatenate([np.zeros_like(adapters[:1, 0]), adapters[:, 0]])


def _inverse_exp(values: Array) -> Array:
    return np.exp(-values)


INVERSE_EXP = Transform("exp(-alpha)", lambda matrix, context: computed(_inverse_exp, context, matrix), rounds=True)
JOIN_ROWS = Transform("fused", _join_rows)
JOIN_COLUMNS = Transform("fused by columns", _join_columns)
MULTIPLY = of_small("multiplied together", _product)
SCALE_BY_OTHERS = Transform("learnt scales folded in", _scale_by_others)
SCALE_SSM_PARTS = Transform("scaled by ssm_multipliers", _scale_ssm_parts)
NEGATE_SECOND_HALVES = Transform("second half of each head negated", _negate_second_halves)
ROUND_TO_TERNARY = Transform("rounded to three values", _round_to_ternary, rounds=True)
NORMALISE_COLUMNS = Transform("columns normalised", _normalise_columns, rounds=True)
CENTRE = Transform("mean subtracted", _centre)
ADD_INDICES = Transform("offsets turned into token ids", _add_indices)
ROWS_OF_ANSWERS = Transform("rows of the tokens yes and no", _rows_of_answers)
PAD_COLUMNS = Transform("padded with columns of zeros", _pad_columns)
PAD_VALUE_HEADS = Transform("value heads padded with zeros", _pad_value_heads)
FIRST_KV_HEADS = Transform("rows beyond the KV heads dropped", _first_kv_heads)
ADD_EMPTY_SLOT = of_small("an empty adapter put first", _with_empty_slot)
TANH = Transform("tanh applied", lambda matrix, context: computed(np.tanh, context, matrix), rounds=True)
