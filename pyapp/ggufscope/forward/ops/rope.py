"""Rotary position embedding."""

from dataclasses import dataclass, replace
from math import ceil, floor, log, pi

import numpy as np

from ggufscope.forward.plan import Op, Slips
from ggufscope.forward.weights import Weight
from ggufscope.quants.block import Array

_BASES = (1e4, 5e5, 1e6, 1e5, 5e4, 1e3, 2e4, 2.5e4, 1.5e5, 2e5, 1.5e6, 2e6, 5e6, 8e6, 1e7, 5e7, 1e8, 1e9)


@dataclass(frozen=True)
class Yarn:
    original_context: int
    beta_fast: float
    beta_slow: float
    truncates: bool

    def slowed(self, n_rot: int, base: float) -> Array:
        """From 0 for the pairs that turn often within the original context, to 1 for those that hardly do."""
        turns = (self.beta_fast, self.beta_slow)
        low, high = (n_rot * log(self.original_context / (each * 2 * pi)) / (2 * log(base)) for each in turns)
        if self.truncates:
            low, high = floor(low), ceil(high)
        low, high = max(low, 0), min(high, n_rot - 1)
        return np.asarray(np.clip((np.arange(n_rot // 2) - low) / max(high - low, 0.001), 0, 1))


@dataclass(frozen=True)
class Rope(Op):
    """Turns pair i of each head by position · base^(-2i / n_rot), slowed by the factor and the divisors."""

    head_size: int
    n_rot: int
    neox: bool  # pair i is values i and i + n_rot / 2, and not 2i and 2i + 1
    base: float
    factor: float = 1
    yarn: Yarn | None = None
    magnitude: float = 1
    divisors: Weight | None = None
    other_divisors: Weight | None = None  # LongRoPE's, for the other length of context
    still: tuple[int, ...] = ()  # pairs that M-RoPE gives no position in a text
    start: int = 0  # of the turned values, within a head
    # The head's rows have been reordered as if all were turned. The pairs are the halves that they were before.
    reordered: bool = False

    @property
    def weights(self) -> list[Weight]:
        return [self.divisors] if self.divisors and self.divisors.matrix.leaves else []

    async def frequencies(self) -> Array:
        pairs = self.n_rot // 2
        each = 1 / np.float32(self.base) ** (np.arange(pairs, dtype=np.float32) / pairs)
        if self.divisors:
            each = each / (await self.divisors.array())[:pairs]
        slowed = self.yarn.slowed(self.n_rot, self.base) if self.yarn else 1
        each = (each * (1 - slowed + slowed / self.factor)).astype(np.float32)
        each[list(self.still)] = 0
        return np.asarray(each)

    def _pairs(self) -> tuple[slice | Array, slice | Array]:
        start, middle, stop = self.start, self.start + self.n_rot // 2, self.start + self.n_rot
        if self.neox:
            return np.s_[start:middle], np.s_[middle:stop]
        if not self.reordered:
            return np.s_[start:stop:2], np.s_[start + 1 : stop : 2]
        places = np.r_[0 : self.head_size : 2, 1 : self.head_size : 2]
        return places[start:middle], places[middle:stop]

    async def __call__(self, *inputs: Array) -> Array:
        x = inputs[0].reshape(len(inputs[0]), -1, self.head_size)
        angles = np.arange(len(x), dtype=np.float32)[:, None, None] * await self.frequencies()
        cos, sin = np.cos(angles) * self.magnitude, np.sin(angles) * self.magnitude
        a, b = self._pairs()
        y = x.copy()
        y[..., a] = x[..., a] * cos - x[..., b] * sin
        y[..., b] = x[..., a] * sin + x[..., b] * cos
        return y.reshape(len(y), -1)

    def _pairing(self) -> str:
        return "halves (NeoX)" if self.neox else "halves, before the reordering" if self.reordered else "neighbours"

    def __str__(self) -> str:
        said = [f"RoPE on {self.n_rot} of each head's {self.head_size} values", f"pairing {self._pairing()}"]
        said += [f"base {self.base:,.10g}"]
        said += [f"{'YaRN' if self.yarn else 'linear'} scaling by {self.factor:g}"] * (self.factor != 1)
        said += ["a divisor for each pair"] * bool(self.divisors)
        return ", ".join(said + [f"magnitude {self.magnitude:.5g}"] * (self.magnitude != 1))

    def slips(self) -> Slips:
        other = replace(self, neox=not self.neox)
        yield f"uses the other RoPE pairing: {other._pairing()} in place of {self._pairing()}", other
        if self.reordered:
            yield "pairs neighbours, which is right only where a whole head is turned", replace(self, reordered=False)
        yield "turns RoPE the other way", replace(self, factor=-self.factor)
        yield "applies no RoPE", replace(self, still=tuple(range(self.n_rot // 2)), magnitude=1)
        for base in _BASES:
            if base != self.base:
                yield f"has a RoPE base of {base:,.0f} in place of {self.base:,.10g}", replace(self, base=base)
        if self.factor != 1 or self.divisors:
            yield "does not scale RoPE", replace(self, factor=1, yarn=None, magnitude=1, divisors=None)
        for factor in () if self.factor != 1 else (2, 4, 8):
            yield f"scales RoPE linearly by {factor}", replace(self, factor=factor)
        if self.magnitude != 1:
            yield f"leaves out RoPE's magnitude of {self.magnitude:.5g}", replace(self, magnitude=1)
        if self.other_divisors:
            said = "takes LongRoPE's other factors, which llama.cpp chooses by its context size (--ctx)"
            yield said, replace(self, divisors=self.other_divisors)
        for n_rot in () if self.divisors or self.start else (self.head_size, self.head_size // 4 * 2):
            if n_rot and n_rot != self.n_rot:
                yield (
                    f"turns {n_rot} values of each head in place of {self.n_rot}",
                    replace(self, n_rot=n_rot, still=()),
                )


@dataclass(frozen=True)
class Temperature(Op):
    """q · (1 + scale · ln(1 + ⌊(position + offset) / period⌋)), or q · (1 + (position + offset) / period)^scale"""

    scale: float
    period: int
    offset: int
    is_power: bool = False

    async def __call__(self, *inputs: Array) -> Array:
        periods = (np.arange(len(inputs[0])) + self.offset) / self.period
        factors = (1 + periods) ** self.scale if self.is_power else 1 + self.scale * np.log1p(np.floor(periods))
        return np.asarray(inputs[0] * factors.astype(np.float32)[:, None])

    def __str__(self) -> str:
        pace = "over" if self.is_power else "every"
        return f"an attention temperature of {self.scale:g}, which rises {pace} {self.period:,} tokens"

    def slips(self) -> Slips:
        yield "leaves out the attention temperature", replace(self, scale=0)
