"""A pass that is being watched: what is known of each step so far, and of the other side."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

import numpy as np

from ggufscope import jobs
from ggufscope.forward import run
from ggufscope.forward.against.comparison import Comparison, Trial
from ggufscope.forward.against.divergence import Divergence, divergence_of
from ggufscope.forward.against.judge import Judged
from ggufscope.forward.against.noise import squares
from ggufscope.forward.against.other import Other
from ggufscope.forward.logits import Agreement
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

    async def _values(self) -> AsyncIterator[tuple[Step, Array, list[Trial]]]:
        if self.other:
            comparison = Comparison(self.plan, self.other, self.logit_rows)
            for step in self.plan.steps.values():
                yield step, *await comparison.advance(step)
        else:
            async for step, values in run.run(self.plan, self.logit_rows):
                yield step, values, []

    def _record(self, trial: Trial) -> None:
        """Of several arrays for one step, one that diverges counts."""
        measured = self.steps[trial.step.name]
        if not (measured.judged and measured.judged.diverges):
            measured.nmse, measured.judged, measured.needs_types = trial.nmse, trial.judged, trial.needs_types

    async def run(self, watcher: Watcher | None = None) -> None:
        first: Trial | None = None
        async for step, values, trials in self._values():
            most = np.maximum(values.max(), -values.min())
            self.steps[step.name] = Measured(float(np.sqrt(squares(values).sum() / values.size)), abs(float(most)))
            theirs = next((each.seen.values for each in trials if each.step is step and not each.seen.printed), None)
            for trial in trials:
                self._record(trial)
                if trial.judged.diverges and trial.step.name == self.first_divergence:
                    first = trial
            if step.name == LOGITS:
                self.last_logits = values[-1].copy()
                if theirs is not None and abs(theirs.shape[1] / step.width - 1) < 0.1:
                    await self.agreement.add(values[-len(theirs) :], theirs)
            if watcher:
                watcher(step, values, theirs if theirs is not None and theirs.shape == values.shape else None)
            await jobs.progress(f"Tracing {step.name}", len(self.steps), len(self.plan.steps))
        if first and self.other:
            is_first_seen = first.step.name == next(name for name, each in self.steps.items() if each.judged)
            self.divergence = await divergence_of(self.plan, self.other, first, is_first_seen=is_first_seen)
