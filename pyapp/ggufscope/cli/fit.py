"""`ggufscope fit`."""

import os
import sys
from collections.abc import Iterator

from ggufscope.architecture.running.cache import CacheType, describe
from ggufscope.architecture.running.commands import Settings, commands_for
from ggufscope.architecture.running.memory import Memory, needs_of
from ggufscope.architecture.running.offload import Machine, Placement, place
from ggufscope.architecture.running.whereabouts import whereabouts_of
from ggufscope.model import Model
from ggufscope.reports.structure import to_json
from ggufscope.text import printable, size_text


def _facts(memory: Memory, placement: Placement | None, doubts: list[str]) -> dict[str, object]:
    facts: dict[str, object] = {
        "weights_bytes": memory.weights,
        "cache_bytes": memory.cache,
        "compute_bytes": memory.compute,
        "guess": bool(doubts),
    }
    if placement:
        shown = ("fits", "gpu_layers", "cpu_moe", "vram_bytes", "ram_bytes")
        facts |= {name: getattr(placement, name) for name in shown}
    return facts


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
    needs = await needs_of(model)
    context = needs.usual_context if context is None else context
    memory = needs.memory(context, cache_type)
    placement = place(needs, context, cache_type, machine) if machine else None
    for sentence in (*needs.doubts, *needs.remarks(context, cache_type)):
        print("Note:", printable(sentence), file=sys.stderr)
    if as_json:
        return [to_json(_facts(memory, placement, needs.doubts))]
    assumed = f" · context {context:,} · {cache_type} cache" * needs.is_model
    lines = [printable(f"{model.name}{assumed}{' · a guess' * bool(needs.doubts)}")]
    lines += _table(memory, describe(needs.caches or []))
    if placement:
        used = f"{size_text(placement.vram_bytes)} of VRAM, {size_text(placement.ram_bytes)} of RAM"
        flags = f": {' '.join(placement.flags)}" if placement.runs and placement.flags else ""
        lines += ["", f"{placement.verdict}{flags} ({used})"]
    settings = Settings(context, cache_type, placement.flags if placement else [])
    for command in commands_for(model, needs, await whereabouts_of(model), settings):
        lines += ["", f"# {command.purpose}", command.line("powershell" if os.name == "nt" else "posix")]
    return lines
