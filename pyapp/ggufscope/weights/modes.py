"""What a heatmap can show of a tensor's blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ggufscope.quants.block import Array, BlockType, Terms, per_weight
from ggufscope.quants.probe import probe
from ggufscope.weights.explain import meaning
from ggufscope.weights.matrix import Show

# From a type and the terms of n blocks, to (n, 1) for a number per block or (n, weights) for one per weight.
OfCodes = Callable[[BlockType, Terms], Array]


@dataclass(frozen=True)
class Mode:
    label: str
    show: Show


def entropy(kind: BlockType, terms: Terms) -> Array:
    """Bits of information in one code, going by how often its block uses each."""
    low, high = probe(kind).spans["q"]
    codes = terms["q"].reshape(len(terms["q"]), -1).astype(np.int32) - low
    slots = codes + np.arange(len(codes), dtype=np.int32)[:, None] * (high - low + 1)
    uses = np.bincount(slots.reshape(-1)).take(slots)
    surprise = np.log2(codes.shape[1] / np.arange(1, codes.shape[1] + 1))
    bits: Array = surprise.take(uses - 1).mean(axis=1, keepdims=True)
    return bits


def extremes(kind: BlockType, terms: Terms) -> Array:
    """The share of a block's weights at either end of what its codes can express."""
    level = "v" if "v" in terms else "q"
    low, high = kind.codes_in_use or probe(kind).spans[level]
    levels = per_weight(terms, level)
    at_an_end = levels >= high if "s" in terms else (levels <= low) | (levels >= high)  # with a sign, v is a magnitude
    share: Array = at_an_end.mean(axis=1, keepdims=True)
    return share


_OF_CODES: dict[str, tuple[str, OfCodes]] = {
    "entropy": ("entropy of each block's codes", entropy),
    "extremes": ("share of codes at the extremes", extremes),
}


def _spread(function: OfCodes, kind: BlockType, raw: Array) -> Array:
    numbers = function(kind, kind.all_terms(raw))
    return np.broadcast_to(numbers, (len(numbers), kind.weights)).reshape(-1)


def _term(name: str, kind: BlockType, raw: Array) -> Array:
    return per_weight(kind.all_terms(raw), name).reshape(-1)


@cache
def modes_of(kind: BlockType) -> dict[str, Mode]:
    """By the name that a link uses."""
    terms = [name for name in kind.all_terms(np.zeros(kind.block_bytes, np.uint8)) if name != "x"]
    modes = {"value": Mode("value", BlockType.decode)}
    modes |= {name: Mode(f"{name}: {meaning(name)}", partial(_term, name)) for name in terms}
    if "q" in terms:
        modes |= {name: Mode(label, partial(_spread, function)) for name, (label, function) in _OF_CODES.items()}
    return modes
