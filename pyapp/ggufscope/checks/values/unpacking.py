"""What a scan notes about the real weights of a packed matrix, as its codes pass."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ggufscope.checks.values import prefilter
from ggufscope.checks.values.members import Member
from ggufscope.checks.values.reading import NonFinite, Reading
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.quants import registry
from ggufscope.quants.block import Array
from ggufscope.sources.base import Source
from ggufscope.sources.cache import RangeCache
from ggufscope.weights.matrix import Rectangle, UnreadableError
from ggufscope.weights.packed import Packed
from ggufscope.weights.region import by_slice
from ggufscope.weights.schemes.reading import packed_matrix

_KEPT_BYTES = 48 * 2**20
_LEAST_SQUARES = 1e-30  # a smaller sum in float32 may have underflowed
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


async def _cause(matrix: Packed, row: int, col: int) -> str:
    """Why a weight is not finite, as a clause that names the member at fault."""
    recipe, at = await matrix.recipe(), (range(row, row + 1), range(col, col + 1))
    used = [name for name in recipe.terms if name in recipe.formula.replace("(", " ").replace(")", " ").split()]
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

    async def decode(self, matrix: Packed, start: int, length: int) -> Array | None:
        """Measure the weights of these bytes, in any order. Returns which lines are zeros, for `passed`."""
        lines, member = self._lines(start, length), self._member
        blank, first = np.ones(len(lines), bool), self.non_finite and self.non_finite.first
        try:
            for rows, cols in self._rectangles(lines) if lines and not self.failure else ():
                async for down, across, values in matrix.pieces([rows], cols, "Reading the weights"):
                    live = self._take(down.start, across.start, values)
                    column = down.start // member.line_weights * member.lines + across.start
                    at = (column if member.placing.by_columns else down.start) - lines.start
                    blank[at : at + len(live)] &= ~live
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
            is_usual = squares.min() > _LEAST_SQUARES and squares.max() < math.inf
            if self.exact or not is_usual:
                self._measure(values.reshape(-1))
            else:
                sample = values[:, ::_STRIDE]
                self.measured += values.size
                self.squares += float(squares.sum(dtype=np.float64))
                self.zeros += (sample.size - int(np.count_nonzero(sample))) * values.size // sample.size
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
