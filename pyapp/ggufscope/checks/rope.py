"""Rules about RoPE settings that a model needs, and for which llama.cpp takes a default without a word."""

from collections.abc import Iterator

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.record import DEFAULT_ROPE_BASE, Rope
from ggufscope.checks.expected import usable_hparams
from ggufscope.checks.rule import AGAIN, Rules, Subject, error, warning
from ggufscope.model import Finding
from ggufscope.text import listed

rules = Rules[Subject]()

_LONG_ROPE = ("rope_factors_long.weight", "rope_factors_short.weight")
_FREQUENCIES = "rope_freqs.weight"
_DEFAULT_REACH = 8192  # tokens: Gemma 2 gets so far with the default base, which its files do not state
_MEND = f"{AGAIN} Or give the value from its config.json with --override-kv."


def _of_a_trained_model(subject: Subject) -> HParams | None:
    """A file without a vocabulary was made to time or size something, and its positions do not matter."""
    return usable_hparams(subject.model) if "tokenizer.ggml.tokens" in subject.model.metadata else None


def _family_rope(hparams: HParams) -> Rope:
    rope = hparams.record.rope
    return rope.by_pre.get(str(hparams.model.get("tokenizer.ggml.pre")), rope)


def _factor(hparams: HParams) -> float:
    stated = hparams.get(k.ROPE_FACTOR) or hparams.get("rope.scale_linear")
    return stated if isinstance(stated, float) and hparams.get(k.ROPE_SCALING) != "none" else 1


def _is_stretched(hparams: HParams) -> bool:
    return _factor(hparams) > 1 or any(name in hparams.model.tensors for name in (_FREQUENCIES, *_LONG_ROPE))


def _outreaches_the_default(hparams: HParams) -> bool:
    """Granite's files switch RoPE off with the key that others use for a fine-tune's scaling."""
    record = hparams.record
    rotates = (record.full_rope or record.rope != Rope()) and hparams.get("rope.scaling.finetuned") is not False
    return rotates and hparams.number(k.N_CTX_TRAIN) > _DEFAULT_REACH and not _is_stretched(hparams)


def _bases(hparams: HParams, rope: Rope) -> Iterator[Finding]:
    base, is_known = hparams.get(k.ROPE_BASE), rope.base != DEFAULT_ROPE_BASE
    if base is None and (is_known or _outreaches_the_default(hparams)):
        usual = (
            f"Such models are trained with another base, often {rope.base:,.0f}"
            if is_known
            else f"Nearly all models for {hparams.number(k.N_CTX_TRAIN):,} tokens are trained with a greater base"
        )
        yield warning(
            f"There is no {hparams.full(k.ROPE_BASE)}, so llama.cpp's RoPE silently takes {DEFAULT_ROPE_BASE:,}. "
            f"{usual}, and then lose their way as the text grows. {_MEND}"
        )
    if rope.base_swa and base == hparams.get(k.ROPE_BASE_SWA) == rope.base:
        key = hparams.full(k.ROPE_BASE_SWA)
        yield warning(
            f"{key} is {base:,.0f}, like the base of the layers that see everything. In this family the layers with a "
            f"sliding window are trained with {rope.base_swa:,.0f}, so llama.cpp turns them too slowly. {AGAIN}",
            key=key,
            fix=hparams.fix(k.ROPE_BASE_SWA, float(rope.base_swa)),
        )


@rules.rule("rope-default")
def states_how_it_rotates(subject: Subject) -> Iterator[Finding]:
    if not (hparams := _of_a_trained_model(subject)):
        return
    yield from _bases(hparams, rope := _family_rope(hparams))
    if rope.partial and not hparams.has(k.N_ROT):
        yield warning(
            f"There is no {hparams.full(k.N_ROT)}, so llama.cpp's RoPE silently rotates the whole of each head. Such "
            f"models rotate only a part, and then give garbage. {_MEND}"
        )
    if hparams.number(k.N_SWA) and (lacking := [hparams.full(key) for key in rope.swa_keys if not hparams.has(key)]):
        yield warning(
            f"There is no {listed(lacking, 'or')}, so llama.cpp's RoPE silently turns the layers with a sliding "
            f"window like the others. In this family they are trained differently. {_MEND}"
        )


@rules.rule("rope-sections")
def has_the_sections_of_mrope(subject: Subject) -> Iterator[Finding]:
    hparams = usable_hparams(subject.model)
    if not hparams or not (need := hparams.record.rope.sections):
        return
    key, stated = hparams.full(k.ROPE_SECTIONS), hparams.has(k.ROPE_SECTIONS)
    sections = [hparams.number(k.ROPE_SECTIONS, axis) for axis in range(4)]
    said, place = (f"{key} is {sections}", key) if stated else (f"There is no {key}", None)
    if need == "for images" and not all(sections[:2]):
        yield warning(
            f"{said}, so llama.cpp silently takes plain RoPE for M-RoPE, and misplaces the parts of an image. {AGAIN}",
            key=place,
        )
    elif not any(sections[:3]):
        yield error(f"{said}, so llama.cpp loads the model and aborts in M-RoPE at the first token. {AGAIN}", key=place)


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
            f"{key} is {scaling}, but there is no {hparams.full(k.ROPE_FACTOR)}, so llama.cpp silently does not scale "
            f"RoPE, and the model degrades on long texts. {_MEND}",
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
    elif not lacking:
        yield from _long_rope_keys(hparams)


def _long_rope_keys(hparams: HParams) -> Iterator[Finding]:
    """The converter writes neither key for MiniCPM, whose record states no limit."""
    reach, context = _family_rope(hparams).context, hparams.number(k.N_CTX_TRAIN)
    if not reach or context <= hparams.number(k.N_CTX_ORIGINAL, default=reach):
        return
    if not hparams.has(k.N_CTX_ORIGINAL):
        yield warning(
            f"There is no {hparams.full(k.N_CTX_ORIGINAL)}, so llama.cpp never turns from LongRoPE's short factors to "
            f"its long ones, and the model degrades on long texts. {_MEND}"
        )
    elif not hparams.has(k.ROPE_ATTENTION):
        yield warning(
            f"There is no {hparams.full(k.ROPE_ATTENTION)}, so llama.cpp silently takes 1, and attention is flatter "
            f"than LongRoPE was trained with. {AGAIN}"
        )


def _unstretched(hparams: HParams) -> Iterator[Finding]:
    """Raising the base is the other way to a longer context, so the family's limit holds only with its base."""
    rope, context = _family_rope(hparams), hparams.number(k.N_CTX_TRAIN)
    is_usual = (hparams.get(k.ROPE_BASE) or DEFAULT_ROPE_BASE) == rope.base
    if rope.context and not is_usual:
        return
    reach = hparams.number(k.N_CTX_ORIGINAL) or rope.context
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
