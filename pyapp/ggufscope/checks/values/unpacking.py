"""What a scan notes about the real weights of a packed matrix, as its codes pass."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ggufscope.checks.values import prefilter
from ggufscope.checks.values.members import Member
from ggufscope.checks.values.reading import GOLDEN, NonFinite, Reading
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.quants import registry
from ggufscope.quants.block import Array
from ggufscope.sources.base import Source
from ggufscope.sources.cache import RangeCache
from ggufscope.weights.matrix import Rectangle, UnreadableError
from ggufscope.weights.packed import Packed, Recipe
from ggufscope.weights.region import by_slice, extent
from ggufscope.weights.schemes.reading import packed_matrix

_KEPT_BYTES = 48 * 2**20
_LEAST_SQUARES = 1e-30  # a smaller sum in float32 may have underflowed
_TAME = 2.0**15  # a few terms below this multiply neither each other nor a harmless block past float32's range
_LEAST_SKIMMED, _WINDOWS, _WINDOW = 2**20, 16, 128  # weights of a piece; windows to a line; weights in the narrowest
_STRIDE = 61  # between the weights that show the share of zeros


class _Cached(Source):
    """A local file whose bytes are asked for twice: as they are stored, and for the weights."""

    def __init__(self, source: Source, cache: RangeCache | None = None) -> None:
        super().__init__(source.name, source.size, local=True)
        self._source, self._cache = source, cache or RangeCache(_KEPT_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cached, (self._source,)

    async def _read(self, offset: int, length: int) -> bytes:
        return await self._cache.read(self, offset, length, self._fetch)

    async def _fetch(self, start: int, end: int) -> bytes:
        return await self._source.read(start, min(end, self.size) - start)


def with_cache(model: Model) -> Model:
    """The same model, read through a cache. Remote files have one already."""
    cache = RangeCache(_KEPT_BYTES)
    local = {name: part for name, part in model.files.items() if part and part.source.local}
    cached = {name: replace(part, source=_Cached(part.source, cache)) for name, part in local.items()}
    return replace(model, files=model.files | cached)


def _are_usual(squares: Array) -> bool:
    """Whether these sums show that each line is finite and not all zeros."""
    return bool(squares.min() > _LEAST_SQUARES and squares.max() < math.inf)


def _used(recipe: Recipe) -> list[str]:
    return [name for name in recipe.terms if name in re.findall(r"\w+", recipe.formula)]


async def _is_finite(matrix: Packed, rows: range, cols: range, codes: bytes) -> bool:
    """Whether the scales alone, and the bytes of codes that are floats, show that every weight is."""
    settled, outline = await matrix.recipe(), matrix.outline
    for name in (name for name in _used(settled) if name not in ("q", "v")):
        if name == "x":
            kind = settled.terms[name].grid.leaves[0].kind
            if len(prefilter.suspects(kind, np.frombuffer(codes, np.uint8).reshape(-1, kind.block_bytes))):
                return False
            continue
        has_moved = settled.terms[name].block != outline.terms[name].block
        term, span = (outline.terms[name], range(matrix.cols)) if has_moved else (settled.terms[name], cols)
        ends = (divmod(row, matrix.slice_rows) for row in (rows.start, rows.stop - 1))
        top, bottom = (number * term.grid.slice_rows + row // term.block[0] for number, row in ends)
        cells = range(top, bottom + 1), range(span.start // term.block[1], -(-span.stop // term.block[1]))
        sizes = np.abs((await term.grid.values(*cells)).astype(np.float32, copy=False))
        if not (sizes.min() > 1 / _TAME if f"/ {name}" in settled.formula else sizes.max() < _TAME):
            return False
    return True


async def _cause(matrix: Packed, row: int, col: int) -> str:
    """Why a weight is not finite, as a clause that names the member at fault."""
    recipe, at = await matrix.recipe(), (range(row, row + 1), range(col, col + 1))
    used = _used(recipe)
    numbers = {name: float((await matrix.showing(name).values(*at))[0, 0]) for name in used}

    def harm(name: str) -> float:
        size = abs(numbers[name])
        return (1 / size if size else math.inf) if f"/ {name}" in recipe.formula else size

    worst = next((name for name in used if not math.isfinite(numbers[name])), None) or max(used, key=harm)
    term = recipe.terms[worst]
    member = term.stated_in or term.grid.leaves[-1].stored.name
    overflows = ", which overflows" * math.isfinite(harm(worst))
    return f"whose {term.meaning} is {numbers[worst]:g} in {member}{overflows}"


@dataclass(eq=False, slots=True)
class Unpacked(Reading):
    """Its bytes are those of the codes, and its zero runs are whole lines of weights."""

    failure: str | None = None  # what turned out to be wrong when its members were read
    _squares: Array | None = None  # of each token's row, while the columns pass

    @classmethod
    def of(cls, codes: Member) -> Unpacked:
        matrix, kind = codes.matrix, registry.by_name("F32")
        assert kind
        tensor = Tensor(matrix.name, matrix.type, matrix.shape, matrix.file, matrix.offset, codes.stored.bytes)
        return cls(matrix.name, tensor, kind, member=replace(codes, placing=replace(codes.placing, role="weights")))

    @property
    def _member(self) -> Member:
        assert self.member
        return self.member

    def matrix_in(self, model: Model) -> Packed:
        return packed_matrix(model, self._member.matrix)

    def _lines(self, start: int, length: int) -> range:
        count, size = self._member.all_lines, self.tensor.bytes
        return range(start * count // size, (start + length) * count // size)

    def _rectangles(self, lines: range) -> list[Rectangle]:
        member, size = self._member, self._member.line_weights
        if not member.placing.by_columns:
            return [(lines, range(size))]
        return [(range(number * size, (number + 1) * size), cols) for number, cols in by_slice(lines, member.lines)]

    def _place_in(self, lines: range, rows: range, cols: range) -> slice:
        member = self._member
        own = cols if member.placing.by_columns else rows
        first = own.start - lines.start + member.placing.by_columns * (rows.start // member.line_weights * member.lines)
        return slice(first, first + len(own))

    async def _skimmed(self, matrix: Packed, rows: range, cols: range, codes: bytes) -> bool:
        """Measure a window of each line in place of all, if that shows them alive and no weight can be NaN."""
        by_columns, size = self._member.placing.by_columns, extent(rows) * extent(cols)
        whole = rows if by_columns else cols
        width = max(extent(whole) // _WINDOWS // _WINDOW, 1) * _WINDOW
        is_large = _LEAST_SKIMMED <= size <= 32 * _LEAST_SKIMMED and extent(whole) >= 4 * width
        if self.exact or self.wants_row_norms or not is_large or not await _is_finite(matrix, rows, cols, codes):
            return False
        start = int((1 + rows.start + cols.start) * GOLDEN % 1 * (extent(whole) // width)) * width
        window = whole[start : start + width]
        values = await (matrix.values(window, cols) if by_columns else matrix.values(rows, window))
        with np.errstate(all="ignore"):
            squares = np.einsum("ij,ij->j" if by_columns else "ij,ij->i", values, values)
        if _are_usual(squares):
            self._measure_roughly(values, squares, size)
        return _are_usual(squares)

    def _measure_roughly(self, values: Array, squares: Array, count: int) -> None:
        """They stand for so many weights."""
        sample = values[:, ::_STRIDE]
        self.measured += count
        self.squares += float(squares.sum(dtype=np.float64)) * count / values.size
        self.zeros += (sample.size - int(np.count_nonzero(sample))) * count // sample.size

    async def decode(self, matrix: Packed, start: int, codes: bytes) -> Array | None:
        """Measure the weights of these bytes, in any order. Returns which lines are zeros, for `passed`."""
        lines = self._lines(start, len(codes))
        blank, first = np.ones(len(lines), bool), self.non_finite and self.non_finite.first
        try:
            for rows, cols in self._rectangles(lines) if lines and not self.failure else ():
                if await self._skimmed(matrix, rows, cols, codes):
                    blank[self._place_in(lines, rows, cols)] = False
                    continue
                async for down, across, values in matrix.pieces([rows], cols, "Reading the weights"):
                    blank[self._place_in(lines, down, across)] &= ~self._take(down.start, across.start, values)
            while (found := self.non_finite) and found.first != first:  # another piece may find an earlier one
                first = found.first
                found.cause = await _cause(matrix, *divmod(first, self.tensor.cols))
        except UnreadableError as error:
            self.failure = str(error)
        return None if self.failure else blank

    def passed(self, start: int, length: int, blank: Array | None) -> None:
        """Pieces come in order."""
        if blank is None:
            return
        first, count, size = self._lines(start, length).start, self._member.all_lines, self.tensor.bytes
        for run in prefilter.true_runs(blank):
            self.add_zero_run(range(*(-(-(first + line) * size // count) for line in (run.start, run.stop))))
        self.all_zero &= bool(blank.all())
        self.longest_piece = max(self.longest_piece, length)
        self.bytes_read += length
        if self._squares is not None and self.is_whole:
            self.row_norms, self._squares = np.sqrt(self._squares).astype(np.float32), None

    def _take(self, row: int, col: int, values: Array) -> Array:
        """Returns which of their lines have a weight that is not zero."""
        axis = 0 if self._member.placing.by_columns else 1
        with np.errstate(all="ignore"):
            squares = np.einsum("ij,ij->j" if axis == 0 else "ij,ij->i", values, values)
            is_usual = _are_usual(squares)
            if self.exact or not is_usual:
                self._measure(values.reshape(-1))
            else:
                self._measure_roughly(values, squares, values.size)
            if self.wants_row_norms:
                self._note_rows(row, values)
        if not np.isfinite(squares).all():
            self._note_non_finite(row, col, values)
        return np.asarray(squares > 0 if is_usual else values.any(axis=axis))

    def _note_rows(self, row: int, values: Array) -> None:
        squares, rows = np.einsum("ij,ij->i", values, values, dtype=np.float64), slice(row, row + len(values))
        if values.shape[1] == self.tensor.cols:
            if self.row_norms is None:
                self.row_norms = np.full(self.tensor.rows, np.nan, np.float32)
            self.row_norms[rows] = np.sqrt(squares)
        if self._member.placing.by_columns or values.shape[1] < self.tensor.cols:
            if self._squares is None:
                self._squares = np.zeros(self.tensor.rows)
            self._squares[rows] += squares

    def _note_non_finite(self, row: int, col: int, values: Array) -> None:
        if not (bad := ~np.isfinite(values)).any():
            return
        down, across = divmod(int(bad.argmax()), values.shape[1])
        first, nan = (row + down) * self.tensor.cols + col + across, int(np.isnan(values).sum())
        found = self.non_finite = self.non_finite or NonFinite(first)
        found.first = min(found.first, first)
        found.nan += nan
        found.infinite += int(bad.sum()) - nan
        found.note_matrices((row + np.flatnonzero(bad.any(axis=1)).astype(np.int64)) // self.tensor.shape[-2])


def same_packing(a: PackedTensor | None, b: PackedTensor | None) -> bool:
    if not (a and b):
        return a is b
    return (a.scheme, a.packing, a.shape, a.members) == (b.scheme, b.packing, b.shape, b.members)
