"""A comparison as plain data, and as a document."""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from ggufscope.compare import verdict
from ggufscope.compare.changes import Change, TokenChanges
from ggufscope.compare.comparison import Comparison, Result
from ggufscope.compare.metadata import KeyChange
from ggufscope.compare.side_by_side import Row
from ggufscope.model import Value
from ggufscope.reports.document import Block, Document, Section, Table, versions_section, without_folders
from ggufscope.reports.formats import Format, in_format
from ggufscope.reports.structure import ARRAY_ITEMS, strict, versions
from ggufscope.reports.wording import enum_name, type_text, value_text
from ggufscope.text import percent_text, plural, printable, shorten

_VALUE_WIDTH, _ARRAY_ITEMS = 80, 4


@dataclass(frozen=True)
class Compared:
    """All that any format says."""

    comparison: Comparison
    table: list[Row]
    tokens: TokenChanges


def key_row(change: KeyChange, *, for_an_issue: bool = False) -> Change:
    both = [value for value in (change.a, change.b) if value]

    def text(value: Value | None) -> str | None:
        if value is None:
            return None
        shown = value_text(without_folders(change.key, value) if for_an_issue else value, _ARRAY_ITEMS)
        shown += f" ({name})" if (name := enum_name(change.key, value)) else ""
        needs_type = value.item_type or (not change.config_key and len({each.type for each in both}) > 1)
        return printable(shorten(f"{type_text(value)} {shown}" if needs_type else shown, _VALUE_WIDTH))

    name = change.key + (f" ({change.config_key})" if change.config_key else "")
    return Change(printable(name), text(change.a), text(change.b))


def _pair_facts(comparison: Comparison, result: Result) -> dict[str, Any]:
    (a, b), errors = comparison.sides(result.pair), result.errors
    facts = {
        "a": a.key,
        "b": b.key,
        "identical": result.identical,
        "rmse": errors and errors.rmse,
        "max_abs": errors and errors.largest,
        "cosine": errors and errors.cosine,
        "transform": verdict.transform_of(result),
        "relative_error": errors and errors.relative,
        "weighted_error": errors and errors.weighted,
        "max_at": verdict.index_of(result, errors.largest_at if errors else None),
        "first_at": verdict.index_of(result, errors.first if errors else None),
        "first_block": verdict.first_block(result),
        "differing": errors and errors.differing,
        "sampled": result.is_sample,
        "types": [a.tensor.type, b.tensor.type],
        "shapes": [a.matrix.shape, b.matrix.shape],
        "paired_by": result.pair.basis,
        "cause": result.cause,
        "note": verdict.remark_on(result) or None,
    }
    several = {"parts": result.pair.other.keys} if result.pair.other.keys[1:] else {}
    return {key: strict(value) for key, value in facts.items()} | several


def _key_facts(change: KeyChange) -> dict[str, Any]:
    how = "changed" if change.a and change.b else "removed" if change.a else "added"
    a, b = (value and strict(value.plain(ARRAY_ITEMS)) for value in (change.a, change.b))
    return {"change": how, "a": a, "b": b} | ({"config_key": change.config_key} if change.config_key else {})


def data(compared: Compared) -> dict[str, Any]:
    comparison, tokens = compared.comparison, compared.tokens
    found = verdict.verdict_of(comparison, tokens)
    aside = (each for each in comparison.unpaired if each.why)
    return {
        "a": comparison.a.name,
        "b": comparison.b.name,
        "differs": found.differs,
        "complete": found.is_complete,
        "headline": found.headline,
        "not_compared": found.gaps,
        "summary": found.sentences,
        "tensors": [_pair_facts(comparison, result) for result in comparison.results],
        "only_in_a": verdict.only_in(comparison, "A"),
        "only_in_b": verdict.only_in(comparison, "B"),
        "set_aside": [
            {"name": x.key, "in": "b" if x.is_own == comparison.flipped else "a", "why": x.why} for x in aside
        ],
        "metadata": {change.key: _key_facts(change) for change in verdict.key_changes_of(comparison, tokens)},
        "tokenizer": list(map(asdict, tokens.changes)),
        "templates": list(map(asdict, tokens.texts)),
        "versions": versions(),
    }


def _changes(title: str, changes: list[Change]) -> Section:
    rows = [[change.what, change.a or "absent", change.b or "absent"] for change in changes]
    return Section(f"{title} ({len(rows):,})", [Table(["Name", "A", "B"], rows)], folded=True)


def percent(share: float | None) -> str:
    return "" if share is None else percent_text(share) if math.isfinite(share) else str(strict(share))


def _values(comparison: Comparison) -> Section:
    def badness(result: Result) -> float:
        return -result.errors.mismatch if result.errors else -math.inf

    weighted, rows = ["Weighted"] * bool(comparison.imatrix), []
    differing = [each for each in comparison.results if each.identical is False or each.failure or each.pair.problem]
    for result in sorted((each for each in differing if not each.identical), key=badness):
        errors, figures = result.errors, [""] * (5 + len(weighted))
        if errors:
            cosine = "" if errors.cosine is None else f"{errors.cosine:.6f}"
            shares = [percent(errors.relative), *[percent(errors.weighted)] * len(weighted)]
            at = str(verdict.index_of(result, errors.largest_at))
            figures = [f"{errors.rmse:.4g}", *shares, cosine, f"{errors.largest:.4g}", at]
        remark = verdict.remark_on(result) if result.cause or not errors else ""
        rows.append([result.pair.own.key, *figures, " ".join(filter(None, (verdict.transform_of(result), remark)))])
    headings = ["Tensor", "RMSE", "Relative", *weighted, "Cosine", "Largest", "At", "Transform or cause"]
    title = f"Values that differ ({plural(len(rows), 'pair')}, the worst first)"
    return Section(title, [Table(headings, rows, right=range(1, 5 + len(weighted)))], folded=True)


def document(compared: Compared, *, for_an_issue: bool = False) -> Document:
    comparison, tokens = compared.comparison, compared.tokens
    found = verdict.verdict_of(comparison, tokens)
    side_by_side = [
        [row.label * (line == 0), *(cell[line] if line < len(cell) else "" for cell in row.cells)]
        for row in compared.table
        for line in range(max(map(len, row.cells)))
    ]
    keys = [key_row(change, for_an_issue=for_an_issue) for change in verdict.key_changes_of(comparison, tokens)]
    summary: list[Block] = [*found.sentences]
    sections = [
        Section("Summary", summary),
        Section("Side by side", [Table(["", "A", "B"], side_by_side)], folded=True),
        _changes("Metadata", keys),
        _changes("Tokenizer", tokens.changes),
        *(Section(f"{each.title} (- A, + B)", [Table([], [[x] for x in each.lines])], True) for each in tokens.texts),
        _changes("Tensors by name, type and shape", list(verdict.tensor_changes(comparison))),
        *([_values(comparison)] if comparison.is_started else []),
        versions_section(),
    ]
    return Document.without_empty(f"A: {comparison.a.name} · B: {comparison.b.name}", found.headline, sections)


def render_comparison(compared: Compared, form: Format) -> str:
    return in_format(form, partial(data, compared), partial(document, compared))
