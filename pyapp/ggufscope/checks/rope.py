"""Rules about RoPE settings that a model needs, and for which llama.cpp takes a default without a word."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.record import DEFAULT_ROPE_BASE
from ggufscope.checks.expected import usable_hparams
from ggufscope.checks.rule import AGAIN, Rules, Subject, warning
from ggufscope.model import Finding
from ggufscope.text import listed

rules = Rules[Subject]()

_LONG_ROPE = ("rope_factors_long.weight", "rope_factors_short.weight")
_FREQUENCIES = "rope_freqs.weight"
_MEND = f"{AGAIN} Or give the value from its config.json with --override-kv."


def _of_a_trained_model(subject: Subject) -> HParams | None:
    """A file without a vocabulary was made to time or size something, and its positions do not matter."""
    return usable_hparams(subject.model) if "tokenizer.ggml.tokens" in subject.model.metadata else None


def _is_of_the_family(hparams: HParams) -> bool:
    return hparams.record.rope.pre in (None, hparams.model.get("tokenizer.ggml.pre"))


def _factor(hparams: HParams) -> float:
    stated = hparams.get(k.ROPE_FACTOR) or hparams.get("rope.scale_linear")
    return stated if isinstance(stated, float) and hparams.get(k.ROPE_SCALING) != "none" else 1


def _is_stretched(hparams: HParams) -> bool:
    return _factor(hparams) > 1 or any(name in hparams.model.tensors for name in (_FREQUENCIES, *_LONG_ROPE))


@rules.rule("rope-default")
def states_how_it_rotates(subject: Subject) -> Iterator[Finding]:
    if not (hparams := _of_a_trained_model(subject)):
        return
    rope, base = hparams.record.rope, hparams.get(k.ROPE_BASE)
    # Whatever its family, no model reaches so far with the default base alone.
    is_long = rope.context and hparams.number(k.N_CTX_TRAIN) > rope.context and not _is_stretched(hparams)
    if base is None and rope.base != DEFAULT_ROPE_BASE and (_is_of_the_family(hparams) or is_long):
        yield warning(
            f"There is no {hparams.full(k.ROPE_BASE)}, so llama.cpp silently takes {DEFAULT_ROPE_BASE:,}. Such models "
            f"are trained with another base, often {rope.base:,.0f}, and lose their way as the text grows. {_MEND}"
        )
    if rope.base_swa and base == hparams.get(k.ROPE_BASE_SWA) == rope.base:
        key = hparams.full(k.ROPE_BASE_SWA)
        yield warning(
            f"{key} is {base:,.0f}, like the base of the layers that see everything. In this family the layers with a "
            f"sliding window are trained with {rope.base_swa:,.0f}, so llama.cpp turns them too slowly. {AGAIN}",
            key=key,
            fix=hparams.fix(k.ROPE_BASE_SWA, float(rope.base_swa)),
        )
    if rope.partial and not hparams.has(k.N_ROT):
        yield warning(
            f"There is no {hparams.full(k.N_ROT)}, so llama.cpp's RoPE silently rotates the whole of each head. Such "
            f"models rotate only a part, and then give garbage. {_MEND}"
        )


def _half_stated(hparams: HParams) -> Iterator[Finding]:
    scaling, key = hparams.get(k.ROPE_SCALING), hparams.full(k.ROPE_SCALING)
    lacking = [name for name in _LONG_ROPE if name not in hparams.model.tensors]
    if hparams.model.is_whole and (len(lacking) == 1 or (lacking and scaling == "longrope")):
        yield warning(
            f"The model uses LongRoPE but lacks {listed(lacking)}, so llama.cpp leaves those factors out, and the "
            f"positions are wrong. {AGAIN}"
        )
    elif scaling in ("yarn", "linear") and not (hparams.has(k.ROPE_FACTOR) or hparams.has("rope.scale_linear")):
        yield warning(
            f"{key} is {scaling}, but there is no {hparams.full(k.ROPE_FACTOR)}, so llama.cpp silently does not scale, "
            f"and the model degrades on long texts. {_MEND}",
            key=key,
        )
    elif scaling == "yarn" and _factor(hparams) > 1 and not hparams.has(k.N_CTX_ORIGINAL):
        yield warning(
            f"{key} is yarn, but there is no {hparams.full(k.N_CTX_ORIGINAL)}, so llama.cpp silently takes "
            f"{hparams.full(k.N_CTX_TRAIN)} for it. If that is the stretched one, the positions are wrong. {_MEND}",
            key=key,
        )
    elif scaling is None and _factor(hparams) > 1 and hparams.has(k.N_CTX_ORIGINAL) and lacking:
        yield warning(
            f"The file has YaRN's keys but no {key}, so llama.cpp silently scales every frequency alike, and the "
            f"positions are wrong. {AGAIN}",
            fix=hparams.fix(k.ROPE_SCALING, "yarn"),
        )
    elif not lacking and not hparams.has(k.N_CTX_ORIGINAL):
        yield warning(
            f"There is no {hparams.full(k.N_CTX_ORIGINAL)}, so llama.cpp never turns from LongRoPE's short factors to "
            f"its long ones, and the model degrades on long texts. {_MEND}"
        )


def _unstretched(hparams: HParams) -> Iterator[Finding]:
    """Raising the base is the other way to a longer context, so the family's limit holds only with its base."""
    rope, context = hparams.record.rope, hparams.number(k.N_CTX_TRAIN)
    is_usual = _is_of_the_family(hparams) and (hparams.get(k.ROPE_BASE) or DEFAULT_ROPE_BASE) == rope.base
    reach = hparams.number(k.N_CTX_ORIGINAL) or (is_usual and rope.context)
    if reach and context > reach and hparams.model.is_whole and not _is_stretched(hparams):
        yield warning(
            f"{hparams.full(k.N_CTX_TRAIN)} is {context:,}, but nothing stretches RoPE beyond {reach:,} tokens: there "
            f"is no {_FREQUENCIES}, no {_LONG_ROPE[0]} and no {hparams.full(k.ROPE_FACTOR)} over 1. llama.cpp loads "
            f"the model, which degrades on longer texts. {AGAIN} Until then, keep to -c {reach}.",
            key=hparams.full(k.N_CTX_TRAIN),
        )


@rules.rule("rope-scaling")
def has_what_stretches_its_context(subject: Subject) -> Iterator[Finding]:
    if hparams := _of_a_trained_model(subject):
        yield from list(_half_stated(hparams)) or _unstretched(hparams)
