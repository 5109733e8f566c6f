"""`ggufscope report`."""

from pathlib import Path

from ggufscope.cli.output import writing
from ggufscope.model import Model
from ggufscope.reports import plain_text, structure


async def run(model: Model, *, as_json: bool, full: bool, out: Path | None) -> list[str]:
    lines = (
        [structure.to_json(structure.build(model, full=full))] if as_json else list(plain_text.lines(model, full=full))
    )
    if out is None:
        return lines
    with writing(out, model) as file:
        file.writelines(f"{line}\n".encode() for line in lines)
    return []
