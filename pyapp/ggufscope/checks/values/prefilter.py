"""Finding NaN, infinities and zeroed stretches in stored bytes, while decoding almost none of them.

A scale grows with its bits. So if clearing one bit of an all-ones block makes a scale harmless, every block with that
bit clear is harmless too. Trying each bit finds the few that a suspect block must have set, wherever a type keeps them.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from ggufscope.quants import registry
from ggufscope.quants.block import Array, BlockType

_HARMLESS = 2.0**112  # no type's codes and sub-block scales multiply this past float32's range
MOST_RUNS = 64  # of zeros that are kept for a tensor
_PAGE = 512
_LEAST_PAGES = 7  # that a run of 4 KiB covers, wherever it starts


@cache
def _masks(kind: BlockType) -> list[Array]:
    """For each scale that can do harm, the bits of a block that are all set when it does."""
    bits = 8 * kind.block_bytes
    if kind.name not in registry.DECLARED:
        return [np.zeros(kind.block_bytes, np.uint8)]
    cleared = ~np.packbits(np.eye(bits + 1, bits, -1, np.uint8), axis=1, bitorder="little")  # row 0 clears nothing
    with np.errstate(all="ignore"):
        scales = [term.reshape(bits + 1, -1) for term in kind.all_terms(cleared).values() if term.dtype.kind in "fc"]
        harmless = [np.abs(scale).max(axis=1) < _HARMLESS for scale in scales]
    return [np.packbits(each[1:], bitorder="little") for each in harmless if not each[0]]


@cache
def _bad_bits(kind: BlockType) -> tuple[int, int]:
    """The bits on which all bad codes agree, and their value. Some 8-bit floats keep their NaN in mid-range."""
    codes = np.arange(256, dtype=np.uint8)
    bad = codes[~np.isfinite(kind.decode(codes).reshape(256, -1).sum(axis=1))]
    if not len(bad):
        return 0, 1
    ones, zeros = int(np.bitwise_and.reduce(bad)), int(np.bitwise_and.reduce(~bad))
    return ones | zeros, ones


def suspects(kind: BlockType, blocks: Array) -> Array:
    """Indices into (n, block bytes) that include every block which decodes to a NaN or an infinity."""
    if kind.dtype.kind not in "fc":
        return np.zeros(0, np.intp)
    if kind.block_bytes == 1:
        agreed, value = _bad_bits(kind)
        return np.flatnonzero(blocks & agreed == value)
    found = np.zeros(len(blocks), bool)
    for mask in _masks(kind):
        if kind.block_bytes in (2, 4, 8):  # whole words are contiguous, which is several times faster
            stored, wanted = blocks.view(f"u{kind.block_bytes}")[:, 0], mask.view(f"u{kind.block_bytes}")[0]
        else:
            byte = max(np.flatnonzero(mask).tolist(), key=lambda at: int(mask[at]).bit_count(), default=0)
            stored, wanted = blocks[:, byte], mask[byte]
        found |= (stored & wanted) == wanted
    return np.flatnonzero(found)


def zero_runs(data: bytes) -> Iterator[range]:
    """Runs of zero bytes: all of 4 KiB or more, and shorter ones that may go on outside `data`."""
    if len(data) < _PAGE:
        if not any(data):
            yield range(len(data))
        return
    pages = np.frombuffer(data, np.uint64, len(data) // _PAGE * (_PAGE // 8)).reshape(-1, _PAGE // 8)
    likely = np.flatnonzero(pages[:, 0] == 0)
    if not len(likely):
        return
    blank = np.zeros(len(pages) + 2, bool)
    blank[likely + 1] = ~pages[likely].any(axis=1)
    for first, end in np.flatnonzero(blank[1:] != blank[:-1]).reshape(-1, 2).tolist():
        if end - first >= _LEAST_PAGES or first == 0 or end == len(pages):
            start, stop = first * _PAGE, end * _PAGE
            before, after = data[max(start - _PAGE, 0) : start], data[stop : stop + _PAGE]
            yield range(start - len(before) + len(before.rstrip(b"\0")), stop + len(after) - len(after.lstrip(b"\0")))


def true_runs(flags: Array) -> list[range]:
    """In order: the first, the last, and the longest between them."""
    runs = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    if len(runs) > MOST_RUNS:
        longest = 1 + np.argsort(runs[1:-1, 0] - runs[1:-1, 1], kind="stable")[: MOST_RUNS - 2]
        runs = runs[[0, *np.sort(longest), -1]]
    return [range(*run) for run in runs.tolist()]


def zero_numbers(data: bytes, width: int) -> list[range]:
    """Runs of zero bytes, down to one number of this many."""
    flags = np.frombuffer(data, f"u{width}") == 0
    return [range(run.start * width, run.stop * width) for run in true_runs(flags)] if flags.any() else []
