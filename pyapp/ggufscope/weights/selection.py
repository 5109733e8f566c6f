"""A user's choice of tensors, and of rows and columns, streamed as values or as stored bytes."""

from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.text import quoted, suggestion
from ggufscope.weights.matrix import Matrix
from ggufscope.weights.region import READ_BYTES, Weights, extent


@dataclass(frozen=True)
class Selection:
    rows: range
    cols: range
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: AsyncGenerator[Array, None]  # in C order

    async def array(self) -> Array:
        try:
            result = np.empty(self.shape, self.dtype)
        except (MemoryError, ValueError):
            raise Error(
                f"An array of shape {self.shape} does not fit in memory. Choose fewer rows or columns."
            ) from None
        flat, at = result.reshape(-1), 0
        async for piece in self.pieces:
            flat[at : at + piece.size].reshape(piece.shape)[...] = piece
            at += piece.size
        return result


def matches(name: str, pattern: str | None) -> bool:
    """A shell pattern, or a plain part of a name."""
    return pattern is None or pattern in name or fnmatchcase(name, pattern)


def matching(model: str, names: Collection[str], pattern: str | None) -> list[str]:
    found = [name for name in names if matches(name, pattern)]
    if pattern is not None and not found:
        raise Error(f"No tensor of {model} matches {quoted(pattern)}.{suggestion(pattern, names)}")
    return found


def _span(chosen: slice | None, count: int, axis: str) -> range:
    if not isinstance(chosen, slice | None) or (chosen and chosen.step not in (None, 1)):
        raise Error(f"{axis} must be a slice without a step, such as slice(0, 4).")
    span = range(count)[chosen or slice(None)]
    return range(span.start, max(span.start, span.stop))


def select_values(matrix: Matrix, rows: slice | None, cols: slice | None) -> Selection:
    """Choosing rows flattens the leading axes into one; otherwise the matrix keeps its shape."""
    row_span, col_span = _span(rows, matrix.rows, "rows"), _span(cols, matrix.cols, "cols")
    matrix.require(row_span, col_span)
    keeps_axes = rows is None or (len(matrix.shape) < 2 and extent(row_span) == 1)
    shape, dtype = (*(matrix.shape[:-1] if keeps_axes else [extent(row_span)]), extent(col_span)), matrix.dtype
    read = matrix.pieces([row_span], col_span, "Reading the values")
    pieces = (values.astype(dtype, copy=False) async for _, _, values in read)
    return Selection(row_span, col_span, () if shape == (1,) and not matrix.shape else shape, dtype, pieces)


def has_block_rows(model: Model, tensor: Tensor) -> bool:
    """Whether we know which bytes belong to which row."""
    try:
        return Weights(model, tensor).rows_fill_blocks
    except Error:
        return False


def select_blocks(model: Model, tensor: Tensor, rows: slice | None, cols: slice | None) -> Selection:
    """(rows, bytes), with the columns widened to whole blocks."""
    if not has_block_rows(model, tensor):
        if rows or cols:
            raise Error(f"The bytes of {tensor.name} ({tensor.type}) cannot be split into rows and columns.")
        return select_bytes(model, tensor, range(tensor.bytes))
    weights = Weights(model, tensor)
    per_block = weights.kind.weights
    row_span, asked = _span(rows, tensor.rows, "rows"), _span(cols, tensor.cols, "cols")
    col_span = range(asked.start // per_block * per_block, -(-asked.stop // per_block) * per_block) if asked else asked
    weights.require(row_span, col_span)

    async def pieces() -> AsyncGenerator[Array, None]:
        async for chunk in weights.chunks([row_span], col_span, f"Reading {tensor.name}"):
            yield chunk.raw

    shape = (extent(row_span), extent(col_span) // per_block * weights.kind.block_bytes)
    return Selection(row_span, col_span, shape, np.dtype(np.uint8), pieces())


def select_bytes(model: Model, tensor: Tensor, span: range) -> Selection:
    """Bytes counted from the start of the tensor, whatever its type."""
    source, offset = model.part_of(tensor).source, tensor.offset or 0
    if tensor.offset is None or span.stop > model.bytes_present(tensor):
        raise Error(f"{tensor.file} is incomplete: it holds {model.bytes_present(tensor):,} bytes of {tensor.name}.")

    async def pieces() -> AsyncGenerator[Array, None]:
        for start in range(span.start, span.stop, READ_BYTES):
            yield np.frombuffer(await source.read(offset + start, min(READ_BYTES, span.stop - start)), np.uint8)
            await jobs.progress(f"Reading {tensor.name}", start - span.start, extent(span))

    return Selection(range(tensor.rows), range(tensor.cols), (extent(span),), np.dtype(np.uint8), pieces())
