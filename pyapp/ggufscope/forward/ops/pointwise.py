"""Norms, activations and the arithmetic between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from math import log, pi, sqrt
from typing import Literal

import numpy as np

from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array

_EPSILONS = (1e-5, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1e-7, 1e-8, 1e-12, 0.0)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def silu(x: Array) -> Array:
    return np.asarray(x / (1 + np.exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def softmax(x: Array) -> Array:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _gelu_tanh(x: Array) -> Array:
    return np.asarray(x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x * x * x)))


def _gelu(x: Array) -> Array:
    """numpy has no erf. Abramowitz and Stegun's 7.1.26 is within 1.5e-7 of it."""
    t = 1 / (1 + 0.3275911 / sqrt(2) * np.abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = series * np.exp(-x * x / 2) / 2
    return np.asarray(x * np.where(x < 0, tail, 1 - tail))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "SiLU": silu,
    "GELU (tanh)": _gelu_tanh,
    "GELU (erf)": _gelu,
    "quick GELU": lambda x: x * sigmoid(1.702 * x),
    "ReLU": lambda x: np.maximum(x, 0),
    "ReLU²": lambda x: np.square(np.maximum(x, 0)),
    "sigmoid": sigmoid,
    "no activation": lambda x: x,
}
_GATES = ACTIVATIONS | {"softplus": softplus, "softplus in base 2": lambda x: softplus(x * log(2)) / log(2)}


@dataclass(frozen=True)
class Activation(Op):
    """f(x), or with a second input f(gate) · up"""

    kind: str
    gated: bool = False
    swapped: bool = False

    async def __call__(self, *inputs: Array) -> Array:
        gate, *up = inputs[::-1] if self.swapped else inputs
        return ACTIVATIONS[self.kind](gate) * up[0] if up else ACTIVATIONS[self.kind](gate)

    def __str__(self) -> str:
        return f"{self.kind} of the first, times the second" if self.gated else self.kind

    def slips(self) -> Slips:
        for kind in ACTIVATIONS:
            if kind != self.kind:
                yield f"uses {kind} in place of {self.kind}", replace(self, kind=kind)
        if self.gated:
            yield "has the gate and the up projection swapped", replace(self, swapped=True)


@dataclass(frozen=True)
class ClampedSwiglu(Op):
    """gpt-oss's: g · sigmoid(alpha · g) · (u + 1), with g and u held within the limit"""

    alpha: float
    limit: float

    async def __call__(self, *inputs: Array) -> Array:
        gate, up = np.minimum(inputs[0], self.limit), np.clip(inputs[1], -self.limit, self.limit)
        return np.asarray(gate * sigmoid(self.alpha * gate) * (up + 1))

    def __str__(self) -> str:
        return f"SwiGLU with alpha {self.alpha:g}, clamped at {self.limit:g}"

    def slips(self) -> Slips:
        yield "uses plain SwiGLU", Activation("SiLU", gated=True)
        yield "does not clamp SwiGLU", replace(self, limit=np.inf)


@dataclass(frozen=True)
class LimitedGlu(Op):
    """f(gate) · up, with up held within ±limit, and the gate below it: after f, or else before"""

    kind: str
    limit: float
    before: bool = False

    async def __call__(self, *inputs: Array) -> Array:
        activation, (gate, up) = ACTIVATIONS[self.kind], inputs
        gate = activation(np.minimum(gate, self.limit)) if self.before else np.minimum(activation(gate), self.limit)
        return np.asarray(gate * np.clip(up, -self.limit, self.limit))

    def __str__(self) -> str:
        return f"{self.kind} of the first, times the second, clamped at {self.limit:g}"

    def slips(self) -> Slips:
        yield "leaves out the clamp", Activation(self.kind, gated=True)
        yield (
            f"clamps the gate {'after' if self.before else 'before'} {self.kind}",
            replace(self, before=not self.before),
        )


@dataclass(frozen=True)
class Xielu(Op):
    """p · x² + β · x above 0, and n · (exp(min(x, ε)) - 1 - x) + β · x below

    p = softplus(alpha_p) and n = β + softplus(alpha_n).
    """

    alpha_n: Weight
    alpha_p: Weight
    beta: Weight
    epsilon: Weight

    @property
    def weights(self) -> list[Weight]:
        return [each for each in super().weights if each.matrix.leaves]

    async def __call__(self, *inputs: Array) -> Array:
        x = inputs[0]
        n, p, beta, epsilon = [await each.array() for each in (self.alpha_n, self.alpha_p, self.beta, self.epsilon)]
        below = (beta + softplus(n)) * (np.expm1(np.minimum(x, epsilon)) - x)
        return np.asarray(np.where(x > 0, softplus(p) * x * x, below) + beta * x)

    def __str__(self) -> str:
        return "xIELU"

    def slips(self) -> Slips:
        for kind in ACTIVATIONS:
            yield f"uses {kind} in place of xIELU", Activation(kind)
        yield "has xIELU's two alphas swapped", replace(self, alpha_n=self.alpha_p, alpha_p=self.alpha_n)


@dataclass(frozen=True)
class Sparsity(Op):
    """max(x - mean(x) - deviations · std(x), 0). `ddof` is taken from the count in the variance."""

    deviations: float
    ddof: int

    async def __call__(self, *inputs: Array) -> Array:
        x = inputs[0]
        cutoff = x.mean(-1, keepdims=True) + self.deviations * x.std(-1, keepdims=True, ddof=self.ddof)
        return np.asarray(np.maximum(x - cutoff, 0))

    def __str__(self) -> str:
        return f"what lies more than {self.deviations:.4g} standard deviations above the mean"

    def slips(self) -> Slips:
        yield "leaves out the activation sparsity", Activation("no activation")
        yield f"divides the variance by {'n' if self.ddof else 'n - 1'}", replace(self, ddof=1 - self.ddof)


@dataclass(frozen=True)
class Norm(Op):
    """x / √(mean(x²) + ε) · w · gain + b, over each run of `size` values. LayerNorm first takes away their mean."""

    kind: Literal["RMSNorm", "LayerNorm"]
    epsilon: float
    size: int
    weight: Weight | None = None
    bias: Weight | None = None
    offset: int = 0  # added to the weight
    gain: float = 1

    async def __call__(self, *inputs: Array) -> Array:
        x = inputs[0].reshape(len(inputs[0]), -1, self.size)
        if self.kind == "LayerNorm":
            x = x - x.mean(-1, keepdims=True)
        y = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + self.epsilon)
        if self.weight:
            y *= (await self.weight.array()).reshape(-1, self.size) + self.offset
        if self.gain != 1:
            y *= self.gain
        if self.bias:
            y += (await self.bias.array()).reshape(-1, self.size)
        return np.asarray(y.reshape(len(y), -1))

    def __str__(self) -> str:
        gain = f", times {self.gain:g}" * (self.gain != 1)
        return f"{self.kind} over {self.size:,} values, with epsilon {self.epsilon:g}{gain}"

    def slips(self) -> Slips:
        for epsilon in _EPSILONS:
            if not np.isclose(epsilon, self.epsilon, atol=0):
                yield f"has an epsilon of {epsilon:g} in place of {self.epsilon:g}", replace(self, epsilon=epsilon)
        other: Literal["RMSNorm", "LayerNorm"] = "LayerNorm" if self.kind == "RMSNorm" else "RMSNorm"
        yield f"uses {other} in place of {self.kind}", replace(self, kind=other)
        yield "leaves out the norm", Scale()
        if self.gain != 1:
            yield f"leaves out the factor of {self.gain:g}", replace(self, gain=1)
        if self.weight:
            yield "has norm weights that are 1 more", replace(self, offset=1)
            yield "has norm weights that are 1 less", replace(self, offset=-1)
            yield f"leaves out {self.weight.name}", replace(self, weight=None)
        if self.bias:
            yield f"leaves out {self.bias.name}", replace(self, bias=None)


@dataclass(frozen=True)
class Sum(Op):
    """`kept` times the last input, plus `scale` times each of the others, plus a control vector's direction"""

    scale: float = 1
    direction: Weight | None = None
    kept: float = 1

    async def __call__(self, *inputs: Array) -> Array:
        last = inputs[-1] if self.kept == 1 else inputs[-1] * self.kept
        total = reduce(np.add, (x if self.scale == 1 else x * self.scale for x in inputs[:-1]), last)
        return total + await self.direction.array() if self.direction else total

    def __str__(self) -> str:
        scaled = f", with the block's output times {self.scale:g}" * (self.scale != 1)
        scaled += f" and its input times {self.kept:g}" * (self.kept != 1)
        return f"a sum{scaled}" + ", and a control vector" * bool(self.direction)

    def slips(self) -> Slips:
        if self.scale != 1:
            yield f"leaves out the residual scale of {self.scale:g}", replace(self, scale=1, kept=1)
        yield "leaves out a block's output", replace(self, scale=0)
        yield "leaves out the residual", replace(self, kept=0)


@dataclass(frozen=True)
class Scale(Op):
    """x · factor · w, and then cap · tanh(x / cap), or else held within ±limit"""

    factor: float = 1
    weight: Weight | None = None
    cap: float = 0
    limit: float = 0

    async def __call__(self, *inputs: Array) -> Array:
        y = inputs[0] * (self.factor * await self.weight.array() if self.weight else self.factor)
        if self.cap:
            y = np.multiply(np.tanh(np.divide(y, self.cap, out=y), out=y), self.cap, out=y)
        return np.asarray(np.clip(y, -self.limit, self.limit) if self.limit else y)

    def __str__(self) -> str:
        said = {"a factor of": self.factor != 1 and self.factor, "a soft cap of": self.cap, "a clamp at": self.limit}
        return " and ".join(f"{what} {value:g}" for what, value in said.items() if value) or "a scale"

    def slips(self) -> Slips:
        if self.factor != 1:
            yield f"leaves out the factor of {self.factor:g}", replace(self, factor=1)
        if self.weight:
            yield f"leaves out {self.weight.name}", replace(self, weight=None)
        if self.cap or self.limit:
            yield f"leaves out the {'soft cap' if self.cap else 'clamp'}", replace(self, cap=0, limit=0)


@dataclass(frozen=True)
class Gate(Op):
    """x · f(gate). A narrower gate has one value for each head, or for the whole row."""

    kind: str = "sigmoid"

    async def __call__(self, *inputs: Array) -> Array:
        x, gate = inputs
        return np.asarray(x.reshape(*gate.shape, -1) * _GATES[self.kind](gate)[..., None]).reshape(x.shape)

    def __str__(self) -> str:
        return "a product" if self.kind == "no activation" else f"the first, times {self.kind} of the second"

    def slips(self) -> Slips:
        for kind in ("sigmoid", "SiLU", "no activation"):
            if kind != self.kind:
                yield f"gates by {kind} in place of {self.kind}", replace(self, kind=kind)


@dataclass(frozen=True)
class Blend(Op):
    """s · x + (1 - s) · y, where s = sigmoid(share)"""

    share: Weight

    async def __call__(self, *inputs: Array) -> Array:
        x, y = inputs
        return np.asarray(y + (x - y) * sigmoid(await self.share.array()))

    def __str__(self) -> str:
        return "a learned blend of the two"


@dataclass(frozen=True)
class Columns(Op):
    start: int
    stop: int

    async def __call__(self, *inputs: Array) -> Array:
        return inputs[0][:, self.start : self.stop]

    def __str__(self) -> str:
        return f"columns {self.start:,} to {self.stop - 1:,}"
