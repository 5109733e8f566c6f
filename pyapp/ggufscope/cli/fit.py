"""`ggufscope fit`."""

import os
import sys
from collections.abc import Iterator

from ggufscope.memory.cache import CacheType, describe
from ggufscope.memory.commands import Settings, commands_for
from ggufscope.memory.estimate import Memory, estimator_of
from ggufscope.memory.model_address import address_of
from ggufscope.memory.offload import Machine, Placement, place
from ggufscope.model import Model
from ggufscope.reports.structure import to_json
from ggufscope.text import printable, size_text


def _facts(memory: Memory, placement: Placement | None, caveats: list[str], notes: list[str]) -> dict[str, object]:
    facts: dict[str, object] = {
        "weights_bytes": memory.weights,
        "cache_bytes": memory.cache,
        "compute_bytes": memory.compute,
        "guess": bool(caveats),
        "notes": notes,
    }
    if placement:
        shown = ("fits", "verdict", "gpu_layers", "cpu_moe", "vram_bytes", "ram_bytes")
        facts |= {name: getattr(placement, name) for name in shown}
    return facts


def _verdict(placement: Placement) -> str:
    if placement.vram_bytes is None or placement.ram_bytes is None:
        return placement.verdict
    flags = f": {' '.join(placement.flags)}" if placement.runs else ""
    used = f"{size_text(placement.vram_bytes)} of VRAM, {size_text(placement.ram_bytes)} of RAM"
    return f"{placement.verdict}{flags} ({used})"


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
    model: Model, context: int | None, cache_type: CacheType, machine: Machine | None, *, as_json: bool
) -> list[str]:
    estimator = await estimator_of(model)
    context = estimator.usual_context if context is None else context
    memory = estimator.memory(context, cache_type)
    placement = place(estimator, context, cache_type, machine) if machine else None
    notes = [*estimator.caveats, *estimator.remarks(context, cache_type)]
    for sentence in notes:
        print("Note:", printable(sentence), file=sys.stderr)
    if as_json:
        return [to_json(_facts(memory, placement, estimator.caveats, notes))]
    assumed = [f"context {context:,}", f"{cache_type} cache"] if estimator.task else []
    caution = [estimator.gap or "a guess"] if estimator.caveats else []
    lines = [printable(" · ".join([model.name, *assumed, *caution])), *_table(memory, describe(estimator.caches or []))]
    lines += ["", _verdict(placement)] if placement else []
    settings = Settings(context, cache_type, placement)
    for command in commands_for(model, estimator, await address_of(model), settings):
        lines += ["", f"# {command.purpose}", command.line("powershell" if os.name == "nt" else "posix")]
    return lines
