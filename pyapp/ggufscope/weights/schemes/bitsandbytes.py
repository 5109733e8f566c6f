"""bitsandbytes. Its 4-bit blocks run on from one row to the next, and a JSON text in a tensor gives the shape."""

from dataclasses import replace
from functools import partial
from math import gcd, prod
from typing import Any

import numpy as np

from ggufscope import safe_json
from ggufscope.errors import Error
from ggufscope.model import Packing, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.codes import Codes, Lookup
from ggufscope.weights.matrix import InMemory, Matrix
from ggufscope.weights.packed import ALL, Operand, Recipe
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.scheme import UNDECLARED, Members, Scheme, SchemeError, Shape, Shapes, type_is, width
from ggufscope.weights.views import Repeated, Reshaped

_NF4 = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
    -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
    0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
], np.float32)  # fmt: skip
_FP4 = np.array([sign * size / 12 for sign in (1, -1) for size in (0, 0.0625, 8, 12, 4, 6, 2, 3)], np.float32)
_STATE, _SCALES = "weight.quant_state.bitsandbytes__", "weight.absmax"
_NESTED_SCALES, _NESTED_TABLE, _NESTED_BLOCK = "weight.nested_absmax", "weight.nested_quant_map", 256


def _shapes(state: str, rows: int, cols: int, how: Packing, members: Members) -> Shapes:
    nested = [_NESTED_SCALES, _NESTED_TABLE] if type_is(members, _SCALES, "U8") else []
    shapes: Shapes = {"weight": (how.words(rows * cols, width(members.get("weight"), 8)), 1)}
    return shapes | dict.fromkeys([_SCALES, "weight.quant_map", state, *nested])


def _state(text: bytes) -> tuple[Shape, int, dict[str, Any]]:
    """The shape, the weights in a block, and all the rest."""
    try:
        state = safe_json.loads(text, "its quant_state")
    except Error as error:
        raise SchemeError(str(error).rstrip(".")) from None
    match state:
        case {"shape": [_, _] as shape, "blocksize": block} if all(type(n) is int and n > 0 for n in (*shape, block)):
            return tuple(shape), block, state
    raise SchemeError("its quant_state does not give a matrix's shape and blocksize")


def _stated_shape(codes: Tensor, how: Packing, stated: bytes) -> tuple[Shape, Packing]:
    shape, block, _ = _state(stated)
    return shape, replace(how, group=block)


def _by_block(parts: Parts, name: str, block: int, step: int) -> Matrix:
    """A member with a number for each `block` weights, as a grid with one for each `step` of a row."""
    tensor, (rows, cols) = parts.members[name].tensor, parts.shape
    if tensor.size != (count := -(-rows * cols // block)):
        raise SchemeError(f"{tensor.name} has {tensor.size:,} numbers, where its quant_state calls for {count:,}")
    if block == step:
        return parts.stored(name, shape=(rows, cols // step))
    flat = Repeated(parts.stored(name, shape=(1, count)), (1, rows * cols // step), (1, block // step))
    return Reshaped(flat, (rows, cols // step))


def _offset(parts: Parts, name: str) -> Operand:
    """Until the state is read, 0 stands for it."""
    offset = 0.0
    if (text := parts.settled.get(name)) is not None:
        shape, block, state = _state(text.tobytes())
        if (shape, block) != (parts.shape, parts.how.group):
            raise SchemeError("its quant_state differs from that of the same matrix in another layer")
        offset = state.get("nested_offset", 0.0)
        is_nested = type(state.get("nested_offset")) is float and state.get("nested_blocksize") == _NESTED_BLOCK
        if is_nested != (parts.members[_SCALES].tensor.type == "U8"):
            raise SchemeError("its quant_state and its absmax disagree on double quantization")
    with np.errstate(over="ignore"):
        grid = InMemory(np.array([[offset if type(offset) is float else 0]], np.float32))
    return Operand(grid, "mean of the scales", (ALL, ALL), stated_in=parts.members[name].tensor.name)


def _nibbles(state: str, table: Array, parts: Parts) -> Recipe:
    (rows, cols), block, offset = parts.shape, parts.how.group or 1, _offset(parts, state)
    if cols % 2:
        flat = parts.stored("weight", "U8", (1, parts.members["weight"].tensor.bytes))
        codes: Matrix = Reshaped(Codes(flat, 4, prod(parts.shape), high_first=True), parts.shape)
    else:
        codes = Codes(parts.stored("weight", "U8", (rows, cols // 2)), 4, cols, high_first=True)
    step, terms = gcd(cols, block), parts.looked_up(codes, table, "table value for the code")
    scales = _by_block(parts, _SCALES, block, step)
    if parts.members[_SCALES].tensor.type != "U8":
        return Recipe(parts.shape, "d * v", d=Operand(scales, "scale", (1, step)), **terms)
    if parts.members[_NESTED_TABLE].tensor.size != 256:
        raise SchemeError("its nested_quant_map does not have 256 values")
    looked_up = Lookup(scales, parts.stored(_NESTED_TABLE, shape=(1, 256)))
    return Recipe(
        parts.shape,
        "(sc * d + m) * v",
        e=Operand(scales, "code of the block's scale", (1, step)),
        sc=Operand(looked_up, "table value for that code", (1, step)),
        d=Operand(_by_block(parts, _NESTED_SCALES, block * _NESTED_BLOCK, step), "scale of the scales", (1, step)),
        m=offset,
        **terms,
    )


def _four_bits(type: str, table: Array) -> Scheme:
    state, other = (_STATE + kind for kind in (("nf4", "fp4") if type == "NF4" else ("fp4", "nf4")))
    return Scheme(
        "4-bit bitsandbytes",
        ("bitsandbytes 4-bit", UNDECLARED),
        lambda members: {_SCALES, "weight.quant_map"} & members.keys() and other not in members,
        "weight",
        partial(_shapes, state),
        partial(_nibbles, state, table),
        _stated_shape,
        type=type,
        packing=Packing(4),
        stating=state,
        settling=(state,),
    )


def _int8(parts: Parts) -> Recipe:
    if (type := parts.members["weight"].tensor.type) != "I8":
        raise SchemeError(f"its codes are {type}, where bitsandbytes has I8")
    if parts.settled.get("weight_format", np.zeros(1)).any():
        raise SchemeError("its weight_format is one of the layouts for a GPU that early versions saved")
    code = Operand(parts.stored("weight"), "code", codes=range(-128, 128))
    return Recipe(parts.shape, "d / 127 * q", d=parts.scales("SCB", "largest magnitude in the row"), q=code)


NF4, FP4 = _four_bits("NF4", _NF4), _four_bits("FP4", _FP4)
INT8 = Scheme(
    "8-bit bitsandbytes",
    ("bitsandbytes 8-bit", UNDECLARED),
    lambda members: {"SCB", "weight_format"} & members.keys(),
    "weight",
    lambda rows, cols, *_: {"weight": (rows, cols), "SCB": (rows,)},
    _int8,
    packing=Packing(8),
    optional=("weight_format",),
    settling=("weight_format",),
)
