"""A trace as a result, and as lines of text."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ggufscope.forward.against.divergence import F16_MOST, Divergence, Uses, uses_of
from ggufscope.forward.logits import likeliest
from ggufscope.forward.plan import LOGITS
from ggufscope.forward.tracing import Measured, Tracing
from ggufscope.reports.table import table
from ggufscope.text import kl_text, listed, plural, printable, share_text, some

_TOP = 10
_SHOWN_TOP = 5
_USUAL_ROWS = ("embd", "l_out", "result_norm", "result_output")


@dataclass(frozen=True)
class NextToken:
    id: int
    piece: str | None  # None if the model has no such token, or no tokenizer
    probability: float


@dataclass(frozen=True)
class TracedStep:
    name: str
    rms: float
    max_abs: float


@dataclass(frozen=True)
class ComparedStep(TracedStep):
    """Its own fields are None where the other side does not show the step."""

    nmse: float | None  # with all that has built up before it
    own_nmse: float | None  # from the other side's inputs
    explained_nmse: float | None  # how much of that rounding and the weights' types would give
    diverges: bool | None  # None also where they could explain anything


@dataclass(frozen=True)
class Trace:
    verdict: Literal["ok", "wrong", "unjudged"]
    headline: str
    ids: list[int]
    top: list[NextToken]  # empty if the logits are not numbers
    steps: Sequence[TracedStep]
    first_non_finite: str | None
    non_finite_uses: Uses | None
    past_f16: list[str]  # the steps with a value that F16 cannot hold
    notes: list[str]


@dataclass(frozen=True)
class ComparedTrace(Trace):
    steps: Sequence[ComparedStep]
    against: str
    first_divergence: str | None
    divergence: Divergence | None
    # Where the other side has logits; over the tokens that it has them for.
    kl_divergence: float | None = None
    kl_uncertainty: float | None = None
    same_top: float | None = None


def step_of(name: str, measured: Measured, *, is_compared: bool) -> TracedStep:
    if not is_compared:
        return TracedStep(name, measured.rms, measured.max_abs)
    if not (judged := measured.judged):
        return ComparedStep(name, measured.rms, measured.max_abs, None, None, None, None)
    local = float(judged.nmse), float(judged.explained), judged.diverges if judged.is_telling else None
    return ComparedStep(name, measured.rms, measured.max_abs, measured.nmse, *local)


def _notes(tracing: Tracing) -> Iterator[str]:
    yield from tracing.plan.notes + (tracing.other.notes if tracing.other else [])
    if tracing.logit_rows < len(tracing.plan.ids):
        yield f"To save memory, the logits are those of the last {plural(tracing.logit_rows, 'token')}."
    if formed := [name for name, each in tracing.steps.items() if each.has_other_form]:
        yield f"Not compared, since the other side has them in another form and makes up for it: {some(formed)}."
    if tracing.first_divergence or tracing.first_non_finite:
        return
    if tracing.other and len(tracing.plan.ids) == 1:
        yield "One token shows nothing of RoPE, or of how attention weighs tokens."
    if [name for name, each in tracing.steps.items() if each.judged] == [LOGITS]:
        yield "Logits alone show only a large fault. A sound run of the same file has a KL divergence below about 0.01."
    if vague := [name for name, each in tracing.steps.items() if each.judged and not each.judged.is_telling]:
        yield f"Not judged, since rounding and the weights' types could explain anything there: {some(vague)}."
    if loose := [name for name, each in tracing.steps.items() if each.needs_types]:
        yield (
            f"From {loose[0]} on, the sides differ by more than rounding, as a quant and its source do. "
            "If both ran the same file, look there."
        )


def _verdict(tracing: Tracing) -> tuple[Literal["ok", "wrong", "unjudged"], str]:
    said = [f"The first step that diverges is {name}." for name in [tracing.first_divergence] if name]
    said += [f"The first step with NaN or infinity is {name}." for name in [tracing.first_non_finite] if name]
    if said:
        return "wrong", " ".join(said)
    if not tracing.other:
        return "ok", f"All {len(tracing.steps):,} steps are finite."
    names = [name for name, each in tracing.steps.items() if each.judged and each.judged.is_telling]
    if not any(
        tracing.plan.steps[name].layer is not None or tracing.plan.steps[name] in tracing.plan.head for name in names
    ):
        return (
            "unjudged",
            f"No step{' after the embedding' * bool(names)} could be judged against {tracing.other.name}.",
        )
    judged = len(names)
    if judged == len(tracing.steps):
        return "ok", f"No divergence from {tracing.other.name} in any of the {judged:,} steps."
    share = f"{judged:,} of {len(tracing.steps):,} steps"
    return "ok", f"No divergence from {tracing.other.name} in the {share} that could be judged."


async def trace_of(
    tracing: Tracing, names: Sequence[str], pieces_of: Callable[[list[int]], Awaitable[dict[int, str]]]
) -> Trace:
    assert tracing.last_logits is not None
    best, broken = likeliest(tracing.last_logits, _TOP), tracing.first_non_finite
    pieces = await pieces_of([token for token, _ in best])
    trace = Trace(
        *_verdict(tracing),
        ids=tracing.plan.ids,
        top=[NextToken(token, pieces.get(token), probability) for token, probability in best],
        steps=[step_of(name, tracing.steps[name], is_compared=bool(tracing.other)) for name in names],
        first_non_finite=broken,
        non_finite_uses=uses_of(tracing.plan.steps[broken]) if broken else None,
        past_f16=[name for name, each in tracing.steps.items() if each.is_past_f16],
        notes=list(dict.fromkeys(_notes(tracing))),
    )
    if not tracing.other:
        return trace
    compared: dict[str, Any] = {"first_divergence": tracing.first_divergence, "divergence": tracing.divergence}
    if (each := tracing.agreement).tokens:
        compared |= {"kl_divergence": each.kl_divergence, "kl_uncertainty": each.uncertainty, "same_top": each.same_top}
    return ComparedTrace(**vars(trace), against=tracing.other.name, **compared)


def uses_text(uses: Uses) -> str:
    tensors = [f"{name} ({kind})" for name, kind in zip(uses.tensors, uses.types, strict=True)]
    return f"{uses.does}. It takes {listed(uses.inputs + tensors)}."


def explanation(trace: Trace) -> Iterator[str]:
    """What follows the headline."""
    if isinstance(trace, ComparedTrace) and (found := trace.divergence):
        yield found.message + (f" That starts at token {found.first_token:,}." if found.first_token else "")
        yield f"{found.uses.step} is {uses_text(found.uses)}"
        if found.other_uses and found.other_uses != found.uses:
            yield f"In {trace.against} it is {uses_text(found.other_uses)}"
        yield f"What fits: {found.slip}" if found.slip else "None of the usual slips fits."
    if uses := trace.non_finite_uses:
        yield f"{uses.step} is {uses_text(uses)} Its inputs are finite."
    if trace.past_f16:
        yield f"Past F16's {F16_MOST:,}, which overflows in half-precision engines: {some(trace.past_f16)}."
    if isinstance(trace, ComparedTrace) and trace.kl_divergence is not None and trace.same_top is not None:
        divergence = kl_text(trace.kl_divergence, trace.kl_uncertainty)
        yield f"KL divergence {divergence}; the same top token for {share_text(trace.same_top)}."
    yield from trace.notes


def _row(step: TracedStep, trace: Trace) -> list[str]:
    cells = [step.name, f"{step.rms:.4g}", f"{step.max_abs:.4g}"]
    marks = ["first non-finite"] * (step.name == trace.first_non_finite) + ["past F16"] * (step.name in trace.past_f16)
    if isinstance(step, ComparedStep):
        cells += ["" if each is None else f"{each:.1e}" for each in (step.nmse, step.own_nmse, step.explained_nmse)]
        marks += ["diverges"] * bool(step.diverges)
    return [*cells, ", ".join(marks)]


def trace_lines(trace: Trace, *, every_step: bool) -> Iterator[str]:
    """Unless steps were chosen, it lists each layer's output, and all of a layer where something goes wrong."""
    is_compared = isinstance(trace, ComparedTrace)
    firsts = (trace.first_non_finite, trace.first_divergence if isinstance(trace, ComparedTrace) else None)
    layers = {name.partition("-")[2] for name in firsts if name}
    parts = ((step, *step.name.partition("-")) for step in trace.steps)
    steps = [step for step, role, _, layer in parts if every_step or role in _USUAL_ROWS or layer in layers]
    headings = ["Step", "RMS", "Max abs", *(["NMSE", "Its own", "Explained"] if is_compared else []), ""]
    yield from table([headings, *(_row(step, trace) for step in steps)], right=range(1, len(headings) - 1))
    if len(steps) < len(trace.steps):
        yield f"  --steps '*' lists all {len(trace.steps):,}."
    if trace.top:
        yield from ("", f"After {plural(len(trace.ids), 'token')}, the likeliest are")
        top = trace.top[:_SHOWN_TOP]
        rows = [[share_text(each.probability), str(each.id), f'"{each.piece}"' if each.piece else ""] for each in top]
        yield from table(rows, right=[0, 1])
    yield from ("", printable(trace.headline), *(f"  {printable(line)}" for line in explanation(trace)))
