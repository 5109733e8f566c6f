"""Reading the weights, for the Checks view."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from ggufscope.api.check import ScanOptions, prepare_scan
from ggufscope.arch.layers import Slot
from ggufscope.browser import host, overview
from ggufscope.browser.checks import Checked, checked, examination
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, LegendEntry, ScalePainter, grid_of
from ggufscope.checks.examination import Examination
from ggufscope.checks.examined import FileHash
from ggufscope.checks.values.plan import REMOTE_BUDGET
from ggufscope.checks.values.reading import pooled
from ggufscope.model import Model
from ggufscope.sources.client import Client
from ggufscope.sources.hub import HubFolder
from ggufscope.text import percent_text, plural, printable, share_text, size_text

_UNREAD = LegendEntry("not read", "#868e9666")
_NON_FINITE = LegendEntry("NaN or infinite", "#e03131")
_ALL_ZERO = LegendEntry("all zeros", "#f783ac")


@dataclass(frozen=True)
class ScanCosts:
    """In bytes."""

    weights: int
    files: int
    sample: int | None  # None where all is read anyway


@dataclass(frozen=True)
class ScanOutcome:
    checked: Checked
    summary: str | None  # of the latest scan; the rest is of all
    stacks: list[str]  # that full scans have a picture of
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
    full, budget = depth == "full", REMOTE_BUDGET if depth == "sample" else None
    options = ScanOptions(None, budget, everything=True, full=full, source=source if full and source.strip() else None)
    client = partial(Client, partial(host.fetch, engine.host), engine.cache, hub, token)
    prepared = await prepare_scan(engine.model(model), options, client)
    engine.scans[model] = record = (await examination(engine, model)).scans
    await record.run(*prepared)


def _is_same_commit(old: Model, new: Model) -> bool:
    before, now = old.location.folder, new.location.folder
    if not (isinstance(before, HubFolder) and isinstance(now, HubFolder)):
        return False
    return before.download_url(old.location.path) == now.download_url(new.location.path)


async def pass_on_scans(engine: Engine, model: int, successor: int | None, unchanged: list[str]) -> None:
    """For a model that has been closed, or opened again as `successor`. `unchanged` names dropped files."""
    if (earlier := engine.scans.pop(model, None)) is None or successor is None:
        return
    await earlier.until_idle()
    engine.scans[successor] = record = (await examination(engine, successor)).scans
    record.inherit(earlier, record.model.files if _is_same_commit(earlier.model, record.model) else set(unchanged))


async def scan_progress(engine: Engine, model: int) -> Checked:
    """What a scan that is under way has found."""
    exam = await examination(engine, model)
    await exam.judge_weights()
    return checked(exam)


def _summary(exam: Examination) -> str | None:
    if not (scan := exam.scans.latest):
        return None if exam.scans.is_empty else "Scanned before the reload."
    plan, read = scan.plan, size_text(scan.bytes_read)
    if scan.finished and not plan.is_sample:
        is_sound = exam.examined.weights.state == "checked" and all(
            f.severity == "info" for f in exam.stages["weights"]
        )
        return f"Read {read} of weights in {plural(len(plan.shares), 'tensor')}." + " No fault found." * is_sound
    return f"{'Sampled' if scan.finished else 'Stopped after'} {read} of {size_text(plan.present)}."


async def scan_outcome(engine: Engine, model: int) -> ScanOutcome:
    exam, described = await examination(engine, model), await overview.described(engine, model)
    await exam.scans.until_idle()  # one that was cancelled may not have ended yet
    await exam.judge_weights()
    measured = exam.scans.measured()
    return ScanOutcome(
        checked=checked(exam),
        summary=_summary(exam),
        stacks=[stack.title for stack in described.stacks] if measured else [],
        files=[FileHash(printable(file.name), file.sha256) for file in exam.examined.hash.files],
        has_hashes=bool(exam.scans.file_hashes) or any(share.reading.sha256 for share in measured),
    )


async def scan_hashes(engine: Engine, model: int) -> str:
    return "".join(f"{line}\n" for line in (await examination(engine, model)).scans.manifest())


async def scan_grid(
    engine: Engine, model: int, stack: int, page: int, measure: Literal["rms", "largest", "zeros"]
) -> Grid:
    """Magnitudes are on a logarithmic scale, since norms and matrices lie orders of magnitude apart."""
    scans = (await examination(engine, model)).scans
    by_key = {reading.key: reading for reading in scans.weights_in(scans.measured()) if reading.is_whole}

    def read(slot: Slot) -> tuple[float | LegendEntry, str]:
        if not (readings := [by_key[key] for key in slot.keys if key in by_key]):
            return _UNREAD, "Not read by a full scan"
        figures = pooled(readings)
        text = f"RMS {figures['rms']:.4g} · max abs {figures['largest']:.4g} · {share_text(figures['zeros'], 2)} zeros"
        if any(each.non_finite for each in readings):
            return _NON_FINITE, f"{text} · holds NaN or infinities"
        return figures[measure] if figures["largest"] else _ALL_ZERO, text

    def label(figure: float) -> str:
        return percent_text(figure) if measure == "zeros" else f"{figure:.3g}"

    chosen = (await overview.layout(engine, model)).stacks[stack]
    counts = (await overview.described(engine, model)).stacks[stack].roles
    return grid_of(chosen, counts, page, ScalePainter(chosen, read, label, logarithmic=measure != "zeros"))
