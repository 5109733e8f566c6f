"""What a config.json declares about quantization, for the whole model and for each module."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from ggufscope.model import Model, Packing
from ggufscope.weights.schemes.registry import METHODS

_SECTIONS = ("quantization", "quantization_config", "text_config.quantization_config", "compression_config")
_SKIP_LISTS = ("ignore", "modules_to_not_convert", "llm_int8_skip_modules", "ignored_layers")
# Methods without a scheme that never store all weights as plain floats.
_OTHER_PACKERS = (
    "aqlm",
    "auto-round",
    "bitsandbytes",
    "eetq",
    "exl2",
    "exl3",
    "higgs",
    "hqq",
    "quanto",
    "spqr",
    "vptq",
)
_MOST_PATTERNS, _LONGEST_TEXT = 256, 160


class PatternError(Exception):
    """A pattern in the configuration is invalid, or might take very long."""


@lru_cache(_MOST_PATTERNS)
def _compiled(pattern: str) -> re.Pattern[str]:
    """Only those that cannot backtrack far: few choices, few repeats, and no group that repeats."""
    bare = re.sub(r"\\.", "a", pattern).removesuffix(".*")
    repeats, choices = sum(map(bare.count, "*+{")), sum(map(bare.count, "(?"))
    if len(pattern) > _LONGEST_TEXT or repeats > 3 or choices > 4 or re.search(r"\)[*+{]|\(\?[^:]|\[\[", bare):
        raise PatternError
    try:
        return re.compile(pattern)
    except (re.error, OverflowError):
        raise PatternError from None


def _first_match(patterns: Iterable[str], module: str) -> str | None:
    for count, pattern in enumerate(patterns):
        if count >= _MOST_PATTERNS:
            raise PatternError
        if _compiled(pattern).match(module[:_LONGEST_TEXT]):
            return pattern
    return None


def _may_name(entry: str, module: str) -> bool:
    """Loaders differ in how they match an entry, and a wrapper's may start otherwise than its tensors."""
    return all(piece in module for piece in entry[max(entry.find("layers."), 0) :].replace(".*", "*").split("*"))


def _settings(bits: object, group: object = None, rows: object = 1) -> Packing | None:
    if type(bits) is not int or not 0 < bits <= 16 or type(rows) is not int or rows < 1:
        return None
    return Packing(bits, max(group, 0) if type(group) is int else None, rows)


def _blocks(bits: object, block: object) -> Packing | None:
    return _settings(bits, block[1], block[0]) if isinstance(block, list) and len(block) == 2 else _settings(bits)


@dataclass(frozen=True)
class Quantization:
    model: Model
    key: str  # of its section in the metadata

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def get(self, field: str, default: Any = None) -> Any:
        value = self.model.metadata.get(f"{self.key}.{field}")
        return default if value is None or value.content is None else value.plain()

    def _below(self, field: str) -> list[str]:
        start = f"{self.key}.{field}."
        return [key[len(start) :] for key in self.model.metadata if key.startswith(start)]

    @cached_property
    def method(self) -> str:
        """As a scheme lists it, if there is one for this form."""
        stated = str(self.get("quant_method", "")).lower()
        if stated in ("", "bitsandbytes") and (self.get("load_in_4bit") or self.get("load_in_8bit")):
            return f"bitsandbytes {4 if self.get('load_in_4bit') else 8}-bit"
        if self.name == "quantization" or (not stated and self.model.get("format") == "mlx"):
            return "mlx"
        if stated.startswith("modelopt") or (not stated and self.get("quant_algo")):
            algorithm = str(self.get("quant_algo", "")).lower()
            is_float = algorithm.startswith(("fp8", "mxfp8", "nvfp4", "w4a16_nvfp4", "mixed"))
            return "modelopt" if is_float else f"modelopt {algorithm or 'without quant_algo'}"
        form = str(self.get("version", "")).lower() if stated == "awq" else self._format if stated == "gptq" else ""
        is_usual = form in ("", "gemm", "gptq", "gptq_v2") and self.get("sparsity_config.format", "dense") == "dense"
        return stated if is_usual else f"{stated} {form}".strip()

    @property
    def _format(self) -> str:
        """GPTQ's, under either of its names."""
        return str(self.get("checkpoint_format", self.get("format", ""))).lower()

    @property
    def is_known(self) -> bool:
        return self.method in METHODS

    @property
    def packs_weights(self) -> bool:
        """compressed-tensors may also describe weights that are stored whole, or only the cache."""
        if self.method != "compressed-tensors":
            return self.is_known
        status = self.get("quantization_status", "compressed")
        is_stored = self.get("format") != "dense" and status in ("compressed", "frozen")
        return is_stored and any(self.get(f"config_groups.{group}.weights.num_bits") for group in self.groups)

    @property
    def packs_in_an_unknown_way(self) -> bool:
        return self.method in _OTHER_PACKERS or (self.method == "modelopt" and bool(self.get("quant_algo")))

    @cached_property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(rest.partition(".")[0] for rest in self._below("config_groups")))

    def _strings(self, field: str) -> list[str]:
        value = self.get(field)
        return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []

    @cached_property
    def _targets(self) -> dict[str, str]:
        """The group of each."""
        return {each: group for group in self.groups for each in self._strings(f"config_groups.{group}.targets")}

    @cached_property
    def _target_patterns(self) -> dict[str, str]:
        return {target[3:]: group for target, group in self._targets.items() if target.startswith("re:")}

    @cached_property
    def _dynamic(self) -> dict[str, str]:
        """GPTQ's settings by pattern: the field of each."""
        rules = (rest if rest.startswith("-:") else rest.rpartition(".")[0] for rest in self._below("dynamic"))
        return {re.sub("^[+-]:", "", rule): f"dynamic.{rule}" for rule in rules}

    @cached_property
    def _skipped(self) -> tuple[set[str], list[str]]:
        """Names, and patterns."""
        listed = [entry for field in _SKIP_LISTS for entry in self._strings(field)]
        patterns = [entry[3:] for entry in listed if entry.startswith("re:")]
        names = {entry for entry in listed if not entry.startswith("re:")}
        return names, patterns + [own for own, field in self._dynamic.items() if field.startswith("dynamic.-:")]

    def skips(self, module: str) -> bool:
        """Whether every loader takes it to be unquantized."""
        names, patterns = self._skipped
        try:
            return self.get(module) is False or module in names or _first_match(patterns, module) is not None
        except PatternError:
            return False

    def packs(self, module: str) -> bool:
        """Whether every loader takes it to be quantized, given that the same module of another layer is."""
        if self.method == "mlx":  # which otherwise goes by the tensors
            return bool(self.get(module) or self.get(f"{module}.bits"))
        names, patterns = self._skipped
        if any(_may_name(name, module) for name in names):
            return False
        try:
            return _first_match(patterns, module) is None and self.settings(module) is not None
        except PatternError:
            return False

    def settings(self, module: str) -> Packing | None:
        """None if they cannot be told."""
        try:
            field = self._field_for(module)
        except PatternError:
            return None
        if field not in self._by_field:
            self._by_field[field] = (self._compressed if self.method == "compressed-tensors" else self._uniform)(field)
        return self._by_field[field]

    @cached_property
    def _by_field(self) -> dict[str, Packing | None]:
        """Tens of thousands of modules may share one."""
        return {}

    def _field_for(self, module: str) -> str:
        """Where its own settings are, or "" if it has none."""
        if self.method == "compressed-tensors":
            by_pattern = self._target_patterns.get(_first_match(self._target_patterns, module) or "")
            return f"config_groups.{self._targets.get(module) or by_pattern or self._targets.get('Linear')}.weights"
        own = self._dynamic.get(_first_match(self._dynamic, module) or "", module) if self._dynamic else module
        start, keys = f"{self.key}.{own}", self.model.metadata
        return own if f"{start}.bits" in keys or f"{start}.group_size" in keys else ""

    def _uniform(self, own: str) -> Packing | None:
        if self.method.startswith(("bitsandbytes", "mxfp4")):
            return Packing(8 if "8" in self.method else 4)
        if "fp8" in self.method:
            return _blocks(8, self.get("weight_block_size"))
        bits = self.get(f"{own}.bits", self.get("bits", self.get("w_bit")))
        found = _settings(bits, self.get(f"{own}.group_size", self.get("group_size", self.get("q_group_size"))))
        return found and replace(found, zero_offset=int(self.method == "gptq" and self._format != "gptq_v2"))

    def _compressed(self, own: str) -> Packing | None:
        bits, strategy, size, block, symmetric = (
            self.get(f"{own}.{field}")
            for field in ("num_bits", "strategy", "group_size", "block_structure", "symmetric")
        )
        found = _blocks(bits, block) if strategy == "block" else _settings(bits, 0 if strategy == "channel" else size)
        return found and replace(found, symmetric=symmetric is not False)


def quantization_of(model: Model) -> Quantization | None:
    for key in (f"config.{section}" for section in _SECTIONS):
        fields = ("bits", "quant_method", "load_in_4bit", "load_in_8bit", "quant_algo", "config_groups.group_0.targets")
        if any(model.get(f"{key}.{field}") for field in fields):
            return Quantization(model, key)
    return None
