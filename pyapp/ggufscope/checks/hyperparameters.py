"""A GGUF's hyperparameters as llama.cpp reads them, and the values that it stops at."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ggufscope.architecture.running.keys import is_count
from ggufscope.architecture.summary import architecture
from ggufscope.checks import architectures
from ggufscope.checks.architectures import PER_LAYER_KEYS
from ggufscope.checks.rule import error, override, warning
from ggufscope.model import Finding, Model
from ggufscope.text import listed, quoted

_ROPE_SCALINGS = ("none", "linear", "yarn", "longrope")
_EPSILONS = ("attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon")
_LATENT_KEYS = ("attention.key_length_mla", "rope.dimension_count")
_GATINGS, _LATER_GATING = (1, 2, 3), 4
_MEND = "Correct the configuration and convert the model again."


def as_count(value: object) -> int | None:
    """Also from a float or a text, since a wrong type has its own finding and should cause no other."""
    if isinstance(value, float | str) and (match := re.fullmatch(r"([0-9]{1,10})(\.0)?", str(value))):
        value = int(match[1])
    return int(value) if isinstance(value, int) and is_count(value) else None


@dataclass(frozen=True)
class Hyperparameters:
    """Keys are named without the architecture. `supposed` holds values to try in place of the file's."""

    model: Model
    architecture: str
    supposed: dict[str, int] = field(default_factory=dict)
    _read: dict[str, Any] = field(default_factory=dict)

    def full(self, key: str) -> str:
        return f"{self.architecture}.{key}"

    def has(self, key: str) -> bool:
        return self.full(key) in self.model.metadata

    def get(self, key: str) -> Any:
        if key not in self._read:
            self._read[key] = self.model.get(self.full(key))
        return self.supposed.get(key, self._read[key])

    def number(self, key: str, layer: int = 0, default: int = 0) -> int:
        value = self.get(key)
        if isinstance(value, list):
            value = value[layer] if layer < len(value) else None
        count = as_count(value)
        return default if count is None else count

    def suppose(self, key: str, value: int) -> "Hyperparameters":
        return replace(self, supposed=self.supposed | {key: value})

    def fix(self, key: str, value: bool | int | float | str) -> str | None:
        """llama.cpp looks at the file before the flag for a key that may be an array."""
        unheeded = key in PER_LAYER_KEYS and (not self.has(key) or isinstance(self.get(key), list))
        return None if unheeded else override(self.full(key), value)

    @property
    def required(self) -> list[str]:
        # llama.cpp tells DeepSeek's Lite models, which have no low-rank query, by their sizes.
        is_lite = self.layers in (0, 26, 27) or (self.layers, self.vocabulary) == (48, 128256)
        low_rank = ["attention.q_lora_rank"] if self.architecture == "deepseek2" and not is_lite else []
        return architectures.required_keys(self.architecture) + low_rank

    @property
    def layers(self) -> int:
        return self.number("block_count")

    @property
    def main_layers(self) -> int:
        """Without those that predict further tokens, which a converter may keep, leave out or keep alone."""
        if self.architecture in architectures.KNOWN and self.architecture not in architectures.PREDICTING:
            return self.layers
        return self.layers - self.number("nextn_predict_layers")

    @property
    def head_size(self) -> int:
        heads = self.number("attention.head_count")
        return self.number("attention.key_length", default=self.number("embedding_length") // heads) if heads else 0

    @property
    def vocabulary(self) -> int | None:
        tokens = self.model.metadata.get("tokenizer.ggml.tokens")
        if self.model.get("tokenizer.ggml.model") in ("none", "no_vocab"):
            return self.number("vocab_size")
        return len(tokens.content) if tokens and tokens.item_type == "string" else None


def hyperparameters_of(model: Model) -> Hyperparameters | None:
    """None unless we know how llama.cpp loads the architecture."""
    name = architecture(model)
    return Hyperparameters(model, name) if name and not architectures.is_foreign(model) else None


def value_faults(keys: Hyperparameters) -> Iterator[Finding]:
    for check in (_sizes, _experts, _gating, _heads, _latent, _rope):
        yield from check(keys)


def _aborts(keys: Hyperparameters, key: str, why: str, right: int | str | None = None) -> Finding:
    value = keys.get(key)
    shown = "missing" if value is None else quoted(value) if isinstance(value, str) else str(value)[:80]
    message = f"{keys.full(key)} is {shown}, {why}, so llama.cpp stops while loading the file. {_MEND}"
    return error(message, key=keys.full(key), fix=None if right is None else keys.fix(key, right))


def _sizes(keys: Hyperparameters) -> Iterator[Finding]:
    if keys.get("embedding_length") == 0:
        yield _aborts(keys, "embedding_length", "which leaves the model no width")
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


def _latent(keys: Hyperparameters) -> Iterator[Finding]:
    """With attention in its latent form, the cache holds one head: the compressed vector and its rotated part."""
    if keys.architecture not in ("deepseek2", "mistral4") or not all(map(keys.number, _LATENT_KEYS)):
        return
    size = keys.number("attention.kv_lora_rank") + keys.number("rope.dimension_count")
    for key, right in (("attention.head_count_kv", 1), ("attention.key_length", size)):
        if keys.number(key) != right:
            yield _aborts(keys, key, f"but must be {right} for latent attention", right)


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
