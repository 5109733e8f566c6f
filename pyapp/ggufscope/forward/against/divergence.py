"""What is said of the first step that diverges."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ggufscope.errors import Error
from ggufscope.forward.against.judge import nmse
from ggufscope.forward.against.other import Other
from ggufscope.forward.against.trial import Trial
from ggufscope.forward.ops.attention import Attention
from ggufscope.forward.ops.products import Embed, ExpertLinear, Linear
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Plan, Step
from ggufscope.text import percent_text, plural, some, spans_text

F16_MOST = 65504
_OF_A_QUANT, _OF_A_CACHE = 0.1, 0.02  # the nmse that each may have
_UNLIKE = 0.25  # the nmse from which a token's values may as well be another's
_OFF = 9  # times the explained nmse


@dataclass(frozen=True)
class Uses:
    """What a step does, and with what."""

    step: str
    does: str
    inputs: list[str]
    tensors: list[str]  # as the model's files name them
    types: list[str]  # of those


@dataclass(frozen=True)
class Divergence:
    message: str
    slip: str | None  # a sentence, if one of the usual mistakes gives the other side's values
    first_token: int | None  # the place of the first one that is off
    uses: Uses
    other_uses: Uses | None  # if the other side is a model
    unseen: list[str]  # the steps before it that the other side does not show. The fault may be in one of them


def uses_of(step: Step) -> Uses:
    stored = {
        f"{each.key} and {len(each.keys) - 1:,} more" if each.keys[1:] else each.key: each.tensor.type
        for each in (weight.stored for weight in step.op.weights)
    }
    return Uses(step.name, str(step.op), list(step.inputs), list(stored), list(stored.values()))


def _error_text(nmse: float) -> str:
    error = nmse**0.5
    return "under 0.001%" if error < 1e-5 else percent_text(error) if error < 10 else f"{error:,.0f} times its size"


def _what_differs(trial: Trial, name: str) -> str:
    judged, theirs = trial.judged, trial.seen.values
    if not trial.noisy:
        return f"It has {plural(trial.step.width, 'value')} for each token, and {theirs.shape[1]:,} in {name}."
    if not np.isfinite(theirs).all() or not np.isfinite(trial.seen.total or 0):
        most = float(np.abs(trial.expected).max())
        overflow = f" The right values reach {most:,.0f}, which is past F16's {F16_MOST:,}." * (most > F16_MOST)
        return f"There is NaN or infinity in {name} here.{overflow}"
    if np.isnan(judged.nmse):
        return f"This model gives NaN or infinity here, and {name} does not."
    if isinstance(trial.step.op, TopK):
        return f"From the same inputs, {name} chooses other experts for {percent_text(judged.nmse)} of the tokens."
    if not judged.bad_rows.size:
        right = trial.expected[-trial.seen.n_rows :].sum()
        return f"Its sum is {trial.seen.total:g} in {name}, and should be {right:g}."
    off, explained = _error_text(judged.nmse), _error_text(judged.explained)
    return f"From the same inputs, {name} is off by {off}. Rounding and the weights' types explain {explained}."


def _experts(trial: Trial) -> Iterator[str]:
    chosen = trial.segment.given.get(trial.step.inputs[-1])
    if (
        isinstance(trial.step.op, ExpertLinear)
        and chosen is not None
        and trial.seen.values.shape == trial.expected.shape
    ):
        theirs, own = (each.reshape(*chosen.shape, -1) for each in (trial.seen.values, trial.expected))
        is_off = np.square(theirs - own).sum(-1) > _OFF * trial.judged.explained * np.square(own).sum(-1)
        off = sorted({int(expert) for expert in chosen[is_off]})
        if 0 < len(off) < len(set(chosen.flat)):
            yield f"Of the experts that were chosen, that is only in {spans_text(off)}."


def _hints(trial: Trial, other: Other) -> Iterator[str]:
    """For a dump, where no slip fits."""
    ops = [step.op for step in trial.segment.steps.values()]
    if trial.judged.nmse < _OF_A_QUANT and not other.knows_types and any(isinstance(op, Linear | Embed) for op in ops):
        yield "If it was made with a quant of this model, trace that quant."
    if trial.judged.nmse < _OF_A_CACHE and any(isinstance(op, Attention) for op in ops):
        yield "A quantized cache of K and V loses about as much."


def require_same_prompt(other: Other, trial: Trial) -> None:
    """Of a first array that diverges, with no slip that fits."""
    own, rows = trial.seen.part_of(trial.expected), trial.judged.bad_rows
    if any(nmse(trial.step.op, trial.seen.values[[row]], own[[row]]) > _UNLIKE for row in rows):
        raise Error(
            f"{other.name} seems to be of another prompt or model: even its first array, {trial.seen.name}, is unlike "
            "this model's. If it holds its token ids as input_ids, the prompt can be told."
        )


def divergence_of(plan: Plan, other: Other, trial: Trial, slip: str | None, shown: Collection[str]) -> Divergence:
    """`shown` are the steps that the other side has an array for."""
    twin, unseen = (
        other.twin(trial.step),
        [name for name in plan.steps if name in trial.segment.steps and name not in shown],
    )
    with np.errstate(all="ignore"):
        said = [_what_differs(trial, other.name), *_experts(trial)]
    if unseen:
        said += [
            f"It has no {some(unseen)}." if twin else f"It does not show {some(unseen)}, which may hold the fault."
        ]
    if extra := other.steps_of_its_own(trial.step):
        said += [f"Before this step, only {other.name} has {some(extra)}."]
    said += () if slip or twin else _hints(trial, other)
    uses = uses_of(trial.step), uses_of(twin) if twin else None
    return Divergence(" ".join(said), slip and f"{other.name} {slip}.", trial.first_token, *uses, unseen)
