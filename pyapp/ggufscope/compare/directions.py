"""A control vector's directions, and the angles between them."""

import re
from dataclasses import dataclass

import numpy as np

from ggufscope import jobs, limits
from ggufscope.compare.entries import matrix_of
from ggufscope.errors import Error
from ggufscope.model import Model
from ggufscope.quants.block import Array

_NAME = re.compile(r"direction\.(\d{1,4})", re.ASCII)


@dataclass(frozen=True)
class Directions:
    layers: list[int]  # that have one
    values: Array  # row n is layer n's, or zeros

    @property
    def norms(self) -> Array:
        norms: Array = np.sqrt(np.einsum("ij,ij->i", self.values, self.values, dtype=np.float64))
        return norms

    @property
    def units(self) -> Array:
        norms = self.norms[:, None]
        with np.errstate(all="ignore"):
            return np.where(norms == 0, 0, self.values / norms)

    def cosines(self) -> Array:
        """Of each layer with each; 0 with one that has no direction."""
        units = self.units
        found: Array = np.einsum("ik,jk->ij", units, units)
        return found

    def cosines_with(self, other: "Directions") -> dict[int, float]:
        """For each layer that both have. Empty if their widths differ."""
        if self.values.shape[1] != other.values.shape[1]:
            return {}
        own, theirs = self.units, other.units
        return {layer: float((own[layer] * theirs[layer]).sum()) for layer in self.layers if layer in other.layers}


async def directions_of(model: Model) -> Directions:
    found = {int(match[1]): tensor for key, tensor in model.tensors.items() if (match := _NAME.fullmatch(key))}
    width = next((tensor.size for tensor in found.values()), 0)
    layers = sorted(layer for layer, tensor in found.items() if tensor.shape == (width,))
    if not layers or not width:
        raise Error(f"{model.name} holds no vector named direction.N.")
    limits.HELD_VALUES.check((layers[-1] + 1) * max(width, layers[-1] + 1) * (layers[-1] // 128 + 1), model.name)
    values = np.zeros((layers[-1] + 1, width), np.float32)
    rows = await jobs.all_of(matrix_of(model, found[layer]).values(range(1), range(width)) for layer in layers)
    values[layers] = np.concatenate(rows).real
    return Directions(layers, values)
