"""What a declaration implies, found by experiment: flip each bit of a block and see which terms change."""

import random
from dataclasses import dataclass
from functools import cache

import numpy as np

from ggufscope.quants.block import Array, BlockType

_RANDOM_BLOCKS = 4  # beside all zeros and all ones, since a float does not change on every flip
# A flip can leave a looked-up value as it was, so such a term takes all the bits of its index.
_INDEX_OF = {"q": "byte", "v": "q", "d": "e"}


@dataclass(frozen=True)
class Probe:
    shape: tuple[int, ...]  # of one block's weights, as the terms broadcast
    changes: dict[str, Array]  # term to (bits in a block, *the term's shape within a block)
    spans: dict[str, tuple[int, int]]  # least and greatest value of each integer term

    def place(self, term: str, weight: int) -> tuple[int, ...]:
        """Which element of a term a weight uses."""
        index = np.unravel_index(weight, self.shape)
        return tuple(min(int(i), size - 1) for i, size in zip(index, self.changes[term].shape[1:], strict=True))

    def bits(self, term: str, weight: int) -> list[int]:
        """8 × byte + bit, for each bit of the block that this weight's term is made from."""
        by_weight = np.moveaxis(self.changes[term], 0, -1)
        found: list[int] = np.flatnonzero(by_weight[self.place(term, weight)]).tolist()
        return found


@cache
def probe(kind: BlockType) -> Probe:
    size, rng = kind.block_bytes, random.Random(0)
    flips = np.packbits(np.eye(8 * size + 1, 8 * size, -1, np.uint8), axis=1, bitorder="little")  # row 0 flips nothing
    changes: dict[str, Array] = {}
    spans: dict[str, tuple[int, int]] = {}
    for block in (bytes(size), b"\xff" * size, *(rng.randbytes(size) for _ in range(_RANDOM_BLOCKS))):
        for name, term in kind.all_terms(flips ^ np.frombuffer(block, np.uint8)).items():
            patterns = term.view(f"u{term.itemsize}")  # so that NaN equals itself, and -0 differs from 0
            changes[name] = (patterns[1:] != patterns[0]) | changes.get(name, False)
            if term.dtype.kind in "iu":
                low, high = spans.get(name, (2**64, -(2**64)))
                spans[name] = min(low, int(term.min())), max(high, int(term.max()))
    for name, index in _INDEX_OF.items():
        if name in changes and index in changes:
            changes[name] |= changes[index]
    return Probe(np.broadcast_shapes(*(mask.shape[1:] for mask in changes.values())), changes, spans)
