"""`ggufscope values`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ggufscope.api.values import numbers_of, tensor_of
from ggufscope.cli.output import writing
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.reports.strict_json import to_json
from ggufscope.reports.table import table
from ggufscope.text import number_text, printable, shape_text
from ggufscope.weights.exports import write_npy
from ggufscope.weights.selection import Selection, has_block_rows, select_blocks, select_bytes, select_values

_CORNER, _CORNER_BYTES = 8, 256


@dataclass(frozen=True)
class Request:
    tensor: str
    rows: slice | None
    cols: slice | None
    raw: bool
    stored: bool


def parse_span(text: str | None, flag: str) -> slice | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(-?\d{1,20})?\s*(:)?\s*(-?\d{1,20})?\s*", text)
    if not match or not (match[2] or (match[1] and not match[3])):
        raise Error(f'{flag} takes A:B, as in a Python slice, or one index. "{text}" is neither.')
    start, stop = (int(number) if number else None for number in (match[1], match[3]))
    return slice(start, stop) if match[2] else slice(start, (start or 0) + 1 or None)


def _select(model: Model, tensor: Tensor, request: Request, *, corner: bool) -> Selection:
    """With `corner`, an axis that was not chosen is cut short."""
    rows, cols = request.rows, request.cols
    for chosen, count, axis in ((rows, tensor.rows, "rows"), (cols, tensor.cols, "columns")):
        if chosen and count and not range(count)[chosen]:
            hint = (
                " A vector is one row: choose its elements with --cols."
                if len(tensor.shape) == 1 and count == 1
                else ""
            )
            raise Error(f"That range holds none of the {count:,} {axis} of {tensor.name}.{hint}")
    if corner and request.raw and not (rows or cols or has_block_rows(model, tensor)):
        return select_bytes(model, tensor, range(min(tensor.bytes, _CORNER_BYTES)))
    if corner:
        rows = rows or (slice(_CORNER) if tensor.rows > _CORNER else None)
        cols = cols or slice(_CORNER)
    if request.raw:
        return select_blocks(model, tensor, rows, cols)
    return select_values(numbers_of(model, tensor), rows, cols)


async def run(model: Model, request: Request, *, as_json: bool, out: Path | None) -> list[str]:
    tensor = tensor_of(model, request.tensor, stored=request.stored or request.raw)
    owner = model.owner(tensor)
    chosen = bool(request.rows or request.cols)
    selection = _select(model, tensor, request, corner=out is None and not (as_json and chosen))
    rows, cols = selection.rows, selection.cols
    facts = {
        "tensor": tensor.name,
        "type": tensor.type,
        "tensor_shape": tensor.shape,
        "rows": [rows.start, rows.stop],
        "cols": [cols.start, cols.stop],
        "shape": selection.shape,
    } | ({"stored_for": owner.name} if owner else {})
    caveat = "  (stored numbers, not weights)" * bool(owner and not request.raw)
    heading = f"{tensor.name}  {tensor.type}  {shape_text(tensor.shape)}{caveat}"
    if out:
        with writing(out, model) as file:
            await write_npy(selection, file)
        written = f"Wrote {shape_text(selection.shape)} {selection.dtype} to {out}{caveat}"
        return [to_json(facts | {"out": str(out)}) if as_json else printable(written)]
    array = await selection.array()
    if as_json:
        return [to_json(facts | {"values": array.tolist() if array.size else []})]
    if not array.size:
        return [printable(f"{heading}  (empty)")]
    if request.raw and array.ndim == 1:
        return [printable(f"{heading}  first {len(array):,} of {tensor.bytes:,} bytes"), array.tobytes().hex(" ")]
    heading += f"  rows {rows.start}:{rows.stop}, columns {cols.start}:{cols.stop}"
    return [printable(heading), *_grid(array.reshape(len(rows), -1), selection, raw=request.raw)]


def _grid(matrix: Array, selection: Selection, *, raw: bool) -> Iterator[str]:
    numbered = zip(map(str, selection.rows), matrix, strict=True)
    if raw:
        return table([[number, row.tobytes().hex(" ")] for number, row in numbered], right=[0])
    body = [[number, *map(number_text, row)] for number, row in numbered]
    return table([["", *map(str, selection.cols)], *body], right=range(len(selection.cols) + 1))
