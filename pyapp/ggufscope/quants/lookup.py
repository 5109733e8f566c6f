"""Types whose 4-bit code `q` picks a value `v` from a table of sixteen."""

from functools import cache

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array, BlockType, Terms
from ggufscope.quants.unpack import contiguous, fields, planes, scale


@cache
def _values(name: str) -> Array:
    import gguf

    return np.array(getattr(gguf.quants, name).kvalues, np.int8)


def _codes(packed: Array, table: str, *shape: int) -> Terms:
    """Sub-blocks of `shape[-1]` weights, each with its low nibbles first."""
    q = planes(packed, 4, shape[-1] // 2)
    v = kernels.looked_up(_values(table), q)
    return {"q": q.reshape(-1, *shape), "v": v.reshape(-1, *shape)}


def _iq4_nl(b: Array) -> Terms:
    return {"d": scale(b["d"], 1)} | _codes(b["qs"], "IQ4_NL", 32)


def _iq4_xs(b: Array) -> Terms:
    sc = fields(b["scales_l"], 4, 2) | fields(b["scales_h"][:, None], 2, 8) << 4
    return {"d": scale(b["d"], 2), "sc": sc[:, :, None]} | _codes(b["qs"], "IQ4_NL", 8, 32)


# ggml doubles the FP4 values to make them integers, and halves these scales to match.
_BYTES = np.arange(256)
_HALF_E8M0 = (2.0 ** (_BYTES - 128)).astype(np.float32)
_EXPONENT, _MANTISSA = _BYTES >> 3 & 15, _BYTES & 7
_HALF_UE4M3 = np.where(_EXPONENT, (8 + _MANTISSA) * 2.0 ** (_EXPONENT - 11), _MANTISSA * 2.0**-10).astype(np.float32)
_HALF_UE4M3[0x7F] = 0  # the NaN code, which ggml reads as zero


def _mxfp4(b: Array) -> Terms:
    e = b["e"][:, None]
    return {"e": e, "d": kernels.looked_up(_HALF_E8M0, e)} | _codes(b["qs"], "MXFP4", 32)


def _nvfp4(b: Array) -> Terms:
    e = contiguous(b["d"])[:, :, None]
    return {"e": e, "d": kernels.looked_up(_HALF_UE4M3, e)} | _codes(b["qs"], "NVFP4", 4, 16)


TYPES = [
    BlockType("IQ4_NL", 20, 32, [("d", "f2"), ("qs", "u1", 16)], _iq4_nl, "d * v"),
    BlockType(
        name="IQ4_XS",
        id=23,
        weights=256,
        fields=[("d", "f2"), ("scales_h", "u2"), ("scales_l", "u1", 4), ("qs", "u1", 128)],
        terms=_iq4_xs,
        formula="d * (sc - 32) * v",
    ),
    BlockType("MXFP4", 39, 32, [("e", "u1"), ("qs", "u1", 16)], _mxfp4, "d * v"),
    BlockType("NVFP4", 40, 64, [("d", "u1", 4), ("qs", "u1", 32)], _nvfp4, "d * v"),
]
