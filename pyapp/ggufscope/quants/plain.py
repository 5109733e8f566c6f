"""Types that store each number on its own: floats of 4 to 64 bits, integers, bool and complex."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array, BlockType, FloatLayout, Terms
from ggufscope.quants.unpack import fields


def _stored(b: Array) -> Array:
    return b["x"][:, None]


def _number(name: str, type_id: int | None, dtype: str) -> BlockType:
    return BlockType(name, type_id, 1, [("x", dtype)], lambda b: {"x": _stored(b)}, "x")


def _float(name: str, type_id: int, exponent: int, mantissa: int, value: Callable[[Array], Array]) -> BlockType:
    """An IEEE-style float; `value` turns its bits into numbers."""
    layout = FloatLayout(exponent, mantissa, 2 ** (exponent - 1) - 1, _stored)
    stored = [("x", f"u{(1 + exponent + mantissa) // 8}")]
    return BlockType(name, type_id, 1, stored, lambda b: {"x": value(_stored(b))}, "x", layout)


def _nibbles(b: Array) -> Array:
    return fields(b["x"], 4, 2)


def _sextets(b: Array) -> Array:
    x = b["x"].astype(np.int32)
    return fields(x[:, :1] | x[:, 1:2] << 8 | x[:, 2:] << 16, 6, 4)


def _packed(b: Array) -> Array:
    return b["x"]


# Bits per number: (numbers per block, bytes per block, how to part them).
_PACKING = {4: (2, 1, _nibbles), 6: (4, 3, _sextets), 8: (1, 1, _packed)}


def _small_float(
    name: str,
    exponent: int,
    mantissa: int,
    bias: int,
    *,
    sign: int = 1,
    nan: Iterable[int] = (),
    inf: Iterable[int] = (),
) -> BlockType:
    """A float of at most 8 bits, decoded through a table. `nan` and `inf` list its special codes."""
    width = sign + exponent + mantissa
    weights, size, codes = _PACKING[width]
    layout = FloatLayout(exponent, mantissa, bias, codes, sign)
    parts = layout.split(np.arange(2**width))
    power, fraction = parts["exponent"], parts.get("mantissa", 0) / 2**mantissa
    table = 2.0 ** (power - bias) * (1 + fraction)
    if mantissa:
        table = np.where(power, table, 2.0 ** (1 - bias) * fraction)
    table[list(inf)] = np.inf
    table *= 1 - 2 * parts.get("sign", 0)
    table[list(nan)] = np.nan
    values = table.astype(np.float32)

    def terms(b: Array) -> Terms:
        return {"x": kernels.looked_up(values, codes(b))}

    return BlockType(name, None, weights, [("x", "u1", (size,))], terms, "x", layout)


TYPES = [
    _float("F64", 28, 11, 52, lambda bits: bits.view(np.float64)),
    _float("F32", 0, 8, 23, lambda bits: bits.view(np.float32)),
    _float("F16", 1, 5, 10, kernels.floats),
    _float("BF16", 30, 8, 7, partial(kernels.floats, is_brain=True)),
    replace(_small_float("F8_E4M3", 4, 3, 7, nan=[0x7F, 0xFF]), id=43, is_recent=True),  # ggml's and safetensors'
    _small_float("F8_E5M2", 5, 2, 15, nan=[0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF], inf=[0x7C, 0xFC]),
    _small_float("F8_E4M3FNUZ", 4, 3, 8, nan=[0x80]),
    _small_float("F8_E5M2FNUZ", 5, 2, 16, nan=[0x80]),
    _small_float("F8_E8M0", 8, 0, 127, sign=0, nan=[0xFF]),
    _small_float("F6_E2M3", 2, 3, 1),
    _small_float("F6_E3M2", 3, 2, 3),
    _small_float("F4", 2, 1, 1),
    _number("I8", 24, "i1"),
    _number("I16", 25, "i2"),
    _number("I32", 26, "i4"),
    _number("I64", 27, "i8"),
    _number("U8", None, "u1"),
    _number("U16", None, "u2"),
    _number("U32", None, "u4"),
    _number("U64", None, "u8"),
    _number("C64", None, "c8"),
    BlockType("BOOL", None, 1, [("x", "u1")], lambda b: {"x": _stored(b) != 0}, "x"),
]
