"""Carrying out a plan. Several runs go through it side by side, and share each reading of a weight."""

from collections.abc import AsyncIterator, Sequence
from math import ceil
from typing import Any

import numpy as np

from ggufscope import jobs
from ggufscope.errors import Error
from ggufscope.forward.ggml_inputs import rounded_inputs
from ggufscope.forward.ops.products import Embed, ExpertLinear
from ggufscope.forward.plan import IDS, Op, Plan, Step
from ggufscope.quants.block import Array
from ggufscope.weights.views import PickedRows

Values = dict[str, Array]  # by step
Work = tuple[Op, list[Array]]


def start(plan: Plan) -> Values:
    return {IDS: np.array(plan.ids, np.int64)[:, None]}


async def _stacked(op: Op, distinct: list[list[Array]]) -> list[Array]:
    if len(distinct) == 1 or not op.stacks:
        return [await op(*inputs) for inputs in distinct]
    whole = await op(*map(np.concatenate, zip(*distinct, strict=True)))
    return [part.copy() for part in np.split(whole, np.cumsum([len(inputs[0]) for inputs in distinct[:-1]]))]


async def evaluate(work: Sequence[Work]) -> list[Array]:
    """An op is carried out once for all its inputs, and once for inputs that are the same arrays."""
    keys = [tuple(map(id, inputs)) for _, inputs in work]
    by_op: dict[int, tuple[Op, dict[tuple[int, ...], list[Array]]]] = {}
    for (op, inputs), key in zip(work, keys, strict=True):
        by_op.setdefault(id(op), (op, {}))[1][key] = inputs
    quiet = jobs.on_progress.set(None)  # a weight's own progress would make that of the pass jump
    try:
        with np.errstate(all="ignore"):
            done = {
                own: dict(zip(distinct, await _stacked(op, list(distinct.values())), strict=True))
                for own, (op, distinct) in by_op.items()
            }
    except MemoryError:
        raise Error("There is not enough memory for a prompt of this length. Shorten it.") from None
    finally:
        jobs.on_progress.reset(quiet)
    return [done[id(op)][key].astype(np.float32, copy=False) for (op, _), key in zip(work, keys, strict=True)]


def inputs_of(plan: Plan, step: Step, values: Values, logit_rows: int) -> list[Array]:
    """The logits, which are by far the widest, are worked out for the last `logit_rows` tokens."""
    return [values[name][-logit_rows:] if step in plan.head[1:] else values[name] for name in step.inputs]


def forget(plan: Plan, step: Step, *runs: dict[str, Any]) -> None:
    """What no later step needs."""
    for name in (*step.inputs, step.name):
        for values in runs if plan.last_use[name] == step.name else ():
            values.pop(name, None)


async def run(plan: Plan, logit_rows: int, *, rounds_as_ggml: bool = False) -> AsyncIterator[tuple[Step, Array]]:
    values = start(plan)
    for step in plan.steps.values():
        inputs = inputs_of(plan, step, values, logit_rows)
        [values[step.name]] = await evaluate([(step.op, rounded_inputs(step.op, inputs) if rounds_as_ggml else inputs)])
        yield step, values[step.name]
        forget(plan, step, values)


def download(plan: Plan) -> int:
    """The bytes that a pass would fetch, at most: which experts it needs is not known beforehand."""
    total, ids = 0, start(plan)[IDS]
    for step in plan.steps.values():
        for weight in (each for each in step.op.weights if not each.matrix.local):
            matrix, share = weight.matrix, 1.0
            if isinstance(step.op, Embed):
                matrix = PickedRows(matrix, np.unique(step.op.rows(ids)))
            elif isinstance(step.op, ExpertLinear) and weight is step.op.weight:
                share = min(len(ids) * plan.steps[step.inputs[1]].width / matrix.shape[0], 1)
            total += ceil(share * matrix.cost(range(matrix.rows), range(matrix.cols)))
    return total
