"""From the tensors that claim each name of a GGUF, to pairs: stacked, split or fused as the converter does it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ggufscope.arch import conversion
from ggufscope.arch.conversion import Derived, Step, Unknown
from ggufscope.arch.converted_names import stack_index
from ggufscope.arch.hparams import HParams
from ggufscope.arch.record import Architecture
from ggufscope.arch.shapes import entries
from ggufscope.arch.tensor_names import layer_number, split_layer
from ggufscope.arch.transforms import LONGEST_AXIS, Context, MisfitError, Transform
from ggufscope.arch.words import Words
from ggufscope.compare.pair import Basis, Pair
from ggufscope.model import Model
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.views import Joined, PickedColumns, PickedRows, Reshaped

_GGUF_NAME = re.compile(r"(.*\.)?([a-z_0-9]+)(\.weight|\.bias)")
_LORA_HALF = re.compile(r"(.+\.weight)\.lora_([ab])")


@dataclass
class Claim:
    """The tensors of the other model that go by one name: one, or one for each expert."""

    basis: Basis
    params: list[Parameter] = field(default_factory=list)


def _respelt(name: str, gguf_names: tuple[str, ...]) -> list[str]:
    match = _GGUF_NAME.fullmatch(name)
    return [f"{match[1] or ''}{gguf_name}{match[3]}" for gguf_name in gguf_names] if match else []


def gguf_name_of(name: str) -> str:
    match = _GGUF_NAME.fullmatch(name)
    return match[2] if match else ""


def part_names(name: str) -> list[str]:
    """Empty unless it is the name of a fused tensor."""
    return _respelt(name, conversion.FUSED.get(gguf_name_of(name), ()))


def fused_names(name: str) -> list[str]:
    """Of the tensors that this one may be a part of."""
    return _respelt(name, tuple(whole for whole, parts in conversion.FUSED.items() if gguf_name_of(name) in parts))


def merged(params: list[Parameter], matrix: Matrix, said: str) -> Parameter:
    keys = tuple(key for param in params for key in param.keys)
    before = dict.fromkeys(each for param in params for each in param.said)
    first = next((param for param in params if param.problem), params[0])
    return replace(first, keys=keys, matrix=matrix, said=(*before, said))


def stacked(params: list[Parameter]) -> Parameter:
    if len(params) == 1:
        return params[0]
    params = sorted(params, key=lambda param: [int(number) for number in re.findall(r"[0-9]{1,9}", param.key)])
    shape = params[0].matrix.shape
    odd = (e.key for i, e in enumerate(params) if e.matrix.shape != shape or stack_index(e.key) not in (i, None))
    stack: Matrix = Joined([param.matrix for param in params], (len(params), *shape))
    if key := next(odd, None):
        stack = Unreadable((), f"The experts cannot be stacked: {key} has another shape, or follows a gap.")
    noun = "tensors" if re.search(r"norms\.|projections\.|shard_", params[0].key) else "experts"
    return merged(params, stack, f"{len(params):,} {noun} stacked")


def _fused_matrix(parts: list[Matrix], shape: tuple[int, ...], is_bias: bool, *, alternate: bool = False) -> Matrix:
    """In each slice, the rows of one part after the other, or with `alternate` one row of each in turn."""
    slices, cols = (shape[0] if len(shape) > (1 if is_bias else 2) else 1), 1 if is_bias else parts[0].cols
    counts = [part.size // (cols or 1) for part in parts]
    uneven = any(not count or count % (slices or 1) for count in counts)
    if (
        uneven
        or (alternate and len(set(counts)) > 1)
        or sum(counts) > LONGEST_AXIS
        or sum(part.size for part in parts) != np.prod(shape, dtype=object)
    ):
        raise MisfitError
    rows = [Reshaped(part, (count, cols)) for part, count in zip(parts, counts, strict=True)]
    each = np.split(np.arange(sum(counts)), np.cumsum(counts[:-1]))
    order = np.concatenate([part.reshape(len(part) if alternate else slices, -1) for part in each], axis=1).reshape(-1)
    return Reshaped(PickedRows(Joined(rows, (sum(counts), cols)), order), shape)


def fused(parts: list[Parameter], shape: tuple[int, ...], is_bias: bool, *, alternate: bool = False) -> Parameter:
    return merged(parts, _fused_matrix([part.matrix for part in parts], shape, is_bias, alternate=alternate), "fused")


def _within(parts: list[Pair], step: Transform) -> Transform:
    """A step of some parts, as one of the fused matrix."""

    def apply(matrix: Matrix, context: Context) -> Matrix:
        is_bias, pieces, start = len(matrix.shape) == 1, [], 0
        if matrix.size != sum(part.other.matrix.size for part in parts):
            raise MisfitError
        for part in parts:
            index = np.arange(start, start := start + part.other.matrix.shape[0])
            pieces.append((PickedColumns if is_bias else PickedRows)(matrix, index))
        changed = [step.apply(m, p.context) if step in p.steps else m for m, p in zip(pieces, parts, strict=True)]
        return matrix if changed == pieces else _fused_matrix(changed, matrix.shape, is_bias)

    return Transform(step.name, apply, step.rounds)


def _full_name(written: str, layer: str) -> str:
    """From the notation of `Derived`."""
    name = written.strip("/").rstrip(".") if "." in written else f"{written.strip('/')}.weight"
    return f"{layer}.{name}" if layer and not written.startswith("/") else name


def _is_required(gguf: HParams, name: str) -> bool:
    """Of a tensor in a layer."""
    layer, role = split_layer(name)
    parts = gguf.record.tensors.stacks.get(layer.rpartition(".")[0], ())
    conditions = (when for when, part in parts for own, marks, _ in entries(part) if own == role and "?" not in marks)
    return any(Words(gguf, layer_number(name) or 0).holds(condition) for condition in conditions)


@dataclass(frozen=True)
class Assembler:
    hparams: tuple[HParams, HParams]  # the other, then the own
    own: dict[str, Parameter]
    claims: dict[str, Claim]

    @property
    def models(self) -> tuple[Model, Model]:
        return self.hparams[0].model, self.hparams[1].model

    @property
    def is_conversion(self) -> bool:
        return [model.format for model in self.models] == ["safetensors", "gguf"]

    @cached_property
    def record(self) -> Architecture | None:
        """Of a conversion whose steps are known."""
        record = self.hparams[1].architecture
        if not (self.is_conversion and record and record.conversion is not None):
            return None
        return None if any(each.when(*self.hparams) for each in conversion.entries_of(record, Unknown)) else record

    @cached_property
    def _derivations(self) -> dict[str, list[tuple[Derived, list[str]]]]:
        """By the GGUF's name: the ways to make it, each with the names that its sources go by."""
        found: dict[str, list[tuple[Derived, list[str]]]] = {}
        listed = conversion.entries_of(self.record, Derived)
        for name, param in self.own.items() if listed else ():
            layer = split_layer(name)[0]
            for each in (each for each in listed if _full_name(each.target, layer) == name):
                if not each.when or each.when(Context(self.hparams, name, param.matrix.shape)):
                    found.setdefault(name, []).append((each, [_full_name(n, layer) for n in each.sources.split()]))
        return found

    @cached_property
    def _ingredients(self) -> set[str]:
        return {name for ways in self._derivations.values() for _, names in ways for name in names}

    def takes(self, name: str) -> bool:
        """Whether a tensor that goes by this name has a place, whole or as a part."""
        if name in self.own or name in self._ingredients:
            return True
        if not self.is_conversion:
            return False
        parts = part_names(name)
        return bool(parts and all(part in self.own for part in parts)) or any(n in self.own for n in fused_names(name))

    def pairs(self) -> Iterator[Pair]:
        for name, param in self.own.items():
            if pair := self.pair(name, param):
                yield pair

    def lost(self) -> Iterator[str]:
        """The sources of tensors that llama.cpp needs and the GGUF lacks, though they have other uses in it."""
        ways = [(name, [name]) for name in self._ingredients]
        for each in conversion.entries_of(self.record, Derived):
            for layer in dict.fromkeys(split_layer(name)[0] for name in self.own):
                ways.append((_full_name(each.target, layer), [_full_name(n, layer) for n in each.sources.split()]))
        for name, sources in ways:
            if name not in self.own and all(n in self.claims for n in sources) and _is_required(self.hparams[1], name):
                yield self.claims[sources[0]].params[0].key

    def pair(self, name: str, param: Parameter) -> Pair | None:
        for derived, names in self._derivations.get(name, ()):
            if all(each in self.claims for each in names):
                return self._derived(name, param, derived, [self.claims[each] for each in names])
        if claim := self.claims.get(name):
            return self.whole(name, param, claim)
        return (self._split(name, param) or self._fusion(name, param)) if self.is_conversion else None

    def whole(self, name: str, param: Parameter, claim: Claim) -> Pair:
        return self._with_steps(name, param, [stacked(claim.params)], claim.basis)

    def _with_steps(self, name: str, param: Parameter, sources: Sequence[Parameter], basis: Basis) -> Pair:
        other = sources[0]
        context = Context(self.hparams, name, param.matrix.shape, tuple(sources), param.matrix)
        steps = self._steps_of_adapter(other, context) if _LORA_HALF.fullmatch(name) else self._steps(other, context)
        guessing = (self.is_conversion and (not self.record or steps is None)) or basis in ("role", "shape")
        context = replace(context, widened=any(step.widens for step in steps or ()))
        transforms = tuple(step.transform for step in steps or ())
        return Pair(param, other, context, basis, transforms, guessing and self.models[0].format == "safetensors")

    def _steps(self, other: Parameter, context: Context, name: str = "") -> list[Step]:
        return conversion.steps_for(self.record, name or context.name, other.key, context)

    def _steps_of_adapter(self, other: Parameter, context: Context) -> list[Step] | None:
        """None if they need sizes of the base model, which neither file of an adapter states."""
        base, _, half = context.name.rpartition(".lora_")
        if not self.record or context.name == "token_embd.weight.lora_a":
            return [conversion.transpose("")] if self.record else None
        steps = self._steps(other, context, base)
        if steps != [conversion.PERMUTE_QK]:
            return None if steps else []
        return [] if half == "a" else steps if context.head_size else None

    def _derived(self, name: str, param: Parameter, derived: Derived, claims: list[Claim]) -> Pair:
        sources = [stacked(claim.params) for claim in claims]
        pair = self._with_steps(name, param, sources, claims[0].basis)
        other = replace(sources[0], keys=tuple(key for source in sources for key in source.keys))
        return replace(pair, other=other, steps=(derived.transform, *pair.steps) if derived.transform else pair.steps)

    def _split(self, name: str, param: Parameter) -> Pair | None:
        for whole in fused_names(name):
            parts = part_names(whole)
            if (claim := self.claims.get(whole)) and whole not in self.own and all(part in self.own for part in parts):
                pair = self.whole(name, param, claim)
                sizes = [self.own[part].matrix.size for part in parts]
                cut = conversion.split_for(self.record, gguf_name_of(whole), parts.index(name), sizes)
                before = (step.transform for step in self._steps(pair.other, pair.context, whole))
                return replace(pair, steps=(*before, cut, *pair.steps))
        return None

    def _fusion(self, name: str, param: Parameter) -> Pair | None:
        """The parts' steps stay steps of the pair where they can, so that a cause can name them."""
        found = [self.pair(part, param) if part in self.claims else None for part in part_names(name)]
        if not (parts := [part for part in found if part]) or len(parts) < len(found):
            return None
        shape, is_bias = param.matrix.shape, name.endswith(".bias")
        is_plain = all(len(part.other.matrix.shape) == len(shape) == (1 if is_bias else 2) for part in parts)
        steps = dict.fromkeys(step for part in parts for step in part.steps if is_plain)
        try:
            other = fused([part.other if is_plain else _after_steps(part) for part in parts], shape, is_bias)
        except MisfitError:
            other, steps = merged([part.other for part in parts], parts[0].other.matrix, "fused"), {}
        context, within = replace(parts[0].context, name=name), tuple(_within(parts, step) for step in steps)
        return replace(parts[0], other=other, context=context, steps=within, guessing=any(p.guessing for p in parts))


def _after_steps(pair: Pair) -> Parameter:
    param = pair.other
    for step in pair.steps:
        param = replace(param, matrix=step.apply(param.matrix, pair.context), said=(*param.said, step.name))
    return param
