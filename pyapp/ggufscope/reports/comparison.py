"""A comparison as a document."""

import math
from dataclasses import dataclass
from functools import partial

from ggufscope.compare import verdict
from ggufscope.compare.changes import Change, TokenChanges
from ggufscope.compare.comparison import Comparison, Result
from ggufscope.compare.metadata import KeyChange
from ggufscope.compare.side_by_side import Row
from ggufscope.model import Value
from ggufscope.reports.diff import diff_of
from ggufscope.reports.document import Block, Document, Section, Table, versions_section, without_folders
from ggufscope.reports.formats import Format, in_format
from ggufscope.reports.strict_json import strict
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
    headings = ["Tensor", "RMSE", "Relative", *weighted, "Cosine", "Max abs", "At", "Transform or cause"]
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
    return in_format(form, partial(diff_of, compared.comparison, compared.tokens), partial(document, compared))
