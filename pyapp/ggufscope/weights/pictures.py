"""A rectangle of a tensor reduced to cells for drawing.

A cell shows the value of largest magnitude among its weights, with NaN above infinity above the rest,
so that nothing unusual can hide.
"""

from collections.abc import AsyncGenerator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ggufscope import jobs
from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Piece, wait_for
from ggufscope.weights.region import extent

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_LOCAL_SAMPLE, _REMOTE_SAMPLE = 2**19, 3 * 2**20  # weights; a local one stands for only a moment
_READING = "Reading every weight in view"
_SAMPLE_BYTES = 4 * 2**20
_LOCAL_BANDS, _REMOTE_BANDS = 9, 12  # a remote band costs a round trip, six at a time


@dataclass(frozen=True)
class Picture:
    """`cells` is `height` × `width`, spread evenly from (`row`, `col`). The last cell of an axis may overhang."""

    row: int
    col: int
    row_step: float
    col_step: float
    height: int
    width: int
    cells: NDArray[np.float32]
    rows_read: int
    exact: bool
    cols_read: int = 0  # if it is a sample of columns


def as_float32(values: Array) -> Array:
    """For drawing only. A finite number stays finite, and a complex one becomes its magnitude."""
    if values.dtype.kind == "c":
        values = np.abs(values.astype(np.complex128))
    if values.dtype == np.float64:
        values = np.where(np.isinf(values), values, values.clip(-_FLOAT32_MAX, _FLOAT32_MAX))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float32, copy=False)


class _Cells:
    def __init__(self, height: int, width: int, row_step: int, col_step: int) -> None:
        self._steps = row_step, col_step
        self._values = np.full((height, width), -0.0, np.float32)  # which any value replaces

    def add(self, top: int, left: int, values: Array) -> None:
        """A piece lies within one cell, or starts on the edge of one."""
        found, (y, x) = (
            kernels.largest(as_float32(values), *self._steps),
            (top // self._steps[0], left // self._steps[1]),
        )
        cells = self._values[y : y + found.shape[0], x : x + found.shape[1]]
        cells[...] = kernels.largest(np.stack([cells, found]).reshape(2, -1), 2, 1).reshape(cells.shape)

    def largest(self) -> NDArray[np.float32]:
        return self._values.reshape(-1)


def _pieces(matrix: Matrix, bands: list[range], cols: range, doing: str, ahead: int) -> AsyncGenerator[Piece, None]:
    in_one_slice = all(band.start % matrix.slice_rows + extent(band) <= matrix.slice_rows for band in bands if band)
    return matrix.pieces(bands, cols, doing, ahead, any_order=in_one_slice)


async def exact(matrix: Matrix, rows: range, cols: range, row_step: int, col_step: int) -> Picture:
    """Every weight counts. The steps are powers of two."""
    height, width = -(-extent(rows) // row_step), -(-extent(cols) // col_step)
    cells = _Cells(height, width, row_step, col_step)
    async for down, across, values in _pieces(matrix, [rows], cols, _READING, ahead=2):
        cells.add(down.start - rows.start, across.start - cols.start, values)
    return Picture(rows.start, cols.start, row_step, col_step, height, width, cells.largest(), extent(rows), True)


def _sample_bands(matrix: Matrix, lines: range, length: int, most: int) -> list[range]:
    """Evenly spaced runs of rows or of columns, as the file has them: few enough to read at once, `most` in all."""
    in_file = matrix.size // matrix.slice_rows if matrix.by_columns else matrix.rows
    line_bytes = sum(leaf.tensor.bytes for leaf in matrix.leaves) // in_file
    affordable = min(
        (_LOCAL_SAMPLE if matrix.local else _REMOTE_SAMPLE) // length, _SAMPLE_BYTES // (line_bytes or 1) or 1
    )
    count = min(affordable or int(length <= _REMOTE_SAMPLE), most, extent(lines))
    is_crossed = matrix.is_turned and not matrix.by_columns  # each band then passes over a whole slice
    bands = min(count, 1 if is_crossed else _LOCAL_BANDS if matrix.local else _REMOTE_BANDS)
    starts = (lines.start + extent(lines) * i // bands for i in range(bands))
    return [range(start, start + count // bands) for start in starts]


async def _sampled_columns(matrix: Matrix, rows: range, cols: range, height: int, col_step: int) -> Picture | None:
    bands = _sample_bands(matrix, cols, extent(rows), -(-extent(cols) // col_step))
    if not bands:
        return None
    row_step = 1 << (-(-extent(rows) // height) - 1).bit_length()
    strips = await wait_for((exact(matrix, rows, band, row_step, 1) for band in bands), local=matrix.local)
    cells = np.hstack([strip.cells.reshape(strip.height, -1) for strip in strips])
    (height, width), step = cells.shape, extent(cols) / cells.shape[1]
    return Picture(rows.start, cols.start, row_step, step, height, width, cells.reshape(-1), extent(rows), False, width)


async def sampled(matrix: Matrix, rows: range, cols: range, height: int, col_step: int) -> Picture | None:
    """A quick stand-in from some of the rows, or columns if those lie together. None if nothing would be quick."""
    if matrix.by_columns:
        return await _sampled_columns(matrix, rows, cols, height, col_step)
    bands = _sample_bands(matrix, rows, extent(cols), height)
    if not bands or (matrix.is_turned and matrix.cost(bands[0], cols) > 2 * _SAMPLE_BYTES):
        return None
    place = {row: i for i, row in enumerate(row for band in bands for row in band)}
    width = -(-extent(cols) // col_step)
    cells = _Cells(len(place), width, 1, col_step)
    async for down, across, values in _pieces(matrix, bands, cols, "Reading a sample of rows", jobs.AT_ONCE):
        cells.add(place[down.start], across.start - cols.start, values)
    step = extent(rows) / len(place)
    return Picture(rows.start, cols.start, step, col_step, len(place), width, cells.largest(), len(place), False)


async def envelope(matrix: Matrix, row: int, cols: range, col_step: int) -> Picture:
    """For a line plot: the least of each cell of one row, and under those the greatest. NaN wins both."""
    width = -(-extent(cols) // col_step)
    cells = np.repeat(np.array([[np.inf], [-np.inf]], np.float32), width, axis=1)
    async for _, across, values in matrix.pieces([range(row, row + 1)], cols, _READING, ahead=2):
        values, x = as_float32(values)[0], (across.start - cols.start) // col_step
        starts = np.arange(0, len(values), min(col_step, len(values)))
        with np.errstate(invalid="ignore"):
            for extreme, line in zip((np.minimum, np.maximum), cells[:, x : x + len(starts)], strict=True):
                extreme(line, extreme.reduceat(values, starts), out=line)
    return Picture(row, cols.start, 0.5, col_step, 2, width, cells.reshape(-1), 1, True)
