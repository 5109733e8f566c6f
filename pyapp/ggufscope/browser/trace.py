"""Starting a trace for the Trace view, and what it has found so far."""

import gc
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, TypedDict

from ggufscope import jobs, limits
from ggufscope.api import trace
from ggufscope.api.host import Hosted
from ggufscope.browser.engine import Engine
from ggufscope.browser.host import PickedFile
from ggufscope.browser.hosting import hosted
from ggufscope.browser.trace_dumps import dump_of
from ggufscope.errors import Error
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.dumps.opening import model_or_dump
from ggufscope.forward.kept import KEPT_BYTES, LAYER_OUTPUT, Kept, budget_for
from ggufscope.forward.ops.attention import Attention
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.tracing import Tracing
from ggufscope.quants.block import Array
from ggufscope.reports.trace import ComparedTrace, Trace, explanation
from ggufscope.sources import cache
from ggufscope.text import printable, shorten, to_bytes
from ggufscope.tokenizer.search import parse_ids
from ggufscope.tokenizer.spelling import visible

_LOGIT_VALUES = 2**23
_LONGEST_LABEL = 40
_MEMORY_PER_HEADER_BYTE = 5
_numbers = count()


class TraceRequest(TypedDict):
    prompt: str
    is_ids: bool
    other: int | None  # an open model; or the model itself, which then goes without the add-ons
    other_name: str
    dump: list[PickedFile]
    add_ons: list[int]


@dataclass(frozen=True)
class TraceCost:
    """In place of a result that would fetch more than was allowed."""

    download: int


@dataclass(frozen=True)
class TokenGuess:
    id: int
    label: str
    probability: float


@dataclass
class Traced:
    model: Hosted
    models: tuple[int, ...]  # all that it reads, the traced one first
    tracing: Tracing
    kept: Kept
    labels: list[str]  # of the prompt's tokens
    effect_of: str | None  # the add-ons, if it is held against the same model without them
    number: int = field(default_factory=lambda: next(_numbers))
    started: float = field(default_factory=time.monotonic)
    result: Trace | None = None
    latest: dict[str, Array] = field(default_factory=dict)  # the steps that were last asked for
    pictures: list[list[str]] = field(default_factory=list)  # keys of registered matrices, by the call that made them
    guesses: dict[tuple[int, int, int], list[TokenGuess]] = field(default_factory=dict)  # by tokens and count of layers

    def forget_pictures(self, engine: Engine, but: int = 0) -> None:
        while len(self.pictures) > but:
            for key in set(self.pictures.pop(0)).difference(*self.pictures):
                engine.matrices.pop(key, None)

    def free(self, engine: Engine) -> None:
        """The figures stay, and any step can be worked out again."""
        self.kept.free()
        self.latest = {}
        self.forget_pictures(engine)


@dataclass(frozen=True)
class TraceOutlook:
    refusal: str | None
    download: int  # for one token


@dataclass(frozen=True)
class LayerWith:
    layer: int
    count: int  # of its heads, or of the experts that a token uses


@dataclass(frozen=True)
class StartedTrace:
    tokens: list[str]
    is_compared: bool
    shows_effect: bool
    attention: list[LayerWith]
    experts: list[LayerWith]


@dataclass(frozen=True)
class TraceState:
    verdict: Literal["ok", "wrong", "unjudged", "incomplete"]
    headline: str
    lines: list[str]
    top: list[TokenGuess]
    done: int  # steps
    total: int
    doing: str
    focus: str | None  # the step to show if none is chosen


def traced_of(engine: Engine, model: int) -> Traced:
    if model not in engine.traces:
        raise Error("A model of this trace has been closed.")
    return engine.traces[model]


async def labels_of(model: Hosted, ids: Sequence[int]) -> list[str]:
    """A token without a text goes by its id."""
    pieces = await trace.pieces_of(model, ids)
    texts = (visible(to_bytes(pieces.get(token, "")[: 2 * _LONGEST_LABEL])) for token in ids)
    return [shorten(text, _LONGEST_LABEL) or f"#{token}" for token, text in zip(ids, texts, strict=True)]


async def trace_outlook(engine: Engine, model: int) -> TraceOutlook:
    opened = hosted(engine, model)
    try:
        return TraceOutlook(None, (await trace.prepare(opened, [0], None, trace.TraceOptions())).download)
    except Error as error:
        return TraceOutlook(printable(str(error)), 0)


async def _against(engine: Engine, request: TraceRequest) -> Hosted | Dump | None:
    if (other := request["other"]) is None:
        return await dump_of(engine, request["dump"]) if request["dump"] else None
    found = await model_or_dump(engine.model(other))
    return found if isinstance(found, Dump) else hosted(engine, other)


def _held_besides(engine: Engine, download: int) -> int:
    """Roughly: the open models' tokenizers, and the downloads that the cache will keep."""
    headers = sum(part.header_bytes for model in engine.models.values() for part in model.parts)
    return _MEMORY_PER_HEADER_BYTE * headers + min(download, cache.CAPACITY)


async def start_trace(engine: Engine, model: int, request: TraceRequest, allowed: int) -> StartedTrace | TraceCost:
    """It reads no weight. `run_trace` then does."""
    opened, against = hosted(engine, model), await _against(engine, request)
    limits.TEXT_BYTES.check(len(request["prompt"]), "The prompt")
    prompt = parse_ids(request["prompt"]) if request["is_ids"] else request["prompt"]
    add_ons = [engine.model(each) for each in request["add_ons"]]
    options = trace.TraceOptions(add_ons=add_ons, logit_values=_LOGIT_VALUES)
    tracing = await trace.prepare(opened, prompt, against, options)
    if (download := tracing.download) > allowed:
        return TraceCost(download)
    if tracing.other and request["other"] is not None:
        tracing.other.name = request["other_name"]
    labels, steps = await labels_of(opened, tracing.plan.ids), tracing.plan.steps.values()
    models = (model, *request["add_ons"], *([] if request["other"] is None else [request["other"]]))
    effect_of = " with ".join(each.name for each in add_ons) if request["other"] == model else None
    for earlier in engine.traces.values():
        earlier.free(engine)
    kept = Kept(tracing, budget_for(tracing, _held_besides(engine, download)))
    engine.traces[model] = Traced(opened, models, tracing, kept, labels, effect_of)
    gc.collect()
    attention = [LayerWith(step.layer or 0, step.op.n_head) for step in steps if isinstance(step.op, Attention)]
    experts = [LayerWith(step.layer or 0, step.width) for step in steps if isinstance(step.op, TopK)]
    return StartedTrace(labels, bool(against), bool(effect_of), attention, experts)


async def run_trace(engine: Engine, model: int) -> None:
    """`trace_state` gives the results, also while this runs and after it has been cancelled."""
    traced = traced_of(engine, model)
    try:
        await traced.tracing.run(traced.kept.watch)
    except Error:
        if len(traced.tracing.steps) == len(traced.tracing.plan.steps):  # the other side is of another prompt
            engine.traces.pop(model, traced).free(engine)
        raise
    traced.result = await trace.result(traced.model, traced.tracing)


def first_change(tracing: Tracing) -> str | None:
    return next((name for name, each in tracing.steps.items() if each.nmse), None)


def _so_far(traced: Traced) -> Iterator[str]:
    if (name := traced.tracing.first_divergence) and not traced.effect_of:
        yield f"So far, the first step that diverges is {name}."
    if name := traced.tracing.first_non_finite:
        yield f"The first step with NaN or infinity is {name}."


def _as_effect(traced: Traced, result: ComparedTrace) -> Trace:
    """That an adapter changes the model is no fault."""
    name, broken = first_change(traced.tracing), result.first_non_finite
    said = [f"{traced.effect_of} " + (f"first changes {name}." if name else "changes no step."), *_so_far(traced)]
    verdict: Literal["wrong", "ok"] = "wrong" if broken else "ok"
    return replace(result, verdict=verdict, headline=" ".join(said), divergence=None, notes=traced.tracing.plan.notes)


def _not_kept(traced: Traced) -> Iterator[str]:
    if absent := len(traced.tracing.steps) - len(traced.kept.own):
        yield (
            f"The page keeps at most {KEPT_BYTES // 10**6} MB of values. "
            f"{absent:,} of these steps are not kept, and are worked out again when you open them."
        )


async def trace_state(engine: Engine, model: int) -> TraceState:
    traced = traced_of(engine, model)
    tracing, result = traced.tracing, traced.result
    first = first_change(tracing) if traced.effect_of else tracing.first_divergence
    focus, done, total = first or tracing.first_non_finite, len(tracing.steps), len(tracing.plan.steps)
    if not result:
        headline, left = f"Incomplete: {done:,} of {total:,} steps.", list(tracing.plan.steps)[done:]
        doing = left[0] + jobs.time_left(time.monotonic() - traced.started, done, total) if left else "Concluding"
        return TraceState("incomplete", headline, list(_so_far(traced)), [], done, total, doing, focus)
    if traced.effect_of and isinstance(result, ComparedTrace):
        result = _as_effect(traced, result)
    labels = await labels_of(traced.model, [each.id for each in result.top])
    outputs = [step.name for step in tracing.plan.steps.values() if step.role == LAYER_OUTPUT]
    return TraceState(
        result.verdict,
        printable(result.headline),
        [printable(line) for line in (*explanation(result), *_not_kept(traced))],
        [TokenGuess(each.id, label, each.probability) for each, label in zip(result.top, labels, strict=True)],
        done,
        total,
        "Concluding",
        focus or next(reversed(outputs), None),
    )
