"""Small integers that lie end to end in stored words, and the values that they look up."""

from math import gcd

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Origin
from ggufscope.weights.region import extent, widened
from ggufscope.weights.views import Need, Transposed, View

_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)
_PAIRS_OF_BITS = kernels.fields(np.arange(256, dtype=np.uint8)[:, None], 2, 4).view(np.uint32).reshape(-1)


def _swapped_nibbles(data: Array) -> Array:
    words = data.view(np.uint64) if data.shape[1] % 8 == 0 else data
    mask = _LOW_NIBBLES.astype(words.dtype)
    swapped: Array = (words & mask) << 4 | words >> 4 & mask
    return swapped.view(np.uint8)


def _any_width(data: Array, bits: int) -> Array:
    """Each `bits` bytes hold eight codes. Halving their distance three times gives each a byte of a 64-bit word."""
    count = -(-data.shape[1] // bits)
    padded = np.zeros((len(data), count * bits + 8), np.uint8)
    padded[:, : data.shape[1]] = data
    words: Array = np.ndarray((len(data), count), "<u8", padded, strides=(padded.shape[1], bits))
    for codes in (4, 2, 1):
        mask = np.uint64(sum((1 << codes * bits) - 1 << start for start in range(0, 64, 16 * codes)))
        high = words >> np.uint64(codes * bits)
        high &= mask
        high <<= np.uint64(8 * codes)
        words = words & mask
        words |= high
    return words.view(np.uint8)


class Codes(View):
    """The first `count` codes of each row of unsigned `words`. They start at the lowest bit, and may span two words.

    With `high_first`, each byte has its first nibble on top.
    """

    def __init__(self, words: Matrix, bits: int, count: int, *, high_first: bool = False) -> None:
        super().__init__((*words.shape[:-1], count), [words])
        self.words, self.bits, self._high_first = words, bits, high_first
        self._width, self._dtype = 8 * words.dtype.itemsize, np.dtype(np.uint8)
        if self.is_turned:
            self.read_weights = words.read_weights * self._width // bits

    def _first(self, cols: range) -> int:
        """A code at which a word begins."""
        return widened(cols, self._width // gcd(self._width, self.bits)).start

    def needs(self, rows: range, cols: range) -> list[Need]:
        start, stop = self._first(cols) * self.bits, cols.stop * self.bits
        return [(self.words, rows, range(start // self._width, -(-stop // self._width)))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        data = np.ascontiguousarray(got[0]).view(np.uint8)
        if self.bits == 4:
            data = kernels.fields(_swapped_nibbles(data) if self._high_first else data, 4, 2)
        elif self.bits == 2:
            data = kernels.looked_up(_PAIRS_OF_BITS, data).view(np.uint8)
        elif self.bits != 8:
            data = _any_width(data, self.bits)
        return data[:, cols.start - self._first(cols) : cols.stop - self._first(cols)]

    def origin(self, row: int, col: int) -> Origin:
        return self, row, col

    def bits_of(self, col: int) -> dict[int, list[int]]:
        """For each word of a row that holds some of this code, those of its bits."""
        start = (col ^ self._high_first) * self.bits
        found: dict[int, list[int]] = {}
        for word, bit in (divmod(at, self._width) for at in range(start, start + self.bits)):
            found[word] = [*found.get(word, ()), bit]
        return found


class TurnedNibbles(View):
    """The transpose of the 4-bit codes in `data`. Its bytes are turned before they are parted, which is less work.

    In each run of as many codes as `places` has, it gives the nibble that holds each.
    """

    def __init__(self, data: Matrix, places: tuple[int, ...] = (0, 1)) -> None:
        self._bytes, self._as_stored = Transposed(data), Transposed(Codes(data, 4, 2 * data.cols))
        super().__init__(self._as_stored.shape, [self._bytes])
        self._places, self.read_weights = places, 2 * self.read_weights

    def needs(self, rows: range, cols: range) -> list[Need]:
        runs = widened(rows, len(self._places))
        return [(self._bytes, range(runs.start // 2, runs.stop // 2), cols)]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        data, count = np.ascontiguousarray(got[0]), len(self._places)
        words = data.view(np.uint64) if extent(cols) % 8 == 0 else data
        words = words.reshape(-1, count // 2, words.shape[1])
        codes, mask = np.empty((len(words), count, words.shape[2]), words.dtype), _LOW_NIBBLES.astype(words.dtype)
        for at, place in enumerate(self._places):
            np.bitwise_and(words[:, place // 2] >> 4 if place % 2 else words[:, place // 2], mask, out=codes[:, at])
        return codes.view(np.uint8).reshape(-1, extent(cols))[rows.start % count :][: extent(rows)]

    def origin(self, row: int, col: int) -> Origin | None:
        within = row % len(self._places)
        return self._as_stored.origin(row - within + self._places[within], col)


class Lookup(View):
    """What each code stands for in `table`, which is one row."""

    def __init__(self, codes: Matrix, table: Matrix) -> None:
        super().__init__(codes.shape, [codes, table])
        self._codes, self._table = codes, table
        self._dtype, self.by_columns = np.dtype(np.float32), codes.by_columns

    def needs(self, rows: range, cols: range) -> list[Need]:
        return [(self._codes, rows, cols), (self._table, range(1), range(self._table.cols))]

    def build(self, rows: range, cols: range, got: list[Array]) -> Array:
        return kernels.looked_up(np.resize(got[1][0].astype(np.float32), 256), got[0])
