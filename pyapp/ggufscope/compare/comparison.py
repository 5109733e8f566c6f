"""Two models held against each other. What has been measured stays usable if the rest is cancelled."""

from __future__ import annotations

import math
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ggufscope import jobs
from ggufscope.compare import diagnosis, measures, sampling, stored
from ggufscope.compare.importance import importance_for
from ggufscope.compare.measures import Errors, Region
from ggufscope.compare.metadata import KeyChanges, key_changes
from ggufscope.compare.pair import Pair
from ggufscope.compare.pair_rules import parse_rule
from ggufscope.compare.pairing import Pairing, pair_up
from ggufscope.compare.projector_pairing import pair_projector
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import quoted, share_text, suggestion
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.selection import matches

SAMPLE_BYTES = 40 * 2**20


@dataclass(frozen=True)
class Result:
    pair: Pair
    errors: Errors | None = None
    is_sample: bool = False
    cause: str | None = None  # the transform that would make them match, as a sentence
    failure: str | None = None  # why they could not be read
    bytes_differ: bool = False  # though type and shape are the same
    is_weighted: bool = False  # by the comparison's imatrix, if that has an param for it

    @property
    def is_due(self) -> bool:
        """Whether it can be read and has not been, or only in part."""
        return self.is_sample or not (self.errors or self.failure or self.pair.problem)

    @property
    def lacks_weighting(self) -> bool:
        return bool(self.errors and self.errors.differing and not self.is_weighted)

    @property
    def identical(self) -> bool | None:
        """None until that is known."""
        if self.errors:
            return False if self.errors.differing else None if self.is_sample else True
        is_packed = self.pair.own.problem or self.pair.other.problem
        return None if (is_packed or self.pair.aligned) and not self.bytes_differ else False


def _unweighted(result: Result) -> Result:
    errors = result.errors and replace(result.errors, weighted_squares=0.0, weighted_reference=0.0)
    return replace(result, errors=errors, is_weighted=False)


def _bits(param: Parameter) -> float:
    return param.tensor.bytes / (param.tensor.size or 1)


class Comparison:
    def __init__(self, a: Model, b: Model, pairing: Pairing, keys: KeyChanges, pattern: str | None) -> None:
        self.a, self.b, self.flipped = a, b, pairing.flipped
        self.keys, self.pattern, self.all_pairs = keys, pattern, len(pairing.pairs)
        pairs = [p for p in pairing.pairs if any(matches(key, pattern) for key in (p.own.key, *p.other.keys))]
        self.results = [Result(pair) for pair in pairs]
        self.unpaired = [each for each in pairing.unpaired if matches(each.key, pattern)]
        self.imatrix: Model | None = None  # the latest that a run was given
        self.is_started = self.is_finished = False
        self.measured_elsewhere: Callable[[Pair], Awaitable[Errors | None]] | None = None  # to spare a second pass
        self._assembler, self._rivals = pairing.assembler, pairing.rivals
        self._done = 0
        if pattern is not None and not (self.results or self.unpaired):
            raise Error(
                f"No tensor matches {quoted(pattern)}.{suggestion(pattern, a.unpacked.tensors | b.unpacked.tensors)}"
            )

    @classmethod
    async def of(cls, a: Model, b: Model, rules: Sequence[str] = (), pattern: str | None = None) -> Comparison:
        parsed = [parse_rule(rule) for rule in rules if rule.strip()]
        pairing = None if parsed else await pair_projector(a, b)
        pairing = pairing or await pair_up(a, b, parsed, lambda name: matches(name, pattern))
        return cls(a, b, pairing, await key_changes(a, b), pattern)

    def sides(self, pair: Pair) -> tuple[Parameter, Parameter]:
        """A's and B's."""
        return (pair.other, pair.own) if self.flipped else (pair.own, pair.other)

    def own_is_reference(self, pair: Pair) -> bool:
        """A relative error is against the side with more bits, or else against A."""
        return _bits(pair.own) > _bits(pair.other) or (_bits(pair.own) == _bits(pair.other) and not self.flipped)

    @property
    def download(self) -> int:
        """The bytes that comparing every value would fetch."""
        return sum(sampling.bytes_of(each.pair, remote=True) for each in self.results if not each.pair.problem)

    async def run(self, budget: int | None = None, imatrix: Model | None = None) -> None:
        """With a budget in bytes, a sample. A pair that was measured whole is read again only to weight it."""
        if imatrix and imatrix is not self.imatrix:
            self.imatrix, self.results = imatrix, list(map(_unweighted, self.results))
        self.is_started = True
        self.is_finished = self.is_finished and not any(each.is_due for each in self.results)
        await self.settle()
        may_weight = bool(imatrix) and budget is None
        due = [
            at
            for at, each in enumerate(self.results)
            if not each.errors or each.is_sample or (may_weight and each.lacks_weighting)
        ]
        remote = not (self.a.local and self.b.local)
        plan = sampling.plan({at: self.results[at].pair for at in due}, budget, remote=remote)
        total, started, report = sum(size for _, _, size in plan), time.monotonic(), jobs.on_progress.get()
        self._done = 0

        async def one(at: int, region: Region | None, size: int) -> None:
            def progress(_: str, done: int, of: int) -> None:
                passed = self._done + size * done // (of or 1)
                doing = "Comparing a sample" if region else "Comparing the values"
                if report:
                    report(doing + jobs.time_left(time.monotonic() - started, passed, total), passed, total)

            jobs.on_progress.set(progress)
            await jobs.progress("Comparing")
            self.results[at] = await self._result(self.results[at].pair, region, imatrix)
            self._done += size

        await jobs.in_lanes((one(*each) for each in plan), 3 if remote else jobs.local_lanes())
        self.is_finished = True

    async def settle(self, key: str | None = None) -> None:
        """Let values decide among tensors of one shape: all of them, or those that this one is among."""
        places = {each.pair.own.key: at for at, each in enumerate(self.results)}
        is_array = self._assembler.models[0].format == "npy"
        for rivals in [each for each in self._rivals if key is None or is_array or key in each.own]:
            await jobs.progress("Pairing tensors of one shape by their values")
            for pair in await diagnosis.settle(self._assembler, rivals):
                if (at := 0 if is_array else places.get(pair.own.key)) is not None:
                    self.results[at] = Result(pair)
            self._rivals = [each for each in self._rivals if each is not rivals]

    async def prepare(self, at: int) -> None:
        """Find one pair's partner and transform ahead of a run, where they have to be guessed."""
        await self.settle(self.results[at].pair.own.key)
        if (pair := self.results[at].pair).guessing and not self.results[at].errors:
            better = await diagnosis.best_alternative(pair, await diagnosis.probe(pair))
            self.results[at] = Result(better.pair) if better else self.results[at]

    async def _errors(self, pair: Pair, region: Region | None, imatrix: Model | None) -> Errors | None:
        if pair.problem or not (aligned := pair.aligned):
            return None
        if self.measured_elsewhere and not (region or imatrix) and (known := await self.measured_elsewhere(pair)):
            return replace(known, own_is_reference=self.own_is_reference(pair))
        importance = await importance_for(imatrix, pair.own.key, aligned.own.shape) if imatrix else None
        measure = partial(
            measures.measure,
            aligned,
            region or measures.whole(aligned),
            own_is_reference=self.own_is_reference(pair),
            importance=importance,
        )
        return await jobs.elsewhere(measure, sampling.bytes_of(pair)) or await measure()

    async def _result(self, pair: Pair, region: Region | None, imatrix: Model | None) -> Result:
        is_alike = region is None and stored.are_alike(pair)
        if is_alike and await stored.have_same_bytes(pair):
            return Result(pair, Errors(self.own_is_reference(pair), count=pair.own.matrix.size))
        try:
            errors = await self._errors(pair, region, imatrix)
            result = Result(pair, errors, bool(region and errors), bytes_differ=is_alike, is_weighted=bool(imatrix))
            return result if pair.own.problem or pair.other.problem else await self.explained(result, region, imatrix)
        except UnreadableError as error:
            return Result(pair, failure=str(error), bytes_differ=is_alike)

    async def explained(self, result: Result, region: Region | None = None, imatrix: Model | None = None) -> Result:
        """With the transform that would make it match, if there is one."""
        pair, mismatch = result.pair, result.errors.mismatch if result.errors else math.inf
        better = await diagnosis.best_alternative(pair, mismatch, region)
        if (
            not better
            or not (errors := await self._errors(better.pair, region, imatrix))
            or errors.mismatch >= mismatch
        ):
            return result
        if pair.guessing:
            return replace(result, pair=better.pair, errors=errors)
        match = f"match, with a relative error of {share_text(errors.relative, 2)}"
        outcome = match if errors.differing else "be identical"
        return replace(result, cause=f"{better.fault}. Otherwise they would {outcome}.")
