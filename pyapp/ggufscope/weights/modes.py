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


def code_span(kind: BlockType) -> range | None:
    """The codes that there are. A float of up to 8 bits is its own code."""
    if span := probe(kind).spans.get("q"):
        return range(span[0], span[1] + 1)
    layout = kind.float_layout
    width = layout.sign + layout.exponent + layout.mantissa if layout else 64
    return range(2**width) if width <= 8 else None


def stored_codes(kind: BlockType, raw: Array) -> Array:
    blocks = kind.blocks(raw)
    return (kind.float_layout.codes(blocks) if kind.float_layout else per_weight(kind.terms(blocks), "q")).reshape(-1)


def entropy_of(span: range, codes: Array) -> Array:
    """Bits of information in one code, going by how often its row of `codes` uses each."""
    codes = codes.astype(np.int32) - span.start
    slots = codes + np.arange(len(codes), dtype=np.int32)[:, None] * len(span)
    uses = np.bincount(slots.reshape(-1)).take(slots)
    surprise = np.log2(codes.shape[1] / np.arange(1, codes.shape[1] + 1))
    bits: Array = surprise.take(uses - 1).mean(axis=1, keepdims=True)
    return bits


def entropy(kind: BlockType, terms: Terms) -> Array:
    low, high = probe(kind).spans["q"]
    return entropy_of(range(low, high + 1), terms["q"].reshape(len(terms["q"]), -1))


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
