"""Deciding which steps diverge.

A step that is off is only a suspect, and the runs go on both from what it should be and from what it is. Say that Q is
off. If the other side's attention follows from its Q, then Q is a fault and attention is sound. If it follows from
the right Q, the other side only has Q in another form, such as with the scale of attention: see forms.py.
"""

from dataclasses import dataclass, replace

import numpy as np

from ggufscope.forward.against.forms import Forms
from ggufscope.forward.against.other import Other
from ggufscope.forward.against.runs import Runs
from ggufscope.forward.against.slips import exact_slip, fitting_slip
from ggufscope.forward.against.trial import Trial
from ggufscope.forward.plan import LOGITS, Plan, Step
from ggufscope.quants.block import Array

_CLEARLY = 16  # times the nmse
_MOST_SUSPECTS = 12


@dataclass(frozen=True)
class Outcome:
    own: Array
    trials: list[Trial]  # those that have been decided, which may be of earlier steps
    cleared: list[str]  # steps that had seemed to diverge


def _distance(trial: Trial) -> tuple[bool, float]:
    return trial.judged.diverges, np.inf if np.isnan(trial.judged.nmse) else trial.judged.nmse


class Comparison:
    def __init__(self, plan: Plan, other: Other, logit_rows: int) -> None:
        self._other, self._runs, self._forms = other, Runs(plan, other, logit_rows), Forms(plan)
        self._plan = plan
        self._order = {name: at for at, name in enumerate(plan.steps)}
        self._undecided: dict[str, list[Trial]] = {}  # by the other side's name
        self._decided: set[str] = set()
        self._suspects: dict[str, Trial] = {}  # by the step at which each was decided
        self.shown: set[str] = set()  # the steps that the other side has an array for
        self._loose: Trial | None = None  # the first that fits only with the noise of the weights' types

    def _place(self, trial: Trial) -> int:
        return self._order[trial.step.name]

    async def first_fault(self) -> tuple[Trial, str | None] | None:
        """With its slip. A fault within a quant's noise shows if a slip explains all but rounding."""
        first, loose = min(self._suspects.values(), key=self._place, default=None), self._loose
        is_earlier = loose and not (first and self._place(first) < self._place(loose))
        if loose and is_earlier and (slip := await exact_slip(self._plan, self._other, loose)):
            return loose, slip
        for trial in (first, *first.rivals) if first and first.noisy else ():
            if slip := await fitting_slip(self._plan, self._other, trial):
                return trial, slip
        return (first, None) if first else None

    def _decide(self, trials: list[Trial]) -> Trial | None:
        """An array that may be one of several steps is the first that it fits, or else the one that it is nearest."""
        seen = trials[0].seen
        earlier = self._undecided.pop(seen.name, [])
        best, *rivals = sorted([*earlier, min(trials, key=_distance)], key=_distance)
        if best.judged.diverges and not seen.is_last_chance:
            self._undecided[seen.name] = [best, *rivals]
            return None
        self._decided.add(seen.name)
        if best.judged.diverges and best.step is not trials[0].step and best.first_token:
            best, rivals = min(trials, key=_distance), earlier  # its first token fits, which RoPE leaves as it is
        return replace(best, rivals=tuple(rivals)) if best.judged.diverges else best

    def _settle(self, trial: Trial, cleared: list[str]) -> Trial:
        """Holds the suspects behind it against it."""
        suspects = [name for name in self._suspects if name in trial.segment.steps]
        if not suspects or not trial.noisy:
            return trial
        as_seen = trial.judge(self._runs.as_seen[trial.step.name])
        if not trial.judged.diverges and as_seen.diverges and as_seen.nmse > _CLEARLY * trial.judged.nmse:
            forms = [name for name in suspects if self._forms.add(self._suspects[name])]
            cleared += [self._suspects.pop(name).step.name for name in forms]
        return min(trial, replace(trial, judged=as_seen), key=_distance)

    def _go_on(self, step: Step, trial: Trial, decided: Trial) -> None:
        """`trial` is of this step, and `decided` of the one that its array has been taken for."""
        if decided.judged.diverges:
            self._suspects[step.name] = decided
        if not (trial.noisy and trial.seen.is_last_chance):
            return
        is_stream = step.role == "l_out" or sum(name in trial.segment.steps for name in self._suspects) > _MOST_SUSPECTS
        if decided.judged.diverges and not is_stream:
            self._runs.as_seen[step.name] = trial.seen.laid_over(self._runs.as_seen[step.name], trial.seen.values)
        else:
            self._runs.take_over(trial)

    def _reinstate(self, trials: list[Trial], outcome: Outcome) -> None:
        self._suspects |= {trial.step.name: trial for trial in trials}
        outcome.trials.extend(trials)

    def _forget(self, step: Step) -> None:
        """Of the suspects that nothing can clear any more, only the first is of interest."""
        self._runs.forget(step)
        segments = self._runs.segments.values()
        settled = [name for name in self._suspects if not any(name in each.steps for each in segments)]
        for name in sorted(settled, key=self._order.__getitem__)[1:]:
            del self._suspects[name]

    async def advance(self, step: Step) -> Outcome:
        with np.errstate(all="ignore"):
            await self._runs.advance(step)
            outcome = Outcome(self._runs.own[step.name], [], [])
            readings = await self._other.readings(step)
            names = [name for name in dict.fromkeys(seen.name for seen in readings) if name not in self._decided]
            self.shown.update([step.name] * bool(readings))
            for name in names:
                trials = [self._runs.trial(step, seen) for seen in readings if seen.name == name]
                trials = [self._settle(trial, outcome.cleared) for trial in trials]
                if not (decided := self._decide(trials)):
                    continue
                if decided.judged.diverges and self._forms.is_known(decided.step):
                    outcome.cleared.append(decided.step.name)
                    continue
                self._go_on(step, min(trials, key=_distance), decided)
                outcome.trials.append(decided)
                self._loose = self._loose or decided.strictly
                if decided.judged.is_telling and not decided.judged.diverges:
                    self._reinstate(self._forms.fits(decided.step), outcome)
        if step.name == LOGITS:
            self._reinstate(self._forms.unfounded(), outcome)
        self._forget(step)
        return outcome
