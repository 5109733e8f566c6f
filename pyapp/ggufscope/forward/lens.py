"""The logit lens: what the model would predict if it ended after an earlier layer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ggufscope import jobs
from ggufscope.forward import run
from ggufscope.forward.ops.products import Linear
from ggufscope.forward.plan import Op, Plan
from ggufscope.quants.block import Array
from ggufscope.weights.region import power_of_two_within, split

_LOGITS_AT_ONCE = 2**19


def _parts(plan: Plan) -> tuple[list[Op], Linear, list[Op]]:
    """The head before, at and after the output matrix."""
    ops = [step.op for step in plan.head]
    *_, (at, output) = ((at, op) for at, op in enumerate(ops) if isinstance(op, Linear))
    return ops[:at], output, ops[at + 1 :]


async def _through(ops: Sequence[Op], x: Array) -> Array:
    for op in ops:
        [x] = await run.evaluate([(op, [x])])
    return x


def download(plan: Plan) -> int:
    return run.download(replace(plan, steps={step.name: step for step in plan.head}))


async def best_guesses(plan: Plan, outputs: Array) -> tuple[Array, Array]:
    """For each row of layers' outputs: the likeliest id and its probability, which is NaN if a logit is.

    The output matrix is read once, in bands, with a running maximum and sum of the softmax.
    """
    before, output, after = _parts(plan)
    x, matrix = await _through(before, outputs), output.weight.matrix
    best, most, total = np.zeros(len(x), np.int64), np.full(len(x), -np.inf, np.float32), np.zeros(len(x))
    for band in split(range(matrix.rows), power_of_two_within(max(_LOGITS_AT_ONCE // len(x), 1))):
        rows = np.arange(band.start, band.stop)
        part = Linear(output.weight.outputs(rows), output.bias and output.bias.outputs(rows))
        logits = await _through([part, *after], x)
        with np.errstate(all="ignore"):
            now = np.maximum(most, logits.max(1))
            best = np.where(now > most, band.start + logits.argmax(1), best)
            total = total * np.exp(most - now) + np.exp(logits - now[:, None]).sum(1)
        most = now
        await jobs.progress("Reading the output matrix", band.stop, matrix.rows)
    return best, 1 / total
