"""Rounding and quantization, imitated. A run with this noise shows how far a sound other side may be off."""

import hashlib
import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from ggufscope.forward.ggml_inputs import q8_block
from ggufscope.forward.ops.attention import Attention, LatentKeys
from ggufscope.forward.ops.pointwise import Columns, Norm, Scale, Sum
from ggufscope.forward.ops.products import Embed, Linear
from ggufscope.forward.ops.rope import Rope
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import Op, Step
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array
from ggufscope.verification.tolerance import is_lossy, tolerance_of

# Half the distance between two neighbouring values, over their size.
ROUNDING = {"BF16": 2.0**-8, "F16": 2.0**-11}
_UNMEASURED_TYPE = 0.25
_SIGNS = 65_537  # a prime, so that no width repeats them
_DOUBT = 5  # times the router's noise: an expert that wins by less may lose on the other side
_PLAIN = (Embed, Norm, Sum, Scale, Columns, LatentKeys, Rope)  # no engine takes a short cut in these


@dataclass(frozen=True)
class Precision:
    """The relative errors of the other side's arithmetic."""

    results: float  # of every step
    short_cuts: float = 0  # of what engines do in half precision even in a float32 model: products, cache, activations


def type_error(weight: Weight) -> float:
    if not is_lossy(weight.stored):
        return ROUNDING.get(weight.stored.tensor.type, 0) / 2
    tolerance = tolerance_of(weight.stored, with_imatrix=False)
    return tolerance.typical if tolerance else _UNMEASURED_TYPE


def quant_error(op: Op) -> float:
    return max((type_error(weight) for weight in op.weights if is_lossy(weight.stored)), default=0)


def squares(values: Array) -> Array:
    """Their sum in each row."""
    return np.asarray(np.einsum("ij,ij->i", values, values, dtype=np.float64))


def _rms(values: Array) -> Array:
    return np.asarray(np.sqrt(squares(values) / values.shape[1]), np.float32)[:, None]


@cache
def _signs() -> Array:
    """The same on every run. The page's numpy has no random numbers."""
    return np.frombuffer(hashlib.shake_128().digest(_SIGNS), np.uint8).astype(np.float32) % 2 * 2 - 1


def unit_noise(values: Array, seed: str) -> Array:
    """Part of it is the same for all tokens, as a weight's error is, and so attention does not average it out."""
    signs = np.roll(_signs(), zlib.crc32(seed.encode()) % _SIGNS)
    return np.asarray(0.8 * np.resize(signs[::-1], values.shape[1]) + 0.6 * np.resize(signs, values.shape))


def rounded(values: Array, error: float | Array, seed: str) -> Array:
    return np.asarray(values * (1 + error * unit_noise(values, seed)), np.float32)


def _q8_error(x: Array, block: int) -> Array:
    steps = np.abs(x).reshape(len(x), -1, block).max(-1) / 127
    return np.repeat(steps / 12**0.5, block, axis=1)


@dataclass(frozen=True)
class Noise:
    """For one step of one run."""

    step: Step
    precision: Precision
    weight_error: float
    seed: str

    @property
    def _short_cuts(self) -> float:
        op, error = self.step.op, self.precision.short_cuts
        if error and isinstance(op, Linear):  # ggml rounds the inputs to the matrix's type
            error = max(error, ROUNDING.get(op.weight.stored.tensor.type, 0))
        return 0 if isinstance(op, _PLAIN) else max(error, self.precision.results)

    def before(self, inputs: list[Array]) -> list[Array]:
        op, seed = self.step.op, f"{self.seed} before {self.step.name}"
        if isinstance(op, Attention):
            return [rounded(x, self._short_cuts, f"{seed} {at}") for at, x in enumerate(inputs)]
        if not self._short_cuts:
            return inputs
        x = rounded(inputs[0], self._short_cuts, seed)
        if isinstance(op, Linear):  # an error in the weights does to the result what this one in the input does
            spread = self.weight_error * _rms(x)
            if self.precision.short_cuts and (block := q8_block(op)):
                spread = spread + _q8_error(x, block)
            x += spread * unit_noise(x, f"{seed} weights")
        return [x, *inputs[1:]]

    def after(self, y: Array) -> Array:
        op, seed = self.step.op, f"{self.seed} after {self.step.name}"
        positions = np.arange(len(y), dtype=np.float32)[:, None]
        if isinstance(op, TopK):
            return y
        if isinstance(op, Embed | Rope):  # an angle in float32 loses a little with each position
            spread = self.weight_error + self.precision.results + 2e-7 * positions * isinstance(op, Rope)
            return np.asarray(y + spread * _rms(y) * unit_noise(y, seed), np.float32)
        growth = 1 + np.sqrt(positions) / 8 if isinstance(op, Attention) else 1  # of a sum that is kept in F16
        return rounded(y, self.weight_error / 2 + max(self._short_cuts * np.max(growth), self.precision.results), seed)


def against_the_winners(logits: Array, clean: Array, chosen: Array) -> Array:
    """A router's noisy logits, moved so that each choice which is in doubt goes the other way."""
    moved = logits.copy()
    winners = np.clip(chosen.astype(np.intp), 0, logits.shape[1] - 1)
    np.put_along_axis(moved, winners, np.take_along_axis(clean, winners, 1) - _DOUBT * _rms(logits - clean), 1)
    return moved
