"""One step of a trace: what it uses, and pictures of its values, of attention and of the chosen experts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ggufscope import jobs
from ggufscope.browser.engine import Engine
from ggufscope.browser.heatmap import MatrixInfo, register
from ggufscope.browser.trace import TraceCost, Traced, traced_of
from ggufscope.browser.trace_grid import figures_of, marks_of
from ggufscope.errors import Error
from ggufscope.forward.ops.attention import Attention
from ggufscope.forward.ops.routing import ExpertWeights, SparseMixer
from ggufscope.forward.plan import Op, Step
from ggufscope.quants.block import Array
from ggufscope.text import plural, printable, quoted, suggestion
from ggufscope.weights.matrix import InMemory, Matrix
from ggufscope.weights.region import split
from ggufscope.weights.views import Computed

_SCORES_AT_ONCE = 2**18


@dataclass(frozen=True)
class UsedTensor:
    name: str
    label: str


@dataclass(frozen=True)
class StepInfo:
    name: str
    does: str
    inputs: list[str]
    tensors: list[UsedTensor]
    figures: list[list[str]]  # each a label and a number; none if it has not run
    marks: list[str]
    previous: str | None
    next: str | None


@dataclass(frozen=True)
class TokenPictures:
    """Matrices of one shape, with a row for each token from `first_token` on."""

    matrices: list[MatrixInfo]
    first_token: int = 0
    remark: str = ""


@dataclass(frozen=True)
class ChosenExperts:
    place: int
    token: str
    experts: list[int]
    weights: list[float]


@dataclass(frozen=True)
class ExpertRows:
    total: int
    rows: list[ChosenExperts]


class _Shares(Matrix):
    """Queries by keys, as the mean of some heads. A long prompt's would not fit in memory at once."""

    def __init__(self, op: Attention, q: Array, k: Array, heads: range) -> None:
        super().__init__((len(q), len(q)))
        self._op, self._q, self._k, self._heads = op, q, k, heads

    async def values(self, rows: range, cols: range) -> Array:
        total = np.zeros((len(rows), self.cols), np.float32)
        for head in self._heads:
            for queries in split(rows, max(_SCORES_AT_ONCE // self.cols, 1)):
                with np.errstate(all="ignore"):
                    keys, shares = await self._op.shares(self._q, self._k, np.array([head]), queries)
                total[queries.start - rows.start : queries.stop - rows.start, keys] += shares[0]
                await jobs.progress("Working out attention")
        return total[:, cols.start : cols.stop] / np.float32(len(self._heads))


def _difference(own: Array, theirs: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(theirs - own)


def _step(traced: Traced, name: str) -> Step:
    if name not in (steps := traced.tracing.plan.steps):
        raise Error(f"There is no step {quoted(name)}.{suggestion(name, steps)}")
    return steps[name]


def _step_in(traced: Traced, layer: int, *kinds: type[Op]) -> Step:
    steps = traced.tracing.plan.steps.values()
    return next(step for step in steps if step.layer == layer and isinstance(step.op, kinds))


async def _values(traced: Traced, names: Sequence[str], allowed: int) -> list[Array] | TraceCost | None:
    """None if the pass has not come so far."""
    if not all(name in traced.tracing.steps for name in names):
        return None
    found = traced.latest
    if not all(name in found for name in names):
        if (download := traced.kept.download(names)) > allowed:
            return TraceCost(download)
        found = traced.latest = {name: values async for name, values in traced.kept.values(names)}
    return [found[name] for name in names]


async def _registered(engine: Engine, traced: Traced, *pictures: tuple[str, str, Matrix]) -> list[MatrixInfo]:
    """Each has a title and a detail. Those before them may still be on screen, and older ones are let go."""
    found = [
        await register(engine, traced.models[:1], ("trace", traced.number, title, detail), matrix, title, detail)
        for title, detail, matrix in pictures
    ]
    traced.pictures.append([each.key for each in found])
    traced.forget_pictures(engine, but=2)
    return [replace(each, unit="value") for each in found]


async def trace_step(engine: Engine, model: int, name: str) -> StepInfo:
    traced = traced_of(engine, model)
    step, order = _step(traced, name), [None, *traced.tracing.plan.steps, None]
    at, measured, tensors = order.index(name), traced.tracing.steps.get(name), traced.model.model.unpacked.tensors
    stored = {weight.stored.key: weight.stored for weight in step.op.weights if weight.stored.key in tensors}
    unjudged = measured and measured.judged and not measured.judged.is_telling and not traced.effect_of
    return StepInfo(
        name=name,
        does=printable(str(step.op)),
        inputs=[each for each in step.inputs if each in traced.tracing.plan.steps],
        tensors=[UsedTensor(key, printable(f"{key} ({each.tensor.type})")) for key, each in stored.items()],
        figures=list(map(list, figures_of(measured))) if measured else [],
        marks=[mark.label for mark in marks_of(traced).get(name, [])] + ["not judged"] * bool(unjudged),
        previous=order[at - 1],
        next=order[at + 1],
    )


def _why_alone(traced: Traced, name: str) -> str:
    if not (other := traced.tracing.other):
        return ""
    if name in traced.kept.paired:
        return f"The values of {other.name} were not kept. Only the latest trace keeps any, and more of a short prompt."
    return f"{other.name} has {'only some' if traced.tracing.steps[name].judged else 'none'} of these values."


async def step_pictures(engine: Engine, model: int, name: str, allowed: int) -> TokenPictures | TraceCost | None:
    traced = traced_of(engine, model)
    if not isinstance(found := await _values(traced, [_step(traced, name).name], allowed), list):
        return found
    own, other, theirs = InMemory(found[0]), traced.tracing.other, traced.kept.theirs.get(name)
    pictures: list[tuple[str, str, Matrix]] = [("This model", name, own)]
    if other and theirs is not None:
        difference = Computed(_difference, own, InMemory(theirs))
        pictures += [("The other side", f"{name} in {other.name}", InMemory(theirs))]
        pictures += [("Difference", f"{name}, the other side's less this model's", difference)]
    first = len(traced.labels) - own.rows
    said = [f"Only the last {plural(own.rows, 'token')} have logits."] * bool(first)
    said += [_why_alone(traced, name)] * (theirs is None)
    return TokenPictures(await _registered(engine, traced, *pictures), first, printable(" ".join(said).strip()))


async def attention_picture(
    engine: Engine, model: int, layer: int, head: int | None, allowed: int
) -> TokenPictures | TraceCost | None:
    """Without a `head`, the mean of all."""
    traced = traced_of(engine, model)
    step = _step_in(traced, layer, Attention)
    if not isinstance(found := await _values(traced, step.inputs[:2], allowed), list):
        return found
    op = step.op
    assert isinstance(op, Attention)
    heads = range(op.n_head) if head is None else range(head, head + 1)
    detail = f"layer {layer}, " + (f"the mean of {plural(op.n_head, 'head')}" if head is None else f"head {head}")
    matrices = await _registered(engine, traced, ("Attention", detail, _Shares(op, found[0], found[1], heads)))
    remark = "Each row shows how one token shares its attention among those up to it."
    return TokenPictures(matrices, 0, remark + " What it lacks of 1 goes to the sink." * bool(op.sinks))


async def _routing(traced: Traced, layer: int, allowed: int) -> list[Array] | TraceCost | None:
    """The chosen experts and their weights."""
    step = _step_in(traced, layer, ExpertWeights, SparseMixer)
    return await _values(traced, [step.inputs[1], step.name], allowed)


async def expert_picture(engine: Engine, model: int, layer: int, allowed: int) -> TokenPictures | TraceCost | None:
    traced = traced_of(engine, model)
    if not isinstance(found := await _routing(traced, layer, allowed), list):
        return found
    chosen, logits = found[0].astype(np.intp), _step_in(traced, layer, ExpertWeights, SparseMixer).inputs[0]
    weights = np.zeros((len(chosen), _step(traced, logits).width), np.float32)
    np.put_along_axis(weights, chosen, found[1], 1)
    counts = np.bincount(chosen.reshape(-1))
    remark = (
        f"The prompt uses {np.count_nonzero(counts):,} of {plural(weights.shape[1], 'expert')}. "
        f"The busiest is {counts.argmax()}, with {counts.max():,} of {plural(len(chosen), 'token')}."
    )
    picture = "Experts' weights", f"layer {layer}, token × expert", InMemory(weights)
    return TokenPictures(await _registered(engine, traced, picture), 0, remark)


async def expert_rows(engine: Engine, model: int, layer: int, start: int, stop: int) -> ExpertRows:
    """For a layer whose picture is shown."""
    traced = traced_of(engine, model)
    if not isinstance(found := await _routing(traced, layer, 0), list):
        return ExpertRows(0, [])
    (chosen, weights), places = found, range(len(traced.labels))
    rows = [
        ChosenExperts(at, traced.labels[at], chosen[at].astype(int).tolist(), weights[at].tolist())
        for at in places[start:stop]
    ]
    return ExpertRows(len(places), rows)
