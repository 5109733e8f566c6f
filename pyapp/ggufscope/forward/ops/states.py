"""What layers with a state do along the tokens."""

from dataclasses import dataclass, replace

import numpy as np

from ggufscope import jobs
from ggufscope.forward.ops.pointwise import sigmoid, silu, softplus
from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array


@dataclass(frozen=True)
class Convolution(Op):
    """Each channel by itself, over the latest few tokens"""

    kernel: Weight
    bias: Weight | None = None
    with_silu: bool = True
    reversed: bool = False

    async def __call__(self, *inputs: Array) -> Array:
        x = inputs[0]
        taps = (await self.kernel.array()).reshape(x.shape[1], -1).T  # the last is for the token itself
        y = np.zeros_like(x)
        for back, tap in enumerate((taps if self.reversed else taps[::-1])[: len(x)]):
            y[back:] += tap * x[: len(x) - back]
        if self.bias:
            y += await self.bias.array()
        return silu(y) if self.with_silu else y

    def __str__(self) -> str:
        return "a causal convolution" + ", then SiLU" * self.with_silu

    def slips(self) -> Slips:
        yield "has the convolution's kernel reversed", replace(self, reversed=True)
        if self.bias:
            yield f"leaves out {self.bias.name}", replace(self, bias=None)


@dataclass(frozen=True)
class SelectiveScan(Op):
    """Mamba's, of x, dt, B and C: h = exp(Δ · A) · h + Δ · x ⊗ B and y = h · C + D · x, where Δ = softplus(dt + b)

    In Mamba 1 each channel is a head, and A has a value for each part of its state.
    """

    n_group: int
    a: Weight
    d: Weight
    dt_bias: Weight | None = None
    dt_limits: tuple[float, float] = (0, np.inf)

    async def __call__(self, *inputs: Array) -> Array:
        x, dt, b, c = inputs
        delta = np.clip(softplus(dt + await self.dt_bias.array() if self.dt_bias else dt), *self.dt_limits)
        heads = (self.n_group, dt.shape[1] // self.n_group)
        x, delta = x.reshape(len(x), *heads, -1), delta.reshape(len(x), *heads, 1, 1)
        b, c = (each.reshape(len(x), self.n_group, 1, 1, -1) for each in (b, c))
        a = (await self.a.array()).reshape(*heads, 1, -1)
        y = x * (await self.d.array()).reshape(*heads, 1)
        state = np.zeros((*x.shape[1:], b.shape[-1]), np.float32)
        for t in range(len(x)):
            state *= np.exp(delta[t] * a)
            state += delta[t] * x[t, ..., None] * b[t]
            y[t] += (state * c[t]).sum(-1)
            await jobs.progress("")
        return np.asarray(y.reshape(len(y), -1))

    def __str__(self) -> str:
        return "Mamba's selective scan"

    def slips(self) -> Slips:
        if self.dt_bias:
            yield f"leaves out {self.dt_bias.name}", replace(self, dt_bias=None)


@dataclass(frozen=True)
class DeltaRule(Op):
    """Of qkv, alpha and beta: S = decay · S + k ⊗ sigmoid(beta) · (v - k · decay · S) and y = q · S / √size

    decay = exp(A · softplus(alpha + b)), and q and k have a length of 1.
    """

    n_key_head: int
    key_size: int
    tiled: bool
    epsilon: float
    a: Weight
    dt_bias: Weight

    async def __call__(self, *inputs: Array) -> Array:
        qkv, alpha, beta = inputs
        tokens, n_head = alpha.shape
        qk, v = np.split(qkv, [2 * self.n_key_head * self.key_size], axis=1)
        qk, v = qk.reshape(tokens, 2, self.n_key_head, -1), v.reshape(tokens, n_head, -1)
        qk = qk / np.sqrt(np.square(qk).sum(-1, keepdims=True) + self.epsilon)
        heads = np.arange(n_head) % self.n_key_head if self.tiled else np.arange(n_head) * self.n_key_head // n_head
        decay, beta = np.exp(await self.a.array() * softplus(alpha + await self.dt_bias.array())), sigmoid(beta)
        state, y = np.zeros((n_head, self.key_size, v.shape[-1]), np.float32), np.empty_like(v)
        for t in range(tokens):
            q, k = qk[t][:, heads]
            state *= decay[t, :, None, None]
            change = beta[t, :, None] * (v[t] - np.einsum("hk,hkv->hv", k, state))
            state += k[..., None] * change[:, None]
            y[t] = np.einsum("hk,hkv->hv", q, state)
            await jobs.progress("")
        return np.asarray(y.reshape(tokens, -1) * self.key_size**-0.5)

    def __str__(self) -> str:
        return f"the gated delta rule, on {self.n_key_head} key heads of {self.key_size}"

    def slips(self) -> Slips:
        yield "pairs the value heads with the key heads in the other order", replace(self, tiled=not self.tiled)
