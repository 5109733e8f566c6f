"""How far apart the values of a pair are, from one streamed pass."""

import math
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass

import numpy as np

from ggufscope.compare.pair import Aligned
from ggufscope.kernels import kernels
from ggufscope.kernels.plain import Distances
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import together

ROUNDING = 2.0**-21  # a few units in the last place of a float32
Region = tuple[list[range], range]  # bands of rows, and columns


def _dot(x: Array, y: Array) -> float:
    return float(np.einsum("ij,ij->", x.conj() if x.dtype.kind == "c" else x, y).real)


def differs(own: Array, other: Array, *, rounds: bool = False) -> Array:
    """NaN equals NaN here."""
    unequal: Array = own != other
    if unequal.any() and own.dtype.kind in "fc" and other.dtype.kind in "fc":
        unequal &= (own == own) | (other == other)
        if rounds:
            unequal &= ~(np.abs(own - other) <= ROUNDING * np.minimum(np.abs(own), np.abs(other)))
    return unequal


def residual(own: Array, other: Array) -> Array:
    """`other` less `own`, without rounding, and 0 where both hold the same NaN or infinity."""
    difference: Array = np.subtract(other, own, dtype=np.result_type(own, other, np.float64))
    return difference if np.isfinite(difference.sum()) else np.where(differs(own, other), difference, 0)


@dataclass(slots=True)
class Errors:
    """Running sums. A NaN or infinity on one side alone spoils them, as it would in numpy."""

    own_is_reference: bool
    count: int = 0
    differing: int = 0
    first: tuple[int, int] | None = None
    largest: float = 0.0
    largest_at: tuple[int, int] | None = None
    squares: float = 0.0  # of the differences
    own_squares: float = 0.0
    other_squares: float = 0.0
    products: float = 0.0
    weighted_squares: float = 0.0
    weighted_reference: float = 0.0

    def add(self, top: int, left: int, own: Array, other: Array, importance: Array | None, *, rounds: bool) -> None:
        self.count += own.size
        is_plain = own.dtype == other.dtype == np.float32 and importance is None and not rounds
        if is_plain and np.isfinite((found := kernels.distances(own, other)).squares).all():
            return self._add_finite(top, left, own, other, found)
        unequal = differs(own, other, rounds=rounds)
        wide = np.result_type(own, other, np.float64)
        x, y = own.astype(wide), other.astype(wide)
        if not math.isfinite(own_squares := _dot(x, x)):
            shared = ~(np.isfinite(x) | unequal)
            x[shared] = y[shared] = 0
            own_squares = _dot(x, x)
        self.own_squares += own_squares
        self.other_squares += _dot(y, y)
        self.products += _dot(x, y)
        difference: Array = y - x
        if importance is not None:
            self.weighted_squares += _dot(difference, difference * importance)
            reference = x if self.own_is_reference else y
            self.weighted_reference += _dot(reference, reference * importance)
        if count := int(np.count_nonzero(unequal)):
            self.differing += count
            self.squares += _dot(difference, difference)
            self._locate(top, left, unequal, np.abs(difference))

    def _add_finite(self, top: int, left: int, own: Array, other: Array, found: Distances) -> None:
        self.own_squares += float(found.xx.sum())
        self.other_squares += float(found.yy.sum())
        self.products += float(found.xy.sum())
        self.squares += float(found.squares.sum())
        self.differing += int(found.differing.sum())
        for row in {int((found.differing > 0).argmax()), int(found.largest.argmax())} if found.differing.any() else ():
            if found.largest[row] >= self.largest or not (self.first and self.first[0] < top + row):
                sizes = np.abs(residual(own[row : row + 1], other[row : row + 1]))
                self._locate(top + row, left, sizes != 0, sizes)

    def _locate(self, top: int, left: int, unequal: Array, sizes: Array) -> None:
        def place(flat: np.intp) -> tuple[int, int]:
            row, col = divmod(int(flat), sizes.shape[1])
            return top + row, left + col

        first = place(unequal.argmax())
        self.first = min(self.first or first, first)
        largest = float(sizes.flat[at := sizes.argmax()])
        where, was_nan, is_nan = place(at) if largest else first, math.isnan(self.largest), math.isnan(largest)
        if self.largest_at and (largest == self.largest or (was_nan and is_nan)):
            self.largest_at = min(self.largest_at, where)  # pieces come in any order
        elif self.largest_at is None or not (largest <= self.largest or was_nan):
            self.largest, self.largest_at = largest, where

    @property
    def rmse(self) -> float:
        return math.sqrt(self.squares / (self.count or 1))

    @property
    def relative(self) -> float:
        """The norm of the difference over that of the reference."""
        return _ratio(self.squares, self.own_squares if self.own_is_reference else self.other_squares)

    @property
    def weighted(self) -> float | None:
        return _ratio(self.weighted_squares, self.weighted_reference) if self.weighted_reference else None

    @property
    def cosine(self) -> float | None:
        """None where one side is all zeros."""
        if not self.differing:
            return 1.0
        norms = math.sqrt(self.own_squares) * math.sqrt(self.other_squares)
        return float(np.clip(self.products / norms, -1, 1)) if norms else None

    @property
    def mismatch(self) -> float:
        """The same for both sides: 0 for equal values, and about 1.4 for unrelated ones."""
        found = _ratio(self.squares, (self.own_squares + self.other_squares) / 2)
        return math.inf if math.isnan(found) else found


def _ratio(squares: float, reference: float) -> float:
    return math.sqrt(max(squares / reference, 0)) if reference else math.inf if squares else 0.0


async def measure(
    aligned: Aligned,
    region: Region,
    *,
    own_is_reference: bool = True,
    importance: Array | None = None,
    each: Callable[[Array], None] | None = None,
) -> Errors:
    """`importance` has a row for each slice. `each` is given every piece of the residual."""
    errors, per_slice = Errors(own_is_reference), aligned.own.slice_rows
    if not aligned.own.size:
        return errors
    sides = [aligned.own, aligned.other]
    async with aclosing(together(sides, *region, "Comparing", ahead=3, any_order=True)) as pieces:
        async for rows, cols, (own, other) in pieces:
            weights = None
            if importance is not None:
                slices = np.arange(rows.start, rows.stop, dtype=np.int64) // per_slice
                weights = importance[slices[:1] if slices[0] == slices[-1] else slices, cols.start : cols.stop]
            with np.errstate(all="ignore"):
                errors.add(rows.start, cols.start, own, other, weights, rounds=aligned.rounds)
                if each:
                    each(residual(own, other))
    return errors


def whole(aligned: Aligned) -> Region:
    return [range(aligned.own.rows)], range(aligned.own.cols)


def sample(aligned: Aligned, weights: int, bands: int = 1, phase: float = 0.5) -> Region:
    """About this many weights, in evenly spaced runs of rows. `phase` shifts them, from 0 to 1."""
    own = aligned.own
    if weights >= own.size:
        return whole(aligned)
    is_turned = own.is_turned != aligned.other.is_turned  # each column then costs the other side a row
    cols = max(weights // own.slice_rows, 1) if is_turned else weights
    count = min(max(weights // own.cols, 1), own.rows)
    bands = 1 if is_turned else min(bands, count)
    height, room = count // bands, own.rows // bands
    starts = (band * room + int(phase * (room - height)) for band in range(bands))
    return [range(start, start + height) for start in starts], range(min(cols, own.cols))
