"""An exact histogram from one pass, without knowing the range beforehand.

Each float32 is counted under its top 16 bits. Bins are a power of two wide and start on multiples of that
width, so that every such bucket lies inside one bin unless the bins are very narrow.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array

_MOST_BINS = 96
_TAIL = 1e-5  # the share at each end that may fall outside the bins, so that an outlier does not squash them
_FINEST = 256  # 16 bits keep 8 significant ones

_NEGATIVE, _POSITIVE = np.arange(0xFF7F, 0x7FFF, -1), np.arange(0x7F80)
_KEYS = np.concatenate([_NEGATIVE, _POSITIVE])  # the finite buckets, in order of value
_EDGE_BITS = np.concatenate([_NEGATIVE + 1, _POSITIVE, [0x7F80]]).astype(np.uint32) << 16
_EDGES = _EDGE_BITS.view(np.float32).astype(np.float64)  # bucket i holds [_EDGES[i], _EDGES[i + 1])


@dataclass(frozen=True)
class Histogram:
    """Bin i counts the values in [start + i × width, start + (i + 1) × width)."""

    start: float
    width: float
    counts: NDArray[np.float64]
    below: int
    above: int


@dataclass(frozen=True)
class Bins:
    first: int  # in widths
    count: int
    width: float

    @property
    def follow_buckets(self) -> bool:
        return max(abs(self.first), abs(self.first + self.count)) <= _FINEST and 2**-120 < self.width < 2**118

    def tally(self, values: Array, weights: Array | None = None) -> Array:
        """Counts below the bins, in each, and above them."""
        edges = (self.first + np.arange(self.count + 1, dtype=np.float64)) * self.width
        return np.bincount(np.searchsorted(edges, values, side="right"), weights, self.count + 2)

    def histogram(self, tally: Array) -> Histogram:
        return Histogram(
            self.first * self.width, self.width, tally[1:-1].astype(np.float64), int(tally[0]), int(tally[-1])
        )


class Buckets:
    def __init__(self) -> None:
        self._counts = np.zeros(2**16, np.int64)

    def add(self, finite: Array) -> None:
        """Takes float32."""
        kernels.count_floats(finite, self._counts)

    def _in_order(self) -> Array:
        counts: Array = self._counts[_KEYS]
        counts[len(_NEGATIVE)] += self._counts[0x7FFF]  # where -0 lands
        return counts

    def bins(self, least: float, greatest: float, *, integers: bool, coarse: bool) -> Bins:
        """With `coarse`, never narrower than the buckets."""
        running = np.cumsum(self._in_order())
        tail = int(running[-1] * _TAIL)
        first, last = np.searchsorted(running, [tail + 1, running[-1] - tail])
        low, high = max(least, float(_EDGES[first])), min(greatest, float(_EDGES[last + 1]))
        if first == last or low >= high:  # the buckets say nothing of where the bulk lies
            low, high = least, greatest
        size = max(abs(low), abs(high)) or 1
        finest = max(1 if integers else 2.0**-1000, size * (2**-6 if coarse or low == high else 2**-40))
        width = 2.0 ** math.ceil(math.log2(max(high / _MOST_BINS - low / _MOST_BINS, finest)))
        start = math.floor(low / width)
        return Bins(start, math.floor(high / width) + 1 - start, width)

    def tally(self, bins: Bins) -> Array:
        """Exact where `bins.follow_buckets`."""
        return bins.tally(_EDGES[:-1], self._in_order())
