"""Choosing experts, weighting them, and adding up what they give."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ggufscope.forward.ops.pointwise import sigmoid, softmax, softplus
from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array
from ggufscope.text import plural

AFTER_TOP_K, BY_LOGITS = "softmax of the chosen", "their logits"
GATINGS: dict[str, Callable[[Array], Array]] = {
    "softmax": softmax,
    "sigmoid": sigmoid,
    "the root of softplus": lambda logits: np.sqrt(softplus(logits)),
    **dict.fromkeys((AFTER_TOP_K, BY_LOGITS), lambda logits: logits),
}


def _best(scores: Array, count: int) -> Array:
    return np.argsort(-scores, axis=-1, kind="stable")[..., :count]


@dataclass(frozen=True)
class TopK(Op):
    """The experts with the highest gating(logits) + bias, from the best groups. Their numbers, the best first."""

    n_used: int
    gating: str
    bias: Weight | None = None
    n_groups: int = 1
    n_groups_used: int = 1
    group_rank: int = 2

    async def __call__(self, *inputs: Array) -> Array:
        logits = inputs[0]
        scores = GATINGS[self.gating](logits) if self.bias or self.n_groups > 1 else logits
        if self.bias:
            scores = scores + await self.bias.array()
        if self.n_groups > 1:
            groups = scores.reshape(len(scores), self.n_groups, -1)
            is_used = np.zeros(groups.shape[:2], bool)
            ranks = np.sort(groups)[..., -self.group_rank :].sum(-1)
            np.put_along_axis(is_used, _best(ranks, self.n_groups_used), True, -1)
            scores = np.where(is_used[..., None], groups, -np.inf).reshape(scores.shape)
        return _best(scores, self.n_used).astype(np.float32)

    def __str__(self) -> str:
        groups = f", from {self.n_groups_used} of {self.n_groups} groups" * (self.n_groups > 1)
        return f"the best {plural(self.n_used, 'expert')}" + f" by {self.gating} and a bias" * bool(self.bias) + groups

    def slips(self) -> Slips:
        if self.bias:
            yield f"leaves out {self.bias.name}", replace(self, bias=None)
        if self.n_groups > 1:
            yield "ignores the groups of experts", replace(self, n_groups=1)
            yield "ranks the groups of experts in the other way", replace(self, group_rank=3 - self.group_rank)


@dataclass(frozen=True)
class ExpertWeights(Op):
    """gating(logits) of the chosen experts, over their sum, times a scale"""

    gating: str
    normalises: bool
    scale: float = 1
    each_scale: Weight | None = None

    async def __call__(self, *inputs: Array) -> Array:
        logits, chosen = inputs[0], np.clip(inputs[1].astype(np.intp), 0, inputs[0].shape[1] - 1)
        weights = np.take_along_axis(GATINGS[self.gating](logits), chosen, -1)
        if self.gating == AFTER_TOP_K:
            weights = softmax(weights)
        if self.normalises:
            weights = weights / (weights.sum(-1, keepdims=True) + 1e-20)
        return np.asarray(weights * self.scale * ((await self.each_scale.array())[chosen] if self.each_scale else 1))

    def __str__(self) -> str:
        scaled = f", times {self.scale:g}" * (self.scale != 1)
        return f"the experts' weights by {self.gating}, {'' if self.normalises else 'not '}normalised{scaled}"

    def slips(self) -> Slips:
        said = "does not normalise" if self.normalises else "normalises"
        yield f"{said} the experts' weights", replace(self, normalises=not self.normalises)
        for gating in ("softmax", "sigmoid"):
            if gating != self.gating:
                yield f"weights the experts by {gating} in place of {self.gating}", replace(self, gating=gating)
        if self.scale != 1:
            yield f"leaves out the experts' scale of {self.scale:g}", replace(self, scale=1)


@dataclass(frozen=True)
class SparseMixer(Op):
    """For each chosen expert, softmax over it and the lesser ones whose logits are within 2 · jitter of its own"""

    jitter: float

    async def __call__(self, *inputs: Array) -> Array:
        logits, chosen = inputs[0][:, None], np.clip(inputs[1].astype(np.intp), 0, inputs[0].shape[1] - 1)
        own = np.take_along_axis(inputs[0], chosen, -1)[..., None]
        is_rival = (logits <= own) & ~((own - logits) / np.maximum(np.abs(logits), own) > 2 * self.jitter)
        return np.asarray(1 / np.where(is_rival, np.exp(logits - own), 0).sum(-1))

    def __str__(self) -> str:
        return f"the experts' weights by SparseMixer, with a jitter of {self.jitter:g}"

    def slips(self) -> Slips:
        yield "weights the experts by softmax in place of SparseMixer", ExpertWeights("softmax", normalises=True)


@dataclass(frozen=True)
class Weighted(Op):
    """A copy of the input for each chosen expert, times its weight"""

    async def __call__(self, *inputs: Array) -> Array:
        x, weights = inputs
        return np.asarray(x[:, None] * weights[..., None]).reshape(len(x), -1)

    def __str__(self) -> str:
        return "the input, times each expert's weight"


@dataclass(frozen=True)
class Mixture(Op):
    """The sum of the chosen experts' outputs, each times its weight if those are the second input"""

    n_used: int

    async def __call__(self, *inputs: Array) -> Array:
        each = inputs[0].reshape(len(inputs[0]), self.n_used, -1)
        return np.asarray((each * inputs[1][..., None] if inputs[1:] else each).sum(1))

    def __str__(self) -> str:
        return "the sum over the chosen experts"
