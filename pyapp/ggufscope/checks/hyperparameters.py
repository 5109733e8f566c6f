"""A GGUF's hyperparameters as llama.cpp reads them."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from ggufscope.architecture.running.keys import is_count
from ggufscope.architecture.summary import architecture
from ggufscope.checks import architectures
from ggufscope.checks.architectures import PER_LAYER_KEYS, TOKEN_TYPES_KEY, XIELU_KEYS
from ggufscope.checks.rule import override
from ggufscope.model import Model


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
        return key if key == TOKEN_TYPES_KEY or key in XIELU_KEYS else f"{self.architecture}.{key}"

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

    def can_override(self, key: str) -> bool:
        """llama.cpp looks at the file before the flag for a key that may be an array."""
        return key not in (*PER_LAYER_KEYS, *XIELU_KEYS) or (self.has(key) and not isinstance(self.get(key), list))

    def fix(self, key: str, value: bool | int | float | str) -> str | None:
        return override(self.full(key), value) if self.can_override(key) else None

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
