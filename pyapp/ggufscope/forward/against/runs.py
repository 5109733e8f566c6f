"""One pass in several runs, side by side. Runs that have the same inputs share their work."""

from dataclasses import replace
from functools import partial

import numpy as np

from ggufscope.forward.against import noise
from ggufscope.forward.against.judge import Judged, judge, nmse
from ggufscope.forward.against.other import Other, Seen
from ggufscope.forward.against.trial import Segment, Trial, is_near
from ggufscope.forward.ops.products import Embed, Linear
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Plan, Step
from ggufscope.forward.run import evaluate, forget, inputs_of, start

_FEW_TOKENS, _RUNS_FOR_FEW = 8, 3  # few values need more runs to tell how large their noise is
_CLOSE = 0.25  # of the limit: the two sides have the same weights


class Runs:
    def __init__(self, plan: Plan, other: Other, logit_rows: int) -> None:
        self._plan, self._other, self._logit_rows = plan, other, logit_rows
        count = _RUNS_FOR_FEW if other.shows_few_tokens or len(plan.ids) < _FEW_TOKENS else 1
        may_share_quants = other.precision.short_cuts and any(map(other.weight_error, plan.steps.values()))
        self.own = start(plan)  # the model's
        self.expected = dict(self.own)  # it takes over those of the other side's values that are sound
        self.as_seen = dict(self.own)  # it takes over all of them
        # As `expected`, with the noise of arithmetic; and with that of the weights' types as well.
        self._rounded = [dict(self.own) for _ in range(count if may_share_quants else 0)]
        self._quantized = [dict(self.own) for _ in range(count)]
        self.segments = {name: Segment({}, {name: values}) for name, values in self.own.items()}

    async def advance(self, step: Step) -> None:
        other, op = self._other, self._other.fair_op(step)
        clean, noisy = [self.own, self.expected, self.as_seen], [*self._rounded, *self._quantized]
        errors = [0.0] * len(self._rounded) + [other.weight_error(step)] * len(self._quantized)
        noises = [noise.Noise(step, other.precision, error, str(run)) for run, error in enumerate(errors)]
        own, expected, as_seen, *rest = (inputs_of(self._plan, step, each, self._logit_rows) for each in clean + noisy)
        rest = [each.before(inputs) for each, inputs in zip(noises, rest, strict=True)]
        if isinstance(op, TopK):
            [chosen] = await evaluate([(op, expected)])
            rest = [[noise.against_the_winners(inputs[0], expected[0], chosen)] for inputs in rest]
        results = await evaluate([(step.op, own), *((op, inputs) for inputs in (expected, as_seen, *rest))])
        results[3:] = (each.after(result) for each, result in zip(noises, results[3:], strict=True))
        for values, result in zip(clean + noisy, results, strict=True):
            values[step.name] = result

        behind = [self.segments[name] for name in step.inputs]
        steps = {name: each for segment in behind for name, each in segment.steps.items()}
        given = {name: each for segment in behind for name, each in segment.given.items()}
        self.segments[step.name] = Segment(steps | {step.name: replace(step, op=op)}, given)

    def trial(self, step: Step, seen: Seen) -> Trial:
        expected, segment = self.expected[step.name], self.segments[step.name]
        made = partial(Trial, step, len(self._plan.ids), seen, segment, expected)
        if not seen.printed and seen.values.shape[1] != step.width and step not in self._plan.head[1:]:
            return made([], Judged(np.nan, np.nan, np.inf, True, np.arange(0)), np.nan)
        error, each_token = nmse(step.op, seen.part_of(self.own[step.name]), seen.values), is_near(seen, segment)
        rounded, noisy = ([values[step.name] for values in runs] for runs in (self._rounded, self._quantized))
        strictly = judge(step, seen, expected, rounded, each_token=each_token) if rounded else None
        if strictly and strictly.excess < _CLOSE:
            return made(rounded, strictly, error)
        judged = judge(step, seen, expected, noisy, each_token=each_token)
        if strictly and not strictly.diverges and (judged.diverges or not judged.is_telling):
            judged = strictly
        is_loose = strictly and strictly.diverges and not judged.diverges
        return made(noisy, judged, error, made(rounded, strictly, error) if strictly and is_loose else None)

    def take_over(self, trial: Trial) -> None:
        name, seen = trial.step.name, trial.seen
        # A few values of a product speak for all. Those of a sum would fit whatever the other columns hold.
        if self._rounded and trial.noisy[0] is self._rounded[0][name] and isinstance(trial.step.op, Linear | Embed):
            for values, rounded in zip(self._quantized, trial.noisy, strict=True):
                values[name] = rounded
        self.expected[name] = self.as_seen[name] = seen.laid_over(self.expected[name], seen.values)
        self.segments[name] = Segment({}, {name: self.expected[name]})
        error = 0 if isinstance(trial.step.op, TopK) else self._other.precision.results
        for run, values in enumerate([*self._rounded, *self._quantized]):
            blur = seen.resolution * noise.unit_noise(seen.values, f"{run} printed {name}") if seen.resolution else 0
            values[name] = seen.laid_over(values[name], noise.rounded(seen.values, error, f"{run} seen {name}") + blur)

    def forget(self, step: Step) -> None:
        runs = self.own, self.expected, self.as_seen, *self._rounded, *self._quantized
        forget(self._plan, step, self.segments, *runs)
