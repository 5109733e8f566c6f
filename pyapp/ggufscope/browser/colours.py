"""Colours for data, the same in every view. Types that are often mixed in a file differ most."""

from functools import lru_cache
from math import ceil, floor

import numpy as np

_TYPES = {
    "F64": "#5c636e", "F32": "#868e96", "F16": "#15aabf", "BF16": "#5c7cfa",
    "Q8_0": "#1c7ed6", "Q8_1": "#4dabf7", "Q8_K": "#1864ab", "Q6_K": "#0ca678",
    "Q5_K": "#d6336c", "Q5_0": "#e8b004", "Q5_1": "#a9762b", "Q4_K": "#e8590c", "Q4_0": "#f08c4a", "Q4_1": "#c92a2a",
    "Q3_K": "#82c91e", "Q2_K": "#be4bdb", "Q2_0": "#e599f7", "Q1_0": "#f783ac",
    "IQ4_NL": "#f06595", "IQ4_XS": "#fab005", "IQ3_S": "#66a80f", "IQ3_XXS": "#38d9a9",
    "IQ2_S": "#9c36b5", "IQ2_XS": "#b197fc", "IQ2_XXS": "#ff8787", "IQ1_S": "#a61e4d", "IQ1_M": "#c0a98a",
    "TQ1_0": "#0b7285", "TQ2_0": "#66d9e8", "MXFP4": "#2f9e44", "NVFP4": "#a9e34b",
    "F8_E4M3": "#f76707", "F8_E5M2": "#e64980", "F8_E4M3FNUZ": "#ffa94d", "F8_E5M2FNUZ": "#faa2c1",
    "F8_E8M0": "#ffd43b", "F6_E2M3": "#20c997", "F6_E3M2": "#94d82d", "F4": "#40c057",
    "I8": "#b08968", "I16": "#9c6644", "I32": "#7f5539", "I64": "#6b705c",
    "U8": "#ddb892", "U16": "#cb997e", "U32": "#a5a58d", "U64": "#8a817c", "BOOL": "#adb5bd", "C64": "#845ef7",
}  # fmt: skip
# By the bits of a code. No file mixes these families, but one may mix widths, and hold FP8 and FP4 as well.
_WIDTHS = ("#c0a98a", "#e599f7", "#38d9a9", "#e8b004", "#9c36b5", "#0b7285", "#ff8787", "#d6336c")
_TYPES |= {
    f"{family}{bits}": colour for family in ("GPTQ", "AWQ", "MLX", "INT") for bits, colour in enumerate(_WIDTHS, 1)
}
_TYPES |= {"NF4": "#e8b004", "FP4": "#2f9e44", "MXFP8": "#f76707"}
_OTHERS = ("#9d8189", "#6d8a96", "#8f9779", "#a68a64", "#8e7dbe", "#b5838d")


def of_type(name: str) -> str:
    return _TYPES.get(name) or _OTHERS[sum(map(ord, name)) % len(_OTHERS)]


STRUCTURE = {"header": "#7048e8", "padding": "#ced4da", "unknown": "#8a817c", "missing": "#e03131"}
COMPONENTS = {
    "embedding": "#1c7ed6", "output": "#15aabf", "attention": "#e8590c", "feed-forward": "#e8b004",
    "experts": "#0ca678", "router": "#82c91e", "state space": "#d6336c", "norm": "#868e96", "other": "#b08968",
    "shared experts": "#38d9a9", "per-layer embedding": "#5c7cfa", "masks (not trained)": "#ced4da",
    "vision": "#be4bdb", "audio": "#f783ac", "projector": "#7048e8",
}  # fmt: skip

RISING = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725")

# From few bits per weight to many.
_BITS = (1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 8.5, 16, 32)
_BITS_COLOURS = ("#a61e4d", "#e03131", "#f76707", "#fab005", "#94d82d", "#20c997", "#22a5d0", "#3b5bdb", "#495057")


@lru_cache
def between(stops: tuple[str, ...], share: float) -> str:
    """The colour at a place from 0 to 1 along evenly spaced ones."""
    place = min(max(share, 0), 1) * (len(stops) - 1)
    low, high = (bytes.fromhex(stops[at][1:]) for at in (floor(place), ceil(place)))
    return "#" + bytes(round(a + (b - a) * (place % 1)) for a, b in zip(low, high, strict=True)).hex()


@lru_cache
def of_bits(bits: float) -> str:
    return between(_BITS_COLOURS, float(np.interp(bits, _BITS, np.linspace(0, 1, len(_BITS)))))
