"""Which tensor of one model goes with which of another. It needs the headers, and rarely a few values."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ggufscope import jobs
from ggufscope.arch import conversion
from ggufscope.arch.converted_names import ConvertedNames, stack_index, unwrapped
from ggufscope.arch.layers import layout_of
from ggufscope.arch.record import Architecture
from ggufscope.arch.registry import architecture_name, hparams_of
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import is_output, layer_number, split_layer
from ggufscope.arch.transforms import REORDER, REORDER_ANY_HEADS
from ggufscope.compare import experts
from ggufscope.compare.assembly import Assembler, Claim
from ggufscope.compare.pair import Basis, Pair, squeezed
from ggufscope.compare.pair_rules import Rule
from ggufscope.compare.set_aside import SetAside, why_unchecked
from ggufscope.errors import Error
from ggufscope.model import Format, Model
from ggufscope.text import quoted
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.parameters import Parameter, named_parameters, parameter

_LEADS: list[Format] = ["gguf", "imatrix", "safetensors", "npy"]  # the first of these sets the layout
_NAMES_PER_YIELD = 256
_MOST_RIVALS = 8
_COPIED = 0.01  # leaves room for rounding to 8 bits
_BOOKKEEPING = "belongs to another tensor"
_EMBEDDING_COPY = re.compile(r"(shared|(en|de)coder\.embed_tokens)\.weight")


@dataclass(frozen=True)
class Rivals:
    """Tensors whose shapes do not tell which goes with which. Their values will."""

    own: list[str]
    other: list[Parameter]


@dataclass(frozen=True)
class Unpaired:
    key: str
    is_own: bool
    why: str | None  # None where it is not on purpose
    unchecked: str | None = None  # a sentence, where a sound conversion leaves it unpaired too


@dataclass
class Pairing:
    assembler: Assembler
    flipped: bool  # whether B is the own side
    pairs: list[Pair] = field(default_factory=list)
    unpaired: list[Unpaired] = field(default_factory=list)
    rivals: list[Rivals] = field(default_factory=list)


class _Matcher:
    """Each pass gives names to the other model's tensors that earlier passes have left free."""

    def __init__(self, assembler: Assembler, others: dict[str, Parameter]) -> None:
        self.assembler, self.own, self.claims = assembler, assembler.own, assembler.claims
        self.other_model, self.own_model = assembler.models
        self.free = dict(others)
        self.aside = SetAside(assembler.hparams, assembler.record) if assembler.is_conversion else None

    def open_names(self) -> list[str]:
        return [name for name, param in self.own.items() if not self.assembler.pair(name, param)]

    async def claim(self, basis: Basis, candidates: Callable[[str], Iterable[str]]) -> int:
        mine: dict[str, Claim] = {}
        for count, name in enumerate(names := list(self.free)):
            may_stack = basis == "rule" or stack_index(name) is not None
            for target in candidates(name):
                if (may_stack and target in mine) or (target not in self.claims and self.assembler.takes(target)):
                    self.claims[target] = mine.setdefault(target, Claim(basis))
                    mine[target].params.append(self.free.pop(name))
                    break
            if count % _NAMES_PER_YIELD == 0:
                await jobs.progress("Pairing the tensors", count, len(names))
        return len(mine)

    async def by_rule(self, rule: Rule) -> None:
        if not await self.claim("rule", rule.renamed):
            raise Error(f"{quoted(rule.text)} pairs no tensors. Each side must be a whole name in one of the models.")

    async def by_table(self) -> None:
        """What the converter drops comes last, for a GGUF that has it all the same."""
        converted = ConvertedNames(architecture_name(self.own_model) or "", self.assembler.hparams[0])
        for is_dropped in (False, True):
            await self.claim("table", partial(self._converted, converted, is_dropped))

    def _converted(self, converted: ConvertedNames, is_dropped: bool, name: str) -> list[str]:
        why = self.reason_to_drop(name)
        return converted.candidates(name) if bool(why) == is_dropped and why != conversion.FOR_PROJECTOR else []

    def by_experts(self) -> None:
        own = {name: param for name, param in self.own.items() if name not in self.claims}
        for name, param in experts.partners(own, self.free, self.assembler.hparams[1].architecture).items():
            self.claims[name] = Claim("table", [param])
            for key in param.keys:
                del self.free[key]

    async def by_role(self) -> None:
        """Through what names mean in any architecture."""
        own, other = await _roles(self.own_model), await _roles(self.other_model)
        names = [name for name in self.open_names() if not why_unchecked(self.assembler.record, name)]
        named = {role: name for name in reversed(names) if (role := own.get(self.own[name].key))}

        def candidates(name: str) -> list[str]:
            is_known = self.reason_to_drop(name) or why_unchecked(self.assembler.record, name)
            role = None if is_known else other.get(self.free[name].key)
            spelt = [f"blk.{role[1]}.{role[2]}"] if role and role[0] == "text" and role[1] is not None else []
            return [named[role]] if role in named else spelt

        await self.claim("role", candidates)

    def by_shape(self) -> list[Rivals]:
        def place(name: str, param: Parameter) -> tuple[int | None, tuple[int, ...]]:
            return layer_number(name), tuple(sorted(squeezed(param.matrix.shape)))

        own: dict[object, list[str]] = defaultdict(list)
        other: dict[object, list[str]] = defaultdict(list)
        for name in self.open_names():
            own[place(name, self.own[name])].append(name)
        for name, param in self.free.items():
            other[place(name, param)] += [] if self.reason_to_drop(name) else [name]
        rivals = []
        for where, names in own.items():
            if other[where] and max(len(names), len(other[where])) <= _MOST_RIVALS:
                if len(names) == len(other[where]) > 1:
                    rivals.append(Rivals(names, [self.free[name] for name in other[where]]))
                for name, source in zip(names, other[where], strict=False):
                    self.claims[name] = Claim("shape", [self.free.pop(source)])
        return rivals

    def array(self, wanted: Callable[[str], bool]) -> list[Rivals]:
        """An array goes with the tensor that its file is named after, or else with one of its size."""
        if not self.free:
            return []
        ((name, param),) = self.free.items()
        names, ending = [own for own in self.own if wanted(own)], ".weight"
        named = [own for own in names if own.removesuffix(ending) in name]
        spelt = [
            own for own in named if re.search(rf"(?<![\w.]){re.escape(own.removesuffix(ending))}(\.weight|$)", name)
        ]
        sized = [own for own in names if self.own[own].matrix.size == param.matrix.size]
        found = [max(spelt, key=len)] if spelt else sized or names * (len(names) == 1)
        if found:
            self.claims[found[0]] = Claim("name" if spelt or len(names) == 1 else "shape", [self.free.pop(name)])
        return [Rivals(found, [param])] if found[1:] else []

    def tied(self, others: dict[str, Parameter]) -> list[Pair]:
        """Where only one of the two keeps the output beside the embedding."""
        embedding = token_embedding(self.other_model)
        spare = [name for name in self.free if not self.reason_to_drop(name)]
        heads = [name for name in spare if is_output(name) and "output.weight" not in self.own][:1]
        copies = [name for name in spare if _EMBEDDING_COPY.fullmatch(unwrapped(name))]
        cases = [("token_embd.weight", name) for name in (*heads, *copies)]
        if embedding and "output.weight" in self.own and "output.weight" not in self.claims:
            cases.insert(0, ("output.weight", embedding.name))
        pairs = []
        for name, source in cases:
            if source in others and name in self.own:
                said = "shared embedding" if source in copies else "tied output"
                other = replace(others[source], said=(*others[source].said, said))
                pairs.append(self.assembler.whole(name, self.own[name], Claim("table", [other])))
                self.free.pop(source, None)
        return pairs

    def reason_to_drop(self, name: str) -> str | None:
        return self.aside.by_name(name) if self.aside else None


def _as_bookkeeping(name: str, params: dict[str, Parameter], others: dict[str, Parameter]) -> str | None:
    """A scale needs no partner where the other model stores those weights in another way."""
    if not (owner := params.get(params[name].serves or "")):
        return None
    other = others.get(owner.key)
    forms = {(each.tensor.type, each.packed and each.packed.scheme) for each in (owner, other) if each}
    return None if other and len(forms) == 1 else _BOOKKEEPING


def _trained_scales(model: Model) -> dict[str, Parameter]:
    """With their matrices as stored. They look like a quantizer's, but have a source of their own."""
    listed = conversion.own_names(hparams_of(model).architecture)
    scales = [name for name in model.tensors if name.endswith(".scale") and split_layer(name)[1] in listed]
    names = (each for name in scales for each in (name, f"{name.removesuffix('scale')}weight"))
    return {name: parameter(model, name, stored=True) for name in names if name in model.tensors}


async def _unless_copied(pair: Pair, record: Architecture | None) -> Pair:
    """An adapter's Q and K leave the size of a head to be guessed. But with any size, the second row has moved."""
    base, own, other = pair.context.name.removesuffix(".lora_b"), pair.own.matrix, pair.other.matrix
    if base == pair.context.name or conversion.transforms_for(record, base) != (REORDER,) or own.shape != other.shape:
        return pair
    with suppress(UnreadableError):
        if own.rows > 3 and own.cols:
            mine, source = [await each.values(range(1, 2), range(min(own.cols, 256))) for each in (own, other)]
            if mine.size > 1 and np.abs(mine - source).max() < _COPIED * np.abs(source).max():
                return replace(pair, steps=(REORDER_ANY_HEADS,), guessing=False)
    return pair


async def _roles(model: Model) -> dict[str, tuple[str, int | None, str]]:
    """By key: the tower, the layer, and GGUF's name for the role."""

    def named(key: str, gguf_name: str) -> str:
        return f"{gguf_name}.{'bias' if key.endswith(('bias', '.beta')) else 'weight'}"

    layout = await layout_of(model.unpacked)
    found: dict[str, tuple[str, int | None, str]] = {}
    for stack in layout.stacks:
        for number, layer in stack.layers.items():
            for role, slot in layer.items():
                if gguf_name := stack.gguf_names[role]:
                    found |= {key: (stack.tower, number, named(key, gguf_name)) for key in slot.keys}
        await jobs.progress("Pairing the tensors")
    for item in layout.loose[:4096]:
        if item.gguf_name:
            found[item.key] = item.tower, None, named(item.key, item.gguf_name)
    return found


async def pair_up(a: Model, b: Model, rules: Sequence[Rule], wanted: Callable[[str], bool]) -> Pairing:
    flipped = _LEADS.index(b.format) < _LEADS.index(a.format)
    if a.format == b.format == "safetensors":
        flipped = experts.gathering(b.unpacked.tensors) > experts.gathering(a.unpacked.tensors)
    own_model, other_model = (b, a) if flipped else (a, b)
    own, others = await named_parameters(own_model), await named_parameters(other_model)
    is_conversion = (own_model.format, other_model.format) == ("gguf", "safetensors")
    own |= _trained_scales(own_model) if is_conversion else {}
    pairing = Pairing(Assembler((hparams_of(other_model), hparams_of(own_model)), own, {}), flipped)
    matcher = _Matcher(pairing.assembler, others)
    unpaired, unchecked = pairing.unpaired, partial(why_unchecked, pairing.assembler.record)

    for rule in rules:
        await matcher.by_rule(rule)
    if other_model.format == "npy":
        pairing.rivals = matcher.array(wanted)
    else:
        if a.format != b.format:  # the same scales or counts need not be stored alike
            for params, names in ((own, own), (others, matcher.free)):
                for name in [name for name in names if params[name].serves in params]:
                    unpaired.append(Unpaired(names.pop(name).key, params is own, _BOOKKEEPING))
        same_names = await matcher.claim("name", lambda name: [name])
        fewer = min(len(own), len(others))
        if is_conversion:
            await matcher.by_table()
        elif a.format == b.format == "safetensors":
            matcher.by_experts()
            fewer -= len(matcher.claims) - same_names
        if matcher.free and (is_conversion or (a.format == b.format == "safetensors" and 2 * same_names < fewer)):
            await matcher.by_role()
            pairing.rivals = matcher.by_shape() if not pairing.assembler.record else []

    for count, pair in enumerate([*pairing.assembler.pairs(), *(matcher.tied(others) if is_conversion else ())]):
        pairing.pairs.append(await _unless_copied(pair, pairing.assembler.record) if pair.guessing else pair)
        if count % _NAMES_PER_YIELD == 0:
            await jobs.progress("Pairing the tensors")
    used = {key for pair in pairing.pairs for key in pair.other.keys} - set(pairing.assembler.lost())
    placed = {pair.own.key for pair in pairing.pairs}
    aside = {each.key for each in unpaired if not each.is_own}
    for name, param in own.items() if other_model.format != "npy" else ():
        if param.key not in placed:
            is_made = is_conversion and conversion.MADE.search(name)
            why = "made from the configuration" if is_made else _as_bookkeeping(name, own, others)
            unpaired.append(Unpaired(param.key, True, why, None if why else unchecked(name)))
    for name, param in others.items():
        if param.key not in used and param.key not in aside:
            why = _as_bookkeeping(name, others, own) or (await matcher.aside.why(param) if matcher.aside else None)
            unpaired.append(Unpaired(param.key, False, why, None if why else unchecked(name)))
    return pairing
