"""A pass that is being watched: what is known of each step so far, and of the other side."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from itertools import takewhile

import numpy as np

from ggufscope import jobs
from ggufscope.forward import run
from ggufscope.forward.against.comparison import Comparison, Outcome
from ggufscope.forward.against.divergence import F16_MOST, Divergence, divergence_of, require_same_prompt
from ggufscope.forward.against.judge import Judged
from ggufscope.forward.against.noise import squares
from ggufscope.forward.against.other import Other
from ggufscope.forward.against.trial import Trial
from ggufscope.forward.logits import Agreement, is_same_vocabulary
from ggufscope.forward.plan import LOGITS, Plan, Step
from ggufscope.quants.block import Array

# Hears of each step with its values, and the other side's if it has them all.
Watcher = Callable[[Step, Array, Array | None], None]


@dataclass
class Measured:
    rms: float
    max_abs: float
    nmse: float | None = None
    judged: Judged | None = None
    needs_types: bool = False
    has_other_form: bool = False  # on the other side, which makes up for that later

    @property
    def is_past_f16(self) -> bool:
        return F16_MOST < self.max_abs < np.inf


@dataclass
class Tracing:
    plan: Plan
    other: Other | None
    logit_rows: int  # the logits are worked out for so many of the last tokens
    steps: dict[str, Measured] = field(default_factory=dict)
    last_logits: Array | None = None
    agreement: Agreement = field(default_factory=Agreement)
    divergence: Divergence | None = None

    @property
    def download(self) -> int:
        """Bytes, at most."""
        return run.download(self.plan) + (self.other.download if self.other else 0)

    @property
    def first_non_finite(self) -> str | None:
        return next((name for name, each in self.steps.items() if not np.isfinite(each.max_abs)), None)

    @property
    def first_divergence(self) -> str | None:
        return next((name for name, each in self.steps.items() if each.judged and each.judged.diverges), None)

    async def _outcomes(self, comparison: Comparison | None) -> AsyncIterator[tuple[Step, Outcome]]:
        if comparison:
            for step in self.plan.steps.values():
                yield step, await comparison.advance(step)
        else:
            async for step, values in run.run(self.plan, self.logit_rows):
                yield step, Outcome(values, [], [])

    def _record(self, step: Step, outcome: Outcome) -> None:
        most, mean_square = np.maximum(outcome.own.max(), -outcome.own.min()), squares(outcome.own).mean() / step.width
        self.steps[step.name] = Measured(float(np.sqrt(mean_square)), abs(float(most)))
        for name in outcome.cleared:
            self.steps[name] = Measured(self.steps[name].rms, self.steps[name].max_abs, has_other_form=True)
        for trial in outcome.trials:  # of several arrays for one step, one that diverges counts
            if not ((measured := self.steps[trial.step.name]).judged and measured.judged.diverges):
                measured.nmse, measured.judged, measured.needs_types = trial.nmse, trial.judged, bool(trial.strictly)
                measured.has_other_form = False

    async def run(self, watcher: Watcher | None = None) -> None:
        comparison = Comparison(self.plan, self.other, self.logit_rows) if self.other else None
        async for step, outcome in self._outcomes(comparison):
            self._record(step, outcome)
            values, whole = outcome.own, (each.seen for each in outcome.trials if each.step is step)
            theirs = next((seen.values for seen in whole if not seen.printed), None)
            if step.name == LOGITS:
                self.last_logits = values[-1].copy()
                if theirs is not None and is_same_vocabulary(theirs.shape[1], step.width):
                    await self.agreement.add(values[-len(theirs) :], theirs)
            if watcher:
                watcher(step, values, theirs if theirs is not None and theirs.shape == values.shape else None)
            await jobs.progress(f"Tracing {step.name}", len(self.steps), len(self.plan.steps))
        if self.other and comparison and (found := await comparison.first_fault()):
            self._blame(self.other, *found, comparison.shown)

    def _blame(self, other: Other, trial: Trial, slip: str | None, shown: set[str]) -> None:
        """A slip may show that the array which diverged first is that of a later step."""
        for name in takewhile(lambda name: name != trial.step.name, self.steps):
            if (each := self.steps[name]).judged and each.judged.diverges:
                self.steps[name] = Measured(each.rms, each.max_abs)
        self.steps[trial.step.name].nmse, self.steps[trial.step.name].judged = trial.nmse, trial.judged
        is_first_seen = trial.step.name == next(name for name, each in self.steps.items() if each.judged)
        if is_first_seen and other.may_be_of_another_prompt and not slip:
            require_same_prompt(other, trial)
        self.divergence = divergence_of(self.plan, other, trial, slip, shown)
