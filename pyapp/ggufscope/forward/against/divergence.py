"""What is said of the first step that diverges."""

from dataclasses import dataclass

import numpy as np

from ggufscope.errors import Error
from ggufscope.forward.against.judge import nmse
from ggufscope.forward.against.other import Other
from ggufscope.forward.against.slips import fitting_slip
from ggufscope.forward.against.trial import Trial
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Plan, Step
from ggufscope.text import percent_text, some

F16_MOST = 65504
_OF_A_QUANT = 0.1  # an nmse that a quant may have
_UNLIKE = 0.25  # the nmse from which a token's values may as well be another's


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
    stored = {weight.stored.key: weight.stored.tensor.type for weight in step.op.weights}
    return Uses(step.name, str(step.op), list(step.inputs), list(stored), list(stored.values()))


def _message(trial: Trial, other: Other) -> str:
    judged, theirs = trial.judged, trial.seen.values
    if not trial.noisy:
        return f"It has {trial.step.width:,} values for each token, and {theirs.shape[1]:,} in {other.name}."
    if not np.isfinite(theirs).all() or not np.isfinite(trial.seen.total or 0):
        most = float(np.abs(trial.expected).max())
        overflow = f" The right values reach {most:,.0f}, which is past F16's {F16_MOST:,}." * (most > F16_MOST)
        return f"There is NaN or infinity in {other.name} here.{overflow}"
    if np.isnan(judged.nmse):
        return f"This model gives NaN or infinity here, and {other.name} does not."
    if isinstance(trial.step.op, TopK):
        return (
            f"From the same inputs, {other.name} chooses other experts for {percent_text(judged.nmse)} of the tokens."
        )
    off, explained = (
        percent_text(each**0.5) if each > 1e-10 else "under 0.001%" for each in (judged.nmse, judged.explained)
    )
    if not judged.bad_rows.size:
        right = trial.expected[-trial.seen.n_rows :].sum()
        return f"Its sum is {trial.seen.total:g} in {other.name}, and should be {right:g}."
    return f"From the same inputs, {other.name} is off by {off}. Rounding and the weights' types explain {explained}."


def _is_unlike(trial: Trial) -> bool:
    own, rows = trial.seen.part_of(trial.expected), trial.judged.bad_rows
    return any(nmse(trial.step.op, trial.seen.values[[row]], own[[row]]) > _UNLIKE for row in rows)


async def divergence_of(plan: Plan, other: Other, trial: Trial, *, is_first_seen: bool) -> Divergence:
    step, seen = trial.step, trial.seen
    slip = await fitting_slip(plan, other, trial) if trial.noisy else None
    if is_first_seen and other.may_be_of_another_prompt and not slip and _is_unlike(trial):
        raise Error(
            f"{other.name} seems to be of another prompt or model: its first array, {seen.name}, is unlike "
            f"{step.name}. If it holds its token ids as input_ids, the prompt can be told."
        )
    unseen = [name for name in plan.steps if name in trial.segment.steps and name != step.name]
    message = _message(trial, other) + (f" It does not show {some(unseen)}, which may hold the fault." * bool(unseen))
    if not (slip or other.knows_types) and trial.judged.nmse < _OF_A_QUANT:
        message += " If it was made with a quant of this model, trace that quant."
    twin = other.twin(step)
    return Divergence(
        message,
        slip and f"{other.name} {slip}.",
        trial.first_token,
        uses_of(step),
        uses_of(twin) if twin else None,
        unseen,
    )
