"""A model's hyperparameters under their GGUF keys, from those keys or from config.json. Nothing else reads either."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ggufscope.arch import keys as k
from ggufscope.arch.record import Architecture
from ggufscope.edits import Candidate, setting
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.text import printable, quoted

MOST_LAYERS, MOST_EXPERTS = 512, 1024  # llama.cpp's own limits
PerLayer = int | list[int] | None  # hybrid models give one number for each layer

_SECTIONS = ("config.text_config", "config.llm_config", "config.language_config", "config")


class UnusableKeyError(Error):
    """The message is a clause that names the key and says what is wrong with it."""


def is_count(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**32


def as_count(value: object) -> int | None:
    """Also from a float or a text, since a wrong type has its own finding and should cause no other."""
    if isinstance(value, float | str) and (match := re.fullmatch(r"([0-9]{1,10})(\.0*)?", str(value))):
        value = int(match[1])
    return int(value) if isinstance(value, int) and is_count(value) else None


def config_key(model: Model, *fields: str) -> str | None:
    """Where the first of these fields is in the metadata, the text model's own first. One that is null comes last."""
    present = [key for section in _SECTIONS for name in fields if (key := f"{section}.{name}") in model.metadata]
    return min(present, key=lambda key: model.metadata[key].content is None, default=None)


@dataclass(frozen=True)
class Override:
    """Another value for a key: as a change to the file, and as the llama.cpp flag that needs none."""

    candidate: Candidate
    flag: str | None  # None if llama.cpp takes none for the key, or a shell would need it quoted


def override(key: str, value: bool | int | float | str, meaning: str = "") -> Override:
    edit = setting(key, value)
    plain = all(character.isascii() and (character.isalnum() or character in "._-+") for character in f"{key}{value}")
    flag = f"--override-kv {key}={type(value).__name__}:{edit.value}" if plain else None
    return Override(Candidate(printable(f"Set {key} to {meaning or edit.value}"), [edit]), flag)


@dataclass(frozen=True)
class HParams:
    model: Model
    name: str | None  # general.architecture, or a checkpoint's model_type
    architecture: Architecture | None
    supposed: dict[str, Any] = field(default_factory=dict)  # in place of the file's
    _read: dict[str, Any] = field(default_factory=dict)

    def full(self, key: str) -> str:
        """The key as a GGUF spells it."""
        return key if key in k.UNPREFIXED else f"{self.name}.{key}"

    def source(self, key: str) -> str | None:
        """The entry of the model's metadata that gives it."""
        if self.model.format == "gguf":
            return self.full(key) if self.full(key) in self.model.metadata else None
        return config_key(self.model, *k.KEYS[key].fields.split()) if key in k.KEYS else None

    def has(self, key: str) -> bool:
        return self.source(key) is not None

    def config(self, *fields: str) -> Any:
        """For fields that no key stands for."""
        return self.model.get(config_key(self.model, *fields) or "")

    def get(self, key: str) -> Any:
        """As it is stated, or None."""
        if key not in self._read:
            self._read[key] = self._stated(key)
        return self.supposed.get(key, self._read[key])

    @property
    def keys_read(self) -> list[str]:
        return list(self._read)

    def _stated(self, key: str) -> Any:
        value = self.model.get(source) if (source := self.source(key)) else self._unstated(key)
        if self.model.format == "gguf" or key not in k.KEYS or k.KEYS[key].type != "uint32" or key == k.N_ROT:
            return value
        if key == k.N_HEAD_KV and self.config("multi_query") and not self.config("new_decoder_architecture"):
            return 1  # whatever else Falcon's configuration says
        return value if (count := as_count(value)) is None else count  # JSON has many ways to write a number

    def _unstated(self, key: str) -> Any:
        return None

    def suppose(self, values: dict[str, Any]) -> Self:
        return replace(self, supposed=self.supposed | values)

    def count(self, key: str) -> PerLayer:
        """None unless it is a whole number, or a list of them."""
        value = self.get(key)
        if isinstance(value, list):
            return value if value and all(type(item) is int for item in value) else None
        return value if type(value) is int else None if isinstance(value, bool) else as_count(value)

    def number(self, key: str, layer: int = 0, default: int = 0) -> int:
        value = self.get(key)
        if isinstance(value, list):
            value = value[layer] if layer < len(value) else None
        count = as_count(value)
        return default if count is None else count

    def require(self, key: str, default: int | None = None) -> int:
        """As strictly as llama.cpp reads it. Without a default, it must be there."""
        value = self.get(key)
        if value is None and default is not None:
            return default
        if not is_count(value):
            raise self.fault(key, "is missing" if value is None else "is not a whole number from 0 to 2^32")
        return int(value)

    def require_each(self, key: str, default: list[int] | None = None) -> list[int]:
        """One number for each layer, whether the file has an array or one for all."""
        value = self.get(key)
        if value is None and default is not None:
            return default
        if not isinstance(value, list):
            return [self.require(key)] * self.n_layer
        if len(value) != self.n_layer or not all(map(is_count, value)):
            raise self.fault(key, f"does not hold one whole number for each of the {self.n_layer} layers")
        return value

    def fault(self, key: str, what: str) -> UnusableKeyError:
        if self.model.format == "gguf":
            return UnusableKeyError(f"{quoted(self.full(key))} {what}")
        fields = "layer_types" if key == k.SWA_PATTERN else k.KEYS.get(key, k.Key()).fields
        return UnusableKeyError(f"config.json's {fields.partition(' ')[0] or f'field for {key}'} {what}")

    def can_override(self, key: str) -> bool:
        """llama.cpp looks at the file before the flag for a key that may be an array."""
        return k.KEYS.get(key, k.Key()).form == "one" or (self.has(key) and not isinstance(self.get(key), list))

    def fix(self, key: str, value: bool | int | float | str) -> Override:
        found = override(self.full(key), value)
        return found if self.can_override(key) else replace(found, flag=None)

    @property
    def record(self) -> Architecture:
        """For callers that have made sure that there is one."""
        assert self.architecture
        return self.architecture

    @property
    def n_layer(self) -> int:
        return self.number(k.N_LAYER)

    @property
    def n_main_layer(self) -> int:
        """Without those that predict further tokens, which a converter may keep, leave out or keep alone."""
        main = self.n_layer - (self.number(k.N_NEXTN) if self.model.format == "gguf" else 0)
        may_be_ordinary = self.architecture and self.architecture.nextn == "or ordinary"
        return self.n_layer if may_be_ordinary and not self.predicts_from(main) else main

    def predicts_from(self, layer: int) -> bool:
        """llama.cpp tells by one tensor."""
        return f"blk.{layer}.nextn.eh_proj.weight" in self.model.tensors

    @property
    def n_embd_head(self) -> int:
        heads = self.number(k.N_HEAD)
        return self.number(k.N_EMBD_HEAD_K, default=self.number(k.N_EMBD) // heads) if heads else 0

    @property
    def n_vocab(self) -> int | None:
        """Of a GGUF."""
        tokens = self.model.metadata.get("tokenizer.ggml.tokens")
        if self.model.get("tokenizer.ggml.model") in ("none", "no_vocab"):
            return self.number(k.N_VOCAB)
        return len(tokens.content) if tokens and tokens.item_type == "string" else None

    @property
    def required(self) -> list[str]:
        own = self.architecture
        return [*k.COMMON, *own.keys, *own.more_keys(self)] if own else list(k.COMMON)

    def converted(self) -> "HParams":
        """With the keys for the cache that converting a checkpoint would derive from its other fields."""
        if self.model.format == "gguf":
            return self
        factors = (
            (self.config("mamba_d_ssm"), 1),
            (self.get(k.DT_RANK), self.config("linear_value_head_dim")),
            (self.get(k.N_EMBD), self.config("expand", "mamba_expand")),
        )
        inner = next((a * b for a, b in factors if is_count(a) and is_count(b)), None)
        return self.suppose({k.D_INNER: inner, k.N_NEXTN: 0} | self._converted_attention())

    def _converted_attention(self) -> dict[str, Any]:
        rank, rotated = self.get(k.N_LORA_KV), self.config("qk_rope_head_dim")
        if is_count(rank) and is_count(rotated):
            return {k.N_HEAD_KV: 1, k.N_EMBD_HEAD_K: rank + rotated, k.MLA_HEAD_SIZES[0]: rank}
        size = self.get(k.N_EMBD_HEAD_K) or self.n_embd_head or None
        found: dict[str, Any] = dict.fromkeys(k.SWA_HEAD_SIZES, size)
        found |= dict.fromkeys((k.N_EMBD_HEAD_K, k.N_EMBD_HEAD_V), self.config("global_head_dim") or size)
        kinds, kv_heads = self.config("layer_types"), self.get(k.N_HEAD_KV)
        if isinstance(kinds, list):
            in_full = self.config("num_global_key_value_heads") or kv_heads
            heads = {"full_attention": in_full, "linear_attention": 0, "mamba": 0, "conv": 0}
            found[k.N_HEAD_KV] = [heads.get(str(kind), kv_heads) for kind in kinds]
            found[k.SWA_PATTERN] = [kind == "sliding_attention" for kind in kinds]
        return found
