"""The values of hyperparameters that llama.cpp stops at."""

from collections.abc import Iterator
from math import prod

from ggufscope.checks import architectures
from ggufscope.checks.architectures import TOKEN_TYPES_KEY
from ggufscope.checks.hyperparameters import Hyperparameters, as_count
from ggufscope.checks.rule import error, warning
from ggufscope.model import Finding
from ggufscope.text import listed, quoted

_ROPE_SCALINGS = ("none", "linear", "yarn", "longrope")
_EPSILONS = ("attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon")
_LATENT = ("deepseek2", "glm-dsa", "kimi-linear", "mistral4")
_LATENT_KEYS = ("attention.key_length_mla", "rope.dimension_count")
_GATINGS, _LATER_GATING = (1, 2, 3), 4
# Keys: the architectures in which they must not be 0.
_POSITIVE = {
    "attention.head_count_kv": "cogvlm modern-bert qwen",
    "attention.sliding_window": "afmoe",
    "interleave_moe_layer_step": "ernie4_5-moe",
    "wkv.head_size": "arwkv7 rwkv6 rwkv6qwen2 rwkv7",
    TOKEN_TYPES_KEY: "bert jina-bert-v2 jina-bert-v3 nomic-bert nomic-bert-moe",
}
# A key, the keys whose product it must be (of none, 1), and the architectures in which no tensor's shape shows that.
_IMPLIED = (
    ("attention.head_count_kv", ("attention.head_count",), "deepseek2-ocr dots1 minicpm3 plm"),
    ("attention.value_length_swa", ("attention.key_length_swa",), "gemma4"),
    ("ssm.inner_size", ("ssm.state_size", "ssm.time_step_rank"), "qwen35 qwen35moe qwen3next"),
    ("token_shift_count", (), "arwkv7 rwkv6qwen2"),
)
_MEND = "Correct the configuration and convert the model again."


def value_faults(keys: Hyperparameters) -> Iterator[Finding]:
    for check in (_sizes, _experts, _gating, _heads, _head_sizes, _latent, _implied, _rope):
        yield from check(keys)


def _aborts(keys: Hyperparameters, key: str, why: str, right: int | str | None = None) -> Finding:
    value = keys.get(key)
    shown = "missing" if value is None else quoted(value) if isinstance(value, str) else str(value)[:80]
    message = f"{keys.full(key)} is {shown}, {why}, so llama.cpp stops while loading the file. {_MEND}"
    return error(message, key=keys.full(key), fix=None if right is None else keys.fix(key, right))


def _sizes(keys: Hyperparameters) -> Iterator[Finding]:
    if keys.get("embedding_length") == 0:
        yield _aborts(keys, "embedding_length", "which leaves the model no width")
    for key, names in _POSITIVE.items():
        if keys.architecture in names.split() and keys.get(key) == 0:
            yield _aborts(keys, key, "but must be 1 or more")
    if keys.get("context_length") == 0:
        key = keys.full("context_length")
        yield warning(f"{key} is 0, so llama.cpp has no context size unless -c gives one. {_MEND}", key=key)
    for key in _EPSILONS:
        value = keys.get(key)
        if key in keys.required and isinstance(value, float) and not value >= 0:
            message = f"{keys.full(key)} is {value:g}, so llama.cpp aborts or computes NaN in each norm. {_MEND}"
            yield error(message, key=keys.full(key))


def _experts(keys: Hyperparameters) -> Iterator[Finding]:
    names = ("count", "used_count", "group_count", "group_used_count")
    count, used, groups, groups_used = (keys.number(f"expert_{name}") for name in names)
    if (count <= 1 and keys.architecture.startswith("hunyuan")) or isinstance(keys.get("expert_used_count"), list):
        return
    if count > architectures.MOST_EXPERTS:
        key = keys.full("expert_count")
        most = f"llama.cpp build 9222 aborts on more than {architectures.MOST_EXPERTS}"
        yield warning(f"{key} is {count:,}, and {most}. Check the number, or use a later build.", key=key)
    elif used > count:
        yield _aborts(keys, "expert_used_count", f"more than the {count} of {keys.full('expert_count')}")
    elif count and not used:
        yield _aborts(keys, "expert_used_count", f"although there are {count} experts")
    elif keys.architecture == "grovemoe" and used * keys.number("experts_per_group") > count:
        yield _aborts(keys, "expert_used_count", "more than there are groups of experts")
    elif groups and (groups >= count or count % groups):
        yield _aborts(keys, "expert_group_count", f"which does not split {count} experts into equal groups")
    elif groups > 1 and not 0 < groups_used < groups:
        yield _aborts(keys, "expert_group_used_count", f"but must be from 1 to {groups - 1}")


def _gating(keys: Hyperparameters) -> Iterator[Finding]:
    key, has_default = "expert_gating_func", keys.architecture in architectures.GATED_BY_DEFAULT
    routes = keys.number("expert_count") and keys.number("leading_dense_block_count") < keys.main_layers
    if not routes or not (has_default or keys.architecture in architectures.GATED_BY_KEY):
        return
    function = as_count(keys.get(key)) if keys.has(key) else 0
    if function == _LATER_GATING:
        later = f"{keys.full(key)} is {function}, and llama.cpp build 9222 aborts on it"
        yield warning(f"{later}. Check the number, or use a later build.", key=keys.full(key))
    elif function is not None and function not in _GATINGS and (function or not has_default):
        yield _aborts(keys, key, "but must be 1 (softmax), 2 (sigmoid) or 3 (softmax of the chosen experts)")


def _heads(keys: Hyperparameters) -> Iterator[Finding]:
    if keys.architecture.startswith(("mamba", "rwkv", "arwkv")) or keys.has("attention.key_length_mla"):
        return
    for layer in range(min(keys.layers, architectures.MOST_LAYERS)):
        heads, shared = keys.number("attention.head_count", layer), keys.number("attention.head_count_kv", layer)
        if shared and heads % shared:
            yield _aborts(keys, "attention.head_count_kv", f"which does not divide the {heads} attention heads")
            return


def _head_sizes(keys: Hyperparameters) -> Iterator[Finding]:
    count, length = "attention.head_count", "attention.value_length"
    heads = [keys.number(count, layer) for layer in range(min(keys.layers, architectures.MOST_LAYERS))]
    if heads and not any(heads) and keys.architecture not in architectures.HEADLESS:
        yield _aborts(keys, count, "which leaves the model no attention")
    elif keys.head_size and keys.architecture not in architectures.UNEVEN_HEADS:
        usual = keys.number("embedding_length") // keys.number(count)
        if keys.number(length, default=usual) != keys.head_size:
            yield _aborts(keys, length, f"but must equal the size of a key, {keys.head_size}", keys.head_size)


def _latent(keys: Hyperparameters) -> Iterator[Finding]:
    """With attention in its latent form, the cache holds one head: the compressed vector and its rotated part."""
    if keys.architecture not in _LATENT or not all(map(keys.number, _LATENT_KEYS)):
        return
    wanted = {"attention.key_length": keys.number("attention.kv_lora_rank") + keys.number("rope.dimension_count")}
    if keys.architecture != "kimi-linear":  # which counts its heads by layer
        wanted = {"attention.head_count_kv": 1} | wanted
    elif not any(name.endswith(".attn_k_b.weight") for name in keys.model.tensors):
        return
    for key, right in wanted.items():
        if keys.number(key) != right:
            yield _aborts(keys, key, f"but must be {right} for latent attention", right)


def _implied(keys: Hyperparameters) -> Iterator[Finding]:
    for key, factors, names in _IMPLIED:
        right = prod(map(keys.number, factors))
        if keys.architecture in names.split() and right and keys.number(key, default=right) != right:
            source = f" ({' × '.join(map(keys.full, factors))})" if factors else ""
            yield _aborts(keys, key, f"but must be {right}{source}", right)


def _rope(keys: Hyperparameters) -> Iterator[Finding]:
    scaling, size, base = keys.get("rope.scaling.type"), keys.head_size, keys.get("rope.freq_base")
    if isinstance(scaling, str) and scaling not in _ROPE_SCALINGS:
        right = scaling.lower() if scaling.lower() in _ROPE_SCALINGS else None
        yield _aborts(keys, "rope.scaling.type", f"not {listed(_ROPE_SCALINGS, 'or')}", right)
    rotated, is_full = keys.number("rope.dimension_count", default=size), keys.architecture in architectures.FULL_ROPE
    if size and is_full and rotated != size:
        yield _aborts(keys, "rope.dimension_count", f"but must equal the size of a head, {size}", size)
    elif size and keys.has("rope.dimension_count") and (rotated > size or rotated % 2):
        key = keys.full("rope.dimension_count")
        wrong = f"{key} is {rotated}, not an even number up to the size of a head, {size}"
        yield warning(f"{wrong}. llama.cpp aborts if a layer rotates by it. {_MEND}", key=key)
    if is_full and isinstance(base, float) and not base > 0:
        key = keys.full("rope.freq_base")
        yield warning(f"{key} is {base:g}, so llama.cpp computes NaN for the positions. {_MEND}", key=key)
