"""The K types: 256 weights in sub-blocks whose scales are quantized too.

d, dmin: (n, 1, 1)   sc, m: (n, sub-blocks, 1)   q: (n, sub-blocks, weights in each)
"""

import numpy as np

from ggufscope.quants.block import Array, BlockType, Terms
from ggufscope.quants.unpack import contiguous, join, planes, scale


def _q2_k(b: Array) -> Terms:
    scales = contiguous(b["scales"])[:, :, None]
    return {
        "d": scale(b["d"], 2),
        "sc": scales & 15,
        "q": planes(b["qs"], 2, 32).reshape(-1, 16, 16),
        "dmin": scale(b["dmin"], 2),
        "m": scales >> 4,
    }


def _q3_k(b: Array) -> Terms:
    low = planes(b["scales"][:, :8], 4, 8).view(np.uint8)
    word = contiguous(b["scales"][:, 8:]).view(np.uint32)
    high = np.concatenate([word >> shift & 0x03030303 for shift in (0, 2, 4, 6)], axis=1).view(np.uint8)
    return {
        "d": scale(b["d"], 2),
        "sc": (low | high << 4)[:, :, None],
        "q": join(planes(b["qs"], 2, 32), planes(b["hmask"], 1, 32), 2).reshape(-1, 16, 16),
    }


def _eight(first: Array, rest: Array) -> Array:
    """Eight 6-bit numbers from two words of four bytes."""
    words = np.empty((len(first), 2), np.uint32)
    words[:, 0], words[:, 1] = first & 0x3F3F3F3F, rest & 0x0F0F0F0F | first >> 2 & 0x30303030
    return words.view(np.uint8)[:, :, None]


def _with_6_bit_scales(b: Array, q: Array) -> Terms:
    """Q4_K and Q5_K keep the top two bits of the last four scales and minimums above the first four."""
    sc, m, rest = contiguous(b["scales"]).view(np.uint32).T
    return {
        "d": scale(b["d"], 2),
        "sc": _eight(sc, rest),
        "q": q.reshape(-1, 8, 32),
        "dmin": scale(b["dmin"], 2),
        "m": _eight(m, rest >> 4),
    }


def _q4_k(b: Array) -> Terms:
    return _with_6_bit_scales(b, planes(b["qs"], 4, 32))


def _q5_k(b: Array) -> Terms:
    return _with_6_bit_scales(b, join(planes(b["qs"], 4, 32), planes(b["qh"], 1, 32), 4))


def _q6_k(b: Array) -> Terms:
    return {
        "d": scale(b["d"], 2),
        "sc": b["scales"][:, :, None],
        "q": join(planes(b["ql"], 4, 64), planes(b["qh"], 2, 32), 4).reshape(-1, 16, 16),
    }


_D, _DMIN, _SCALES = ("d", "f2"), ("dmin", "f2"), ("scales", "u1", 12)

TYPES = [
    BlockType(
        name="Q2_K",
        id=10,
        weights=256,
        fields=[("scales", "u1", 16), ("qs", "u1", 64), _D, _DMIN],
        terms=_q2_k,
        formula="d * sc * q - dmin * m",
    ),
    BlockType(
        name="Q3_K",
        id=11,
        weights=256,
        fields=[("hmask", "u1", 32), ("qs", "u1", 64), _SCALES, _D],
        terms=_q3_k,
        formula="d * (sc - 32) * (q - 4)",
    ),
    BlockType(
        name="Q4_K",
        id=12,
        weights=256,
        fields=[_D, _DMIN, _SCALES, ("qs", "u1", 128)],
        terms=_q4_k,
        formula="d * sc * q - dmin * m",
    ),
    BlockType(
        name="Q5_K",
        id=13,
        weights=256,
        fields=[_D, _DMIN, _SCALES, ("qh", "u1", 32), ("qs", "u1", 128)],
        terms=_q5_k,
        formula="d * sc * q - dmin * m",
    ),
    BlockType(
        name="Q6_K",
        id=14,
        weights=256,
        fields=[("ql", "u1", 128), ("qh", "u1", 64), ("scales", "i1", 16), _D],
        terms=_q6_k,
        formula="d * sc * (q - 32)",
    ),
]
