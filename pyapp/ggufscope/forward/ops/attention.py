"""Causal attention."""

from dataclasses import dataclass, replace

import numpy as np

from ggufscope import jobs
from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.kernels import kernels
from ggufscope.quants.block import Array
from ggufscope.weights.region import split

_SCORES_AT_ONCE = 2**19


def _slopes(n_head: int, most: float) -> Array:
    """ALiBi's. Heads past a power of two take every other slope of twice as many."""
    whole = 1 << n_head.bit_length() - 1
    exponents = np.r_[1 : whole + 1, np.arange(n_head - whole) + 0.5]
    return np.asarray(2 ** (-most * exponents / whole), np.float32)


@dataclass(frozen=True)
class Attention(Op):
    """softmax(cap(q · kᵀ · scale) - slope · distance) · v, over the tokens that each query sees"""

    n_head: int
    n_head_kv: int
    scale: float
    window: int = 0
    chunked: bool = False
    cap: float = 0
    alibi: float = 0
    sinks: Weight | None = None  # a score for each head, which takes its share and has no value
    tiled: bool = False  # query head i has K and V head i % n_head_kv, and not i // (n_head / n_head_kv)
    sees_ahead: bool = False

    def _first_seen(self, queries: Array) -> Array:
        if not self.window:
            return np.zeros_like(queries)
        first = queries // self.window * self.window if self.chunked else queries - self.window + 1
        return np.asarray(np.maximum(first, 0))

    def kv_head(self, heads: Array) -> Array:
        return heads % self.n_head_kv if self.tiled else heads // (self.n_head // self.n_head_kv)

    async def shares(self, q: Array, k: Array, heads: Array, queries: range) -> tuple[slice, Array]:
        """For heads with one K head: the keys that any query sees, and (head, query, key)."""
        own = np.arange(queries.start, queries.stop)
        first = self._first_seen(own)
        keys, q = slice(int(first[0]), len(q) if self.sees_ahead else queries.stop), q[queries.start : queries.stop]
        q = q.reshape(len(q), self.n_head, -1)[:, heads].swapaxes(0, 1)
        k = k[keys].reshape(-1, self.n_head_kv, q.shape[-1])[:, self.kv_head(heads)[0]]
        scores = kernels.product(q.reshape(-1, q.shape[-1]), k).reshape(len(heads), len(own), -1) * self.scale
        if self.cap:
            scores = self.cap * np.tanh(scores / self.cap)
        seen = np.arange(keys.start, keys.stop)
        if self.alibi:
            scores -= _slopes(self.n_head, self.alibi)[heads, None, None] * (own[:, None] - seen).astype(np.float32)
        np.copyto(scores, -np.inf, where=(seen > own[:, None]) & (not self.sees_ahead) | (seen < first[:, None]))
        sinks = (await self.sinks.array())[heads, None, None] if self.sinks else np.float32(-np.inf)
        most = np.maximum(scores.max(-1, keepdims=True), sinks)
        powers = np.exp(scores - most)
        return keys, powers / (powers.sum(-1, keepdims=True) + np.exp(sinks - most))

    async def __call__(self, *inputs: Array) -> Array:
        q, k, v = inputs
        v, every = v.reshape(len(v), self.n_head_kv, -1), np.arange(self.n_head)
        y = np.empty((len(q), self.n_head, v.shape[-1]), np.float32)
        for kv_head in range(self.n_head_kv):
            heads, values = every[self.kv_head(every) == kv_head], np.ascontiguousarray(v[:, kv_head].T)
            for queries in split(range(len(q)), max(_SCORES_AT_ONCE // (len(heads) * len(q)), 1)):
                keys, shares = await self.shares(q, k, heads, queries)
                mixed = kernels.product(shares.reshape(-1, shares.shape[-1]), values[:, keys])
                y[queries.start : queries.stop, heads] = mixed.reshape(len(heads), len(queries), -1).swapaxes(0, 1)
                await jobs.progress("")
        return y.reshape(len(y), -1)

    def __str__(self) -> str:
        said = [f"attention with {self.n_head} heads on {self.n_head_kv} of K and V", f"scale {self.scale:.5g}"]
        said += [f"{'chunks' if self.chunked else 'a window'} of {self.window:,}"] * bool(self.window)
        said += [f"a soft cap of {self.cap:g}"] * bool(self.cap) + [f"ALiBi up to {self.alibi:g}"] * bool(self.alibi)
        said += ["no causal mask"] * self.sees_ahead
        return ", ".join(said + ["sinks"] * bool(self.sinks))

    def slips(self) -> Slips:
        yield "has no causal mask", replace(self, sees_ahead=True)
        if self.scale != 1:
            yield f"leaves out the attention scale of {self.scale:.5g}", replace(self, scale=1)
            yield "applies the attention scale twice", replace(self, scale=self.scale**2)
        if 1 < self.n_head_kv < self.n_head:
            yield "repeats the K and V heads in turn, and not each in a run", replace(self, tiled=True)
        if self.window:
            yield "has no sliding window", replace(self, window=0)
            yield "has a window of one token more", replace(self, window=self.window + 1)
        if self.cap:
            yield "leaves out the soft cap of attention", replace(self, cap=0)
        if self.alibi:
            yield "leaves out ALiBi", replace(self, alibi=0)
        if self.sinks:
            yield "leaves out the attention sinks", replace(self, sinks=None)


@dataclass(frozen=True)
class LatentKeys(Op):
    """Each head's own part of K, and then the turned part that all heads share"""

    n_head: int

    async def __call__(self, *inputs: Array) -> Array:
        own, shared = inputs
        each = np.broadcast_to(shared[:, None], (len(own), self.n_head, shared.shape[1]))
        return np.concatenate([own.reshape(len(own), self.n_head, -1), each], -1).reshape(len(own), -1)

    def __str__(self) -> str:
        return "each head's own part, joined to the shared one"
