"""Trying the usual mistakes where the two sides part, to find one that gives the other side's values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from ggufscope import jobs
from ggufscope.forward.against.judge import Judged
from ggufscope.forward.against.other import Other
from ggufscope.forward.against.trial import ONE_LAYER, Trial
from ggufscope.forward.ops.attention import Attention
from ggufscope.forward.ops.products import Embed, Linear
from ggufscope.forward.ops.rope import Rope
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Op, Plan, Slips, Step
from ggufscope.forward.run import Values, evaluate, inputs_of
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array

_MOST_WORK = 2**38  # multiplications, for all the slips together
_ROWS_AT_ONCE = 1024
_GAIN = 4  # a slip must cut the nmse so many times
_ROWS_FOR_A_BIAS = 4


def _usual(other: Other, step: Step) -> Slips:
    """Without those that another model's own settings rule out."""
    twin = other.twin(step)
    for said, op in step.op.slips():
        if not twin or str(op) == str(twin.op) != str(step.op) or (op.weights and str(op) == str(step.op)):
            yield said, op


def _row_orders(plan: Plan, step: Step) -> Slips:
    """The converter interleaves the two halves of each head of Q and K, for some architectures."""
    turned = plan.steps.get(f"{step.role}_pos-{step.layer}")
    if not (isinstance(op := step.op, Linear) and turned and isinstance(turned.op, Rope)) or turned.op.head_size % 2:
        return
    half, rows = turned.op.head_size // 2, np.arange(step.width)
    for said, shape in (("interleaved, not in halves", (-1, 2, half)), ("in halves, not interleaved", (-1, half, 2))):
        order = rows.reshape(shape).swapaxes(1, 2).reshape(-1)
        other = Linear(op.weight.outputs(order), op.bias and op.bias.outputs(order))
        yield f"has each head's rows of Q or K {said}: one side lacks the converter's permutation", other


def _windows(trial: Trial, step: Step) -> Slips:
    """A window shows from the first token that it is too short for, or soon after."""
    if isinstance(op := step.op, Attention) and not op.window and (first := trial.first_token):
        for window in dict.fromkeys((first, first - 1, 1 << first.bit_length() - 1)):
            if window:
                yield f"has a sliding window of {window:,}", replace(op, window=window)


def _tied(plan: Plan, step: Step) -> Slips:
    first, op = next(iter(plan.steps.values())).op, step.op
    if not (plan.steps[step.name] in plan.head and isinstance(op, Linear) and isinstance(first, Embed)):
        return
    if op.weight.name != first.table.name and op.weight.matrix.shape == first.table.matrix.shape:
        yield f"takes {first.table.name} as its output matrix, as if they were tied", replace(op, weight=first.table)


def _as_the_twin(other: Other, step: Step) -> Slips:
    """With a model on the other side, its settings are known."""
    twin = other.twin(step)
    if not twin or type(twin.op) is not type(step.op) or (twin.width, twin.inputs) != (step.width, step.inputs):
        return
    op: Any = step.op
    own, others = ([weight.name for weight in each.weights] for each in (op, twin.op))
    theirs = {each.name: getattr(twin.op, each.name) for each in fields(op)}
    settings = {name: value for name, value in theirs.items() if not isinstance(value, Weight)}
    if str(twin.op) != str(op) and len(own) == len(others):
        yield f"has {twin.op}, in place of {op}", replace(op, **settings)
    if added := [name for name in others if name not in own]:
        replaced = [name for name in own if name not in others]
        yield f"has {' and '.join(added)}" + (f" in place of {replaced[0]}" if replaced else " as well"), twin.op


def _changes(plan: Plan, other: Other, trial: Trial, steps: list[Step]) -> dict[str, dict[str, Op]]:
    """By what it says. One slip is made at every step where it can be, as a program's mistake is."""
    found: defaultdict[str, dict[str, Op]] = defaultdict(dict)
    for slips in (
        partial(_usual, other),
        partial(_row_orders, plan),
        partial(_tied, plan),
        partial(_as_the_twin, other),
        partial(_windows, trial),
    ):
        for step in steps:
            for said, op in slips(step):
                found[said][step.name] = op
    return {said: ops for said, ops in found.items() if len(steps) <= ONE_LAYER or not said.count("blk.")}


async def _rerun(plan: Plan, trial: Trial, steps: list[Step], changes: list[dict[str, Op]]) -> list[Array]:
    runs: list[Values] = [dict(trial.segment.given) for _ in changes]
    last_use = {name: step for step in steps for name in step.inputs}
    for step in steps:
        inputs = (inputs_of(plan, plan.steps[step.name], values, len(trial.expected)) for values in runs)
        results = await evaluate(
            [(ops.get(step.name, step.op), each) for ops, each in zip(changes, inputs, strict=True)]
        )
        for values, result in zip(runs, results, strict=True):
            values[step.name] = result
            for name in {name for name in step.inputs if last_use[name] is step}:
                del values[name]
        await jobs.progress("Trying the usual slips")
    return [values[trial.step.name] for values in runs]


async def _of_steps(plan: Plan, other: Other, trial: Trial) -> list[tuple[str, Judged]] | None:
    """None if that would take too long."""
    steps = [trial.segment.steps[name] for name in plan.steps if name in trial.segment.steps]
    changes = list(_changes(plan, other, trial, steps).items())
    matrices = [step.op.weight.matrix for step in steps if isinstance(step.op, Linear)]
    work = len(plan.ids) * len(changes) * sum(each.slice_rows * each.cols for each in matrices)
    if len(steps) > 1 and work > _MOST_WORK:
        return None
    tried = []
    for at in range(0, len(changes), at_once := max(_ROWS_AT_ONCE // len(plan.ids), 1)):
        said, ops = zip(*changes[at : at + at_once], strict=True)
        for each, result in zip(said, await _rerun(plan, trial, steps, list(ops)), strict=True):
            if result.shape == trial.expected.shape:
                tried.append((each, trial.judge(result)))
    return tried


def _of_values(trial: Trial) -> Iterator[tuple[str, Judged]]:
    seen, own = trial.seen, trial.seen.part_of(trial.expected)
    if not seen.values.any():
        yield "has only zeros", trial.judge(np.zeros_like(trial.expected))
    factor = float((seen.values.astype(np.float64) * own).sum() / np.square(own, dtype=np.float64).sum())
    yield f"has these values times {factor:.4g}: a scale is missing on one side", trial.judge(trial.expected * factor)
    if len(own) >= _ROWS_FOR_A_BIAS:
        moved = replace(seen, values=seen.values - (seen.values - own).mean(0), total=None)
        yield "adds the same vector to each token: a bias is missing on one side", trial.judge(trial.expected, moved)
    if not seen.printed and len(own) > 1:  # columns are told apart by their means, and noise may swap near ones
        values = np.empty_like(seen.values)
        np.put_along_axis(values, np.argsort(own), np.sort(seen.values), 1)
        if _is_reordered(own, seen.values):
            yield "has the same values in another order", trial.judge(trial.expected, replace(seen, values=values))


def _is_reordered(own: Array, theirs: Array) -> bool:
    """Any two sets of like values look alike once sorted. Here each of their columns must be one of ours."""
    own, theirs = own[:256].astype(np.float64), theirs[:256, :: max(theirs.shape[1] // 64, 1)].astype(np.float64)
    distances = np.square(theirs).sum(0)[:, None] - 2 * theirs.T @ own + np.square(own).sum(0)
    return bool(distances.min(1).sum() < (0.1 if len(own) >= 16 else 1e-6) * np.square(theirs).sum())


def _best(trial: Trial, tried: list[tuple[str, Judged]]) -> str | None:
    """Of slips that fit equally well, the first is the most exact."""
    fits = [(said, each.nmse) for said, each in tried if not each.diverges and each.is_telling]
    fits = [(said, nmse) for said, nmse in fits if not nmse * _GAIN > trial.judged.nmse]
    least = min((nmse for _, nmse in fits), default=0)
    return next((said for said, nmse in fits if nmse <= 1.01 * least + 1e-13), None)


async def fitting_slip(plan: Plan, other: Other, trial: Trial) -> str | None:
    """A clause that follows "the other side"."""
    with np.errstate(all="ignore"):
        if (tried := await _of_steps(plan, other, trial)) is None:
            other.notes.append("The usual slips were not tried: that takes a shorter prompt, or a dump of more steps.")
        found = _best(trial, tried or [])
        return found or (None if isinstance(trial.step.op, TopK) else _best(trial, list(_of_values(trial))))


async def exact_slip(plan: Plan, other: Other, trial: Trial) -> str | None:
    """For a step that may well be sound. So none is fitted to the values, and no weight is downloaded again."""
    if isinstance(trial.step.op, Embed) or not plan.model.local:
        return None
    with np.errstate(all="ignore"):
        return _best(trial, await _of_steps(plan, other, trial) or [])
