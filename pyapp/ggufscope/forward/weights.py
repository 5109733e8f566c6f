"""A model's weights under GGUF's names and in its layout, whichever format they are stored in."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch.converted_names import ConvertedNames, declared_roles, stack_index
from ggufscope.arch.hparams import HParams
from ggufscope.arch.tensor_names import split_layer
from ggufscope.arch.transforms import Context
from ggufscope.compare.assembly import fused_names, part_names, stacked
from ggufscope.model import Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import InMemory, Matrix
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.views import Computed, PickedColumns, PickedRows, Repeated, Reshaped


@dataclass(frozen=True, eq=False)
class Weight:
    name: str
    matrix: Matrix
    stored: Parameter  # what it is made from
    picked: Array | None = None  # the outputs that it keeps of the tensor with that name
    _read: list[Array] = field(default_factory=list, init=False)

    async def array(self) -> Array:
        """All of a small one, flattened."""
        if not self._read:
            values = await self.matrix.values(range(self.matrix.rows), range(self.matrix.cols))
            self._read.append(values.astype(np.float32).reshape(-1))
        return self._read[0]

    def outputs(self, index: Array) -> "Weight":
        pick = PickedColumns if len(self.matrix.shape) == 1 else PickedRows
        return replace(self, matrix=pick(self.matrix, index), picked=index)

    def with_zeros_in(self, row: int) -> "Weight":
        kept = InMemory((np.arange(self.matrix.rows) != row).astype(np.float32)[:, None])
        each = Repeated(kept, self.matrix.shape, (1, self.matrix.cols))
        return replace(self, matrix=Computed(np.multiply, self.matrix, each))

    def shaped(self, *shape: int) -> "Weight":
        return self if self.matrix.shape == shape else replace(self, matrix=Reshaped(self.matrix, shape))


def in_memory(name: str, values: Array) -> Weight:
    matrix = InMemory(values.astype(np.float32))
    return Weight(name, matrix, Parameter((name,), Tensor(name, "F32", matrix.shape, "", None, 0), matrix))


@dataclass(frozen=True)
class Split:
    """A tensor that may hold several, each with its number of outputs. Names lack .weight or .bias."""

    whole: str
    parts: Mapping[str, int]
    like: str  # the name under which `conversion.split_for` knows how the parts lie in it


class Weights:
    """With `converts`, they lie as in a checkpoint, and get what the converter does to them."""

    def __init__(self, hparams: HParams, params: Mapping[str, Parameter], *, converts: bool) -> None:
        self._hparams, self._record = hparams, hparams.record if converts else None
        self.by_name = {name: self._converted(Weight(name, param.matrix, param)) for name, param in params.items()}

    def _context(self, weight: Weight) -> Context:
        return Context((self._hparams, self._hparams), weight.name, weight.matrix.shape, (weight.stored,))

    def _converted(self, weight: Weight) -> Weight:
        if self._record and "_exps.weight" in weight.name and len(weight.matrix.shape) == 2:  # one below the other
            n_expert = self._hparams.number(k.N_EXPERT) or 1
            weight = weight.shaped(n_expert, weight.matrix.rows // n_expert, weight.matrix.cols)
        forward = self._hparams.record.forward
        if forward and forward.unconverted and re.search(forward.unconverted, weight.name):
            return weight
        context = self._context(weight)
        for step in conversion.steps_for(self._record, weight.name, weight.stored.key, context):
            weight = replace(weight, matrix=step.transform.apply(weight.matrix, context))
        return weight

    def split(self, split: Split) -> None:
        for ending in (".weight", ".bias"):
            if whole := self.by_name.pop(split.whole + ending, None):
                outputs = whole.matrix.cols if ending == ".bias" else whole.matrix.slice_rows
                sizes = [count * (whole.matrix.size // outputs) for count in split.parts.values()]
                for number, name in enumerate(split.parts):
                    part = replace(whole, name=name + ending)
                    cut = conversion.split_for(self._record, split.like, number, sizes)
                    part = replace(part, matrix=cut.apply(whole.matrix, self._context(part)))
                    self.by_name[part.name] = part if name == split.whole else self._converted(part)


def by_gguf_name(hparams: HParams, params: Iterable[Parameter]) -> tuple[dict[str, Parameter], list[Parameter]]:
    """A checkpoint's tensors with the experts stacked, and those that have no such name."""
    names, roles = ConvertedNames(hparams.record.name, hparams), declared_roles(hparams.record.name)

    def is_foreign(name: str) -> bool:
        weight = name.replace(".bias", ".weight")
        return not any(
            split_layer(each)[1] in roles for each in (name, weight, *part_names(weight), *fused_names(weight))
        )

    claims: dict[str, list[Parameter]] = {}
    unnamed = []
    for param in params:
        is_stacked = stack_index(param.key) is not None
        free = [name for name in names.candidates(param.key) if is_stacked or name not in claims]
        free.sort(key=lambda name: is_stacked and "_exps." not in name)
        if name := min(free, key=is_foreign, default=None):
            claims.setdefault(name, []).append(param)
        else:
            unnamed.append(param)
    return {name: stacked(each) for name, each in claims.items()}, unnamed


def fits(weight: Weight, shape: tuple[int, ...]) -> bool:
    """Axes of length 1 make no difference, nor how a small tensor is folded."""
    own = weight.matrix.shape
    if len(shape) == 1:
        return prod(own) == shape[0]
    return [size for size in own if size != 1] == [size for size in shape if size != 1]
