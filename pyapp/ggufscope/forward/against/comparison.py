"""One pass in several runs, side by side.

`own` is the model's. `expected` takes the other side's values wherever they can be seen, so that each step is worked
out from the other side's inputs. The noisy runs do the same with noise: `rounded` with that of arithmetic, and
`quantized` with that of the weights' types as well.
"""

from dataclasses import dataclass, replace

import numpy as np

from ggufscope.forward.against import noise
from ggufscope.forward.against.judge import Judged, judge, nmse
from ggufscope.forward.against.other import Other, Seen
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Op, Plan, Step
from ggufscope.forward.run import Values, evaluate, forget, inputs_of, start
from ggufscope.quants.block import Array

_FEW_TOKENS, _RUNS_FOR_FEW = 8, 3  # few values need more runs to tell how large their noise is
_NEAR = 48  # steps; about a layer
_CLOSE = 0.25  # of the limit: the two sides have the same weights


@dataclass(frozen=True)
class Segment:
    """The steps behind a value, back to where the other side was last seen."""

    steps: dict[str, Step]
    given: Values


@dataclass(frozen=True)
class Trial:
    """One reading of the other side, held against one step."""

    step: Step
    seen: Seen
    segment: Segment
    expected: Array
    noisy: list[Array]
    judged: Judged
    nmse: float  # of the model's own values
    needs_types: bool = False  # rounding alone does not explain it

    @property
    def has_other_width(self) -> bool:
        return not self.noisy

    def judge(self, expected: Array, seen: Seen | None = None) -> Judged:
        """Other values in place of the expected ones, with the same noise."""
        noisy = [each - self.expected + expected for each in self.noisy]
        return judge(self.step.op, seen or self.seen, expected, noisy, each_token=_is_near(self.seen, self.segment))


def _is_near(seen: Seen, segment: Segment) -> bool:
    return not seen.printed and len(segment.steps) <= _NEAR


class Comparison:
    def __init__(self, plan: Plan, other: Other, logit_rows: int) -> None:
        self._plan, self._other, self._logit_rows = plan, other, logit_rows
        runs = _RUNS_FOR_FEW if other.is_log or len(plan.ids) < _FEW_TOKENS else 1
        is_quantized = any(other.weight_error(step) for step in plan.steps.values())
        self._own = start(plan)
        self._expected = dict(self._own)
        # Where the types are known, nothing is gained by a run without their noise.
        self._rounded = [dict(self._own) for _ in range(runs * (is_quantized and bool(other.precision.short_cuts)))]
        self._quantized = [dict(self._own) for _ in range(runs)]
        self._segments = {name: Segment({}, {name: values}) for name, values in self._own.items()}
        self._undecided: dict[str, Trial] = {}  # by the other side's name: the nearest so far
        self._decided: set[str] = set()

    async def _evaluate(self, step: Step, op: Op) -> None:
        other, runs = self._other, [*self._rounded, *self._quantized]
        errors = [0.0] * len(self._rounded) + [other.weight_error(step)] * len(self._quantized)
        noises = [noise.Noise(step, other.precision, error, str(run)) for run, error in enumerate(errors)]
        own, clean, *noisy = (
            inputs_of(self._plan, step, each, self._logit_rows) for each in (self._own, self._expected, *runs)
        )
        noisy = [each.before(inputs) for each, inputs in zip(noises, noisy, strict=True)]
        if isinstance(op, TopK):
            [chosen] = await evaluate([(op, clean)])
            noisy = [[noise.against_the_winners(inputs[0], clean[0], chosen)] for inputs in noisy]
        results = await evaluate([(step.op, own), (op, clean), *((op, inputs) for inputs in noisy)])
        self._own[step.name], self._expected[step.name] = results[:2]
        for values, each, result in zip(runs, noises, results[2:], strict=True):
            values[step.name] = each.after(result)

    def _trial(self, step: Step, seen: Seen) -> Trial:
        expected, segment = self._expected[step.name], self._segments[step.name]
        if not seen.printed and seen.values.shape[1] != step.width and step not in self._plan.head[1:]:
            return Trial(step, seen, segment, expected, [], Judged(np.nan, np.nan, np.inf, True, np.arange(0)), np.nan)
        error, is_near = nmse(step.op, seen.part_of(self._own[step.name]), seen.values), _is_near(seen, segment)
        rounded, noisy = ([values[step.name] for values in runs] for runs in (self._rounded, self._quantized))
        strictly = judge(step.op, seen, expected, rounded, each_token=is_near) if rounded else None
        if strictly and strictly.excess < _CLOSE:
            return Trial(step, seen, segment, expected, rounded, strictly, error)
        judged = judge(step.op, seen, expected, noisy, each_token=is_near)
        if strictly and not strictly.diverges and judged.diverges:
            judged = strictly
        return Trial(step, seen, segment, expected, noisy, judged, error, bool(strictly and strictly.diverges))

    def _adopt(self, trial: Trial) -> None:
        """From here on, the runs go on with the other side's values."""
        name, seen, runs = trial.step.name, trial.seen, [*self._rounded, *self._quantized]
        if self._rounded and trial.noisy[0] is self._rounded[0][name]:
            for values, rounded in zip(self._quantized, trial.noisy, strict=True):
                values[name] = rounded
        self._expected[name] = seen.laid_over(self._expected[name], seen.values)
        for run, values in enumerate(runs):
            error = 0 if isinstance(trial.step.op, TopK) else self._other.precision.results
            blur = seen.resolution * noise.unit_noise(seen.values, f"{run} printed {name}") if seen.resolution else 0
            values[name] = seen.laid_over(values[name], noise.rounded(seen.values, error, f"{run} seen {name}") + blur)

    def _decide(self, trials: list[Trial]) -> list[Trial]:
        """An array that may be one of several steps is the first that it fits, or else the one that it is nearest."""
        decided = []
        for name in dict.fromkeys(trial.seen.name for trial in trials):
            own = [trial for trial in trials if trial.seen.name == name]
            best = min([*own, *filter(None, [self._undecided.pop(name, None)])], key=_distance)
            if best.judged.diverges and not own[0].seen.is_last_chance:
                self._undecided[name] = best
            else:
                self._decided.add(name)
                decided.append(best)
        return decided

    async def advance(self, step: Step) -> tuple[Array, list[Trial]]:
        """The model's own values, and what has been decided. That may be of earlier steps."""
        with np.errstate(all="ignore"):
            await self._evaluate(step, op := self._other.fair_op(step))
            behind = [self._segments[name] for name in step.inputs]
            steps = {name: each for segment in behind for name, each in segment.steps.items()}
            given = {name: each for segment in behind for name, each in segment.given.items()}
            self._segments[step.name] = Segment(
                steps | {step.name: step if op is step.op else replace(step, op=op)}, given
            )
            readings = await self._other.readings(step)
            decided = self._decide([self._trial(step, seen) for seen in readings if seen.name not in self._decided])
            for trial in (each for each in decided if each.step is step and not each.has_other_width):
                if trial.seen.is_last_chance:
                    self._adopt(trial)
                    self._segments[step.name] = Segment({}, {step.name: self._expected[step.name]})
        own = self._own[step.name]
        forget(self._plan, step, self._own, self._expected, self._segments, *self._rounded, *self._quantized)
        return own, decided


def _distance(trial: Trial) -> tuple[bool, float]:
    return trial.judged.diverges, np.inf if np.isnan(trial.judged.nmse) else trial.judged.nmse
