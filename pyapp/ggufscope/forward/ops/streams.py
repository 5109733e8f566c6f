"""AltUp, which carries several residual streams side by side in a row. The first goes through a layer's blocks."""

from dataclasses import dataclass, replace

import numpy as np

from ggufscope.forward.ops.products import multiply
from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array


@dataclass(frozen=True)
class Projected(Op):
    """Each stream but the first through its own matrix, and then scaled to the first one's root mean square

    An input of one stream stands for all of them. With `merges`, the result is their mean.
    """

    weight: Weight
    floor: float  # of a mean square that is divided by
    merges: bool = False
    rescales: bool = True

    async def __call__(self, *inputs: Array) -> Array:
        matrix = self.weight.matrix
        x = inputs[0].reshape(len(inputs[0]), -1, matrix.cols)
        streams, wanted = [x[:, 0]], np.square(x[:, 0]).mean(-1, keepdims=True)
        for number, start in enumerate(range(0, matrix.rows, matrix.cols), 1):
            y = await multiply(x[:, number % x.shape[1]], matrix, range(start, start + matrix.cols))
            own = np.maximum(np.square(y).mean(-1, keepdims=True), self.floor)
            streams.append(y * np.sqrt(wanted / own) if self.rescales else y)
        return np.asarray(np.mean(streams, 0) if self.merges else np.concatenate(streams, -1))

    def __str__(self) -> str:
        return "the mean of AltUp's streams, each projected" if self.merges else "a projection for each AltUp stream"

    def slips(self) -> Slips:
        yield "does not give the streams the first one's magnitude", replace(self, rescales=False)


@dataclass(frozen=True)
class Predicted(Op):
    """Of the streams and the coefficients: xᵢ + Σ cᵢⱼ · xⱼ"""

    n_stream: int
    transposed: bool = False

    async def __call__(self, *inputs: Array) -> Array:
        x, coefficients = (each.reshape(len(each), self.n_stream, -1) for each in inputs)
        mixed = np.einsum("tji,tjd->tid" if self.transposed else "tij,tjd->tid", coefficients, x)
        return np.asarray(x + mixed).reshape(len(x), -1)

    def __str__(self) -> str:
        return f"each of {self.n_stream} streams, plus a mixture of all"

    def slips(self) -> Slips:
        yield "has AltUp's coefficients transposed", replace(self, transposed=True)


@dataclass(frozen=True)
class Corrected(Op):
    """Of the predicted streams, the layer's output and the coefficients: xᵢ + (cᵢ + 1) · (y - x₀)"""

    offset: int = 1

    async def __call__(self, *inputs: Array) -> Array:
        predicted, y, coefficients = inputs
        x = predicted.reshape(*coefficients.shape, -1)
        return np.asarray(x + (coefficients + self.offset)[..., None] * (y - x[:, 0])[:, None]).reshape(len(x), -1)

    def __str__(self) -> str:
        return "each stream, plus a share of what the first one's prediction missed"

    def slips(self) -> Slips:
        yield "does not add 1 to AltUp's coefficients", replace(self, offset=0)


@dataclass(frozen=True)
class AddedToOthers(Op):
    """The second input, added to each stream but the first. A control vector's direction is added to all."""

    direction: Weight | None = None

    async def __call__(self, *inputs: Array) -> Array:
        streams, y = inputs
        x = streams.reshape(len(y), -1, y.shape[1]).copy()
        x[:, 1:] += y[:, None]
        return np.asarray(x + await self.direction.array() if self.direction else x).reshape(len(x), -1)

    def __str__(self) -> str:
        return "the second, added to each stream but the first" + ", and a control vector" * bool(self.direction)
