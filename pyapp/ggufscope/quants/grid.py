"""The IQ types whose code `q` picks a point of a codebook: the values `v` of four or eight weights at once.

d: (n, 1, 1, 1)   sc: (n, sub-blocks, 1, 1)   q: (n, sub-blocks, points, 1)   v, s: (n, sub-blocks, points, 4 or 8)
"""

from functools import cache

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array, BlockType, Terms
from ggufscope.quants.unpack import contiguous, fields, scale

# A byte of sign bits to its eight factors, +1 or -1, as one word.
_SIGN_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SIGNS = (1 - 2 * _SIGN_BITS.view(np.int8)).view(np.uint64).reshape(-1)
# Where only seven signs are stored, the eighth makes the number of minus signs even.
_EVEN_SIGNS = _SIGNS[[seven | (seven.bit_count() & 1) << 7 for seven in range(128)]]


@cache
def _codebook(name: str) -> Array:
    """Each point's int8 values as one word, so that a look-up moves a whole point."""
    import gguf

    owner = getattr(gguf.quants, name)
    owner.init_grid()
    points: Array = owner.grid.reshape(owner.grid_shape).astype(np.int8)
    return points.view(f"u{points.shape[1]}").reshape(-1)


def _points(name: str, d: Array, sc: Array, q: Array, signs: Array | None = None) -> Terms:
    """Shape the terms from sc: (n, sub-blocks), q: (n, points) and words of signs."""
    shape = (*sc.shape, q.shape[1] // sc.shape[1], -1)
    terms = {"d": scale(d, 3), "sc": sc[:, :, None, None], "q": q.reshape(shape)}
    terms["v"] = kernels.looked_up(_codebook(name), q).view(np.int8).reshape(shape)
    if signs is not None:
        terms["s"] = signs.view(np.int8).reshape(shape)
    return terms


def _with_high_bits(qs: Array, high: Array) -> Array:
    index: Array = contiguous(qs) | high.astype(np.uint16) << 8
    return index


def _iq2_xxs(b: Array) -> Terms:
    words = contiguous(b["qs"]).view(np.uint32)
    q, extra = np.ascontiguousarray(words[:, 0::2]).view(np.uint8), words[:, 1::2].copy()
    return _points("IQ2_XXS", b["d"], extra >> 28, q, kernels.looked_up(_EVEN_SIGNS, fields(extra, 7, 4)))


def _iq2_xs(b: Array) -> Terms:
    qs = contiguous(b["qs"])
    return _points("IQ2_XS", b["d"], fields(b["scales"], 4, 2), qs & 511, kernels.looked_up(_EVEN_SIGNS, qs >> 9))


def _iq2_s(b: Array) -> Terms:
    q = _with_high_bits(b["qs"][:, :32], fields(b["qh"], 2, 4))
    return _points("IQ2_S", b["d"], fields(b["scales"], 4, 2), q, kernels.looked_up(_SIGNS, b["qs"][:, 32:]))


def _iq3_xxs(b: Array) -> Terms:
    extra = contiguous(b["qs"][:, 64:]).view(np.uint32)
    signs = kernels.looked_up(_EVEN_SIGNS, fields(extra, 7, 4))
    return _points("IQ3_XXS", b["d"], extra >> 28, contiguous(b["qs"][:, :64]), signs)


def _iq3_s(b: Array) -> Terms:
    q = _with_high_bits(b["qs"], fields(b["qh"], 1, 8))
    return _points("IQ3_S", b["d"], fields(b["scales"], 4, 2), q, kernels.looked_up(_SIGNS, b["signs"]))


_DELTA = np.array([0.125, -0.125], np.float32)


def _iq1_s(b: Array) -> Terms:
    qh = contiguous(b["qh"])
    terms = _points("IQ1_S", b["d"], qh >> 12 & 7, _with_high_bits(b["qs"], fields(qh, 3, 4)))
    return terms | {"delta": kernels.looked_up(_DELTA, qh >> 15)[:, :, None, None]}


def _iq1_m(b: Array) -> Terms:
    words = contiguous(b["scales"]).view(np.uint16)
    top = words >> 12  # the four nibbles of the block's float16 scale
    d = (top[:, 0] | top[:, 1] << 4 | top[:, 2] << 8 | top[:, 3] << 12).view(np.float16)
    high = fields(b["qh"], 4, 2)
    terms = _points("IQ1_S", d, fields(words, 3, 4), _with_high_bits(b["qs"], high & 7))
    return terms | {"delta": kernels.looked_up(_DELTA, high >> 3).reshape(-1, 16, 2, 1)}


_D = ("d", "f2")
_IQ1 = "d * (2 * sc + 1) * (v + delta)"
_IQ2 = "d * (0.5 + sc) * 0.25 * (v * s)"

TYPES = [
    BlockType("IQ1_S", 19, 256, [_D, ("qs", "u1", 32), ("qh", "u2", 8)], _iq1_s, _IQ1),
    BlockType("IQ1_M", 29, 256, [("qs", "u1", 32), ("qh", "u1", 16), ("scales", "u1", 8)], _iq1_m, _IQ1),
    BlockType("IQ2_XXS", 16, 256, [_D, ("qs", "u2", 32)], _iq2_xxs, _IQ2),
    BlockType("IQ2_XS", 17, 256, [_D, ("qs", "u2", 32), ("scales", "u1", 8)], _iq2_xs, _IQ2),
    BlockType("IQ2_S", 22, 256, [_D, ("qs", "u1", 64), ("qh", "u1", 8), ("scales", "u1", 8)], _iq2_s, _IQ2),
    BlockType("IQ3_XXS", 18, 256, [_D, ("qs", "u1", 96)], _iq3_xxs, "d * (0.5 + sc) * 0.5 * (v * s)"),
    BlockType(
        name="IQ3_S",
        id=21,
        weights=256,
        fields=[_D, ("qs", "u1", 64), ("qh", "u1", 8), ("signs", "u1", 32), ("scales", "u1", 4)],
        terms=_iq3_s,
        formula="d * (1 + 2 * sc) * (v * s)",
    ),
]
