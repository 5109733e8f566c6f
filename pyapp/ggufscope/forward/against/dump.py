"""A dump as the other side."""

from collections.abc import Iterator
from dataclasses import replace
from math import hypot

import numpy as np

from ggufscope.forward.against.noise import ROUNDING, Precision, quant_error
from ggufscope.forward.against.other import Other, Seen
from ggufscope.forward.against.pairing import Paired, pair
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.dumps.llama_cpp import DECIMALS
from ggufscope.forward.ops.products import Embed
from ggufscope.forward.ops.rope import Rope
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Plan, Step
from ggufscope.quants.block import Array

_FLOAT32, _HALF = 1e-5, 1e-3
_SMALLEST_F16 = 2.0**-24
_PROBES = 3


def _rounding(values: Array) -> float:
    """A model that runs in half precision leaves such values, in whichever type they are saved."""
    with np.errstate(all="ignore"):
        values = values.astype(np.float32)[np.isfinite(values)]
        if not values.any():
            return 0
        if not (values.view(np.uint32) & 0xFFFF).any():
            return ROUNDING["BF16"]
        return ROUNDING["F16"] if (values.astype(np.float16) == values).all() else 0


def _is_computed(step: Step) -> bool:
    """An embedding's rows have the precision of its weights, which says nothing of the arithmetic."""
    return not isinstance(step.op, Embed | TopK) and step.role != "inp_scaled"


async def _precision(paired: list[Paired]) -> Precision:
    whole = [each.entry for each in paired if _is_computed(each.claim.step) and not each.entry.kept]
    rounding = max([_rounding(await each.read()) for each in whole[:: max(len(whole) // _PROBES, 1)]], default=0)
    return Precision(max(rounding, _FLOAT32), max(rounding, _HALF))


def _printed(paired: Paired, values: Array) -> Seen:
    entry, width = paired.entry, paired.claim.width
    places = np.ravel_multi_index(np.ix_(*entry.kept or ()), entry.shape).reshape(-1)
    rows, columns = np.unique(places // width), np.unique(places % width)
    return Seen(paired.name, values.reshape(len(rows), -1), paired.rows, (rows, columns), entry.total, 10.0**-DECIMALS)


def _layouts(paired: Paired, values: Array) -> Iterator[Array]:
    """By token, or by head and then by token."""
    rows, claim, values = paired.rows, paired.claim, values.squeeze()
    by_head = [values.swapaxes(0, 1)] if values.ndim == 3 and values.shape[1] == rows else []
    for each in [values] * (rows == 1 or values.ndim == 1 or len(values) == rows) + by_head:
        yield each.reshape(rows, -1)[:, slice(claim.step.width) if claim.columns is None else claim.columns]


def _orders(step: Step, values: Array) -> Iterator[Array]:
    """An engine that reads a checkpoint keeps each head in halves, and turns those. Attention is the same."""
    yield values
    if isinstance(op := step.op, Rope) and not op.neox:
        order = np.arange(step.width).reshape(-1, op.head_size)
        turned = order[:, op.start : op.start + op.n_rot]
        turned[:] = turned.reshape(len(order), 2, -1).swapaxes(1, 2).reshape(turned.shape)
        yield values[:, order.reshape(-1)]


class OtherDump(Other):
    def __init__(self, plan: Plan, dump: Dump, by_step: dict[str, list[Paired]], logit_rows: int) -> None:
        self.name, self.knows_types = dump.name, bool(dump.weight_errors)
        self.may_be_of_another_prompt = dump.ids is None
        self.shows_few_tokens = dump.is_log or all(each.rows == 1 for paired in by_step.values() for each in paired)
        self._plan, self._dump, self._by_step, self._logit_rows = plan, dump, by_step, logit_rows
        self._up: Array | None = None  # the latest ffn_up

    @classmethod
    async def of(cls, plan: Plan, dump: Dump, logit_rows: int) -> "OtherDump":
        by_step, notes = await pair(plan, dump)
        other = cls(plan, dump, by_step, logit_rows)
        other.notes = dump.notes + notes
        other.precision = await _precision([each for paired in by_step.values() for each in paired])
        return other

    def _whole(self, paired: Paired, values: Array) -> Iterator[Seen]:
        smallest = _SMALLEST_F16 if self.precision.results == ROUNDING["F16"] else 0
        for each in _layouts(paired, values):
            each = each[-self._logit_rows :] if paired.claim.step in self._plan.head[1:] else each
            if not paired.claim.lacks_up:
                yield from (
                    Seen(paired.name, own, len(own), resolution=smallest) for own in _orders(paired.claim.step, each)
                )
            elif self._up is not None and self._up.shape == each.shape:
                yield Seen(paired.name, each * self._up, len(each), resolution=smallest)

    async def readings(self, step: Step) -> list[Seen]:
        found = []
        for paired in self._by_step.get(step.name, ()):
            if paired.entry.kept and step in self._plan.head[1:] and paired.rows > self._logit_rows:
                continue
            values = (await paired.entry.read()).astype(np.float32)
            seen = [_printed(paired, values)] if paired.entry.kept else self._whole(paired, values)
            found += [replace(each, is_last_chance=paired.is_last_chance) for each in seen]
        if step.role == "ffn_up":
            self._up = found[0].values if found else None
        return found

    def weight_error(self, step: Step) -> float:
        """The dump may come from these weights, or from those that they were quantized from."""
        return hypot(quant_error(step.op), self._dump.weight_errors.get(step.name, 0))
