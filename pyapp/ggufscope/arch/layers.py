"""A model's tensors, sorted by name into stacks of numbered layers and what lies outside them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from ggufscope import jobs
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import Tower, gguf_name_outside_layers, gguf_names_in_layers, split_layer, tower_of
from ggufscope.model import Model, Tensor

_EXPERT_NUMBER = re.compile(
    r"(?:(?<=experts\.)|(?<=expert[._])|(?<=^ffn_gate\.)|(?<=^ffn_down\.)|(?<=^ffn_up\.))\d+(?=\.)"
)
_TENSORS_PER_YIELD = 1024
_MOST_NAMED_ROLES = 2000  # in one stack; looking up many more would hold up the engine
_TOWER_ORDER: list[Tower] = ["text", "encoder", "decoder", "vision", "audio", "projector"]

Form = tuple[tuple[int, ...], int]  # a shape, and how many tensors have it


@dataclass(slots=True)
class Slot:
    """The tensor of one role in one layer; or several, where each expert has its own."""

    keys: list[str] = field(default_factory=list)
    tensors: list[Tensor] = field(default_factory=list)

    @property
    def form(self) -> Form:
        return self.tensors[0].shape, len(self.tensors)


Layer = dict[str, Slot]  # by role: the name after the layer's number, with * for an expert's


@dataclass(frozen=True)
class Stack:
    prefix: str  # before the number: "blk", "model.language_model.layers"
    tower: Tower
    layers: dict[int, Layer]  # in order
    gguf_names: dict[str, str | None]  # by role

    @cached_property
    def alike(self) -> list[list[int]]:
        """The layers in groups that have the same roles and shapes, the largest first. Types do not count."""
        groups = defaultdict(list)
        for number, layer in self.layers.items():
            groups[frozenset((role, slot.form) for role, slot in layer.items())].append(number)
        return sorted(groups.values(), key=len, reverse=True)


@dataclass(frozen=True)
class Loose:
    """A tensor outside any layer."""

    key: str
    tensor: Tensor
    tower: Tower

    @cached_property
    def gguf_name(self) -> str | None:
        return gguf_name_outside_layers(self.tensor.name)


@dataclass(frozen=True)
class Layout:
    stacks: list[Stack]  # text first; within a tower, the one beside the token embedding, then by size
    loose: list[Loose]


async def layout_of(model: Model) -> Layout:
    found: defaultdict[str, defaultdict[int, Layer]] = defaultdict(lambda: defaultdict(dict))
    loose = []
    role_of = cache(partial(_EXPERT_NUMBER.sub, "*"))  # the same names recur in every layer
    for count, (key, tensor) in enumerate(model.tensors.items()):
        layer, rest = split_layer(key)
        if layer and rest not in ("weight", "bias"):  # as in mm.0.weight, which numbers a module
            prefix, _, number = layer.rpartition(".")
            slots, role = found[prefix][int(number)], role_of(rest)
            slot = slots.get(role) or slots.setdefault(role, Slot())
            slot.keys.append(key)
            slot.tensors.append(tensor)
        else:
            loose.append(Loose(key, tensor, tower_of(key)))
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Sorting tensors into layers", count, len(model.tensors))

    stacks = []
    for prefix, layers in found.items():
        tower = tower_of(f"{prefix}.")
        names = dict.fromkeys(role for layer in layers.values() for role in layer)
        known = names | gguf_names_in_layers(list(names)[:_MOST_NAMED_ROLES], tower)
        stacks.append(Stack(prefix, tower, dict(sorted(layers.items())), known))
        await jobs.progress("Naming the layers' tensors", len(stacks), len(found))
    if not {"encoder", "decoder"} <= {stack.tower for stack in stacks}:  # BERT's encoder is all that it has
        stacks = [replace(stack, tower="text") if stack.tower in ("encoder", "decoder") else stack for stack in stacks]
        loose = [replace(item, tower="text") if item.tower in ("encoder", "decoder") else item for item in loose]
    embedding = token_embedding(model)
    home = embedding and embedding.name.split(".")[:-2]
    stacks.sort(key=lambda s: (_TOWER_ORDER.index(s.tower), s.prefix.split(".")[:-1] != home, -len(s.layers)))
    return Layout(stacks, loose)
