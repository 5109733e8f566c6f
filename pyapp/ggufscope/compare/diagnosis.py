"""Looking for the transform under which a pair that differs would match, and for the partner that a tensor has."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ggufscope.arch.transforms import KNOWN, REORDER, REORDER_AS_QUERY, Transform
from ggufscope.compare import measures, sampling
from ggufscope.compare.assembly import Assembler, Claim
from ggufscope.compare.measures import Region
from ggufscope.compare.pair import Pair
from ggufscope.compare.pairing import Rivals
from ggufscope.sources.cache import PAGE
from ggufscope.text import shorten
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import Parameter

_PROBE_WEIGHTS, _PROBE_BYTES = 2**15, 2**21
_LEAST_PROBE_ROWS = 8
# Unrelated values have a mismatch of about 1.4, and the coarsest quants one of about 0.5.
_SUSPECT, _MATCHING, _BETTER = 0.3, 0.65, 0.6
_MATCHING_UNQUANTIZED = 0.03  # leaves room for rounding to 16 bits
_SMALL = 2**16  # weights; an offset hardly shows among large norms, and trying costs nothing


@dataclass(frozen=True)
class Alternative:
    pair: Pair
    fault: str  # what went wrong, if it is this one that matches
    mismatch: float = math.inf


def _with(pair: Pair, steps: tuple[Transform, ...], fault: str) -> Alternative:
    return Alternative(replace(pair, steps=steps), fault)


def _alternatives(pair: Pair) -> Iterator[Alternative]:
    steps, (source, target) = pair.steps, (shorten(model.name, 80) for model in pair.context.models)
    if source == target:
        source, target = "B", "A"
    for at, step in enumerate(steps):
        yield _with(pair, steps[:at] + steps[at + 1 :], f'The transform "{step.name}" was left out of {target}')
        yield _with(pair, steps[: at + 1] + steps[at:], f'The transform "{step.name}" was applied twice in {target}')
        if step is REORDER:
            wrong = (*steps[:at], REORDER_AS_QUERY, *steps[at + 1 :])
            yield _with(pair, wrong, f"In {target}, K was reordered by the number of query heads, not that of KV heads")
    is_conversion = [model.format for model in pair.context.models] == ["safetensors", "gguf"]
    for step in (step for step in KNOWN if step not in steps):
        if is_conversion:
            yield _with(pair, (*steps, step), f'The transform "{step.name}" was applied in {target} but is not needed')
            continue
        fault = f'The transform "{step.name}" was applied once more in {{}} than in {{}}'
        yield _with(pair, (*steps, step), fault.format(target, source))
        if not pair.guessing:
            turned = replace(pair, own=pair.other, other=pair.own)
            yield _with(turned, (step,), fault.format(source, target))


async def probe(pair: Pair, sampled: Region | None = None) -> float:
    """Any other part of a packed matrix is dear to download, so a probe keeps to what was `sampled` of it."""
    if not (aligned := pair.aligned):
        return math.inf
    weights = max(_PROBE_WEIGHTS, min(_LEAST_PROBE_ROWS * aligned.own.cols, 8 * _PROBE_WEIGHTS))
    try:
        if sampled and pair.is_packed and not (aligned.own.local and aligned.other.local):
            region = sampled[0][:1], sampled[1]
            is_at_hand = sampled[0][0].stop <= aligned.own.rows and sampling.cost(aligned, region) <= 2 * PAGE
            return (await measures.measure(aligned, region)).mismatch if is_at_hand else math.inf
        # Not from the start, where a reordering leaves the first row in place.
        return (await measures.measure(aligned, sampling.within(pair, weights, _PROBE_BYTES, phase=0.37))).mismatch
    except UnreadableError:
        return math.inf


async def best_alternative(pair: Pair, mismatch: float, sampled: Region | None = None) -> Alternative | None:
    """`mismatch` is the pair's own."""
    if not mismatch or (mismatch < _SUSPECT and pair.own.matrix.size > _SMALL):
        return None
    is_quantized = any(side.tensor.bytes < 2 * side.tensor.size for side in (pair.own, pair.other))
    best, bound = None, min(_MATCHING if is_quantized else _MATCHING_UNQUANTIZED, _BETTER * await probe(pair, sampled))
    for alternative in _alternatives(pair) if bound else ():
        if (found := await probe(alternative.pair, sampled)) < bound:
            best, bound = replace(alternative, mismatch=found), found
            if not found:
                break
    return best


async def _distance(pair: Pair) -> float:
    mismatch = await probe(pair)
    better = await best_alternative(pair, mismatch) if pair.guessing else None
    return better.mismatch if better else mismatch


async def settle(assembler: Assembler, rivals: Rivals) -> list[Pair]:
    """The closest in value go together."""

    def pair(name: str, param: Parameter) -> Pair:
        return assembler.whole(name, assembler.own[name], Claim("shape", [param]))

    tried = [pair(name, param) for name in rivals.own for param in rivals.other]
    distances = [await _distance(each) for each in tried]
    chosen: list[Pair] = []
    for at in sorted(range(len(tried)), key=distances.__getitem__):
        if not any(each.own is tried[at].own or each.other is tried[at].other for each in chosen):
            chosen.append(tried[at])
    return chosen
