"""The tensors that an encoder's keys call for: its record's notation, worked out against the file."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import prod

from ggufscope.arch.projectors.notation import AS_STORED, WHERE_STORED, Entry, Group, Item, Need, entries
from ggufscope.arch.projectors.record import KEYS, Projector
from ggufscope.arch.shapes import ne_of
from ggufscope.model import Model, Tensor

_NUMBERED = re.compile(r"(?<!\d)(0|[1-9]\d{0,8})\.")
_LONGEST_NAME = 63  # that ggml takes


def size_of(formula: str, words: Mapping[str, int]) -> int | None:
    """A sum of products, each of which may end in one divisor. None if a word has no value."""

    def value(word: str) -> int:
        return int(word) if word.isdigit() else words[word]

    def term(product: str, divisor: str = "1") -> int:
        return prod(map(value, product.split("*"))) // (value(divisor) or 1)

    try:
        return sum(term(*each.split("/")) for each in formula.split("+"))
    except KeyError:
        return None


def is_met(term: str, words: Mapping[str, int]) -> bool | None:
    """One term of a condition on sizes. None if a word has no value."""
    if term.startswith("!"):
        return None if (met := is_met(term[1:], words)) is None else not met
    sizes = [size for formula in re.split("[<=]", term) if (size := size_of(formula, words)) is not None]
    if len(sizes) <= term.count("<") + term.count("="):
        return None
    return all(a < b if "<" in term else a == b for a, b in pairwise(sizes)) if sizes[1:] else bool(sizes[0])


def stated_words(model: Model, record: Projector) -> dict[str, int]:
    """What the keys that llama.cpp reads for this type give."""
    is_stated = any(is_required and KEYS[key].word == "n_merge" for key, is_required in record.all_keys.items())
    words = {} if is_stated else {"n_merge": record.n_merge}
    for key in record.all_keys:
        if (word := KEYS[key].word) and (value := model.metadata.get(f"clip.{record.modality}.{key}")):
            if value.item_type and KEYS[key].type.endswith("[]"):
                words[word] = len(value.content)
            elif value.type == KEYS[key].type:
                words[word] = int(value.content)
    return words


def _integers(model: Model, record: Projector, key: str) -> list[int]:
    stated = model.get(f"clip.{record.modality}.{key}")
    return [each for each in stated if isinstance(each, int)] if isinstance(stated, list) else []


def words_of(model: Model, record: Projector) -> dict[str, int]:
    """With those that follow from the stated ones."""
    words = {"n_features": 0} | stated_words(model, record)
    features = {layer for layer in _integers(model, record, "feature_layer") if layer >= 0}
    head = "head_dim" if words.get("head_dim") else "n_embd/n_head"
    derived = {
        "head_dim": head,
        "n_embd_q": "head_dim*n_head",
        "n_embd_kv": "head_dim*n_head_kv" if "n_head_kv" in words else "n_embd_q",
        "n_side": "image_size/patch_size",
        "n_patches": "n_side*n_side",
        "n_embd_features": f"n_embd*{len(features) or 1}",
    }
    for word, formula in derived.items():
        if (size := size_of(formula, words)) is not None:
            words[word] = size
    return words | {
        "n_feature_layers": max(features, default=words.get("n_layer", 1) - 1),
        "n_deepstack": sum(name.startswith("v.deepstack.") and name.endswith(".fc1.weight") for name in model.tensors),
    }


@dataclass(frozen=True)
class Slot:
    name: str
    need: Need
    ne: tuple[int | None, ...]  # None for any size; empty for any shape
    set_by: tuple[str, ...]  # the tensors that chose some of its sizes
    role: str  # the same for its like in other layers

    def shape_for(self, tensor: Tensor) -> tuple[int, ...]:
        """In numpy's order, with the tensor's own size where any will do."""
        own = ne_of(tensor.shape)
        return tuple(own[axis] if size is None else size for axis, size in enumerate(self.ne))[::-1]

    def fits(self, tensor: Tensor) -> bool:
        return not self.ne or ne_of(self.shape_for(tensor)) == ne_of(tensor.shape)


@dataclass(frozen=True)
class ShortStack:
    """Some of its layers have no tensor at all."""

    prefix: str
    count: str  # as the record has it
    numbers: range
    held: list[int]


@dataclass
class Expected:
    slots: dict[str, Slot] = field(default_factory=dict)  # of two for one name, the later counts
    short_stacks: list[ShortStack] = field(default_factory=list)
    width: int | None = None


class _Walk:
    """It enters only the layers that the file has, so that no stated count can make it long."""

    def __init__(self, model: Model, record: Projector) -> None:
        self.found, self._tensors = Expected(), model.tensors
        self._window_modes = _integers(model, record, "wa_pattern_mode")
        self._set_by: dict[str, str] = {}
        self._numbers: dict[str, set[int]] = defaultdict(set)
        self._prefixes = set()
        for name in (name for name in model.tensors if len(name) <= _LONGEST_NAME):
            self._prefixes |= {name[: dot.start()] for dot in re.finditer(r"\.", name)}
            for number in _NUMBERED.finditer(name):
                self._numbers[name[: number.start()]].add(int(number[1]))

    def items(self, items: Iterable[Item], prefix: str, role: str, words: ChainMap[str, int]) -> None:
        for item in items:
            if isinstance(item, str):
                for entry in entries(item):
                    self._add(entry, prefix, role, words)
            elif item.count:
                self._layers(item, prefix + item.prefix, role + item.prefix, words)
            elif all(self._holds(term, prefix, words) for term in item.condition.split()):
                self.items(item.items, prefix + item.prefix, role + item.prefix, words)

    def _holds(self, term: str, prefix: str, words: Mapping[str, int]) -> bool:
        if "@" in term:
            return (prefix + term.lstrip("!@") in self._prefixes) != term.startswith("!")
        return bool(is_met(term, words))

    def _layers(self, stack: Group, prefix: str, role: str, words: ChainMap[str, int]) -> None:
        held = sorted(number for number in self._numbers[prefix] if number >= stack.first)
        stated = size_of(stack.count, words) if stack.count not in (AS_STORED, WHERE_STORED) else None
        last = stack.first + stated - 1 if stated is not None else max(held, default=stack.first)
        numbers = range(stack.first, last + 1)
        held = [number for number in held if number in numbers]
        if len(held) < numbers.stop - numbers.start and (stated is not None or stack.count == AS_STORED):
            self.found.short_stacks.append(ShortStack(prefix, stack.count, numbers, held))
        for index in held:
            down = self._tensors.get(f"{prefix}{index}.ffn_down.weight")
            own = {
                "index": index,
                "swapped": bool(down and down.cols == words.get("n_embd")),
                "windowed": self._window_modes[index : index + 1] not in ([], [-1]),
            }
            self.items(stack.items, f"{prefix}{index}.", f"{role}N.", words.new_child(own))

    def _add(self, entry: Entry, prefix: str, role: str, words: ChainMap[str, int]) -> None:
        name, tensor = prefix + entry.name, self._tensors.get(prefix + entry.name)
        chosen = {
            size: own
            for size, own in reversed(list(zip(entry.sizes, ne_of(tensor.shape) if tensor else (), strict=False)))
            if size.isidentifier() and size != "_" and size not in words
        }
        ne = tuple(size_of(size, words.new_child(chosen)) for size in entry.sizes)
        used = (word for word in re.findall(r"\w+", " ".join(entry.sizes)) if word in words)
        set_by = tuple(dict.fromkeys(self._set_by[word] for word in used if word in self._set_by))
        slot = self.found.slots[name] = Slot(name, entry.need, ne, set_by, role + entry.name)
        if tensor and slot.fits(tensor):
            words.update(chosen)
            self._set_by |= dict.fromkeys(chosen, name)


def expected(model: Model, record: Projector) -> Expected:
    walk, words = _Walk(model, record), ChainMap(words_of(model, record))
    walk.items(record.tensors, "", "", words)
    walk.found.width = size_of(record.width, words)
    return walk.found
