"""What a checkpoint's tensor may be called in a GGUF, and the user's own rules for that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ggufscope.architecture import roles
from ggufscope.errors import Error
from ggufscope.text import quoted

_MOST_LAYERS, _MOST_STARS, _LONGEST_NAME = 1024, 4, 256
_EXPERT = re.compile(r"(?<=experts)\.(\d{1,9})(?=\.)")
_LORA = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")
# Respellings that the converter makes before it looks a name up.
_RESPELT = {
    r"language_model\.": "",
    r"\.gamma$": ".weight",
    r"\.beta$": ".bias",
    r"e_score_correction_bias$": "e_score_correction.bias",
    r"\.dt_bias$": ".dt_proj.bias",
    r"_proj_bias$": "_proj.bias",
}
# What the gguf package's tables lack, mostly since the converter takes it apart. By the end of the module's name.
_UNLISTED = {
    r"W_pack|wqkv|query_key_value|qkv_proj": ["attn_qkv"],
    r"in_proj_qkvz": ["attn_qkvz"],
    r"kv_b_proj": ["attn_kv_b"],
    r"experts\.gate_up_proj|moe\.input_linear": ["ffn_gate_up_exps"],
    r"shared_mlp\.input_linear": ["ffn_gate_up_shexp", "ffn_gate_up"],
    r"shared_mlp\.output_linear": ["ffn_down"],
    r"mlp\.(gate_up|up_gate)_proj": ["ffn_gate_up"],
    r"router\.scale": ["ffn_gate_inp.scale"],
    r"per_expert_scale": ["ffn_down_exps.scale"],
}


def expert_number(name: str) -> int | None:
    match = _EXPERT.search(name)
    return int(match[1]) if match else None


def _table(architecture: str, layers: int) -> Any:
    import gguf

    # A table of its own, since gguf writes an architecture's additions into the one that its class holds.
    names = type("Names", (gguf.TensorNameMap,), {"block_mappings_cfg": dict(gguf.TensorNameMap.block_mappings_cfg)})
    known = next((arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture), None)
    return names(known, min(layers, _MOST_LAYERS)) if known is not None and known in gguf.MODEL_TENSORS else None


class Namer:
    def __init__(self, architecture: str, layers: int) -> None:
        self._table = _table(architecture, layers)
        self._known: dict[str, list[str]] = {}

    def candidates(self, name: str) -> list[str]:
        """The likeliest first. All the experts of a layer get the same."""
        name = _EXPERT.sub("", name)
        if name not in self._known:
            self._known[name] = list(dict.fromkeys(self._look_up(name)))
        return self._known[name]

    def _look_up(self, name: str) -> Iterator[str]:
        if self._table is None:
            return
        if half := _LORA.fullmatch(name):
            yield from (f"{each}.lora_{half[2].lower()}" for each in self._look_up(f"{half[1]}.weight"))
        for pattern, spelling in _RESPELT.items():
            name = re.sub(pattern, spelling, name)
        inner = name.partition(".")[2]
        for form in (name, f"model.{name}", f"transformer.{name}", inner, f"backbone.{inner}"):
            for full in (form, f"{form}.weight"):
                if found := self._table.get_name(full, try_suffixes=(".weight", ".bias")):
                    yield found
        module, suffix = name.removesuffix(".weight").removesuffix(".bias"), "bias" if name.endswith(".bias") else ""
        layer = roles.layer_number(name)
        for pattern, meanings in _UNLISTED.items():
            if layer is not None and re.search(rf"({pattern})$", module):
                endings = (each if "." in each else f"{each}.{suffix or 'weight'}" for each in meanings)
                yield from (f"blk.{layer}.{ending}" for ending in endings)


@dataclass(frozen=True)
class Rule:
    """Two names, in either order. Each * stands for the same text as the * in its place on the other side."""

    text: str
    sides: tuple[str, str]

    def renamed(self, name: str) -> Iterator[str]:
        for given, made in (self.sides, self.sides[::-1]):
            pattern = "(.*?)".join(map(re.escape, given.split("*")))
            if made.count("*") <= given.count("*") and (match := re.fullmatch(pattern, name[: _LONGEST_NAME + 1])):
                first, *rest = made.split("*")
                yield first + "".join(star + piece for star, piece in zip(match.groups(), rest, strict=False))


def parse_rule(text: str) -> Rule:
    left, _, right = (part.strip() for part in text.partition("="))
    if not left or not right:
        raise Error(
            f"{quoted(text)} is no pairing. Write two names with = between, as in h.*.q.weight=blk.*.attn_q.weight."
        )
    if max(left.count("*"), right.count("*")) > _MOST_STARS:
        raise Error(f"{quoted(text)} has more than {_MOST_STARS} stars on one side.")
    return Rule(text.strip(), (left, right))
