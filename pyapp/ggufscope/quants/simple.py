"""Types with one scale per block: the classic Q types, and the ternary ones."""

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array, BlockType, Terms
from ggufscope.quants.unpack import bits, contiguous, fields, join, planes, scale


def _scales(b: Array) -> Terms:
    """`d`, and `m` where the type has one: (n, 1)."""
    return {name: scale(b[name], 1) for name in ("d", "m") if name in (b.dtype.names or ())}


def _q1(b: Array) -> Terms:
    return _scales(b) | {"q": bits(b["qs"])}


def _q2(b: Array) -> Terms:
    return _scales(b) | {"q": fields(b["qs"], 2, 4).view(np.int8)}


def _q4(b: Array) -> Terms:
    return _scales(b) | {"q": planes(b["qs"], 4, 16)}


def _q5(b: Array) -> Terms:
    return _scales(b) | {"q": join(planes(b["qs"], 4, 16), bits(b["qh"]), 4)}


def _q8(b: Array) -> Terms:
    return _scales(b) | {"q": contiguous(b["qs"])}


def _tq2(b: Array) -> Terms:
    return _scales(b) | {"q": planes(b["qs"], 2, 32)}


# TQ1_0 packs base-3 digits as a fraction of 256. Each run of bytes gives its first digits, then its second ones.
_TQ1_RUNS = [(32, 5), (16, 5), (4, 4)]  # (bytes, digits in each)
_TQ1_POWER = np.array([3**digit for run, digits in _TQ1_RUNS for digit in range(digits) for _ in range(run)], np.uint8)
_TQ1_DIGIT = (np.arange(256) * 3 >> 8).astype(np.int8)


def _tq1(b: Array) -> Terms:
    byte = np.concatenate([b["qs"][:, :32]] * 5 + [b["qs"][:, 32:]] * 5 + [b["qh"]] * 4, axis=1)
    fraction = byte * _TQ1_POWER  # wraps at 256, which drops the earlier digits
    return _scales(b) | {"byte": byte, "q": kernels.looked_up(_TQ1_DIGIT, fraction)}


_D, _M, _QH = ("d", "f2"), ("m", "f2"), ("qh", "u1", 4)
_INT8 = (-127, 127)

TYPES = [
    BlockType("Q1_0", 41, 128, [_D, ("qs", "u1", 16)], _q1, "d * (2 * q - 1)"),
    BlockType("Q2_0", 42, 64, [_D, ("qs", "u1", 16)], _q2, "d * (q - 1)", is_recent=True),
    BlockType("Q4_0", 2, 32, [_D, ("qs", "u1", 16)], _q4, "d * (q - 8)"),
    BlockType("Q4_1", 3, 32, [_D, _M, ("qs", "u1", 16)], _q4, "d * q + m"),
    BlockType("Q5_0", 6, 32, [_D, _QH, ("qs", "u1", 16)], _q5, "d * (q - 16)"),
    BlockType("Q5_1", 7, 32, [_D, _M, _QH, ("qs", "u1", 16)], _q5, "d * q + m"),
    BlockType("Q8_0", 8, 32, [_D, ("qs", "i1", 32)], _q8, "d * q", codes_in_use=_INT8),
    BlockType("Q8_1", 9, 32, [_D, ("s", "f2"), ("qs", "i1", 32)], _q8, "d * q", codes_in_use=_INT8),
    BlockType("Q8_K", 15, 256, [("d", "f4"), ("qs", "i1", 256), ("bsums", "i2", 16)], _q8, "d * q", codes_in_use=_INT8),
    BlockType("TQ1_0", 34, 256, [("qs", "u1", 48), _QH, _D], _tq1, "d * (q - 1)"),
    BlockType("TQ2_0", 35, 256, [("qs", "u1", 64), _D], _tq2, "d * (q - 1)", codes_in_use=(0, 2)),
]
