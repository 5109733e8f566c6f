"""Rules about a GGUF's architecture and hyperparameters."""

from collections.abc import Iterator

from ggufscope.arch import key_types
from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams, as_count, override
from ggufscope.arch.record import NEW
from ggufscope.arch.registry import ARCHITECTURES, architecture_name
from ggufscope.arch.tensor_names import role_of
from ggufscope.checks import expected
from ggufscope.checks.expected import known_hparams
from ggufscope.checks.hparam_values import value_faults
from ggufscope.checks.rule import AGAIN, Rules, Subject, error, info, warning, wrong_type
from ggufscope.model import Finding, Model, Value
from ggufscope.text import listed, plural, quoted, suggestion
from ggufscope.version import LLAMA_CPP

rules = Rules[Subject]()

_KEY = "general.architecture"


def _architecture_of_keys(model: Model) -> str | None:
    names = [name for name in ARCHITECTURES if f"{name}.block_count" in model.metadata]
    return names[0] if len(names) == 1 else None


@rules.rule("missing-architecture", ("model", "vocabulary", "diffusion", "tensors"))
def names_an_architecture(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if model.has_metadata and (_KEY not in model.metadata or model.get(_KEY) == ""):
        name = _architecture_of_keys(model)
        yield warning(
            f"The file names no architecture in {_KEY}, so llama.cpp refuses it, and only a runtime that guesses "
            f"from tensor names can use it. {f'Its keys are those of {name}.' if name else 'Ask its maker which.'}",
            fix=override(_KEY, name) if name else None,
        )


@rules.rule("unknown-architecture", ("model", "diffusion"))
def architecture_is_known(subject: Subject) -> Iterator[Finding]:
    name, unchecked = architecture_name(subject.model), "Its keys and shapes were not checked."
    if not name or not expected.is_foreign(subject.model):
        return
    if subject.kind == "diffusion":
        message = f"{quoted(name)} is an image or video model, which llama.cpp does not run."
        yield info(f"{message} Use stable-diffusion.cpp or ComfyUI.", key=_KEY)
    else:
        meant = _architecture_of_keys(subject.model)
        hint = f" Its keys are those of {meant}." if meant else suggestion(name, sorted(ARCHITECTURES))
        yield info(
            f'{LLAMA_CPP} lacks the architecture {quoted(name)}: it answers "unknown model architecture". '
            f"Update llama.cpp, or use the runtime that the file was made for. {unchecked}{hint}",
            key=_KEY,
            fix=override(_KEY, meant) if meant else None,
        )


@rules.rule("recent-architecture")
def older_builds_load_it(subject: Subject) -> Iterator[Finding]:
    if not (hparams := known_hparams(subject.model)) or not (recent := hparams.record.recent):
        return
    tensor = None if recent is NEW else next((name for name in subject.model.tensors if role_of(name) in recent), None)
    if recent is NEW or tensor:
        form, said = (f" with {tensor}", "a missing or surplus tensor") if tensor else ("", "an unknown architecture")
        yield info(
            f"The architecture {hparams.name}{form} needs a recent llama.cpp. Builds up to May 2026 refuse the file "
            f"over {said}, as do programs that are built on them; {LLAMA_CPP} loads it.",
            tensor=tensor,
            key=None if tensor else _KEY,
        )


@rules.rule("llama-cpp-limit")
def llama_cpp_runs_this_design(subject: Subject) -> Iterator[Finding]:
    """Designs that are sound in themselves, so these are notes."""
    if (hparams := known_hparams(subject.model)) and hparams.record.limitation:
        yield from hparams.record.limitation(hparams)


@rules.rule("missing-key")
def has_the_required_keys(subject: Subject) -> Iterator[Finding]:
    model, hparams = subject.model, known_hparams(subject.model)
    if not hparams or not model.has_metadata:
        return
    if not (lacking := [key for key in hparams.required if not hparams.has(key)]):
        return
    said = f"There is no {listed(list(map(hparams.full, lacking)), 'or')}, so llama.cpp refuses the file."
    if (other := _architecture_of_keys(model)) and other != hparams.name:
        yield error(f"{said} The keys are those of {other}: correct {_KEY}.", key=_KEY, fix=override(_KEY, other))
        return
    embedding, blocks = model.tensors.get("token_embd.weight"), expected.blocks_of(subject.layout)
    told = {
        "embedding_length": embedding.cols if embedding else None,
        "attention.q_lora_rank": query.rows if (query := model.tensors.get("blk.0.attn_q_a.weight")) else None,
        k.N_TOKEN_TYPES: types.rows if (types := model.tensors.get("token_types.weight")) else None,
        "block_count": len(blocks.layers) if blocks and model.is_whole else None,
    }
    value = told.get(lacking[0]) if len(lacking) == 1 else None
    by_flag = not value and all(map(hparams.can_override, lacking))
    advice = f"{AGAIN} Or give the value from its config.json with --override-kv." if by_flag else AGAIN
    yield error(f"{said} {advice}", fix=hparams.fix(lacking[0], value) if value else None)


def _converted(value: Value, wanted: str) -> bool | int | float | None:
    """The same value in the wanted type, if it has one."""
    plain = value.plain(1)
    if wanted == "float32" and value.type != "bool" and isinstance(plain, int | float):
        return float(plain)
    count = as_count(plain)
    return count if wanted == "uint32" else bool(count) if wanted == "bool" and count in (0, 1) else None


def _stored_as(key: str, value: Value, wanted: str) -> str:
    return f"{key} is stored as {value.full_type}, but llama.cpp takes only {wanted}"


@rules.rule("key-type")
def keys_have_their_types(subject: Subject) -> Iterator[Finding]:
    model, hparams = subject.model, known_hparams(subject.model)
    for key, wanted in {} if expected.is_foreign(model) else key_types.GENERAL.items():
        if (value := model.metadata.get(key)) and value.type != wanted:
            right = {_KEY: _architecture_of_keys(model), "general.name": "model"}.get(key, _converted(value, wanted))
            fix = None if right is None else override(key, right)
            said = f"{_stored_as(key, value, wanted)} and refuses the file."
            yield wrong_type("error", said, key, value, [wanted], fix)
    if hparams:
        yield from _hyperparameter_types(hparams)


def _hyperparameter_types(hparams: HParams) -> Iterator[Finding]:
    read = {*hparams.required, *(key for key, row in k.KEYS.items() if row.read == "always")}
    read.discard(k.N_TOKEN_TYPES)  # the tokenizer's rule has it
    for key in sorted(read | {key for key, row in k.KEYS.items() if row.read == "usually"}):
        wanted = k.KEYS.get(key, k.Key()).type
        value = hparams.model.metadata.get(full := hparams.full(key))
        types = key_types.of_hyperparameter(key, is_required=key in hparams.required)
        if not value or value.full_type in types:
            continue
        if k.KEYS.get(key, k.Key()).form in ("list", "pattern") and key in read:
            wanted = f"an array of {wanted}"
        right, effect = _converted(value, wanted), "" if key in read else " if this architecture reads the key"
        said = f"{_stored_as(full, value, wanted)} and refuses the file{effect}."
        fix = None if right is None else hparams.fix(key, right)
        yield wrong_type("error" if key in read else "warning", said, full, value, types, fix)


def _array_lengths(hparams: HParams) -> Iterator[tuple[str, int, int]]:
    """Each key that is read as an array of a certain length, with the length that it has and that one."""
    for key, row in k.KEYS.items():
        if isinstance(value := hparams.get(key), list) and (row.read != "if required" or key in hparams.required):
            if key == k.ROPE_SECTIONS and key in hparams.required:
                yield key, len(value), 4
            elif row.form == "per layer" and (row.read == "always" or key in hparams.required or any(value)):
                yield key, len(value), hparams.n_layer


@rules.rule("key-array-length")
def arrays_have_an_item_for_each_layer(subject: Subject) -> Iterator[Finding]:
    hparams = known_hparams(subject.model)
    if not hparams or not hparams.n_layer:  # which has its own finding
        return
    for key, length, wanted in _array_lengths(hparams):
        if length != wanted:
            reason = "" if key == k.ROPE_SECTIONS else f", one for each layer of {hparams.full(k.N_LAYER)},"
            yield error(
                f"{hparams.full(key)} has {plural(length, 'item')}, but llama.cpp wants {wanted:,}{reason} "
                f"and refuses the file. {AGAIN}",
                key=hparams.full(key),
            )
    for key in (key for key, row in k.KEYS.items() if row.form == "pattern"):
        if isinstance(value := hparams.get(key), list) and len(value) < hparams.n_main_layer:
            yield warning(
                f"{hparams.full(key)} has {plural(len(value), 'item')} for {plural(hparams.n_main_layer, 'layer')}, so "
                f"llama.cpp refuses the file or takes a default for the other layers. {AGAIN}",
                key=hparams.full(key),
            )


@rules.rule("key-value")
def values_are_possible(subject: Subject) -> Iterator[Finding]:
    hparams = expected.usable_hparams(subject.model)
    # A key that contradicts the tensors upsets other values too, and is reported once, with the tensors.
    if hparams and (faults := list(value_faults(hparams))) and not expected.culprits(hparams, subject.layout):
        yield from faults
