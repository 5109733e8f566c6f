"""A judgement as a result: its findings, with what shares a cause together, its verdict and its cost."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name
from ggufscope.arch.summary import totals
from ggufscope.arch.tensor_names import layer_number, role_of, split_layer
from ggufscope.compare.verdict import reading_place
from ggufscope.model import Finding, Model, by_severity
from ggufscope.text import listed, plural, printable, share_text, some, spans_text
from ggufscope.verification.judgement import Judgement
from ggufscope.verification.origin import PER_LAYER_TABLE, title_of
from ggufscope.verification.roles import Role, role_findings, roles_of
from ggufscope.verification.tally import ExactTally
from ggufscope.verification.tensor import Cause, Judged

Verdict = Literal["faithful", "wrong", "unverified"]

GAP = "unverified"  # the code of a finding that says what was left out
_PER_LAYER_SOURCE = re.compile(r"embed_tokens_per_layer|ngram_embedding")
_FEW, _MOST_CAUSES = 3, 24


@dataclass(frozen=True)
class VerifiedModel:
    name: str
    verdict: Verdict
    headline: str
    findings: list[Finding]
    bytes: int | None
    bits_per_weight: float | None
    error: float | None  # None unless every matrix was read, or sampled
    weighted: bool = False
    sampled: bool = False
    summary: list[str] = field(default_factory=list)  # what agrees
    keys_not_compared: list[str] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)  # of a conversion without a record
    # On a text, against the source's predictions.
    kl_divergence: float | None = None
    kl_uncertainty: float | None = None
    same_top: float | None = None
    kl_tokens: int | None = None


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "wrong" if "wrong" in found else "unverified" if "unverified" in found else "faithful"


def gap(sentence: str) -> Finding:
    return Finding("warning", GAP, sentence)


def places(names: list[str]) -> str:
    """As in "attn_k.weight and attn_q.weight in layers 0–29"."""
    if len(names) <= _FEW:
        return listed(names)
    layers: defaultdict[str, set[int]] = defaultdict(set)
    for name in names:
        number = layer_number(name)
        layers[role_of(split_layer(name)[1])].update(() if number is None else [number])
    roles = defaultdict(list)
    for role, numbers in layers.items():
        roles[f" in layer{'s' * (len(numbers) > 1)} {spans_text(sorted(numbers))}" * bool(numbers)].append(role)
    parts = [listed(each) + where for where, each in roles.items()]
    return "; ".join(parts[:_FEW]) + f"; and others, {len(names):,} tensors in all" * (len(parts) > _FEW)


def _finding(cause: Cause, tensors: list[Judged]) -> Finding:
    first, names = tensors[0], list(dict.fromkeys(each.name for each in tensors))
    detail = f"{first.name}: {cause.detail}" if names[1:] else cause.detail
    where = places(names) + f" ({detail})" * bool(cause.detail) + "."
    at = list(first.tally.first) if first.tally and first.tally.first and not first.tally.is_widespread else None
    message = f"{cause.text}: {where} {cause.advice}".strip()
    return Finding(*(("error", cause.code) if cause.is_certain else ("warning", GAP)), message, first.name, at=at)


def _value_findings(judgement: Judgement) -> Iterator[Finding]:
    faulty = sorted((each for each in judgement.tensors if each.cause), key=lambda each: reading_place(each.name))
    causes = {each: each.cause for each in faulty if each.cause}
    # A fine-tune changes some tensors in a few weights only.
    if tuned := next((cause for cause in causes.values() if cause.code == "other-weights"), None):
        for each in [each for each, cause in causes.items() if cause.code == "values" and _is_near(each)]:
            del causes[each]  # so that it comes last, and is not the example
            causes[each] = tuned
    groups = defaultdict(list)
    for each, cause in causes.items():
        groups[not cause.is_certain, cause.code, cause.text].append(each)
    ordered = [groups[key] for key in sorted(groups, key=lambda key: key[0])]
    yield from (_finding(causes[group[0]], group) for group in ordered[:_MOST_CAUSES])
    if rest := [each for group in ordered[_MOST_CAUSES:] for each in group]:
        yield _finding(Cause("values", "Further tensors differ", is_certain=causes[rest[0]].is_certain), rest)


def _is_near(tensor: Judged) -> bool:
    return isinstance(tensor.tally, ExactTally) and tensor.tally.error < 0.01


def _lone_findings(judgement: Judgement) -> Iterator[Finding]:
    """Where a header is cut, or the names are guessed, the partner may exist."""
    comparison, is_guessed = judgement.comparison, any(each.pair.guessing for each in judgement.tensors)
    lone = [each for each in comparison.unpaired if each.why is None and not each.unchecked]
    unchecked = defaultdict(list)
    for each in comparison.unpaired:
        unchecked[each.unchecked].append(each.key)
    yield from (gap(f"Not compared: {places(names)}. {why}") for why, names in unchecked.items() if why)
    lost, added = ([each.key for each in lone if (each.is_own != comparison.flipped) == own] for own in (False, True))
    if lost and kind_of(judgement.model) == "vocabulary":
        yield gap("The model has only a vocabulary, so no weights were compared.")
    elif lost and all(_PER_LAYER_SOURCE.search(name) for name in lost):
        yield gap(f"The model lacks {PER_LAYER_TABLE}, which is sound only if --no-ple left it to another file.")
    elif lost:
        message = f"Tensors of the source are missing from the model: {places(lost)}."
        yield (
            Finding("error", "missing-tensor", message) if judgement.model.is_whole and not is_guessed else gap(message)
        )
    if added:
        message = f"Tensors of the model have no source: {places(added)}."
        is_certain = judgement.source.is_whole and not is_guessed
        yield Finding(*(("error", "extra-tensor") if is_certain else ("warning", GAP)), message, added[0])


def _gaps(judgement: Judgement) -> Iterator[str]:
    tensors = judgement.tensors
    for side, model in (("The model", judgement.model), ("The source", judgement.source)):
        if faults := [each.message for each in model.findings if each.severity == "error"]:
            yield f"{side} is damaged or incomplete. {faults[0]}"
        elif not model.is_whole:
            yield f"{side} lacks a shard or part of its header."
    if guessed := sum(each.pair.guessing for each in tensors):
        name = f"this {architecture_name(judgement.model) or ''} {kind_of(judgement.model)}".replace("  ", " ")
        yield (
            f"No record says how {name} is converted, so the transforms of {plural(guessed, 'tensor')} were found by "
            "trying, and one that was forgotten cannot be noticed. The roles list what was done."
        )
    yield from judgement.keys.gaps + judgement.tokens.gaps
    if failed := [each for each in tensors if each.failure]:
        yield f"Not judged: {places([each.name for each in failed])}. {failed[0].failure}"
    unread = [each for each in tensors if not (each.failure or each.cause) and (each.is_sample or not each.tally)]
    if unread and any(each.tally for each in tensors):
        share = sum(each.tally.weights for each in tensors if each.tally) / (_weights(tensors) or 1)
        yield f"Only {'a sample of ' * judgement.is_sampled}{share_text(share, 2)} of the weights was read."
    elif unread:
        yield "The values have not been read."
    elif not tensors and judgement.source.tensors:
        yield "The model has no tensor that goes with one of the source."


def _weights(tensors: list[Judged]) -> int:
    return sum(each.pair.own.matrix.size for each in tensors)


def _summary(judgement: Judgement) -> Iterator[str]:
    sound = [each for each in judgement.tensors if each.tally and not (each.cause or each.failure)]
    exact = {each for each in sound if isinstance(each.tally, ExactTally) or not (each.tally and each.tally.squares)}
    lossy = Counter(each.pair.own.tensor.type for each in sound if each not in exact)
    extent = " in the sample" * any(each.is_sample for each in sound)
    if exact:
        yield f"Equal to the rounded source{extent}: {plural(len(exact), 'tensor')}."
    if lossy:
        types = listed([f"{count:,} {name}" for name, count in lossy.most_common()])
        yield f"Within what their types can lose{extent}: {types}."
    if through := Counter(name for each in sound for name in each.aligned.said):
        yield f"Transforms: {'; '.join(f'{name} ({count:,})' for name, count in through.most_common(8))}."
    aside = defaultdict(list)
    for each in judgement.comparison.unpaired:
        aside[each.why].append(each.key)
    yield from (f"Set aside ({why}): {some(names, 2)}." for why, names in aside.items() if why)
    if judgement.keys.compared:
        yield f"Keys held against the source: {judgement.keys.compared:,}."
    if judgement.keys.not_compared:
        yield f"Keys not compared: {some(judgement.keys.not_compared, 12)}."
    yield from judgement.tokens.notes


def _detours(judgement: Judgement) -> Iterator[Finding]:
    sound = {each.name: each.tally for each in judgement.tensors if not each.cause}
    twice = {name: x.detours[0] for name, x in sound.items() if isinstance(x, ExactTally) and x.differing}
    for via in sorted(set(twice.values())):
        names = [name for name in twice if twice[name] == via]
        message = f"Matrices were rounded to {via} on the way, as when they are made from such a GGUF: {places(names)}."
        yield Finding("warning", "precision", message, names[0])


def model_error(judgement: Judgement) -> float | None:
    """The mean of the matrices' relative errors, by their sizes, and weighted where there is an imatrix."""
    matrices = [each for each in judgement.tensors if sum(size > 1 for size in each.pair.own.matrix.shape) > 1]
    read = [(each.tally.weighted_error, each.pair.own.matrix.size) for each in matrices if each.tally]
    is_whole = len(read) == len(matrices) or (judgement.is_sampled and not any(each.failure for each in matrices))
    return fmean(*zip(*read, strict=True)) if read and is_whole else None


def size_of(model: Model) -> int:
    return sum(part.source.size for part in model.parts)


def _headline(verdict: Verdict, findings: list[Finding], source: str) -> str:
    errors, warnings = (sum(each.severity == severity for each in findings) for severity in ("error", "warning"))
    if verdict == "wrong":
        return f"Wrong: it departs from {source} in {plural(errors, 'way')}."
    if verdict == "unverified":
        return f"Unverified: no fault was found, but not all could be held against {source}."
    return f"Faithful to {source}" + f", with {plural(warnings, 'warning')}" * bool(warnings) + "."


def result_of(judgement: Judgement, name: str) -> VerifiedModel:
    roles = roles_of(judgement.tensors)
    findings = by_severity(
        [
            *judgement.keys.findings,
            *_lone_findings(judgement),
            *_value_findings(judgement),
            *map(gap, _gaps(judgement)),
            *role_findings(roles),
            *judgement.tokens.findings,
            *_detours(judgement),
        ]
    )
    verdict = worst(
        "wrong" if x.severity == "error" else "unverified" if x.code == GAP else "faithful" for x in findings
    )
    return VerifiedModel(
        name=name,
        verdict=verdict,
        headline=printable(_headline(verdict, findings, title_of(judgement.source))),
        findings=findings,
        bytes=size_of(judgement.model),
        bits_per_weight=totals(judgement.model)[1],
        error=model_error(judgement),
        weighted=any(each.is_weighted for each in judgement.tensors),
        sampled=judgement.is_sampled and any(each.is_due for each in judgement.tensors),
        summary=list(map(printable, _summary(judgement))),
        keys_not_compared=judgement.keys.not_compared,
        roles=roles,
    )


def not_verified(name: str, why: str) -> VerifiedModel:
    return VerifiedModel(name, "unverified", "Unverified: it was not compared.", [gap(why)], None, None, None)
