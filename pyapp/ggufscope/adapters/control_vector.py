"""A control vector's directions, and the angles between them."""

import re
from dataclasses import dataclass

import numpy as np

from ggufscope import jobs, limits
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Unreadable
from ggufscope.weights.parameters import matrix_of

# llama.cpp ignores what follows the number, and adds up the tensors of one layer.
_NAME = re.compile(r"direction\.(\d{1,4})(?!\d)", re.ASCII)


@dataclass(frozen=True)
class ControlVector:
    directions: dict[int, Array]  # by layer, in order, of those that could be read
    unread: dict[int, str]  # by layer: why
    strays: list[str]  # tensors that are no layer's direction
    width: int

    def norms(self) -> dict[int, float]:
        return {layer: float(np.sqrt(np.einsum("i,i", each, each))) for layer, each in self.directions.items()}

    def units(self) -> dict[int, Array]:
        """A vector of zeros, or one with a NaN or an infinity, points nowhere and is left out."""
        return {layer: self.directions[layer] / norm for layer, norm in self.norms().items() if 0 < norm < np.inf}

    def cosines(self) -> tuple[list[int], Array]:
        """The layers that have a unit vector, and the cosine of each with each."""
        units = self.units()
        stacked = np.array(list(units.values())).reshape(len(units), self.width)
        return list(units), np.einsum("ik,jk->ij", stacked, stacked)

    def cosines_with(self, other: "ControlVector") -> dict[int, float]:
        """For each layer in which both have a unit vector."""
        if self.width != other.width:
            raise Error(f"Its directions have {other.width:,} values, and these have {self.width:,}.")
        theirs = other.units()
        return {layer: float((own * theirs[layer]).sum()) for layer, own in self.units().items() if layer in theirs}


def _problem(model: Model, tensor: Tensor, width: int) -> str | None:
    if (tensor.rows, tensor.cols) != (1, width):
        return f"{tensor.name} is not one row of {width:,} values."
    matrix = matrix_of(model, tensor)
    return matrix.reason if isinstance(matrix, Unreadable) else None


async def control_vector_of(model: Model) -> ControlVector:
    by_layer: dict[int, list[Tensor]] = {}
    strays = []
    for key, tensor in model.tensors.items():
        if key == tensor.name and (match := _NAME.match(key)):
            by_layer.setdefault(int(match[1]), []).append(tensor)
        else:
            strays.append(key)
    tensors = [tensor for each in by_layer.values() for tensor in each]
    if not (width := next((tensor.cols for tensor in tensors if tensor.rows == 1 and tensor.cols), 0)):
        raise Error(f"No vector named direction.N was found in {model.name}.")
    count = max(max(by_layer) + 1, len(tensors))
    limits.HELD_VALUES.check(count * max(width, count) * (count // 128 + 1), model.name)  # the cosines cannot yield

    async def read(layer: int) -> Array:
        rows = [await matrix_of(model, tensor).values(range(1), range(width)) for tensor in by_layer[layer]]
        with np.errstate(all="ignore"):
            total: Array = np.concatenate(rows).real.sum(axis=0, dtype=np.float64)
        return total

    unread = {layer: why for layer, each in by_layer.items() for t in each if (why := _problem(model, t, width))}
    layers = sorted(by_layer.keys() - unread.keys())
    return ControlVector(dict(zip(layers, await jobs.all_of(map(read, layers)), strict=True)), unread, strays, width)
