"""The values of largest magnitude in quantized rows, without decoding most weights.

Within a sub-block only one integer term varies, and every formula is monotonic in it. So a sub-block's least and
greatest code give its extremes. Its scales alone bound them, which rules out most sub-blocks of a column unseen.
"""

from functools import cache

import numpy as np

from ggufscope.quants.block import Array, BlockType, Terms


@cache
def varying_term(kind: BlockType) -> str | None:
    """None for a type in which no one integer term varies alone."""
    operands = kind.operands(np.zeros(kind.block_bytes, np.uint8))
    varying = [name for name, term in operands.items() if term.size > kind.weights // kind.sub_block]
    return varying[0] if len(varying) == 1 and operands[varying[0]].dtype == np.int8 else None


def _larger(first: Array, second: Array) -> Array:
    """By magnitude. Of equals, the positive one; NaN above all."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    return np.where(-low > high, low, high)


def _extremes(codes: Array, count: int) -> tuple[Array, Array]:
    """Of each run of `count`, a power of two. numpy's own reduction is slow over so short an axis."""
    low = high = codes
    for _ in range(count.bit_length() - 1):
        low, high = np.minimum(low[::2], low[1::2]), np.maximum(high[::2], high[1::2])
    return low, high


def _for_each(term: Array, count: int) -> Array:
    """Repeated out to one number for each sub-block, since flat arrays are the fastest."""
    return np.broadcast_to(term.reshape(-1, 1), (term.size, count // term.size)).reshape(-1)


def _possible(codes: Array) -> Array:
    """Bounds on the codes, from the bits that any of them has."""
    bits = np.bitwise_or.reduce(np.bitwise_or.reduce(codes.view(np.uint64), keepdims=True).view(np.int8))
    return np.array([[0], [bits]] if bits >= 0 else [[-128], [127]], np.float32)


def peaks(kind: BlockType, raw: Array, rows: int, step: int) -> Array:
    """(rows, sub-blocks in a row). In each `step` rows of a column, the largest in magnitude is the true one."""
    name, size = varying_term(kind) or "", kind.sub_block
    with np.errstate(all="ignore"):
        operands = kind.operands(raw)
        codes = operands.pop(name).reshape(-1)
        count = len(codes) // size
        scales = {key: _for_each(term, count) for key, term in operands.items()}

        def exact(chosen: Array) -> Array:
            own: Terms = {key: term[chosen] for key, term in scales.items()}
            ends = _extremes(codes.view(f"V{size}")[chosen].view(np.int8), size)
            return _larger(*(kind.evaluate(own | {name: end}) for end in ends))

        bound = np.maximum(*np.abs(kind.evaluate(scales | {name: _possible(codes)})).reshape(2, -1))
        if not np.isfinite(bound.max()):  # then a code between the ends may give NaN
            values = kind.decode(raw).reshape(count, size)
            return _larger(values.min(axis=1), values.max(axis=1)).reshape(rows, -1)
        bound = bound.reshape(-1, step if rows % step == 0 else rows if rows < step else 1, count // rows)
        found = np.zeros(count, np.float32)
        likeliest = bound == bound.max(axis=1, keepdims=True)
        chosen = np.flatnonzero(likeliest)
        found[chosen] = exact(chosen)
        best = np.abs(found).reshape(bound.shape).max(axis=1, keepdims=True)
        chosen = np.flatnonzero((bound >= best) & ~likeliest)
        found[chosen] = exact(chosen)
        return found.reshape(rows, -1)
