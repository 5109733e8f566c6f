"""A region of a tensor as lines of numbers or of bytes."""

from dataclasses import dataclass
from itertools import groupby

from ggufscope.api.values import numbers_of
from ggufscope.browser.engine import Engine
from ggufscope.browser.subject import Subject, tensor_of
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.text import number_text, plural
from ggufscope.weights.explain import explain
from ggufscope.weights.matrix import Matrix, Stored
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


def _extent(tensor: Tensor, elements: range | None, span: range | None) -> str:
    """Both ends included, with elements counted through the whole tensor."""
    parts = [f"elements {elements.start:,} to {elements.stop - 1:,}"] if elements else []
    if span is not None:
        parts.append(f"bytes {span.start:#x} to {span.stop - 1:#x} of {tensor.file} ({plural(extent(span), 'byte')})")
    return " · ".join(parts)


async def number_lines(
    engine: Engine, subject: Subject, rows: list[int], cols: list[int], width: int, start: int, stop: int
) -> NumberLines:
    """`width` columns of each row. A single row wraps instead, `width` numbers to a line."""
    model, tensor = tensor_of(engine, subject)
    matrix = numbers_of(model, tensor)

    def line(row: int, shown: range, whole: range, numbers: list[str]) -> NumberLine:
        elements = range(row * matrix.cols + whole.start, row * matrix.cols + whole.stop)
        span = matrix.weights.byte_range(range(row, row + 1), whole) if isinstance(matrix, Stored) else None
        return NumberLine(row, shown.start, numbers, _extent(tensor, elements, span))

    row_span, col_span = range(*rows), range(*cols)
    if extent(row_span) > 1:
        values = await matrix.values(row_span[start:stop], col_span[:width])
        numbered = zip(row_span[start:stop], values, strict=True)
        lines = [line(row, col_span, range(matrix.cols), list(map(number_text, numbers))) for row, numbers in numbered]
        return NumberLines(extent(row_span), lines)
    window = col_span[start * width : stop * width]
    texts = list(map(number_text, (await matrix.values(row_span, window))[0]))
    parts = [(window[at : at + width], texts[at : at + width]) for at in range(0, len(texts), width)]
    return NumberLines(-(-extent(col_span) // width), [line(rows[0], part, part, numbers) for part, numbers in parts])


async def _bytes_of_weight(matrix: Matrix, stored: Tensor, row: int, col: int) -> set[int]:
    """Those within `stored`, counted from its start. All of its block, where the type does not say which it uses."""
    anatomy, used = await explain(matrix, row, col), set()
    for term in anatomy.terms:
        places = [(member.offset, member.bits) for member in term.members if member.tensor == stored.name]
        for offset, bits in places if term.members else [(anatomy.block_offset, term.bits)]:
            used |= {offset + bit // 8 for bit in bits}
    block = range(anatomy.block_offset, anatomy.block_offset + len(anatomy.block_hex) // 2)
    return {at - (stored.offset or 0) for at in used or block}


async def _byte_span(
    model: Model, tensor: Tensor, stored: Tensor, rows: list[int], cols: list[int]
) -> tuple[range, int, int]:
    """The region's bytes within `stored`, as far as they have arrived, and the bytes and weights of a block."""
    present = model.bytes_present(stored)
    if not (has_block_rows(model, stored) and stored.size):
        return range(present), 0, 0
    weights = Weights(model, stored)
    size = weights.kind.block_bytes
    if tensor is stored:
        span = weights.byte_range(range(*rows), range(*cols))
        return range(span.start - weights.offset, min(span.stop - weights.offset, present)), size, weights.kind.weights
    matrix = numbers_of(model, tensor)
    first = min(await _bytes_of_weight(matrix, stored, rows[0], cols[0]))
    last = max(await _bytes_of_weight(matrix, stored, rows[1] - 1, cols[1] - 1))
    return range(first // size * size, (last // size + 1) * size), size, weights.kind.weights


async def byte_lines(
    engine: Engine,
    subject: Subject,
    rows: list[int],
    cols: list[int],
    pin: list[int] | None,
    width: int,
    start: int,
    stop: int,
) -> ByteLines:
    """From the region's first block to its last, or all where blocks are unknown. Of a packed matrix, its codes."""
    opened, tensor = tensor_of(engine, subject)
    found = tensor.stored if isinstance(tensor, PackedTensor) else tensor
    span, block_bytes, block_weights = await _byte_span(opened, tensor, found, rows, cols)
    window, base, size = span[start * width : stop * width], found.offset or 0, block_bytes or found.bytes
    data = (await select_bytes(opened, found, window).array()).tobytes() if window else b""
    pinned = await _bytes_of_weight(numbers_of(opened, tensor), found, *pin) if pin else set()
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
