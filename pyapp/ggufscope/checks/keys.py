"""Rules about a GGUF's architecture and hyperparameters."""

from collections.abc import Iterator

from ggufscope.architecture.summary import architecture
from ggufscope.checks import architectures, expected
from ggufscope.checks.architectures import OPTIONAL_TYPES, PER_LAYER_KEYS, TOKEN_TYPES_KEY, USUAL_TYPES, XIELU_KEYS
from ggufscope.checks.hyperparameters import Hyperparameters, as_count, hyperparameters_of
from ggufscope.checks.key_values import value_faults
from ggufscope.checks.rule import AGAIN, Rules, Subject, error, finding, info, override, type_of, warning
from ggufscope.model import Finding, Model, Value
from ggufscope.text import listed, plural, quoted, suggestion

rules = Rules[Subject]()

_KEY = "general.architecture"
_GENERAL_TYPES = {_KEY: "string", "general.name": "string", "general.file_type": "uint32"}
_COUNTS = ("uint32[]", "int32[]", "bool[]")
_SECTIONS, _PATTERN = "rope.dimension_sections", "attention.sliding_window_pattern"
_ARRAY_KEYS = dict.fromkeys((*PER_LAYER_KEYS, _SECTIONS, _PATTERN), _COUNTS) | dict.fromkeys(XIELU_KEYS, ("float32[]",))
_ARRAYS_IN_LATER_BUILDS = ("expert_used_count", "expert_feed_forward_length")


def _architecture_of_keys(model: Model) -> str | None:
    names = [name for name in architectures.KNOWN if f"{name}.block_count" in model.metadata]
    return names[0] if len(names) == 1 else None


@rules.rule("missing-architecture", ("model", "vocabulary", "diffusion", "tensors"))
def names_an_architecture(subject: Subject) -> Iterator[Finding]:
    model = subject.model
    if model.has_metadata and (_KEY not in model.metadata or model.get(_KEY) == ""):
        name = _architecture_of_keys(model)
        yield warning(
            f"The file names no architecture in {_KEY}, so llama.cpp refuses it, and only a runtime that guesses "
            f"from tensor names can use it. {f'Its keys are those of {name}.' if name else 'Ask its maker which.'}",
            fix=name and override(_KEY, name),
        )


@rules.rule("unknown-architecture", ("model", "diffusion"))
def architecture_is_known(subject: Subject) -> Iterator[Finding]:
    name, unchecked = architecture(subject.model), "Its keys and shapes were not checked."
    if not name or not architectures.is_foreign(subject.model):
        return
    if subject.kind == "diffusion":
        message = f"{quoted(name)} is an image or video model, which llama.cpp does not run."
        yield info(f"{message} Use stable-diffusion.cpp or ComfyUI.", key=_KEY)
    elif name in architectures.NEWER or name in architectures.KNOWN:
        form = "".join(f" with {part}" for part in architectures.later_parts(subject.model)[:1])
        yield info(f"The architecture {name}{form} needs a llama.cpp later than build 9222. {unchecked}", key=_KEY)
    else:
        meant = _architecture_of_keys(subject.model)
        hint = f" Its keys are those of {meant}." if meant else suggestion(name, sorted(architectures.KNOWN))
        yield info(
            f'No llama.cpp that we know has the architecture {quoted(name)}: it answers "unknown model architecture". '
            f"Update llama.cpp, or use the runtime that the file was made for. {unchecked}{hint}",
            key=_KEY,
            fix=meant and override(_KEY, meant),
        )


def _short_routers(keys: Hyperparameters) -> list[str]:
    count, tensors = keys.number("expert_count"), keys.model.tensors
    return [name for name in tensors if name.endswith(".ffn_gate_inp.weight") and tensors[name].rows < count]


@rules.rule("llama-cpp-limit")
def llama_cpp_runs_this_design(subject: Subject) -> Iterator[Finding]:
    """Designs that are sound in themselves, so these are notes."""
    if not (keys := hyperparameters_of(subject.model)):
        return
    name, norm, depth = keys.architecture, "blk.0.attn_q_norm.weight", "decoder_block_count"
    stops, build = "llama.cpp build 9222 stops while loading", "Try another build."
    if name == "plm":
        yield info(f"{stops} a plm model with flash attention. Run it with -fa off.", key=_KEY)
    elif name == "mamba2" and (heads := keys.number("ssm.time_step_rank")) != keys.number("attention.head_count"):
        said = f"{stops} a mamba2 model unless {keys.full('attention.head_count')} is {heads}."
        yield info(f"{said} Later builds do not need that.", key=_KEY, fix=keys.fix("attention.head_count", heads))
    elif name == "nemotron_h_moe" and (routers := _short_routers(keys)):
        fewer = f"a layer with fewer experts than {keys.full('expert_count')}"
        yield info(f"{stops} {fewer}. Check the number, or use a later build.", tensor=routers[0])
    elif name == "mpt" and norm in subject.model.tensors:
        yield info(f"{stops} an mpt model that has norms for Q and K. {build}", tensor=norm)
    elif name == "t5" and keys.number(depth) > keys.layers > 0:
        yield info(f"{stops} a t5 model whose decoder has more layers than its encoder. {build}", key=keys.full(depth))


@rules.rule("missing-key")
def has_the_required_keys(subject: Subject) -> Iterator[Finding]:
    model, keys = subject.model, hyperparameters_of(subject.model)
    if not keys or not model.has_metadata:
        return
    if not (lacking := [key for key in keys.required if not keys.has(key)]):
        return
    said = f"There is no {listed(list(map(keys.full, lacking)), 'or')}, so llama.cpp refuses the file."
    if (other := _architecture_of_keys(model)) and other != keys.architecture:
        yield error(f"{said} The keys are those of {other}: correct {_KEY}.", key=_KEY, fix=override(_KEY, other))
        return
    embedding, blocks = model.tensors.get("token_embd.weight"), expected.blocks_of(subject.layout)
    told = {
        "embedding_length": embedding.cols if embedding else None,
        "attention.q_lora_rank": query.rows if (query := model.tensors.get("blk.0.attn_q_a.weight")) else None,
        TOKEN_TYPES_KEY: types.rows if (types := model.tensors.get("token_types.weight")) else None,
        "block_count": len(blocks.layers) if blocks and model.is_whole else None,
    }
    value = told.get(lacking[0]) if len(lacking) == 1 else None
    by_flag = not value and all(map(keys.can_override, lacking))
    advice = f"{AGAIN} Or give the value from its config.json with --override-kv." if by_flag else AGAIN
    yield error(f"{said} {advice}", fix=keys.fix(lacking[0], value) if value else None)


def _converted(value: Value, wanted: str) -> bool | int | float | None:
    """The same value in the wanted type, if it has one."""
    plain = value.plain(1)
    if wanted == "float32" and value.type != "bool" and isinstance(plain, int | float):
        return float(plain)
    count = as_count(plain)
    return count if wanted == "uint32" else bool(count) if wanted == "bool" and count in (0, 1) else None


def _stored_as(key: str, value: Value, wanted: str) -> str:
    return f"{key} is stored as {type_of(value)}, but llama.cpp takes only {wanted}"


@rules.rule("key-type")
def keys_have_their_types(subject: Subject) -> Iterator[Finding]:
    model, keys = subject.model, hyperparameters_of(subject.model)
    for key, wanted in {} if architectures.is_foreign(model) else _GENERAL_TYPES.items():
        if (value := model.metadata.get(key)) and value.type != wanted:
            right = {_KEY: _architecture_of_keys(model), "general.name": "model"}.get(key, _converted(value, wanted))
            fix = None if right is None else override(key, right)
            yield error(f"{_stored_as(key, value, wanted)} and refuses the file. {AGAIN}", key=key, fix=fix)
    if keys:
        yield from _hyperparameter_types(keys)


def _hyperparameter_types(keys: Hyperparameters) -> Iterator[Finding]:
    read = {key: "float32" if key in XIELU_KEYS else USUAL_TYPES.get(key, "uint32") for key in keys.required}
    read.pop(TOKEN_TYPES_KEY, None)  # the tokenizer's rule has it
    read |= OPTIONAL_TYPES
    for key, wanted in (USUAL_TYPES | read).items():
        value = keys.model.metadata.get(full := keys.full(key))
        if not value or value.type == wanted or type_of(value) in _ARRAY_KEYS.get(key, ()):
            continue
        if key in _ARRAYS_IN_LATER_BUILDS and type_of(value) in _COUNTS:
            report = info if keys.architecture.startswith("nemotron_h") else warning  # whose layers do differ so
            yield report(f"{full} is an array, which llama.cpp build 9222 refuses. Use a later build.", key=full)
            continue
        right, effect = _converted(value, wanted), "" if key in read else " if this architecture reads the key"
        yield finding(
            "error" if key in read else "warning",
            f"{_stored_as(full, value, wanted)} and refuses the file{effect}. {AGAIN}",
            key=full,
            fix=None if right is None else keys.fix(key, right),
        )


@rules.rule("key-array-length")
def arrays_have_an_item_for_each_layer(subject: Subject) -> Iterator[Finding]:
    keys = hyperparameters_of(subject.model)
    if not keys or as_count(keys.get("block_count")) is None:
        return
    for key in (key for key in _ARRAY_KEYS if key in PER_LAYER_KEYS or key in keys.required):
        value, length = keys.model.metadata.get(keys.full(key)), 4 if key == _SECTIONS else keys.layers
        if value and value.item_type and len(value.content) != length:
            reason = "" if key == _SECTIONS else f", one for each layer of {keys.full('block_count')},"
            yield error(
                f"{keys.full(key)} has {plural(len(value.content), 'item')}, but llama.cpp wants {length:,}{reason} "
                f"and refuses the file. {AGAIN}",
                key=keys.full(key),
            )


@rules.rule("key-value")
def values_are_possible(subject: Subject) -> Iterator[Finding]:
    keys = expected.usable_keys(subject.model)
    # A key that contradicts the tensors upsets other values too, and is reported once, with the tensors.
    if keys and (faults := list(value_faults(keys))) and not expected.culprits(keys, subject.layout):
        yield from faults
