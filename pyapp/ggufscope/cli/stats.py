"""`ggufscope stats`."""

from collections.abc import Iterator
from dataclasses import fields
from math import prod
from pathlib import Path

from ggufscope.api.stats import ImatrixStats, Stats, TensorStats, stats
from ggufscope.cli.output import print_lines, send
from ggufscope.cli.runner import run_job
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.native.host import hosted
from ggufscope.native.opening import open_on
from ggufscope.reports.spreadsheet import csv_text
from ggufscope.reports.strict_json import strict, to_json
from ggufscope.reports.table import table
from ggufscope.sources.native import NativeHost
from ggufscope.text import plural, shape_text, share_text


def _cells(row: TensorStats) -> list[str]:
    figures = ["" if x is None else f"{x:.4g}" for x in (row.min, row.max, row.mean, row.std, row.rms, row.max_abs)]
    remarks = [row.error and f"not read: {row.error}", row.nan and f"{row.nan:,} NaN"]
    remarks.append(row.infinite and f"{row.infinite:,} infinite")
    if isinstance(row, ImatrixStats):
        figures.append("" if row.top_share is None else share_text(row.top_share))
        if (reached := row.experts_reached) != row.experts:
            remarks.append(f"{reached} of {row.experts} experts reached" if reached else "not reached")
    else:
        figures.append("" if row.zeros is None else share_text(row.zeros / (prod(row.shape) or 1), 2))
        remarks.append(row.transform)
    return [row.name, row.type, shape_text(row.shape), *figures, ", ".join(str(each) for each in remarks if each)]


def _lines(found: Stats) -> Iterator[str]:
    is_imatrix = any(isinstance(row, ImatrixStats) for row in found.tensors)
    if is_imatrix:
        yield "Mean squared activations, of the columns that calibration reached:"
    headings = ["Tensor", "Type", "Shape", "Min", "Max", "Mean", "Std", "RMS", "Max abs"]
    headings += ["Top 1%" if is_imatrix else "Zeros", ""]
    yield from table([headings, *map(_cells, found.tensors)], right=range(3, 10))


def _text(found: Stats, form: str) -> str:
    if form == "csv":
        headings = [field.name for field in fields(found.tensors[0] if found.tensors else TensorStats)]
        return csv_text(headings, (strict(row).values() for row in found.tensors))
    return to_json(found) if form == "json" else "\n".join(_lines(found))


def run(name: str, pattern: str | None, form: str, out: Path | None, *, stored: bool) -> None:
    async def job(host: NativeHost) -> tuple[Model, Stats]:
        model = await open_on(host, name)
        return model, await stats(hosted(model), pattern, stored=stored)

    model, found = run_job(job)
    print_lines(send(_text(found, form), out, model))
    if not found.complete:
        unread = sum(bool(row.error) for row in found.tensors)
        extent = f"{unread:,} of {plural(len(found.tensors), 'tensor')} went unread. " * bool(unread)
        raise Error(extent + found.not_read[0])
