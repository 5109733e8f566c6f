"""Steps that the other side has in another form: with a scale in another place, or its values in another order.

Its later values show that, as they follow from what the step should be and not from what it is. A program does the
same in each layer of a kind, so a step that is off in only some of them is a fault, if only of the dump.
"""

from collections import defaultdict

from ggufscope.forward.against.trial import Trial
from ggufscope.forward.ops.pointwise import Scale, Sum
from ggufscope.forward.plan import Plan, Step

_Place = tuple[str, frozenset[str]]  # a role, and all those of its layer


class Forms:
    def __init__(self, plan: Plan) -> None:
        self._roles: defaultdict[int | None, set[str]] = defaultdict(set)
        for step in plan.steps.values():
            self._roles[step.layer].add(step.role)
        scaling = (step for step in plan.steps.values() if isinstance(step.op, Scale | Sum) and step.layer is None)
        self._scaled = {name for step in scaling for name in step.inputs}
        self._other: dict[_Place, Trial] = {}  # the first of each
        self._same: set[_Place] = set()

    def _place(self, step: Step) -> _Place:
        return step.role, frozenset(self._roles[step.layer])

    def is_known(self, step: Step) -> bool:
        return self._place(step) in self._other

    def add(self, trial: Trial) -> bool:
        """Whether it can be one."""
        if (place := self._place(trial.step)) not in self._same:
            self._other.setdefault(place, trial)
        return place not in self._same

    def fits(self, step: Step) -> list[Trial]:
        """Gives what this shows to have been no other form."""
        self._same.add(place := self._place(step))
        return [self._other.pop(place)] if place in self._other else []

    def unfounded(self) -> list[Trial]:
        """Outside the layers nothing recurs. There it takes a scale that could be moved, or other forms within them."""
        trials = list(self._other.values())
        is_usual = any(trial.step.layer is not None for trial in trials)
        return [] if is_usual else [trial for trial in trials if trial.step.name not in self._scaled]
