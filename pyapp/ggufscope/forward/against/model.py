"""Another model as the other side: its pass runs beside this one."""

from dataclasses import replace
from math import hypot, isclose

from ggufscope.forward.against.noise import Precision, type_error
from ggufscope.forward.against.other import Other, Seen
from ggufscope.forward.ops.pointwise import Activation, Norm
from ggufscope.forward.ops.rope import Rope
from ggufscope.forward.ops.states import DeltaRule
from ggufscope.forward.plan import Op, Plan, Step
from ggufscope.forward.run import Values, download, run
from ggufscope.forward.weights import Weight
from ggufscope.text import plural
from ggufscope.verification.origin import title_of
from ggufscope.verification.tolerance import is_lossy

_FLOAT32 = Precision(3e-6)
_GELUS = {"GELU (tanh)", "GELU (erf)"}


def _epsilon(plan: Plan) -> float:
    return next((step.op.epsilon for step in plan.head if isinstance(step.op, Norm)), 0)


def _with_built_ins(op: Op, other: Op, *, have_one_epsilon: bool) -> Op:
    """The settings in which llama.cpp is slightly unlike transformers, whatever a converter writes."""
    if isinstance(op, Norm) and isinstance(other, Norm) and (have_one_epsilon or 0 in (op.epsilon, other.epsilon)):
        return replace(op, epsilon=other.epsilon)
    if isinstance(op, DeltaRule) and isinstance(other, DeltaRule):
        return replace(op, epsilon=other.epsilon)
    if isinstance(op, Activation) and isinstance(other, Activation) and {op.kind, other.kind} == _GELUS:
        return replace(op, kind=other.kind)
    return replace(op, still=other.still) if isinstance(op, Rope) and isinstance(other, Rope) else op


class OtherModel(Other):
    def __init__(self, own: Plan, plan: Plan, logit_rows: int) -> None:
        self.name, self.precision, self.notes = title_of(plan.model), _FLOAT32, list(plan.notes)
        if len(set(depths := [len({step.layer for step in each.steps.values()} - {None}) for each in (own, plan)])) > 1:
            self.notes.append(f"This model has {plural(depths[0], 'layer')}, and {self.name} has {depths[1]:,}.")
        self.download = download(plan)
        self._own, self._plan, self._run = own, plan, run(plan, logit_rows)
        self._ahead: Values = {}
        self._formats = own.model.format, plan.model.format

    def twin(self, step: Step) -> Step | None:
        return self._plan.steps.get(step.name)

    def steps_of_its_own(self, step: Step) -> list[str]:
        found = {step.name}
        for each in reversed(list(self._plan.steps.values())):
            found.update(name for name in each.inputs if each.name in found and name not in self._own.steps)
        return [name for name in self._plan.steps if name in found and name != step.name]

    async def readings(self, step: Step) -> list[Seen]:
        while self.twin(step) and step.name not in self._ahead:
            twin, values = await anext(self._run)
            if twin.name in self._own.steps:
                self._ahead[twin.name] = values
        if (found := self._ahead.pop(step.name, None)) is None:
            return []
        return [Seen(step.name, found[:, : step.width] if step in self._own.head[1:] else found, len(found))]

    def _error(self, weights: list[Weight], own_format: str) -> float:
        """A checkpoint's floats are what its GGUF was made from, so they have no error."""
        is_source = own_format != "gguf" and "gguf" in self._formats
        return max((type_error(each) for each in weights if is_lossy(each.stored) or not is_source), default=0)

    def weight_error(self, step: Step) -> float:
        both = step.op.weights, twin.op.weights if (twin := self.twin(step)) else []
        own_types, other_types = ([each.stored.tensor.type for each in weights] for weights in both)
        if own_types == other_types and not any(is_lossy(each.stored) for each in both[0]):
            return 0
        return hypot(*map(self._error, both, self._formats))

    def fair_op(self, step: Step) -> Op:
        if len(set(self._formats)) == 1 or not (twin := self.twin(step)):
            return step.op
        op = _with_built_ins(
            step.op, twin.op, have_one_epsilon=isclose(_epsilon(self._own), _epsilon(self._plan), rel_tol=1e-6)
        )
        if op == step.op or (isinstance(op, Norm) and str(op) == str(step.op)):
            return step.op
        note = f"llama.cpp runs {step.role} slightly unlike transformers for any such model. That is no divergence."
        self.notes += [note] * (note not in self.notes)
        return op
