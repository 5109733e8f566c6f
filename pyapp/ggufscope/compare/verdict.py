"""A comparison in words: for each pair, and as a whole."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ggufscope.arch.tensor_names import layer_number, role_of, split_layer
from ggufscope.compare.changes import Change, TokenChanges
from ggufscope.compare.comparison import Comparison, Result
from ggufscope.compare.measures import ROUNDING
from ggufscope.compare.metadata import KeyChange
from ggufscope.model import PackedTensor, Tensor
from ggufscope.quants import registry
from ggufscope.text import listed, percent_text, plural, printable, quoted, shape_text, share_text, size_text, some
from ggufscope.weights.explain import full_index

_FEW = 3  # pairs or causes that the verdict names
_QUANTIZATION = re.compile(r"config\.(\w+\.)?quantization(_config)?\.")


@dataclass(frozen=True)
class Verdict:
    differs: bool
    headline: str
    differences: list[str]  # a sentence for each kind
    gaps: list[str]  # a sentence for each thing that was asked for and could not be compared
    is_complete: bool  # no gap, and every value of every pair
    sentences: list[str]  # all there is to say


def reading_place(name: str) -> tuple[int, str]:
    """For sorting: what lies outside the layers first, then layer by layer."""
    layer = layer_number(name)
    return -1 if layer is None else layer, name


def transform_of(result: Result) -> str | None:
    aligned = result.pair.aligned
    return ", ".join(aligned.said) or None if aligned else None


def index_of(result: Result, at: tuple[int, int] | None) -> list[int] | None:
    """In the tensor that sets the layout."""
    own = result.pair.own
    if at is None:
        return None
    return full_index(
        replace(own.tensor, shape=own.matrix.shape), *divmod(at[0] * own.matrix.cols + at[1], own.matrix.cols)
    )


def _block_weights(tensor: Tensor) -> int:
    kind = registry.by_name((tensor.stored if isinstance(tensor, PackedTensor) else tensor).type)
    return kind.weights if kind and not kind.float_layout else 1


def first_block(result: Result) -> int | None:
    """Of a quantized tensor, the first block with a value that differs."""
    own, size = result.pair.own.tensor, _block_weights(result.pair.own.tensor)
    first = result.errors and result.errors.first
    return (first[0] * own.cols + first[1]) // size if first and size > 1 else None


def place_text(result: Result) -> str:
    errors, block = result.errors, first_block(result)
    assert errors
    where = f"{index_of(result, errors.first)}" + ("" if block is None else f", in block {block:,}")
    if errors.differing == 1:
        return f"One weight differs{' in the sample' * result.is_sample}, at {where}."
    extent = " by no more than float32 rounding" if errors.relative < ROUNDING else ""
    return f"{errors.differing:,} of {errors.count:,} weights differ{extent}, first at {where}."


def remark_on(result: Result) -> str:
    """Empty for an identical pair, and for one that is yet to be read."""
    if result.errors:
        return result.cause or (place_text(result) if result.errors.differing else "")
    said = (result.failure or result.pair.problem, result.cause, "Their bytes differ." * result.bytes_differ)
    return printable(" ".join(filter(None, said)))


def _form(tensor: Tensor) -> str:
    return f"{printable(tensor.type)} {shape_text(tensor.shape)}"


def _header_change(comparison: Comparison, result: Result) -> str | None:
    """Across formats, one plain type for another is none, and neither is what the converter does."""
    pair, own, other = result.pair, result.pair.own.tensor, result.pair.other.tensor
    if bool(pair.own.problem) != bool(pair.other.problem):
        return "type"
    if comparison.a.format != comparison.b.format:
        is_quantized = _block_weights(own) > 1 and pair.context.models[0].format != "npy" and own.type != other.type
        return "shape" if not pair.aligned else "type" if is_quantized and not result.identical else None
    is_renamed = pair.basis in ("role", "shape")
    is_misshapen = not pair.aligned if pair.other.keys[1:] or pair.basis == "table" else own.shape != other.shape
    return "shape" if is_misshapen else "type" if own.type != other.type else "name" if is_renamed else None


def tensor_changes(comparison: Comparison) -> Iterator[Change]:
    """What the headers say: by name, shape and type."""
    for each in comparison.unpaired:
        in_a = each.is_own != comparison.flipped
        form = _form((comparison.a if in_a else comparison.b).weight(each.key))
        if each.why is None:
            yield Change(printable(each.key), form if in_a else None, None if in_a else form)
    for result in comparison.results:
        if _header_change(comparison, result):
            a, b = comparison.sides(result.pair)
            yield Change(printable(result.pair.own.key), _form(a.tensor), _form(b.tensor))


def only_in(comparison: Comparison, side: str) -> list[str]:
    is_own = (side == "B") == comparison.flipped
    return [each.key for each in comparison.unpaired if each.is_own == is_own and each.why is None]


def key_changes_of(comparison: Comparison, tokens: TokenChanges) -> list[KeyChange]:
    return comparison.keys.changes + tokens.keys


def _follows_from_packing(comparison: Comparison, change: KeyChange) -> bool:
    """Whether it is a setting of the quantizer, which only the one side with packed weights has."""
    is_packed = bool(comparison.a.packed), bool(comparison.b.packed)
    is_stated = bool(change.a), bool(change.b)
    return is_packed == is_stated and not all(is_packed) and bool(_QUANTIZATION.match(change.key))


def _header_differences(comparison: Comparison, tokens: TokenChanges) -> Iterator[str]:
    for side in "AB":
        if names := only_in(comparison, side):
            yield f"Only in {side}: {some(names)}."
    changed = Counter(filter(None, (_header_change(comparison, result) for result in comparison.results)))
    yield from (f"The {what} differs in {plural(count, 'pair')}." for what, count in changed.items())
    changes = key_changes_of(comparison, tokens)
    if others := [change.key for change in changes if not _follows_from_packing(comparison, change)]:
        yield f"Metadata differs in {some(others)}."
    if len(others) < len(changes):
        yield f"Only {'A' if comparison.a.packed else 'B'} is quantized, as its config.json says."
    yield from comparison.keys.faults + tokens.sentences


def _header_gaps(comparison: Comparison, tokens: TokenChanges) -> Iterator[str]:
    yield from comparison.keys.gaps + tokens.gaps
    for model in (comparison.a, comparison.b):
        if not model.is_whole:
            yield f"{model.name} lacks a shard or part of its header, so some tensors are not listed."


def _pairs_text(comparison: Comparison) -> str:
    count, total = len(comparison.results), comparison.all_pairs
    if count == total:
        return f"{plural(count, 'pair')} of tensors"
    return f"{count:,} of {plural(total, 'pair')} of tensors, those that match {quoted(comparison.pattern or '')}"


def _header_sentences(comparison: Comparison, tokens: TokenChanges) -> Iterator[str]:
    results, keys = comparison.results, comparison.keys
    guessed = sum(result.pair.basis in ("role", "shape") for result in results)
    yield _pairs_text(comparison) + f", {guessed:,} of them guessed by role or shape" * bool(guessed) + "."
    if any(result.pair.guessing for result in results):
        yield "No record covers some of these. Their transforms are found by trying, so a wrong one would pass."
    yield from _header_differences(comparison, tokens)
    aside = defaultdict(list)
    for each in comparison.unpaired:
        aside[each.why].append(each.key)
    yield from (f"Set aside ({why}): {some(names, 2)}." for why, names in aside.items() if why)
    if keys.compared and not key_changes_of(comparison, tokens):
        yield f"The metadata agrees in {plural(keys.compared, 'key')}."
    yield from keys.notes + tokens.notes
    yield from _header_gaps(comparison, tokens)


def header_sentences(comparison: Comparison, tokens: TokenChanges) -> list[str]:
    return list(map(printable, _header_sentences(comparison, tokens)))


def _spread(results: list[Result]) -> Iterator[str]:
    """Where the error went."""
    measured = [(result.errors, result.pair.own.key) for result in results if result.errors]
    worst, name = max(measured, key=lambda each: math.inf if math.isnan(each[0].relative) else each[0].relative)
    figure = percent_text(worst.relative) if math.isfinite(worst.relative) else "not finite"
    yield printable(f"Different: {plural(len(measured), 'pair')}. The largest relative error, {figure}, is in {name}.")
    by_role: defaultdict[str, float] = defaultdict(float)
    for errors, name in measured:
        by_role[role_of(split_layer(name)[1]).removesuffix(".weight")] += errors.squares
    if (
        len(by_role) > _FEW
        and 0 < (total := sum(by_role.values())) < math.inf
        and not any(r.is_sample for r in results)
    ):
        largest = sorted(by_role, key=lambda role: -by_role[role])[:_FEW]
        shares = [f"{role} ({share_text(by_role[role] / total, 0)})" for role in largest]
        yield printable(f"The largest shares of the squared error are in {listed(shares)}.")


def value_sentences(comparison: Comparison) -> Iterator[str]:
    results = comparison.results
    read = [result for result in results if result.errors]
    same = [result for result in read if result.errors and not result.errors.differing]
    differing = [result for result in read if result.errors and result.errors.differing]
    if not comparison.is_finished:
        yield f"Read so far: {len(read):,} of {plural(len(results), 'pair')}."
    if sampled := any(r.is_sample for r in read) or (comparison.is_finished and any(r.is_due for r in results)):
        weights = sum(result.errors.count for result in read if result.errors)
        share = weights / (sum(result.pair.own.matrix.size for result in results) or 1)
        cost = f" Comparing all downloads {size_text(comparison.download)}." if comparison.download else ""
        yield f"This is a sample of {share_text(share, 2)} of the weights, from {plural(len(read), 'pair')}.{cost}"
    if same:
        through = Counter(filter(None, map(transform_of, same)))
        ways = "".join(f"; {count:,} through {name}" for name, count in through.most_common(2 * _FEW))
        yield f"{'Equal in the sample' if sampled else 'Identical'}: {plural(len(same), 'pair')}{ways}."
    if differing:
        yield from _spread(differing)
    causes = defaultdict(list)
    for result in (result for result in results if result.cause):
        causes[(result.cause or "").partition(". Otherwise")[0]].append(result.pair.own.key)
    yield from (printable(f"{cause}: {some(names, 2)}.") for cause, names in list(causes.items())[: 2 * _FEW])
    unexplained = [result for result in differing if not result.cause]
    if len(unexplained) <= _FEW:
        yield from (printable(f"{result.pair.own.key}: {place_text(result)}") for result in unexplained)
    yield from _unread_pairs(comparison)


def _unread_pairs(comparison: Comparison) -> Iterator[str]:
    if blocked := [result for result in comparison.results if not (result.errors or result.is_due)]:
        yield f"Not compared: {plural(len(blocked), 'pair')}. {remark_on(blocked[0])}"


def _limits(comparison: Comparison) -> Iterator[str]:
    """How the comparison was narrowed on purpose."""
    results = comparison.results
    if not comparison.is_started:
        yield "the headers"
    elif comparison.is_finished and any(result.is_due for result in results):
        yield "a sample"
    if len(results) < comparison.all_pairs:
        yield _pairs_text(comparison)


def _headline(comparison: Comparison, differs: bool, has_gaps: bool) -> str:
    limits, results = list(_limits(comparison)), comparison.results
    if "npy" in (comparison.a.format, comparison.b.format) and comparison.a.format != comparison.b.format:
        limits += (f"the array and {result.pair.own.key}" for result in results)
    extent = " of ".join(limits)
    rest = f" Tensors were compared only in {extent}." * bool(extent)
    if differs:
        return "They differ." + " Not all has been compared." * has_gaps + rest
    if has_gaps:
        return f"Not all has been compared. No difference was found in the rest.{rest}"
    guessed = sum(bool(result.pair.guessing and result.pair.steps) for result in results)
    return (
        "No difference was found"
        + f" in {extent}" * bool(extent)
        + f", given a guessed transform in {plural(guessed, 'pair')}" * bool(guessed)
        + "."
    )


def verdict_of(comparison: Comparison, tokens: TokenChanges) -> Verdict:
    results, sentences = comparison.results, header_sentences(comparison, tokens)
    differences, gaps = list(_header_differences(comparison, tokens)), list(_header_gaps(comparison, tokens))
    unequal = [result for result in results if result.identical is False]
    differs = bool(differences or unequal)
    if comparison.is_started:
        sentences += value_sentences(comparison)
        if unequal:
            differences.append(f"Values differ in {len(unequal):,} of {plural(len(results), 'pair')}.")
        if not comparison.is_finished:
            gaps.append(f"{plural(sum(result.is_due for result in results), 'pair')} not read yet.")
        gaps += _unread_pairs(comparison)
    headline = printable(_headline(comparison, differs, bool(gaps)))
    is_complete = not (gaps or any(_limits(comparison)))
    return Verdict(differs, headline, [*map(printable, differences)], [*map(printable, gaps)], is_complete, sentences)
