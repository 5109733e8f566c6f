"""What logits say: the likeliest tokens, and how far two models' predictions lie apart."""

from dataclasses import dataclass

import numpy as np

from ggufscope import jobs
from ggufscope.quants.block import Array

_PADDING = 0.1  # the share by which two sizes of one vocabulary may differ


def is_same_vocabulary(size: int, reference: int) -> bool:
    """As far as their sizes tell."""
    return abs(size / reference - 1) < _PADDING


def log_softmax(logits: Array) -> Array:
    """Of one token's."""
    with np.errstate(all="ignore"):
        shifted = logits.astype(np.float64) - logits.max()
        return np.asarray(shifted - np.log(np.exp(shifted).sum()))


def likeliest(logits: Array, count: int) -> list[tuple[int, float]]:
    """Ids with their probabilities. None if those are not numbers."""
    probabilities = np.exp(log_softmax(logits))
    if np.isnan(probabilities).any():
        return []
    return [(int(token), float(probabilities[token])) for token in np.argsort(-logits, kind="stable")[:count]]


@dataclass
class Agreement:
    """Running sums over tokens."""

    tokens: int = 0
    _sum: float = 0
    _squares: float = 0
    _same: int = 0

    async def add(self, logits: Array, reference: Array) -> None:
        """Rows that only pad one vocabulary are left out."""
        count = min(logits.shape[1], reference.shape[1])
        for own, other in zip(logits[:, :count], reference[:, :count], strict=True):
            log_q, log_p = log_softmax(own), log_softmax(other)
            p = np.exp(log_p)
            with np.errstate(all="ignore"):
                divergence = max(float(np.where(p == 0, 0, p * (log_p - log_q)).sum()), 0.0)
            self.tokens += 1
            self._sum += divergence
            self._squares += divergence * divergence
            self._same += bool(own.argmax() == other.argmax()) and not np.isnan(divergence)
            await jobs.progress("Comparing the logits")

    @property
    def kl_divergence(self) -> float:
        """The mean of KL(reference ‖ model), in nats."""
        return self._sum / self.tokens

    @property
    def uncertainty(self) -> float | None:
        """The standard error of that mean."""
        variance = max(self._squares / self.tokens - self.kl_divergence**2, 0)
        return (variance / (self.tokens - 1)) ** 0.5 if self.tokens > 1 else None

    @property
    def same_top(self) -> float:
        return self._same / self.tokens
