"""A record's tensors under a checkpoint's names and in its shapes."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from ggufscope.arch.checkpoint.config import Config, ConfigWords
from ggufscope.arch.checkpoint.model_type import BIASES, NONE
from ggufscope.arch.checkpoint.names import Naming, table
from ggufscope.arch.conversion import FUSED, transforms_for
from ggufscope.arch.parts import Parts, joined
from ggufscope.arch.shapes import entries
from ggufscope.arch.transforms import TRANSPOSE

Shape = tuple[int | None, ...]  # in numpy's order; None for any size
_OF_HEADS = ("output.weight", "output.bias")
_OF_EXPERTS = re.compile("_exps|_shexp|gate_inp|exp_probs")


@dataclass(frozen=True)
class Wanted:
    role: str  # GGUF's name for it within its layer
    names: tuple[str, ...]  # any of these will do
    shape: Shape  # with a row for each output, and the experts first
    required: bool = True
    transposed: bool = False  # in its last two axes, unless it is packed


def _as_saved(role: str, sizes: list[str]) -> list[str]:
    """Where llama.cpp drops an axis, adds one, or takes the heads to be as wide as the model."""
    if role == "attn_output.weight" and sizes[0] == "n_embd":
        return ["n_embd_q", "n_embd"]
    if role.endswith(("conv.weight", "conv1d.weight")) and len(sizes) == 2:
        return [sizes[0], "1", sizes[1]]
    if role in ("ssm_a", "ssm_d") and sizes[0] == "1":
        return sizes[1:]
    if role == "ssm_norm.weight" and len(sizes) == 2:
        return ["d_inner"]
    return [*sizes, "1"] if role == "ffn_gate_inp_shexp.weight" else sizes


def _listed(words: ConfigWords, parts: Parts) -> dict[str, tuple[bool, list[str]]]:
    holding = (entry for condition, part in parts if words.holds(condition) for entry in entries(part))
    return {role: ("?" not in marks, sizes) for role, marks, sizes in holding}


@cache
def _own_names(tables: tuple[str, ...]) -> dict[str, str]:
    return table(*tables)


@dataclass(frozen=True)
class Tensors:
    """What one configuration calls for."""

    config: Config
    naming: Naming

    def depth(self, stack: str) -> int:
        words = ConfigWords(self.config)
        return words["n_decoder_layer" if stack == "dec.blk" else "n_layer"]

    def wanted(self, words: ConfigWords, stack: str | None, has: Callable[[str], bool]) -> Iterator[Wanted]:
        """In a layer, or outside them. Of two forms that load alike, `has` tells by a name which was saved."""
        found = {role: each for role, each in self._unfused(words, stack) if each.names}
        for fused, parts in FUSED.items():
            roles, names = [f"{part}.weight" for part in parts], self._names(f"{fused}.weight", stack, listed=True)
            if not names or not all(role in found for role in roles):
                continue
            if any(map(has, names)) or not any(has(name) for role in roles for name in found[role].names):
                for end, axis in (("weight", 0 if "conv" in fused else -2), ("bias", -1)):
                    if pieces := [found.pop(f"{part}.{end}") for part in parts if f"{part}.{end}" in found]:
                        shape = list(pieces[0].shape)
                        shape[axis] = sum(piece.shape[axis] or 0 for piece in pieces)
                        role = f"{fused}.{end}"
                        found[role] = Wanted(role, self._names(role, stack), tuple(shape))
        for role, each in found.items():
            is_turned = TRANSPOSE in transforms_for(self.config.record, f"blk.0.{role}")
            yield replace(each, transposed=True) if is_turned else each

    def _unfused(self, words: ConfigWords, stack: str | None) -> Iterator[tuple[str, Wanted]]:
        own, record = self.config.type, self.config.record.tensors
        listed = _listed(words, record.stacks[stack] if stack else record.outside)
        is_routed = words["router"]
        kept = {
            role: (True, _as_saved(role, sizes))
            for role, (required, sizes) in listed.items()
            if required and role not in _OF_HEADS and (is_routed or not _OF_EXPERTS.search(role))
        }
        kept |= _listed(words, joined(own.layer) if stack else joined(self.naming.heads, own.outside))
        kept = {role: entry for role, entry in kept.items() if entry[1] != [NONE]}
        for flag, modules in (BIASES | dict(own.biases)).items():
            if flag == "1" or flag in own.defaults:
                for module in (module for module in modules.split() if f"{module}.weight" in kept):
                    required, sizes = kept[f"{module}.weight"]
                    kept.pop(f"{module}.bias", None)
                    if words[flag]:
                        kept[f"{module}.bias"] = required, sizes[-1:]
        for role, (required, sizes) in kept.items():
            shape = tuple(None if formula == "_" else words.size(formula) for formula in reversed(sizes))
            yield role, Wanted(role, self._names(role, stack), shape, required)

    def _names(self, role: str, stack: str | None, listed: bool = False) -> tuple[str, ...]:
        """Empty if checkpoints do without it; with `listed`, also if no table has it."""
        own = _own_names(tuple(self.config.type.names)) if self.naming is self.config.type.naming else {}
        module, dot, end = role.rpartition(".") if role.endswith((".weight", ".bias")) else (role, "", "")
        for key, suffix in ((role, ""), (f"{stack}.{module}", dot + end), (module, dot + end)):
            if names := own.get(key) or self.naming.names.get(key):
                # The bias of a bare parameter is another one beside it.
                bare = "_bias" if suffix == ".bias" else ""
                return tuple(n[:-1] + bare if n.endswith(".") else n + suffix for n in names.split("|") if n != "-")
        return () if listed else (role,)
