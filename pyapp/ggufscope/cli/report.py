"""`ggufscope report`."""

from pathlib import Path

from ggufscope.architecture.layers import layout_of
from ggufscope.architecture.overview import overview_of
from ggufscope.cli.output import writing
from ggufscope.model import Model
from ggufscope.reports import plain_text, structure


async def run(model: Model, *, as_json: bool, full: bool, out: Path | None) -> list[str]:
    overview = await overview_of(model, await layout_of(model))
    if as_json:
        lines = [structure.to_json(structure.build(model, overview, full=full))]
    else:
        lines = list(plain_text.lines(model, overview, full=full))
    if out is None:
        return lines
    with writing(out, model) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    return []
