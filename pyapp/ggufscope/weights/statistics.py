"""Exact statistics of a matrix's rows, streamed in bounded memory. A complex weight counts by its magnitude."""

import math
from collections.abc import AsyncGenerator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.sources.cache import CAPACITY
from ggufscope.text import number_text
from ggufscope.weights.histogram import Buckets, Histogram
from ggufscope.weights.matrix import Matrix, Piece, Stored, together
from ggufscope.weights.modes import code_span, stored_codes
from ggufscope.weights.packed import Packed
from ggufscope.weights.packed_modes import codes_of
from ggufscope.weights.pictures import as_float32
from ggufscope.weights.region import extent

_MEASURING = "Measuring every weight"
_MOST_MAGNITUDES = 2**18  # along one axis; past that, neighbours share an entry


@dataclass(frozen=True)
class Located:
    row: int
    col: int
    value: float
    text: str


@dataclass(frozen=True)
class Magnitudes:
    """Root mean square of each `step` rows or columns from `start`, with non-finite weights as zero."""

    start: int
    step: int
    rms: NDArray[np.float32]


@dataclass(frozen=True)
class CodeUse:
    first: int
    counts: NDArray[np.float64]  # weights that use each code


@dataclass(frozen=True)
class Finite:
    """Of the finite weights."""

    least: Located
    greatest: Located
    largest: Located  # in magnitude
    mean: float
    deviation: float
    histogram: Histogram


@dataclass(frozen=True)
class Statistics:
    count: int
    zeros: int
    nan: int
    infinite: int
    first_non_finite: Located | None
    finite: Finite | None
    codes: CodeUse | None
    rows: Magnitudes
    cols: Magnitudes


class _Axis:
    def __init__(self, span: range) -> None:
        self._span = span
        self._step = -(-extent(span) // _MOST_MAGNITUDES)
        self._squares = np.zeros(-(-extent(span) // self._step))

    def add(self, span: range, squares: Array) -> None:
        first, skip = divmod(span.start - self._span.start, self._step)
        if self._step > 1:
            squares = np.bincount(
                ((np.arange(len(squares), dtype=np.int64) + skip) // self._step).astype(np.intp), squares
            )
        self._squares[first : first + len(squares)] += squares

    def magnitudes(self, across: int) -> Magnitudes:
        sizes = np.minimum(
            extent(self._span) - np.arange(len(self._squares), dtype=np.float64) * self._step, self._step
        )
        return Magnitudes(self._span.start, self._step, as_float32(np.sqrt(self._squares / sizes / across)))


class _Codes:
    def __init__(self) -> None:
        self.use: CodeUse | None = None

    def _add(self, codes: Array, span: range) -> None:
        self.use = self.use or CodeUse(span.start, np.zeros(len(span)))
        if codes.itemsize == 1:
            self.use.counts[:] += kernels.count_bytes(codes).take(span, mode="wrap")
            return
        slots = np.subtract(codes, span.start, dtype=np.intp, casting="unsafe")
        self.use.counts[:] += np.bincount(slots.reshape(-1), minlength=len(span))

    async def counted(self, matrix: Matrix, rows: range, cols: range) -> AsyncGenerator[Piece, None]:
        """The matrix's pieces. Its codes, if it has any, are counted on the way."""
        if isinstance(matrix, Stored) and (span := code_span(matrix.weights.kind)):
            async for chunk in matrix.weights.chunks([rows], cols, _MEASURING):
                self._add(chunk.crop(stored_codes(matrix.weights.kind, chunk.raw)), span)
                yield chunk.rows, chunk.cols, matrix.weights.decode(chunk)
        elif isinstance(matrix, Packed) and (found := await codes_of(matrix)):
            async for down, across, (values, codes) in together(
                [matrix, found[0]], [rows], cols, _MEASURING, any_order=True
            ):
                self._add(codes, found[1])
                yield down, across, values
        else:
            async for piece in matrix.pieces([rows], cols, _MEASURING, any_order=True):
                yield piece


def _real(values: Array) -> Array:
    return np.abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values


def _first(piece: Piece, where: Array) -> Located:
    rows, cols, values = piece
    row, col = divmod(int(where.argmax()), len(cols))
    return Located(rows[row], cols[col], values[row, col].item(), number_text(values[row, col]))


def _earlier(known: Located | None, found: Located) -> Located:
    """Pieces come in any order, and of equal values the first in C order is named."""
    return min(known or found, found, key=lambda each: (each.row, each.col))


class _Totals:
    def __init__(self, rows: range, cols: range) -> None:
        self.rows, self.cols, self.buckets = _Axis(rows), _Axis(cols), Buckets()
        self.finite = self.zeros = self.nan = self.infinite = 0
        self.mean = self.spread = 0.0  # spread: the sum of squared distances from the mean
        self.least: Located | None = None
        self.greatest: Located | None = None
        self.first_non_finite: Located | None = None

    def add(self, piece: Piece) -> None:
        rows, cols, values = piece
        finite, sums = values, kernels.sums(values)
        low, high = sums.least.min(), sums.greatest.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            bad = ~np.isfinite(values)
            nan = int(np.isnan(values).sum())
            self.nan, self.infinite = self.nan + nan, self.infinite + int(bad.sum()) - nan
            self.first_non_finite = _earlier(self.first_non_finite, _first(piece, bad))
            finite, sums = values[~bad], kernels.sums(np.where(bad, 0, values))
            if not finite.size:
                return
            low, high = finite.min(), finite.max()
        if self.least is None or low < self.least.value:
            self.least = _first(piece, values == low)
        elif low == self.least.value and rows.start <= self.least.row:
            self.least = _earlier(self.least, _first(piece, values == low))
        if self.greatest is None or high > self.greatest.value:
            self.greatest = _first(piece, values == high)
        elif high == self.greatest.value and rows.start <= self.greatest.row:
            self.greatest = _earlier(self.greatest, _first(piece, values == high))
        self.zeros += finite.size - int(sums.nonzero.sum())
        self.buckets.add(as_float32(finite))

        self.rows.add(rows, sums.squares)
        self.cols.add(cols, sums.column_squares)
        self._merge(finite, float(sums.total.sum()) / finite.size, float(sums.squares.sum()))

    def _merge(self, finite: Array, mean: float, squares: float) -> None:
        """Chan's rule for the spread of two groups."""
        count = finite.size
        spread = squares - count * mean * mean
        if not spread > squares / 100:  # the subtraction lost too many digits
            spread = float(np.square(finite.astype(np.float64) - mean).sum())
        shift, total = mean - self.mean, self.finite + count
        self.spread += spread + shift * (self.finite * count / total) * shift
        self.mean += shift * count / total
        self.finite = total


async def statistics(matrix: Matrix, rows: range, *, with_codes: bool = False) -> Statistics:
    cols, codes = range(matrix.cols), _Codes()
    totals = _Totals(rows, cols)
    pieces = (
        codes.counted(matrix, rows, cols) if with_codes else matrix.pieces([rows], cols, _MEASURING, any_order=True)
    )
    async for down, across, values in pieces:
        with np.errstate(all="ignore"):
            totals.add((down, across, _real(values)))
    finite = None
    if totals.least and totals.greatest:
        ends = sorted((totals.least, totals.greatest), key=lambda end: (-abs(end.value), end.row, end.col))
        histogram = await _histogram(matrix, rows, totals.buckets, totals.least.value, totals.greatest.value)
        deviation = math.sqrt(totals.spread / totals.finite)
        finite = Finite(totals.least, totals.greatest, ends[0], totals.mean, deviation, histogram)
    return Statistics(
        count=extent(rows) * matrix.cols,
        zeros=totals.zeros,
        nan=totals.nan,
        infinite=totals.infinite,
        first_non_finite=totals.first_non_finite,
        finite=finite,
        codes=codes.use,
        rows=totals.rows.magnitudes(matrix.cols),
        cols=totals.cols.magnitudes(extent(rows)),
    )


def _one_pass_is_enough(matrix: Matrix) -> bool:
    """The histogram of a wider type than float32 needs a second."""
    return bool(np.can_cast(matrix.dtype, np.float32))


def cost(matrix: Matrix, rows: range) -> int:
    """The most bytes that `statistics` would download."""
    once, size = (
        matrix.cost(rows, range(matrix.cols)),
        sum(leaf.tensor.bytes for leaf in matrix.leaves) * extent(rows) // (matrix.rows or 1),
    )
    stays_cached = matrix.local or size < 0.9 * CAPACITY
    return once if _one_pass_is_enough(matrix) or stays_cached else once + size


async def _histogram(matrix: Matrix, rows: range, buckets: Buckets, least: float, greatest: float) -> Histogram:
    """Values that crowd together get a second pass too, unless that would download them again."""
    coarse = _one_pass_is_enough(matrix) and matrix.cost(rows, range(matrix.cols)) > 0
    bins = buckets.bins(float(least), float(greatest), integers=matrix.dtype.kind in "iub", coarse=coarse)
    if _one_pass_is_enough(matrix) and bins.follow_buckets:
        return bins.histogram(buckets.tally(bins))
    tally = np.zeros(bins.count + 2)
    async for _, _, piece in matrix.pieces([rows], range(matrix.cols), "Counting the histogram", any_order=True):
        with np.errstate(all="ignore"):
            values = _real(piece)
            tally += bins.tally(values[np.isfinite(values)].astype(np.float64))
    return bins.histogram(tally)
