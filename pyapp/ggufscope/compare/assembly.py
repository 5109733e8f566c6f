"""From the tensors that claim each name of a GGUF, to pairs: stacked, split or fused as the converter does it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ggufscope.arch import conversion
from ggufscope.arch.hparams import HParams
from ggufscope.arch.record import Architecture
from ggufscope.arch.tensor_names import expert_number
from ggufscope.arch.transforms import LONGEST_AXIS, Context, MisfitError
from ggufscope.compare.pair import Basis, Pair
from ggufscope.model import Model
from ggufscope.weights.matrix import Matrix, Unreadable
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.views import Joined, PickedRows, Reshaped

_GGUF_NAME = re.compile(r"(.*\.)?([a-z_]+)(\.weight|\.bias)")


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
    odd = (e.key for i, e in enumerate(params) if e.matrix.shape != shape or expert_number(e.key) not in (i, None))
    stack: Matrix = Joined([param.matrix for param in params], (len(params), *shape))
    if key := next(odd, None):
        stack = Unreadable((), f"The experts cannot be stacked: {key} has another shape, or follows a gap.")
    return merged(params, stack, f"{len(params):,} experts stacked")


def fused(parts: list[Parameter], shape: tuple[int, ...], is_bias: bool, *, alternate: bool = False) -> Parameter:
    """In each slice, the rows of one part after the other, or with `alternate` one row of each in turn."""
    slices, cols = (shape[0] if len(shape) > (1 if is_bias else 2) else 1), 1 if is_bias else parts[0].matrix.cols
    counts = [part.matrix.size // (cols or 1) for part in parts]
    uneven = any(not count or count % (slices or 1) for count in counts)
    if (
        uneven
        or (alternate and len(set(counts)) > 1)
        or sum(counts) > LONGEST_AXIS
        or sum(part.matrix.size for part in parts) != np.prod(shape, dtype=object)
    ):
        raise MisfitError
    rows = [Reshaped(part.matrix, (count, cols)) for part, count in zip(parts, counts, strict=True)]
    each = np.split(np.arange(sum(counts)), np.cumsum(counts[:-1]))
    order = np.concatenate([part.reshape(len(part) if alternate else slices, -1) for part in each], axis=1).reshape(-1)
    return merged(parts, Reshaped(PickedRows(Joined(rows, (sum(counts), cols)), order), shape), "fused")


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

    @property
    def record(self) -> Architecture | None:
        """Of a conversion whose steps are known."""
        record = self.hparams[1].architecture
        return record if self.is_conversion and record and record.conversion is not None else None

    def takes(self, name: str) -> bool:
        """Whether a tensor that goes by this name has a place, whole or as a part."""
        if name in self.own or not self.is_conversion:
            return name in self.own
        parts = part_names(name)
        return bool(parts and all(part in self.own for part in parts)) or any(n in self.own for n in fused_names(name))

    def pairs(self) -> Iterator[Pair]:
        for name, param in self.own.items():
            if pair := self.pair(name, param):
                yield pair

    def pair(self, name: str, param: Parameter) -> Pair | None:
        if claim := self.claims.get(name):
            return self.whole(name, param, claim)
        return (self._split(name, param) or self._fusion(name, param)) if self.is_conversion else None

    def whole(self, name: str, param: Parameter, claim: Claim) -> Pair:
        other = stacked(claim.params)
        steps = conversion.transforms_for(self.record, name, other.key)
        guessing = self.is_conversion and (not self.record or name.endswith(".lora_b"))
        guessing = self.models[0].format == "safetensors" and (guessing or claim.basis in ("role", "shape"))
        return Pair(param, other, Context(self.hparams, name, param.matrix.shape), claim.basis, steps, guessing)

    def _split(self, name: str, param: Parameter) -> Pair | None:
        for whole in fused_names(name):
            parts = part_names(whole)
            if (claim := self.claims.get(whole)) and whole not in self.own and all(part in self.own for part in parts):
                pair = self.whole(name, param, claim)
                sizes = [self.own[part].matrix.size for part in parts]
                cut = conversion.split_for(self.record, gguf_name_of(whole), parts.index(name), sizes)
                before = conversion.transforms_for(self.record, whole, pair.other.key)
                return replace(pair, steps=(*before, cut, *pair.steps))
        return None

    def _fusion(self, name: str, param: Parameter) -> Pair | None:
        names = part_names(name)
        if not names or not all(part in self.claims for part in names):
            return None
        parts = [self.whole(part, param, self.claims[part]) for part in names]
        try:
            other = fused([_after_steps(part) for part in parts], param.matrix.shape, name.endswith(".bias"))
        except MisfitError:
            other = merged([part.other for part in parts], parts[0].other.matrix, "fused")
        return replace(parts[0], other=other, context=Context(self.hparams, name, param.matrix.shape), steps=())


def _after_steps(pair: Pair) -> Parameter:
    param = pair.other
    for step in pair.steps:
        param = replace(param, matrix=step.apply(param.matrix, pair.context), said=(*param.said, step.name))
    return param
