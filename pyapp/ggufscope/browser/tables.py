"""A region of a tensor as lines of numbers or of bytes."""

from dataclasses import dataclass
from itertools import groupby

from ggufscope.browser.engine import Engine
from ggufscope.model import Model, Tensor
from ggufscope.text import number_text, plural
from ggufscope.weights.explain import explain
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights, extent
from ggufscope.weights.selection import has_block_rows, select_bytes


@dataclass(frozen=True)
class NumberLine:
    row: int
    col: int  # of its first number
    numbers: list[str]
    extent: str


@dataclass(frozen=True)
class NumberLines:
    total: int
    rows: list[NumberLine]


@dataclass(frozen=True)
class Run:
    """Bytes of one block."""

    hex: str
    odd_block: bool
    pinned: bool  # the pinned weight is made from them


@dataclass(frozen=True)
class ByteLine:
    offset: int  # in the file
    runs: list[Run]
    extent: str


@dataclass(frozen=True)
class ByteLines:
    total: int
    rows: list[ByteLine]
    pinned_line: int  # the first with bytes of the pinned weight, or 0


def _extent(tensor: Tensor, elements: range | None, span: range) -> str:
    """Both ends included, with elements counted through the whole tensor."""
    in_file = f"bytes {span.start:#x} to {span.stop - 1:#x} of {tensor.file} ({plural(extent(span), 'byte')})"
    return f"elements {elements.start:,} to {elements.stop - 1:,} · {in_file}" if elements else in_file


async def number_lines(
    engine: Engine, model: int, tensor: str, rows: list[int], cols: list[int], width: int, start: int, stop: int
) -> NumberLines:
    """`width` columns of each row. A single row wraps instead, `width` numbers to a line."""
    weights = engine.weights(model, tensor)

    def line(row: int, shown: range, whole: range, numbers: list[str]) -> NumberLine:
        elements = range(row * weights.cols + whole.start, row * weights.cols + whole.stop)
        span = weights.byte_range(range(row, row + 1), whole)
        return NumberLine(row, shown.start, numbers, _extent(weights.tensor, elements, span))

    row_span, col_span = range(*rows), range(*cols)
    if extent(row_span) > 1:
        values = await weights.values(row_span[start:stop], col_span[:width])
        numbered = zip(row_span[start:stop], values, strict=True)
        lines = [line(row, col_span, range(weights.cols), list(map(number_text, numbers))) for row, numbers in numbered]
        return NumberLines(extent(row_span), lines)
    window = col_span[start * width : stop * width]
    texts = list(map(number_text, (await weights.values(row_span, window))[0]))
    parts = [(window[at : at + width], texts[at : at + width]) for at in range(0, len(texts), width)]
    return NumberLines(-(-extent(col_span) // width), [line(rows[0], part, part, numbers) for part, numbers in parts])


def _byte_span(model: Model, tensor: Tensor, rows: list[int], cols: list[int]) -> tuple[range, int, int]:
    """The region's bytes within the tensor, as far as they have arrived, and the bytes and weights of a block."""
    present = model.bytes_present(tensor)
    if not (has_block_rows(model, tensor) and tensor.size):
        return range(present), 0, 0
    weights = Weights(model, tensor)
    span = weights.byte_range(range(*rows), range(*cols))
    within = range(span.start - weights.offset, min(span.stop - weights.offset, present))
    return within, weights.kind.block_bytes, weights.kind.weights


async def _bytes_of_weight(weights: Weights, row: int, col: int) -> set[int]:
    """Within the tensor. All of its block, where the type does not say which bits it uses."""
    anatomy = await explain(Stored(weights), row, col)
    used = {bit // 8 for term in anatomy.terms for bit in term.bits} or range(weights.kind.block_bytes)
    return {anatomy.block_offset - weights.offset + byte for byte in used}


async def byte_lines(
    engine: Engine,
    model: int,
    tensor: str,
    rows: list[int],
    cols: list[int],
    pin: list[int] | None,
    width: int,
    start: int,
    stop: int,
) -> ByteLines:
    """From the region's first block to its last. Where blocks are unknown, the whole tensor."""
    opened = engine.model(model)
    found = opened.tensor(tensor)
    span, block_bytes, block_weights = _byte_span(opened, found, rows, cols)
    window, base, size = span[start * width : stop * width], found.offset or 0, block_bytes or found.bytes
    data = (await select_bytes(opened, found, window).array()).tobytes() if window else b""
    pinned = await _bytes_of_weight(Weights(opened, found), *pin) if pin else set()
    lines = []
    for first in window[::width]:
        end = min(first + width, window.stop)
        blocks = range(first // size, (end - 1) // size + 1)
        runs = [
            Run(bytes(data[at - window.start] for at in run).hex(" "), *looks)
            for looks, run in groupby(range(first, end), lambda at: (at // size % 2 == 1, at in pinned))
        ]
        elements = range(blocks.start * block_weights, blocks.stop * block_weights)
        lines.append(ByteLine(base + first, runs, _extent(found, elements, range(base + first, base + end))))
    return ByteLines(-(-extent(span) // width), lines, (min(pinned, default=span.start) - span.start) // width)
