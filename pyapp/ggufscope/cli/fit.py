"""`ggufscope fit`."""

import sys
from collections.abc import Iterator

from ggufscope.api import fit
from ggufscope.api.host import Hosted
from ggufscope.memory.cache import CacheType, describe
from ggufscope.memory.conversion import Conversion
from ggufscope.memory.estimate import Memory
from ggufscope.memory.offload import Machine, Placement
from ggufscope.reports.strict_json import to_json
from ggufscope.text import printable, size_text


def _verdict(placement: Placement) -> str:
    if placement.vram_bytes is None or placement.ram_bytes is None:
        return placement.verdict
    flags = f": {' '.join(placement.flags)}" if placement.runs else ""
    used = f"{size_text(placement.vram_bytes)} of VRAM, {size_text(placement.ram_bytes)} of RAM"
    return f"{placement.verdict}{flags} ({used})"


def _conversion(found: Conversion) -> list[str]:
    return [printable(line) for line in (f"Converts to GGUF: {found.converts}. {found.reason}", found.advice) if line]


def _table(memory: Memory, design: str) -> Iterator[str]:
    rows = (
        ("weights", memory.weights, ""),
        ("cache", memory.cache, design),
        ("compute", memory.compute, "a rough estimate"),
        ("total", memory.total, ""),
    )
    for name, size, remark in rows:
        yield f"  {name:8}{'unknown':>11}" if size is None else f"  {name:8}{size_text(size):>11}  {remark}".rstrip()


async def run(
    hosted: Hosted, context: int | None, cache_type: CacheType, machine: Machine | None, *, as_json: bool
) -> list[str]:
    result = await fit.fit(hosted, context, cache_type, machine)
    for sentence in result.notes:
        print("Note:", printable(sentence), file=sys.stderr)
    if as_json:
        return [to_json(result)]
    estimator = await fit.estimator(hosted)
    found = fit.estimate(estimator, context, cache_type, machine)
    memory, placement = found.memory, found.settings.placement
    assumed = [f"context {memory.context:,}", f"{cache_type} cache"] if estimator.task else []
    caution = [estimator.gap or "a guess"] if estimator.caveats else []
    lines = [printable(" · ".join([hosted.model.name, *assumed, *caution]))]
    lines += _table(memory, describe(estimator.caches or []))
    lines += ["", _verdict(placement)] if placement else []
    lines += ["", *_conversion(result.conversion)] if result.conversion else []
    if any(command.app_line for command in result.commands):
        lines += ["", "# Of two lines, the first is for the one program `llama`, and the second for separate programs."]
    for command in result.commands:
        lines += ["", f"# {command.purpose}", *filter(None, (command.app_line, command.line))]
    return lines
