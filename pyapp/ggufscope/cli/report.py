"""`ggufscope report`."""

from pathlib import Path

from ggufscope.arch.layers import layout_of
from ggufscope.cli.check import examine_headers
from ggufscope.cli.output import writing
from ggufscope.model import Model
from ggufscope.overview import overview_of
from ggufscope.reports import formats
from ggufscope.reports.structure import Report


async def run(model: Model, form: formats.Format, *, full: bool, out: Path | None) -> list[str]:
    layout = await layout_of(model)
    checked = await examine_headers(model, layout)
    report = Report(model, await overview_of(model, layout), checked.findings, checked.examined, full)
    text = formats.render(report, form)
    if out is None:
        return [text]
    with writing(out, model) as file:
        file.write(f"{text}\n".encode())
    return []
