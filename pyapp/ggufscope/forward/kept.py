"""The values of a pass that stay in memory, within a budget, and working out the others again from those."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace

from ggufscope import jobs
from ggufscope.forward import run
from ggufscope.forward.ops.routing import ExpertWeights, SparseMixer, TopK
from ggufscope.forward.plan import Op, Plan, Step
from ggufscope.forward.tracing import Tracing
from ggufscope.quants.block import Array

KEPT_BYTES = 256_000_000
LAYER_OUTPUT = "l_out"
_LEAST_BYTES = 48_000_000
_IN_USE, _IN_A_COMPARISON = 5, 16  # about so many arrays of the widest step's size are needed at once

# What stays longest. The other side's values come before the model's own, since they cannot be worked out again.
_OWN, _THEIRS, _LAYER_OUTPUT, _ROUTING, _FAULT = 0, 1, 2, 100, 101


@dataclass(frozen=True, eq=False)
class _Given(Op):
    values: Array

    async def __call__(self, *inputs: Array) -> Array:
        return self.values

    def __str__(self) -> str:
        return "values that were kept"


def _rank(step: Step) -> int:
    if isinstance(step.op, TopK | ExpertWeights | SparseMixer):
        return _ROUTING
    if step.role != LAYER_OUTPUT or step.layer is None:
        return _OWN
    # Every second layer before the others, every fourth before those: no step is then far from a kept one.
    return _LAYER_OUTPUT + ((step.layer + 1) & -(step.layer + 1)).bit_length()


def budget_for(tracing: Tracing, besides: int) -> int:
    """Less is kept where the pass itself needs much. `besides` is the bytes that the host holds anyway."""
    plan = tracing.plan
    widest = 4 * len(plan.ids) * max(step.width for step in plan.steps.values() if step not in plan.head)
    return max(KEPT_BYTES - besides - widest * (_IN_A_COMPARISON if tracing.other else _IN_USE), _LEAST_BYTES)


class Kept:
    def __init__(self, tracing: Tracing, budget: int) -> None:
        self._tracing, self._room = tracing, budget
        self.own: dict[str, Array] = {}
        self.theirs: dict[str, Array] = {}
        self.paired: set[str] = set()  # the steps that the other side had all values of, kept or not
        self._by_rank: dict[int, list[tuple[dict[str, Array], str]]] = {}

    def _offer(self, side: dict[str, Array], name: str, values: Array, rank: int) -> None:
        lower = [self._by_rank[each] for each in sorted(self._by_rank) if each < rank]
        spare = (kept[own].nbytes for entries in lower for kept, own in entries)
        if values.nbytes > self._room and values.nbytes > self._room + sum(spare):
            return
        for entries in lower:
            while entries and values.nbytes > self._room:
                kept, own = entries.pop()
                self._room += kept.pop(own).nbytes
        side[name] = values
        self._room -= values.nbytes
        self._by_rank.setdefault(rank, []).append((side, name))

    def watch(self, step: Step, values: Array, theirs: Array | None) -> None:
        is_fault = step.name in (self._tracing.first_divergence, self._tracing.first_non_finite)
        if theirs is not None:
            self.paired.add(step.name)
            self._offer(self.theirs, step.name, theirs, _FAULT if is_fault else _THEIRS)
        self._offer(self.own, step.name, values, _FAULT if is_fault else _rank(step))

    def free(self) -> None:
        """For good: a pass that is still running keeps nothing more."""
        for each in (self.own, self.theirs, self._by_rank):
            each.clear()
        self._room = 0

    def _plan_for(self, names: Collection[str]) -> Plan:
        """From the nearest kept steps to these."""
        plan, needed, steps = self._tracing.plan, set(names), []
        for step in (step for step in reversed(list(plan.steps.values())) if step.name in needed):
            if step.name in self.own:
                step = replace(step, op=_Given(self.own[step.name]), inputs=())
            needed.update(step.inputs)
            steps.append(step)
        return replace(plan, steps={step.name: step for step in reversed(steps)})

    def download(self, names: Collection[str]) -> int:
        return run.download(self._plan_for(names))

    async def values(self, names: Collection[str]) -> AsyncIterator[tuple[str, Array]]:
        """The model's own, in the order of execution."""
        plan, done = self._plan_for(names), 0
        async for step, values in run.run(plan, self._tracing.logit_rows):
            if step.name in names:
                yield step.name, values
            await jobs.progress(f"Working out {step.name} again", done := done + 1, len(plan.steps))
