"""A comparison as data."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ggufscope.compare import verdict
from ggufscope.compare.changes import Change, TextChange, TokenChanges
from ggufscope.compare.comparison import Comparison, Result
from ggufscope.compare.metadata import KeyChange
from ggufscope.reports.structure import ARRAY_ITEMS, versions


@dataclass(frozen=True)
class TensorDiff:
    """A pair of tensors, by their names in `a` and `b`. What is not known is None."""

    a: str
    b: str
    identical: bool | None
    rmse: float | None
    max_abs: float | None
    cosine: float | None
    transform: str | None
    relative_error: float | None
    weighted_error: float | None
    max_at: list[int] | None
    first_at: list[int] | None
    first_block: int | None
    differing: int | None
    sampled: bool
    types: list[str]
    shapes: list[tuple[int, ...]]
    paired_by: str
    cause: str | None
    note: str | None
    parts: list[str] | None = None


@dataclass(frozen=True)
class KeyDiff:
    """A metadata value that differs. Arrays are cut at 64 items."""

    change: Literal["added", "removed", "changed"]
    a: Any
    b: Any
    config_key: str | None = None


@dataclass(frozen=True)
class SetAside:
    """A tensor that lacks a partner on purpose."""

    name: str
    in_: Literal["a", "b"]
    why: str


@dataclass(frozen=True)
class Diff:
    """What differs between two models. They are the same only if `differs` is false and `complete` is true."""

    a: str
    b: str
    differs: bool
    complete: bool
    headline: str
    not_compared: list[str]
    summary: list[str]
    tensors: list[TensorDiff] = field(repr=False)
    only_in_a: list[str] = field(repr=False)
    only_in_b: list[str] = field(repr=False)
    set_aside: list[SetAside] = field(repr=False)
    metadata: dict[str, KeyDiff] = field(repr=False)
    tokenizer: list[Change] = field(repr=False)
    templates: list[TextChange] = field(repr=False)
    versions: dict[str, str] = field(repr=False)


def _tensor_diff(comparison: Comparison, result: Result) -> TensorDiff:
    (a, b), errors = comparison.sides(result.pair), result.errors
    return TensorDiff(
        a=a.key,
        b=b.key,
        identical=result.identical,
        rmse=errors.rmse if errors else None,
        max_abs=errors.largest if errors else None,
        cosine=errors.cosine if errors else None,
        transform=verdict.transform_of(result),
        relative_error=errors.relative if errors else None,
        weighted_error=errors.weighted if errors else None,
        max_at=verdict.index_of(result, errors.largest_at if errors else None),
        first_at=verdict.index_of(result, errors.first if errors else None),
        first_block=verdict.first_block(result),
        differing=errors.differing if errors else None,
        sampled=result.is_sample,
        types=[a.tensor.type, b.tensor.type],
        shapes=[a.matrix.shape, b.matrix.shape],
        paired_by=result.pair.basis,
        cause=result.cause,
        note=verdict.remark_on(result) or None,
        parts=list(result.pair.other.keys) if result.pair.other.keys[1:] else None,
    )


def _key_diff(change: KeyChange) -> KeyDiff:
    a, b = (value and value.plain(ARRAY_ITEMS) for value in (change.a, change.b))
    return KeyDiff("changed" if change.a and change.b else "removed" if change.a else "added", a, b, change.config_key)


def diff_of(comparison: Comparison, tokens: TokenChanges) -> Diff:
    found, flipped = verdict.verdict_of(comparison, tokens), comparison.flipped
    return Diff(
        a=comparison.a.name,
        b=comparison.b.name,
        differs=found.differs,
        complete=found.is_complete,
        headline=found.headline,
        not_compared=found.gaps,
        summary=found.sentences,
        tensors=[_tensor_diff(comparison, result) for result in comparison.results],
        only_in_a=verdict.only_in(comparison, "A"),
        only_in_b=verdict.only_in(comparison, "B"),
        set_aside=[SetAside(x.key, "b" if x.is_own == flipped else "a", x.why) for x in comparison.unpaired if x.why],
        metadata={change.key: _key_diff(change) for change in verdict.key_changes_of(comparison, tokens)},
        tokenizer=tokens.changes,
        templates=tokens.texts,
        versions=versions(),
    )
