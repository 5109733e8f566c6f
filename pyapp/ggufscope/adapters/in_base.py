"""Where each tensor of a PEFT adapter lies in a base model, which is a checkpoint or a GGUF.

PEFT goes by the names of modules, and those are not always the names in the file: transformers adds or drops the
backbone's prefix, and renames some models as it loads them. What is not found by its name is looked for by its role.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Literal

from ggufscope.adapters import lora
from ggufscope.adapters.peft_config import setting, unwrapped
from ggufscope.arch import keys as k
from ggufscope.arch import tensor_names as names
from ggufscope.arch.conversion import FUSED
from ggufscope.arch.converted_names import ConvertedNames
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.model import Model, PackedTensor, Tensor

How = Literal[
    "name",
    "role",
    "fused",  # the base has it as a part of a matrix, or in parts
    "misnamed",  # the base has it, under a name that PEFT will not take for it
    "absent",
    "unknown",  # the base need not hold it, or it cannot be told
]
Shape = tuple[int, ...]

_TASK_HEAD = re.compile(r"(^|\.)(classifier|score|qa_outputs|\w*classification_head|v_head)\.")
_ROUTED = re.compile(r"(^|\.)experts(\.|$)|_exps\.|moe\.(in|out)put_linear")
_NEVER_RENAMED = re.compile(r"model\.(embed_tokens|layers\.\d+\.(self_attn|mlp)\.\w+_proj)\.")
_CONV1D = (".c_attn.weight", ".c_proj.weight", ".c_fc.weight", ".q_attn.weight")  # GPT-2 stores input × output
_PACKED_BITS = (2, 3, 4, 5, 6, 8)


@dataclass(frozen=True)
class Wanted:
    """A tensor that the adapter takes the base model to have."""

    name: str
    shape: Shape
    tensor: Tensor  # of the adapter
    is_pair: bool  # or else the adapter replaces it


@dataclass(frozen=True)
class Place:
    how: How
    tensors: tuple[Tensor, ...] = ()  # any of which it may be

    @property
    def is_found(self) -> bool:
        return self.how in ("name", "role", "fused")


def wanted_by(model: Model) -> list[Wanted]:
    found = []
    for pair in lora.pairs_of(model):
        a, b = pair.a.shape, pair.b.shape
        shape = (a[1], b[0]) if pair.layout == "PEFT embedding" else (b[0], *a[1:])
        found.append(Wanted(f"{unwrapped(pair.module).replace('.base_layer', '')}.weight", shape, pair.a, True))
    for name, tensor in model.tensors.items():
        if name.endswith((".weight", ".bias")) and "lora_" not in name and tensor.size:
            own = re.sub(r"\.(base_layer|token_adapter|original_module|modules_to_save(\.\w+)?)(?=\.)", "", name)
            found.append(Wanted(unwrapped(own), tensor.shape, tensor, False))
    return found


def _is_for_backbone(adapter: Model) -> bool:
    """Whether it may have been trained on the model without its head, whose names lack the prefix."""
    task, trained = setting(adapter, "task_type"), str(setting(adapter, "auto_mapping.base_model_class"))
    return task == "FEATURE_EXTRACTION" or (task is None and not re.search("For[A-Z]|LMHead", trained))


def _role(tower: names.Tower, tail: str, roles: dict[str, str | None] | None = None) -> str | None:
    role = (roles or names.gguf_names_in_layers([tail], tower)).get(tail)
    return role and f"{role}.{'bias' if tail.endswith('.bias') else 'weight'}"


def _is_still_packed(tensor: Tensor) -> bool:
    return isinstance(tensor, PackedTensor) and bool(tensor.problem)


class Base:
    def __init__(self, model: Model, adapter: Model) -> None:
        self.model, self._adapter = model, adapter
        self.tensors = model.unpacked.tensors
        self._tops = {name.partition(".")[0] for name in self.tensors}
        self._prefixes = ["", *sorted(f"{top}." for top in self._tops if _is_for_backbone(adapter))[:16]]

    @cached_property
    def layers(self) -> dict[tuple[names.Tower, int], dict[str, list[Tensor]]]:
        """By tower and number, and then by the name within the layer. The first expert stands for all."""
        found: defaultdict[tuple[names.Tower, int], dict[str, list[Tensor]]] = defaultdict(dict)
        for name, tensor in self.tensors.items():
            layer, tail = names.split_layer(name)
            if layer and not names.expert_number(tail):
                found[names.tower_of(f"{layer}."), int(layer.rpartition(".")[2])].setdefault(tail, []).append(tensor)
        return dict(found)

    @cached_property
    def _converted(self) -> ConvertedNames:
        return ConvertedNames(architecture_name(self.model) or "")

    def place(self, name: str) -> Place:
        if _TASK_HEAD.search(name):
            return Place("unknown")  # it is made anew for each task
        if tensors := self._by_name(name):
            return Place("name" if self.model.format != "gguf" else "role", tensors)
        place = self._in_layer(name) if names.split_layer(name)[0] else self._outside(name)
        return place if place.how != "absent" or self.model.is_whole else Place("unknown")

    def _by_name(self, name: str) -> tuple[Tensor, ...]:
        if self.model.format == "gguf":
            is_text = names.tower_of(name) not in ("vision", "audio", "projector")
            forms = self._converted.candidates(name) if is_text and not _ROUTED.search(name) else []
        else:
            first, _, rest = name.partition(".")
            is_bare = first not in self._tops and not rest.startswith(("model.", "transformer."))
            forms = [prefix + name for prefix in self._prefixes] + [rest] * is_bare
        return tuple(self.tensors[form] for form in forms if form in self.tensors)

    def _outside(self, name: str) -> Place:
        """An output that is not stored is the embedding."""
        embedding = token_embedding(self.model)
        if embedding and names.is_output(name):
            return Place("name", (embedding,))
        if embedding and names.is_token_embedding(name):
            return Place("misnamed" if self._is_misnamed(name, embedding.name) else "role", (embedding,))
        return Place("unknown")

    def _in_layer(self, name: str) -> Place:
        (prefix, tail), is_gguf = names.split_layer(name), self.model.format == "gguf"
        tower, number = names.tower_of(f"{prefix}."), int(prefix.rpartition(".")[2])
        if is_gguf and tower in ("vision", "audio", "projector"):
            return Place("unknown")  # that is in the projector's file
        layer = self.layers.get((tower, number)) or (self.layers.get(("text", number), {}) if is_gguf else {})
        if _ROUTED.search(tail):
            return self._among_experts(tail, layer)
        roles, role = names.gguf_names_in_layers(layer, tower), _role(tower, tail)

        def with_role(*wanted: str | None) -> tuple[Tensor, ...]:
            return tuple(tensor for own in layer if _role(tower, own, roles) in wanted for tensor in layer[own])

        if tensors := tuple(layer.get(tail, ())) or (with_role(role) if role else ()):
            is_misnamed = all(self._is_misnamed(name, tensor.name) for tensor in tensors)
            return Place("misnamed" if is_misnamed else "role", tensors)
        if is_gguf and role:
            bare, _, ending = role.rpartition(".")
            related = [*FUSED.get(bare, ()), *(fused for fused, parts in FUSED.items() if bare in parts)]
            if tensors := with_role(*(f"{each}.{ending}" for each in related)):
                return Place("fused", tensors)
        return Place("unknown" if is_gguf and layer and not role else "absent")

    def _is_misnamed(self, name: str, stored: str) -> bool:
        if self.model.format == "gguf":
            return False
        if "language_model." in name and str(architecture_name(self.model)).endswith("_text"):
            return False  # PEFT drops that for the text model of several families
        return bool(_NEVER_RENAMED.match(stored)) or stored.endswith(f".{name}") or name.endswith(f".{stored}")

    def _among_experts(self, tail: str, layer: dict[str, list[Tensor]]) -> Place:
        """transformers stacks and fuses them, whichever way the file has them."""
        routed = {own: tensors for own, tensors in layer.items() if _ROUTED.search(own)}
        if (number := names.expert_number(tail)) and 0 < hparams_of(self.model).number(k.N_EXPERT) <= number:
            return Place("absent")
        matrices = tuple(tensor for tensors in routed.values() for tensor in tensors if len(tensor.shape) > 1)
        if any(map(_is_still_packed, matrices)):
            return Place("unknown")
        return Place("fused", matrices) if matrices else Place("absent")

    def fits(self, wanted: Wanted, place: Place) -> bool:
        return any(self._fits(wanted, place.how, tensor) for tensor in place.tensors)

    def _fits(self, wanted: Wanted, how: How, tensor: Tensor) -> bool:
        if isinstance(tensor, PackedTensor) and tensor.problem:
            return any(prod(wanted.shape) * bits == 8 * tensor.stored.bytes for bits in _PACKED_BITS)
        own, stored = (tuple(size for size in shape if size != 1) for shape in (wanted.shape, tensor.shape))
        if how == "fused" and _ROUTED.search(wanted.name):
            return len(own) < 2 or any(form in _with_gate(stored[-2:]) for form in (own[-2:], own[:-3:-1]))
        if how == "fused":
            return len(own) < 2 or own[-1] in stored
        may_turn = wanted.name.endswith(_CONV1D) or setting(self._adapter, "fan_in_fan_out")
        return own == stored or bool(may_turn and own == stored[::-1])


def _with_gate(shape: Shape) -> Iterator[Shape]:
    """An expert's matrix, as it is and with gate and up fused or parted."""
    yield shape
    for axis, size in enumerate(shape):
        yield from ((*shape[:axis], other, *shape[axis + 1 :]) for other in (2 * size, size // 2))
