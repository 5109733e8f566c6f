"""The Compare view's headers and values."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Literal, TypedDict

from ggufscope.api import diff
from ggufscope.arch.layers import Slot
from ggufscope.browser import overview, verification
from ggufscope.browser.engine import Engine
from ggufscope.browser.grid import Grid, LegendEntry, ScalePainter, grid_of
from ggufscope.browser.hosting import hosted
from ggufscope.compare import verdict
from ggufscope.compare.changes import Change, TextChange, TokenChanges
from ggufscope.compare.comparison import SAMPLE_BYTES, Comparison, Result
from ggufscope.compare.measures import Errors
from ggufscope.compare.pairing import Unpaired
from ggufscope.compare.side_by_side import Row
from ggufscope.formats.base_models import base_models
from ggufscope.reports import formats
from ggufscope.reports.comparison import Compared, key_row, percent, render_comparison
from ggufscope.text import printable

Measure = Literal["relative", "weighted", "rmse", "largest", "cosine"]
_MEASURES: dict[str, Callable[[Errors], float | None]] = {
    "relative": lambda errors: errors.relative,
    "weighted": lambda errors: errors.weighted if errors.differing else 0.0,
    "rmse": lambda errors: errors.rmse,
    "largest": lambda errors: errors.largest,
    "cosine": lambda errors: None if errors.cosine is None else 1 - errors.cosine,
}
_IDENTICAL, _UNREAD = LegendEntry("identical", "#868e9633"), LegendEntry("no figure", "#868e9699")
_BROKEN = LegendEntry("shape, NaN or no partner", "#e03131")
_MOST_NAMES = 30


class Which(TypedDict):
    a: int
    b: int
    rules: list[str]


@dataclass(frozen=True)
class SideBySide:
    rows: list[Row]
    base_models: list[str]  # of the first


@dataclass(frozen=True)
class HeaderChanges:
    sentences: list[str]
    texts: list[TextChange]
    outcome: Literal["differs", "open", "same"]  # of the whole comparison, with the values that have been read
    headline: str
    reasons: list[str]


@dataclass(frozen=True)
class ChangeRow:
    kind: str
    change: Change


@dataclass(frozen=True)
class ChangeRows:
    total: int
    rows: list[ChangeRow]


@dataclass(frozen=True)
class ValueState:
    sentences: list[str]
    own: int  # the model that sets the layout
    stacks: list[str]
    download: int
    sample: int | None  # bytes; None where all costs no more
    is_weighted: bool
    is_complete: bool


@dataclass(frozen=True)
class ResultRow:
    tensor: str
    label: str
    types: str
    verdict: Literal["identical", "equal in the sample", "differs", "unread", "not compared", "no partner"]
    figures: list[str]  # in the order of `Measure`
    at: str
    remark: str
    is_fault: bool
    only_in: int | None = None  # the model, for a tensor without a partner


@dataclass(frozen=True)
class ResultRows:
    total: int
    rows: list[ResultRow]


async def comparison(engine: Engine, which: Which) -> Comparison:
    a, b, rules = which["a"], which["b"], tuple(which["rules"])
    make = partial(Comparison.of, engine.model(a), engine.model(b), rules)
    return await engine.derived((a, b), "comparison", rules, make)


async def _tokens(engine: Engine, a: int, b: int) -> TokenChanges:
    return await engine.once((a, b), "token changes", partial(diff.token_changes, hosted(engine, a), hosted(engine, b)))


async def compare_models(engine: Engine, models: list[int]) -> SideBySide:
    return SideBySide(await diff.table(*(hosted(engine, m) for m in models)), base_models(engine.model(models[0])))


async def compare_headers(engine: Engine, which: Which, with_tokens: bool) -> HeaderChanges:
    pending = TokenChanges(gaps=["The tokenizers have not been compared yet."])
    found = await _tokens(engine, which["a"], which["b"]) if with_tokens else pending
    compared = await comparison(engine, which)
    whole = verdict.verdict_of(compared, found)
    return HeaderChanges(
        sentences=verdict.header_sentences(compared, found),
        texts=[TextChange(text.title, list(map(printable, text.lines))) for text in found.texts],
        outcome="differs" if whole.differs else "same" if whole.is_complete else "open",
        headline=whole.headline,
        reasons=whole.differences + whole.gaps,
    )


async def change_rows(engine: Engine, which: Which, with_tokens: bool, query: str, start: int, stop: int) -> ChangeRows:
    compared, wanted = await comparison(engine, which), query.strip().lower()

    async def make() -> list[ChangeRow]:
        found = await _tokens(engine, which["a"], which["b"]) if with_tokens else TokenChanges()
        kinds = {"key": map(key_row, verdict.key_changes_of(compared, found)), "tokenizer": found.changes}
        rows = [ChangeRow(kind, each) for kind, changes in kinds.items() for each in changes]
        rows += (ChangeRow("tensor", each) for each in verdict.tensor_changes(compared))
        return [row for row in rows if wanted in f"{row.kind} {row.change.what} {row.change.a} {row.change.b}".lower()]

    rows = await engine.derived((which["a"], which["b"]), "change rows", (compared, with_tokens, wanted), make)
    return ChangeRows(len(rows), rows[start:stop])


async def tensor_names(engine: Engine, model: int, query: str) -> list[str]:
    return list(islice((name for name in engine.model(model).unpacked.tensors if query in name), _MOST_NAMES))


async def compare_values(engine: Engine, which: Which, sample: bool, imatrix: int | None) -> None:
    """The other calls give the results, also while this runs and after it has been cancelled."""
    compared = await comparison(engine, which)
    own, other = (which["b"], which["a"]) if compared.flipped else (which["a"], which["b"])
    compared.measured_elsewhere = partial(verification.measured, engine, own, other)
    await compared.run(SAMPLE_BYTES if sample else None, None if imatrix is None else engine.model(imatrix))


async def value_state(engine: Engine, which: Which, imatrix: int | None) -> ValueState:
    compared = await comparison(engine, which)
    is_weighted = imatrix is not None and engine.model(imatrix) is compared.imatrix
    due = (
        each.is_due or (imatrix is not None and (each.lacks_weighting or not is_weighted)) for each in compared.results
    )
    own, download = which["b" if compared.flipped else "a"], compared.download
    return ValueState(
        sentences=list(verdict.value_sentences(compared)) if compared.is_started else [],
        own=own,
        stacks=[stack.title for stack in (await overview.described(engine, own)).stacks],
        download=download,
        sample=SAMPLE_BYTES if download > SAMPLE_BYTES else None,
        is_weighted=is_weighted,
        is_complete=compared.is_finished and not any(due),
    )


def figures_of(errors: Errors) -> list[str]:
    cosine = "" if errors.cosine is None else f"{errors.cosine:.6f}"
    return [percent(errors.relative), percent(errors.weighted), f"{errors.rmse:.4g}", f"{errors.largest:.4g}", cosine]


def result_row(compared: Comparison, result: Result) -> ResultRow:
    errors, key = result.errors, result.pair.own.key
    differs, remark = errors and errors.differing, verdict.remark_on(result)
    is_widespread = errors and not result.cause and errors.differing > errors.count / 100  # as quantizing leaves it
    return ResultRow(
        tensor=key,
        label=printable(key),
        types=printable(" · ".join(dict.fromkeys(side.tensor.type for side in compared.sides(result.pair)))),
        verdict=("differs" if differs else "equal in the sample" if result.is_sample else "identical")
        if errors
        else ("not compared" if remark else "unread"),
        figures=figures_of(errors) if errors and differs else [],
        at=str(verdict.index_of(result, errors.largest_at)) if errors and differs else "",
        remark=" · ".join(filter(None, ("" if is_widespread else remark, verdict.transform_of(result)))),
        is_fault=bool(result.cause or (remark and not errors)),
    )


def _unpaired_row(compared: Comparison, which: Which, each: Unpaired) -> ResultRow:
    in_a = each.is_own != compared.flipped
    return ResultRow(
        tensor=each.key,
        label=printable(each.key),
        types=printable((compared.a if in_a else compared.b).weight(each.key).type),
        verdict="no partner",
        figures=[],
        at="",
        remark=f"Only in {'A' if in_a else 'B'}" + f", and set aside: {each.why}" * bool(each.why),
        is_fault=each.why is None,
        only_in=which["a" if in_a else "b"],
    )


def _badness(result: Result, measure: str) -> float:
    """What could not be compared is the worst, and what has not been read the least."""
    value = _MEASURES[measure](result.errors) if result.errors else math.inf if verdict.remark_on(result) else None
    return -1 if value is None else math.inf if math.isnan(value) else value


async def result_rows(
    engine: Engine, which: Which, order: Measure | Literal["name"], rising: bool, query: str, start: int, stop: int
) -> ResultRows:
    compared, wanted = await comparison(engine, which), query.strip().lower()
    items: list[Result | Unpaired] = [each for each in compared.unpaired if wanted in each.key.lower()]
    items += (r for r in compared.results if wanted in f"{r.pair.own.key} {r.pair.other.key}".lower())

    def badness(item: Result | Unpaired) -> float:
        return _badness(item, order) if isinstance(item, Result) else -math.inf if item.why else math.inf

    def place(item: Result | Unpaired) -> tuple[int, str]:
        return verdict.reading_place(item.pair.own.key if isinstance(item, Result) else item.key)

    items.sort(key=place if order == "name" else badness, reverse=not rising)
    rows = [
        result_row(compared, item) if isinstance(item, Result) else _unpaired_row(compared, which, item)
        for item in items[start:stop]
    ]
    return ResultRows(len(items), rows)


async def _no_rows() -> dict[str, tuple[Result, ResultRow]]:
    return {}


def _kept_row(kept: dict[str, tuple[Result, ResultRow]], compared: Comparison, result: Result) -> ResultRow:
    """The grid is asked for every second of a comparison, in which few results change."""
    if (known := kept.get(key := result.pair.own.key)) is None or known[0] is not result:
        known = kept[key] = result, result_row(compared, result)
    return known[1]


async def compare_grid(engine: Engine, which: Which, stack: int, page: int, measure: Measure) -> Grid:
    compared = await comparison(engine, which)
    own, by_key = which["b" if compared.flipped else "a"], {each.pair.own.key: each for each in compared.results}
    kept = await engine.derived((which["a"], which["b"]), "result rows", compared, _no_rows)
    lone = set(verdict.only_in(compared, "B" if compared.flipped else "A"))

    def read(slot: Slot) -> tuple[float | LegendEntry, str]:
        """Of experts that are stored one by one, the worst."""
        results = [by_key[key] for key in slot.keys if key in by_key]
        if not (worst := max(results, key=partial(_badness, measure=measure), default=None)):
            return _BROKEN if lone.intersection(slot.keys) else _UNREAD, "It has no partner."
        row, value = _kept_row(kept, compared, worst), _badness(worst, measure)
        text = f"relative error {row.figures[0]} · RMSE {row.figures[2]}" if row.figures else row.verdict
        is_equal = worst.errors and not worst.errors.differing
        look = _IDENTICAL if is_equal else _UNREAD if value <= 0 else _BROKEN if math.isinf(value) else value
        return look, " · ".join(filter(None, (row.types, text, row.remark)))

    chosen = (await overview.layout(engine, own)).stacks[stack]
    label = percent if measure in ("relative", "weighted") else "{:.3g}".format
    counts = (await overview.described(engine, own)).stacks[stack].roles
    return grid_of(chosen, counts, page, ScalePainter(chosen, read, label))


async def compare_report(engine: Engine, which: Which, form: formats.Format) -> str:
    table = (await compare_models(engine, [which["a"], which["b"]])).rows
    found = await _tokens(engine, which["a"], which["b"])
    return render_comparison(Compared(await comparison(engine, which), table, found), form)
