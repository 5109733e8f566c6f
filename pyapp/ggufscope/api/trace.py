"""One pass over a prompt, step by step, alone or against another model or a dump."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from ggufscope import limits
from ggufscope.api.host import Hosted
from ggufscope.api.tokens import tokenize
from ggufscope.errors import Error
from ggufscope.forward.against.dump import OtherDump
from ggufscope.forward.against.model import OtherModel
from ggufscope.forward.against.other import Other
from ggufscope.forward.dumps.dump import Dump
from ggufscope.forward.loading import settings_of
from ggufscope.forward.plan import LOGITS, Step
from ggufscope.forward.planning import plan_of
from ggufscope.forward.tracing import Tracing, Watcher
from ggufscope.model import Model
from ggufscope.quants.block import Array
from ggufscope.reports.trace import Trace, trace_of
from ggufscope.text import from_utf8, quoted, suggestion
from ggufscope.weights.selection import matches

LOGIT_VALUES = 2**26  # a long prompt gets logits for as many of its last tokens as fit
Prompt = str | Sequence[int] | None


@dataclass(frozen=True)
class TraceOptions:
    n_ctx: int | None = None
    add_ons: Sequence[Model] = ()  # LoRAs and control vectors, for the model and not for the other side
    logit_values: int | None = LOGIT_VALUES  # None for all


async def _ids_of(model: Hosted, prompt: Prompt, against: Hosted | Dump | None = None) -> list[int]:
    """Without a prompt, a dump's own is taken."""
    settings_of(model.model)
    if isinstance(against, Dump) and not (prompt or against.ids):
        raise Error(f"{against.name} holds no token ids. Give its prompt too.")
    if isinstance(prompt, str):
        return (await tokenize(model, prompt, add_special=True, parse_special=True)).ids if prompt else []
    if prompt is None and not (isinstance(against, Dump) and (prompt := against.ids)):
        raise Error("Give a prompt, as text or as token ids.")
    return list(prompt or ())


async def _other_tokens(other: Hosted, name: str, text: str, ids: list[int]) -> list[str]:
    try:
        theirs = await _ids_of(other, text)
    except Error:  # it has no tokenizer
        return []
    at = next((at for at, (a, b) in enumerate(zip_longest(theirs, ids)) if a != b), None)
    if at is None:
        return []
    return [
        f"{name} tokenizes the text otherwise: from token {at:,} on it has {theirs[at : at + 3]}, and this model "
        f"{ids[at : at + 3]}. Both ran on this model's ids. diff says how the tokenizers differ."
    ]


async def prepare(model: Hosted, prompt: Prompt, against: Hosted | Dump | None, options: TraceOptions) -> Tracing:
    """It reads no weight. Whatever cannot be traced or compared is refused here."""
    ids = await _ids_of(model, prompt, against)
    # transformers picks LongRoPE's factors by the prompt's length, and llama.cpp by its context size.
    is_of_transformers = (
        isinstance(against, Dump) and any("." in name for name in against.entries) and not against.is_log
    )
    formats = {each.model.format for each in (model, against) if isinstance(each, Hosted)}
    n_ctx = options.n_ctx or (len(ids) if is_of_transformers or len(formats) > 1 else None)
    if n_ctx and n_ctx < len(ids):
        raise Error(f"The prompt has {len(ids):,} tokens, which is more than the context of {n_ctx:,}.")
    plan = await plan_of(model.model, await model.layout(), ids, n_ctx=n_ctx, add_ons=options.add_ons)
    most = options.logit_values and options.logit_values // (2 if against else 1)
    rows = min(len(ids), max(most // plan.n_vocab, 1) if most else len(ids))
    other: Other | None = None
    if isinstance(against, Hosted):
        other = OtherModel(plan, await plan_of(against.model, await against.layout(), ids, n_ctx=n_ctx), rows)
        other.notes += await _other_tokens(against, other.name, prompt, ids) if isinstance(prompt, str) else []
    elif against:
        other = await OtherDump.of(plan, against, rows)
    return Tracing(plan, other, rows)


def chosen_steps(tracing: Tracing, pattern: str | None) -> list[str]:
    steps = tracing.plan.steps
    if not (found := [name for name in steps if matches(name, pattern)]):
        raise Error(f"No step matches {quoted(pattern or '')}.{suggestion(pattern or '', steps)}")
    return found


def saving(tracing: Tracing, steps: Sequence[str], save: Callable[[Step, Array], None]) -> Watcher:
    """Passes on these steps and the logits, if they are within the limit."""
    saved = {*steps, LOGITS}
    width = sum(tracing.plan.steps[name].width for name in saved)
    limits.SAVED_STEPS.check(4 * width * len(tracing.plan.ids), "The trace")
    return lambda step, values, _: save(step, values) if step.name in saved else None


async def pieces_of(model: Hosted, ids: Sequence[int]) -> dict[int, str]:
    """A model that is traced by ids needs no tokenizer, and its embedding may have more rows than it has tokens."""
    try:
        vocabulary = (await model.tokenizer()).vocabulary
    except Error:
        return {}
    return {token: from_utf8(vocabulary.piece(token)) for token in set(ids) if token < len(vocabulary)}


async def result(model: Hosted, tracing: Tracing, steps: Sequence[str] | None = None) -> Trace:
    """Of a pass that has run to its end."""
    return await trace_of(tracing, steps or list(tracing.steps), lambda ids: pieces_of(model, ids))
