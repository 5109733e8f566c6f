"""Rules about a multimodal projector: alone, and against the model that it goes with."""

import re
from collections.abc import Iterator

from ggufscope.arch import key_types
from ggufscope.arch import keys as k
from ggufscope.arch.projectors.expected import Expected, Slot, expected, is_met, stated_words
from ggufscope.arch.projectors.record import KEYS, Projector
from ggufscope.arch.projectors.registry import ALIASES, FLAGS, PROJECTORS, encoders_of
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.checks.examined import State
from ggufscope.checks.rule import Rules, Subject, error, gguf_base, info, key_faults, warning
from ggufscope.model import Finding, Model
from ggufscope.text import listed, quoted, shape_text, some, spans_text
from ggufscope.version import LLAMA_CPP

rules = Rules[Subject]()

_AGAIN = "Convert it again with convert_hf_to_gguf.py --mmproj."
_OTHER = "Convert it again, with another build's converter if this one leaves it out."
_REFUSES = f"llama.cpp refuses the projector. {_AGAIN}"
_SHARED_KEYS = dict.fromkeys(FLAGS.values(), "bool") | key_types.PROJECTOR


def _records(model: Model) -> list[Projector]:
    return [encoder.record for encoder in encoders_of(model) if encoder.record]


def _expectations(model: Model) -> list[tuple[Projector, Expected]]:
    return [(record, expected(model, record)) for record in _records(model)]


def _keys_by_word(record: Projector) -> dict[str, str]:
    return {KEYS[key].word: f"clip.{record.modality}.{key}" for key in record.all_keys}


@rules.rule("projector-type", ("projector",))
def llama_cpp_has_the_type(subject: Subject) -> Iterator[Finding]:
    for encoder in encoders_of(subject.model):
        if not encoder.type or not isinstance(encoder.type, str):
            continue
        said = f"{encoder.key} is {quoted(encoder.type)}"
        if encoder.record and encoder.record.is_recent:
            advice = "older builds and apps made from them refuse the file. Update them if they do."
            yield info(f"{said}, a recent type. {LLAMA_CPP} loads it, but {advice}", key=encoder.key)
        elif not encoder.record and (encoder.type in PROJECTORS or encoder.type in ALIASES):
            flag = FLAGS[encoder.modality]
            yield error(f"{flag} is true and {said}, which has no such encoder, so {_REFUSES}", key=encoder.key)
        elif not encoder.record:
            yield warning(
                f"{said}, a type that {LLAMA_CPP} does not know, so it refuses the projector. "
                "The file needs a newer build or the fork that made it, or else a new conversion.",
                key=encoder.key,
            )


def _broken_limits(model: Model, record: Projector) -> Iterator[Finding]:
    words, keys = stated_words(model, record), _keys_by_word(record)

    def named(word: re.Match[str]) -> str:
        key = keys.get(word[0], word[0])
        return f"the length of {key}" if key in model.metadata and model.metadata[key].item_type else key

    for limit in record.all_limits:
        if is_met(limit, words) is False:
            used = [word for word in re.findall(r"[a-z_]+", limit) if word in keys]
            spaced = re.sub("([<=+])", r" \1 ", limit.lstrip("!")).replace("=", "≠" if "!" in limit else "=")
            wanted, found = re.sub(r"[a-z_]+", named, spaced), listed([f"{words[word]:,}" for word in used])
            message = f"A {record.name} projector needs {wanted}, but this one has {found}, so {_REFUSES}"
            yield error(message, key=next((keys[word] for word in used if keys[word] in model.metadata), None))


@rules.rule("projector-key", ("projector",))
def projector_has_its_keys(subject: Subject) -> Iterator[Finding]:
    model, encoders = subject.model, encoders_of(subject.model)
    if model.has_metadata and not encoders:
        yield error(f"None of {listed(list(FLAGS.values()))} is true, so {_REFUSES}")
    if model.get("clip.use_gelu") and model.get("clip.use_silu"):
        yield error(f"clip.use_gelu and clip.use_silu are both true, so {_REFUSES}", key="clip.use_silu")
    types = {key: wanted for key, wanted in _SHARED_KEYS.items() if key in model.metadata}
    for encoder in encoders:
        types[encoder.key] = "string"
        if encoder.type == "":
            yield error(f"{encoder.key} is empty, so {_REFUSES}", key=encoder.key)
        for key, is_required in encoder.record.all_keys.items() if encoder.record else ():
            if (name := f"clip.{encoder.modality}.{key}") in model.metadata or is_required:
                types[name] = KEYS[key].type
    yield from key_faults(model, types, _REFUSES)
    for record in _records(model):
        yield from _broken_limits(model, record)


@rules.rule("projector-layers", ("projector",))
def encoder_has_its_layers(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    for record, found in _expectations(model) if model.is_whole else ():
        for stack in found.short_stacks[:3]:
            key, first, last = _keys_by_word(record).get(stack.count), stack.numbers.start, stack.numbers.stop - 1
            wanted = f"{stack.prefix}{first}" + f"–{last}" * (last > first)
            held = f"only {stack.prefix}{spans_text(stack.held)}" if stack.held else "none of them"
            asks = f"{key} calls for" if key else f"A {record.name} projector has"
            yield error(f"{asks} the layers {wanted}, but the file has {held}, so it cannot run. {_AGAIN}", key=key)


def _forgotten(model: Model, slots: dict[str, Slot]) -> list[str]:
    """Absent tensors that the design has, though the loader does not ask for them."""
    held = {slot.role for name, slot in slots.items() if name in model.tensors}
    return [
        name
        for name, slot in slots.items()
        if name not in model.tensors
        and slot.need != "required"
        and (slot.need == "wanted" or slot.role in held or f"{name.removesuffix('.weight')}.bias" in model.tensors)
    ]


@rules.rule("projector-tensor", ("projector",))
def projector_has_its_tensors(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    for record, found in _expectations(model) if model.is_whole else ():
        if absent := [
            name for name, slot in found.slots.items() if slot.need == "required" and name not in model.tensors
        ]:
            said = f"The file lacks {some(absent)}, which a {record.name} projector needs"
            yield error(f"{said}, so llama.cpp refuses it or crashes on it. {_AGAIN}")
        if forgotten := _forgotten(model, found.slots):
            said = f"The file lacks {some(forgotten)}, which this {record.name} projector should have"
            yield warning(f"{said}. llama.cpp loads it regardless, and then computes wrong values or crashes. {_OTHER}")


@rules.rule("projector-shape", ("projector",))
def tensors_have_their_shapes(subject: Subject) -> Iterator[Finding]:
    model, expectations = subject.model, _expectations(subject.model)
    for _, found in expectations:
        held = ((slot, model.tensors[name]) for name, slot in found.slots.items() if name in model.tensors)
        if wrong := [(slot, tensor) for slot, tensor in held if not slot.fits(tensor)]:
            slot, tensor = wrong[0]
            by = f"the keys and {listed(slot.set_by)}" if slot.set_by else "the keys"
            others = f" Also wrong: {some([each.name for each, _ in wrong[1:]])}." if wrong[1:] else ""
            yield error(
                f"{slot.name} is {shape_text(tensor.shape)}, but {by} call for {shape_text(slot.shape_for(tensor))}, "
                f"so llama.cpp aborts or gives garbage.{others} {_AGAIN}",
                tensor=slot.name,
            )
    widths = {record.modality: found.width for record, found in expectations}
    if (seen := widths.get("vision")) and (heard := widths.get("audio")) and seen != heard:
        yield error(
            f"A token has {seen:,} values from the vision encoder and {heard:,} from the audio one, so {_REFUSES}"
        )


def _input_width(base: Model) -> int | None:
    """A model with a deep stack takes further features for some of its layers, beside each token's embedding."""
    width, name = hparams_of(base).count(k.N_EMBD), architecture_name(base)
    stated, mapping = base.get(f"{name}.n_deepstack_layers"), base.get(f"{name}.deepstack_mapping")
    if isinstance(mapping, list):
        stated = len({each for each in mapping if isinstance(each, int) and each >= 0})
    return width * (1 + (stated if isinstance(stated, int) else 0)) if isinstance(width, int) else None


@rules.rule("projector-base", ("projector",))
def projector_fits_the_model(subject: Subject) -> Iterator[Finding]:
    model, base = subject.model, gguf_base(subject)
    if not base or not (width := _input_width(base)):
        return
    theirs, advice = f"{base.name} takes {width:,}", "Use the projector that was published with this model."
    for size in {found.width for _, found in _expectations(model)} - {None, width}:
        yield error(
            f"The projector has {size:,} values for each token but {theirs}, so llama.cpp refuses the pair. {advice}"
        )
    for key in (f"clip.{encoder.modality}.projection_dim" for encoder in encoders_of(model) if not encoder.record):
        if isinstance(stated := model.get(key), int) and stated not in (0, width):
            yield info(f"{key} is {stated:,} but {theirs}, so llama.cpp may refuse the pair. {advice}", key=key)


def held_against(subject: Subject) -> tuple[State, str]:
    """The end of a sentence that says that the header was held against the file format."""
    model, base, expectations = subject.model, gguf_base(subject), _expectations(subject.model)
    if not expectations:
        return "partial", ". Its tensors were not checked, since it states no projector type that has rules."
    slots = {name: slot for _, found in expectations for name, slot in found.slots.items()}
    sized = sum(name in model.tensors and any(slot.ne) for name, slot in slots.items())
    gaps = [f"Its {each.modality} encoder has no rules." for each in encoders_of(model) if not each.record]
    gaps += [f"Few shapes of {record.name} are known." for record, _ in expectations if record.names_only]
    if not base:
        gaps.append("It was not held against the GGUF model that it goes with.")
    elif not (_input_width(base) and all(found.width for _, found in expectations)):
        gaps.append(f"Its width could not be held against {base.name}.")
    types = listed([record.name for record, _ in expectations])
    text = f"{',' if base else ' and'} llama.cpp's {types} projector{f' and {base.name}' if base else ''}"
    return "partial" if gaps else "checked", " ".join([f"{text}, {sized:,} of the tensors by shape.", *gaps])
