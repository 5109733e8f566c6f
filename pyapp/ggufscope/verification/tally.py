"""One tensor held against its source, a piece at a time: its error, and where its type cannot explain that."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ggufscope.compare.measures import ROUNDING, Errors, differs
from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.verification.tolerance import GROUP, Tolerance

_LISTED_ROWS = 256
_PEAK_OVER_RMS = 2.41  # in a group of normally distributed weights
_UNRELATED_COSINE = 0.3


@dataclass(frozen=True)
class Limits:
    """In multiples of a type's typical error."""

    mean: float  # over all blocks
    row: float
    block: float

    @classmethod
    def of(cls, tolerance: Tolerance) -> "Limits":
        """An imatrix may clip weights that matter little, by a share of their size that no number of bits lessens."""
        if not tolerance.is_calibrated:
            return cls(1.25, 2.5, 3)
        return cls(2, math.hypot(3, 0.25 / tolerance.typical), math.hypot(4, 0.7 / tolerance.typical))


class SourcePiece:
    """What all models need to know of the same piece of their source."""

    def __init__(self, top: int, left: int, values: Array, importance: Array | None) -> None:
        """`importance` has a row for each of `values`, or one for all."""
        self.top, self.left, self.values, self.importance = top, left, values, importance

    @cached_property
    def floats(self) -> Array:
        return _floats(self.values)

    @cached_property
    def squares(self) -> Array:
        """By row and group."""
        return _grouped_squares(self.floats)

    @cached_property
    def spread(self) -> Array:
        """What `squares` would be for normally distributed weights with each group's peak, which sets its scale."""
        peaks = kernels.largest(self.floats, 1, GROUP)
        stretched: Array = peaks * peaks * np.float32(GROUP / _PEAK_OVER_RMS**2)
        return stretched

    @cached_property
    def total(self) -> float:
        return _finite_sum(self.squares)

    @cached_property
    def weighted_total(self) -> float:
        return self.weighted(self.floats)

    def weighted(self, values: Array) -> float:
        if self.importance is None:
            return 0
        by_column = np.einsum("ij,ij->j", values, values)[None] if len(self.importance) == 1 else values * values
        return float(np.einsum("ij,ij->", by_column, self.importance))


def _floats(values: Array) -> Array:
    return np.ascontiguousarray(np.abs(values) if values.dtype.kind == "c" else values, np.float32)


def _in_groups(values: Array) -> Array:
    if values.shape[1] % GROUP:
        values = np.pad(values, ((0, 0), (0, -values.shape[1] % GROUP)))
    return values.reshape(len(values), -1, GROUP)


def _grouped_squares(values: Array) -> Array:
    groups = _in_groups(values)
    sums: Array = np.einsum("ijk,ijk->ij", groups, groups)
    return sums


def _finite_sum(values: Array) -> float:
    total = float(values.sum(dtype=np.float64))
    return total if math.isfinite(total) else float(values[np.isfinite(values)].sum(dtype=np.float64))


def rounded(values: Array, kind: str) -> Array:
    """To the nearest number of a plain type, with ties to even. The converter holds every float as a float32."""
    if kind not in ("F32", "F16", "BF16") or values.dtype.kind == "c":
        return values
    values = values.astype(np.float32)
    if kind == "BF16":
        bits = values.view(np.uint32)
        nearest = ((bits + (0x7FFF + (bits >> 16 & 1))) & 0xFFFF0000).view(np.float32)
        return np.where(np.isnan(values), values, nearest)
    return values.astype(np.float16).astype(np.float32) if kind == "F16" else values


class Tally(ABC):
    def __init__(self, slice_rows: int) -> None:
        self.slice_rows = slice_rows
        self.rows = self.weights = 0  # that were read
        self.squares = self.source_squares = self.weighted_squares = self.weighted_source = 0.0
        self.bad_rows = self.blank_rows = self.non_finite = 0
        self.listed_rows: list[int] = []  # the first of the bad ones
        self.bad_slices: set[int] = set()
        self.first: tuple[int, int] | None = None  # a weight that is off
        self.errors: Errors | None = None  # as `diff` measures them, if they are wanted from the same pass

    @property
    @abstractmethod
    def passes(self) -> bool: ...

    @property
    @abstractmethod
    def is_widespread(self) -> bool: ...

    @abstractmethod
    def _judge(self, own: Array, source: SourcePiece, difference: Array, squares: Array) -> None: ...

    @property
    def error(self) -> float:
        """The norm of the difference over that of the source."""
        return math.sqrt(self.squares / self.source_squares) if self.source_squares else float(self.squares > 0)

    @property
    def weighted_error(self) -> float:
        """The plain error where the imatrix has nothing for this tensor."""
        is_known = 0 < self.weighted_source < math.inf and 0 <= self.weighted_squares < math.inf
        return math.sqrt(self.weighted_squares / self.weighted_source) if is_known else self.error

    def add(self, own: Array, source: SourcePiece) -> None:
        self.rows, self.weights = self.rows + len(own), self.weights + own.size
        difference = _floats(own) - source.floats
        squares = _grouped_squares(difference)
        if not np.isfinite(squares).all():
            self.non_finite += int(np.count_nonzero(~np.isfinite(own) & np.isfinite(source.values)))
        self.squares += _finite_sum(squares)
        self.source_squares += source.total
        self.weighted_squares += source.weighted(difference)
        self.weighted_source += source.weighted_total
        self._judge(own, source, difference, squares)

    def _mark(self, own: Array, source: SourcePiece, rows: Array, col: int) -> None:
        """`col` is in the first of `rows`."""
        first = source.top + int(rows[0]), source.left + col
        self.first = min(self.first or first, first)
        self.bad_rows += len(rows)
        self.blank_rows += int(np.count_nonzero(~own[rows].any(axis=1)))
        places = rows.astype(np.int64) + source.top
        self.listed_rows += places[: _LISTED_ROWS - len(self.listed_rows)].tolist()
        self.bad_slices.update((places // self.slice_rows).tolist())


class ExactTally(Tally):
    """Each value must be the source's, rounded to the type."""

    def __init__(self, slice_rows: int, kind: str, *, is_computed: bool) -> None:
        """A source that `is_computed` may differ from the converter's in a float32's last bits."""
        super().__init__(slice_rows)
        self.kind, self.is_computed = kind, is_computed
        self.differing = 0
        self.overflows = 0
        self.beyond_16_bits = 0  # those that differ by more than any rounding to 16 bits would
        self.detours = [other for other in ("F16", "BF16") if other != kind]  # that would explain every difference

    @property
    def passes(self) -> bool:
        return not (self.differing or self.overflows)

    @property
    def is_widespread(self) -> bool:
        return self.differing > max(self.weights / 100, 1) and 2 * self.bad_rows > self.rows

    def _judge(self, own: Array, source: SourcePiece, difference: Array, squares: Array) -> None:
        at = np.flatnonzero(own != source.values)
        stored, exact = own.reshape(-1)[at], source.values.reshape(-1)[at]
        wanted = rounded(exact, self.kind)
        overflows = np.isinf(stored) & np.isfinite(exact) & (stored == wanted)
        is_off = differs(stored, wanted)
        if self.is_computed and is_off.any():
            ends = [rounded(exact * (1 + sign * ROUNDING), self.kind) for sign in (-1, 1)]
            is_off &= ~((np.minimum(*ends) <= stored) & (stored <= np.maximum(*ends)))
        if not (is_off.any() or overflows.any()):
            return
        rows, cols = np.divmod(at[is_off | overflows], own.shape[1])
        self._mark(own, source, np.flatnonzero(np.bincount(rows)), int(cols[0]))
        stored, exact = stored[is_off], exact[is_off]
        self.differing, self.overflows = self.differing + len(stored), self.overflows + int(overflows.sum())
        near = np.abs(_floats(stored) - _floats(exact)) <= np.abs(_floats(exact)) * 2.0**-7 + 2.0**-24
        self.beyond_16_bits += len(stored) - int(near.sum())
        self.detours = [
            via
            for via in self.detours
            if np.isfinite(stored).all() and np.array_equal(stored, rounded(rounded(exact, via), self.kind))
        ]


class LossyTally(Tally):
    """Each block, each row and the mean over all blocks must be within what the type loses."""

    def __init__(self, slice_rows: int, tolerance: Tolerance) -> None:
        super().__init__(slice_rows)
        self.tolerance = tolerance
        self.limits = Limits.of(tolerance)
        self.blocks = self.bad_blocks = 0
        self.unjudged = 0  # blocks whose source is not finite
        self.unrelated_rows = 0
        self._ratios = 0.0

    @property
    def mean(self) -> float:
        """In multiples of the typical error. No block counts for much more than the limit."""
        return self._ratios / (self.blocks or 1)

    @property
    def passes(self) -> bool:
        return not (self.bad_rows or self.is_widespread)

    @property
    def is_widespread(self) -> bool:
        is_high = self.mean > self.limits.mean * (1 + 1 / math.sqrt(self.blocks or 1))
        return is_high or (2 * self.bad_rows > self.rows and 4 * self.bad_blocks > self.blocks)

    def _by_block(self, groups: Array) -> Array:
        count = self.tolerance.block // GROUP
        if count == 1:
            return groups
        is_even = count and groups.shape[1] % count == 0
        sums: Array = np.einsum("ijk->ij", groups.reshape(len(groups), -1, count if is_even else groups.shape[1]))
        return sums

    def _judge(self, own: Array, source: SourcePiece, difference: Array, squares: Array) -> None:
        errors, sizes, limits = self._by_block(squares), self._by_block(source.squares), self.limits
        width = GROUP * squares.shape[1] // errors.shape[1]
        floor = np.float32(width * self.tolerance.floor**2 + 1e-37)
        typical = np.maximum(sizes, self._by_block(source.spread)) * np.float32(self.tolerance.typical**2) + floor
        if not (is_known := np.isfinite(typical)).all():
            self.unjudged += int(np.count_nonzero(~is_known))
            errors, sizes, typical = (
                np.where(is_known, errors, 0),
                np.where(is_known, sizes, 0),
                np.where(is_known, typical, 1),
            )
        ratios = errors / typical
        self.blocks += int(np.count_nonzero(is_counted := (sizes > floor) | (ratios > 1)))
        self._ratios += float(np.sqrt(np.fmin(ratios[is_counted], (1.5 * limits.mean) ** 2)).sum(dtype=np.float64))

        row_errors, row_sizes = errors.sum(axis=1), sizes.sum(axis=1)
        is_bad = ~(ratios <= limits.block**2)
        is_bad_row = ~(row_errors <= limits.row**2 * typical.sum(axis=1))
        if self.tolerance.is_calibrated and source.importance is not None and (is_bad.any() or is_bad_row.any()):
            # What counts is the error in the columns that matter.
            weights = source.importance / np.fmax(source.importance.mean(axis=1, keepdims=True), 1e-300)
            felt = self._by_block(_grouped_squares(difference * np.sqrt(weights)))
            allowed = typical * np.fmax(self._by_block(_in_groups(weights).mean(axis=2)), 1)
            is_reached = source.importance.max(axis=1) > 0
            is_bad &= ~((felt <= limits.block**2 * allowed) & is_reached[:, None])
            is_bad_row &= ~((felt.sum(axis=1) <= limits.row**2 * allowed.sum(axis=1)) & is_reached)
        is_unrelated = (row_errors >= 0.999 * row_sizes) & (row_sizes > floor * errors.shape[1])
        if is_unrelated.any():  # the coarsest types come close to that, but keep the direction
            x, y = source.floats[is_unrelated].astype(np.float64), _floats(own[is_unrelated]).astype(np.float64)
            norms = np.sqrt(np.einsum("ij,ij->i", x, x) * np.einsum("ij,ij->i", y, y))
            is_unrelated[is_unrelated] = np.einsum("ij,ij->i", x, y) <= _UNRELATED_COSINE * norms
        if len(rows := np.flatnonzero(is_bad.any(axis=1) | is_bad_row | is_unrelated)):
            self.unrelated_rows += int(np.count_nonzero(is_unrelated))
            self.bad_blocks += int(np.count_nonzero(is_bad | (is_bad_row | is_unrelated)[:, None]))
            self._mark(own, source, rows, width * int(is_bad[rows[0]].argmax()))
