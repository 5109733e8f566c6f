"""Reading the weights, for the Checks view."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.layers import Slot
from ggufscope.browser import host, overview, tokens
from ggufscope.browser.checks import recorded
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, Meant, ScalePainter, grid_of
from ggufscope.checks.rule import Subject
from ggufscope.checks.values.plan import REMOTE_BUDGET, plan_of
from ggufscope.checks.values.published import Published, published
from ggufscope.checks.values.reading import Reading
from ggufscope.checks.values.scan import Scan
from ggufscope.checks.values.verdict import extent_text, findings_of
from ggufscope.errors import Error
from ggufscope.model import Finding
from ggufscope.sources.client import Client
from ggufscope.text import percent_text, printable, share_text

_UNREAD = Meant("not read", "#868e9666")
_NON_FINITE = Meant("NaN or infinite", "#e03131")
_ALL_ZERO = Meant("all zeros", "#f783ac")


@dataclass(frozen=True)
class ScanCosts:
    """In bytes."""

    weights: int
    files: int
    sample: int | None  # None where all is read anyway


@dataclass(frozen=True)
class FileHash:
    name: str
    sha256: str


@dataclass(frozen=True)
class ScanOutcome:
    findings: list[Finding]  # of all stages of checking
    summary: str
    stacks: list[str]  # that a full scan has a picture of
    files: list[FileHash]
    has_hashes: bool


async def scan_costs(engine: Engine, model: int) -> ScanCosts:
    opened = engine.model(model)
    weights = sum(map(opened.bytes_present, opened.tensors.values()))
    sample = None if opened.local or weights <= REMOTE_BUDGET else REMOTE_BUDGET
    return ScanCosts(weights, sum(part.source.size for part in opened.parts), sample)


async def run_scan(
    engine: Engine, model: int, depth: Literal["sample", "deep", "full"], source: str, hub: str, token: str
) -> None:
    """`scan_outcome` gives the result, also after this has been cancelled."""
    opened, full = engine.model(model), depth == "full"
    listed = None
    if full and source.strip():
        listed = await published(Client(partial(host.fetch, engine.host), engine.cache, hub, token), source)
    plan = await plan_of(opened, budget=REMOTE_BUDGET if depth == "sample" else None)
    scan = Scan(opened, plan, full=full, hash_files=full)
    engine.scans[model] = scan, listed
    await scan.run()


def _latest(engine: Engine, model: int) -> tuple[Scan, Published | None]:
    if model not in engine.scans:
        raise Error("The weights have not been read yet.")
    return engine.scans[model]


async def scan_outcome(engine: Engine, model: int) -> ScanOutcome | None:
    if model not in engine.scans:
        return None
    (scan, source), opened = engine.scans[model], engine.model(model)
    subject = Subject(opened, await overview.layout(engine, model), kind_of(opened))
    found = await findings_of(scan, subject, partial(tokens.tokenizer, engine, model), source)
    stacks = (await overview.described(engine, model)).stacks if scan.full else []
    is_sound = all(finding.severity == "info" for finding in found)
    return ScanOutcome(
        findings=recorded(engine, model, "values", found),
        summary=extent_text(scan) + " No fault found." * (is_sound and scan.bytes_read > 0),
        stacks=[stack.title for stack in stacks],
        files=[FileHash(printable(name), digest) for name, digest in scan.file_hashes.items()],
        has_hashes=any(reading.sha256 for reading in scan.readings),
    )


async def scan_hashes(engine: Engine, model: int) -> str:
    return "".join(f"{line}\n" for line in _latest(engine, model)[0].manifest())


def _figures(readings: list[Reading]) -> dict[str, float]:
    count = sum(each.measured for each in readings) or 1
    return {
        "rms": math.sqrt(sum(each.squares for each in readings) / count),
        "largest": max(each.largest for each in readings),
        "zeros": sum(each.zeros for each in readings) / count,
    }


async def scan_grid(
    engine: Engine, model: int, stack: int, page: int, measure: Literal["rms", "largest", "zeros"]
) -> Grid:
    """Magnitudes are on a logarithmic scale, since norms and matrices lie orders of magnitude apart."""
    by_key = {reading.key: reading for reading in _latest(engine, model)[0].readings if reading.is_whole}

    def read(slot: Slot) -> tuple[float | Meant, str]:
        if not (readings := [by_key[key] for key in slot.keys if key in by_key]):
            return _UNREAD, "Not read"
        figures = _figures(readings)
        text = f"RMS {figures['rms']:.4g} · largest {figures['largest']:.4g} · {share_text(figures['zeros'], 2)} zeros"
        if any(each.non_finite for each in readings):
            return _NON_FINITE, f"{text} · holds NaN or infinities"
        return figures[measure] if figures["largest"] else _ALL_ZERO, text

    def label(figure: float) -> str:
        return percent_text(figure) if measure == "zeros" else f"{figure:.3g}"

    chosen = (await overview.layout(engine, model)).stacks[stack]
    counts = (await overview.described(engine, model)).stacks[stack].roles
    return grid_of(chosen, counts, page, ScalePainter(chosen, read, label, logarithmic=measure != "zeros"))
