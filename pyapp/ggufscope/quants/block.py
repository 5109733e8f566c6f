"""BlockType: the one declaration of a type, from which decoding and explaining are derived."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import CodeType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Terms = dict[str, Array]

CHUNK_WEIGHTS = 2**18  # decoding is fastest while its temporaries stay in the processor's cache


@dataclass(frozen=True)
class FloatLayout:
    """The bit fields of a plain float, from the top: sign, exponent, mantissa."""

    exponent: int
    mantissa: int
    bias: int
    codes: Callable[[Array], Array]  # blocks to each weight's bits, as unsigned integers
    sign: int = 1

    def split(self, codes: Array) -> Terms:
        fields = {
            "sign": (self.exponent + self.mantissa, self.sign),
            "exponent": (self.mantissa, self.exponent),
            "mantissa": (0, self.mantissa),
        }
        return {name: (codes >> low) & ((1 << width) - 1) for name, (low, width) in fields.items() if width}


@dataclass(frozen=True, eq=False)
class BlockType:
    """How `weights` consecutive values are stored.

    `terms` maps n blocks to named arrays that broadcast against each other to (n, ...), with the weights
    of a block in C order. `formula` combines them, in the order of ggml's own float32 operations.
    The stored code is always the term `q`; a plain number is always the term `x`.
    """

    name: str
    id: int | None  # ggml's type id; None for a type that only safetensors has
    weights: int
    fields: Sequence[tuple[Any, ...]]  # the C struct, as numpy fields under ggml's names
    terms: Callable[[Array], Terms]
    formula: str
    float_layout: FloatLayout | None = None
    codes_in_use: tuple[int, int] | None = None  # least and greatest, if ggml's quantizer leaves some codes unused
    is_recent: bool = False  # older builds of llama.cpp, which are still in use, lack it
    big_endian: bool = False

    @cached_property
    def struct(self) -> np.dtype[np.void]:
        return np.dtype(list(self.fields)).newbyteorder("<")

    @property
    def block_bytes(self) -> int:
        return self.struct.itemsize

    @cached_property
    def swapped(self) -> BlockType:
        """The same type as a big-endian file stores it."""
        return replace(self, big_endian=True)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """What it decodes to."""
        return self.decode(np.zeros(self.block_bytes, np.uint8)).dtype

    @cached_property
    def sub_block(self) -> int:
        """How many consecutive weights share all their scales."""
        terms = self.all_terms(np.zeros(self.block_bytes, np.uint8))
        return self.weights // max(terms[name].size if name in terms else 1 for name in ("d", "sc"))

    def blocks(self, raw: Array) -> Array:
        """Contiguous stored bytes as a flat array of structs."""
        if self.big_endian:
            return raw.reshape(-1).view(self.struct.newbyteorder(">")).astype(self.struct)
        return raw.reshape(-1).view(self.struct)

    def decode(self, raw: Array) -> Array:
        """Stored bytes to a flat array of values. The result may be a view of `raw`."""
        with np.errstate(all="ignore"):  # damaged scales overflow here exactly as they do in ggml
            return self.evaluate(self.operands(raw))

    def operands(self, raw: Array) -> Terms:
        """The terms that the formula names. Shared ones are floats, since `0.5 + sc` would else become float64."""
        blocks, names = self.blocks(raw), self._compiled.co_names
        terms, count = self.terms(blocks), len(blocks) * self.weights
        return {name: terms[name].astype(np.float32) if terms[name].size < count else terms[name] for name in names}

    def evaluate(self, operands: Terms) -> Array:
        values: Array = eval(self._compiled, {"__builtins__": {}}, operands)
        return values.reshape(-1)

    def all_terms(self, raw: Array) -> Terms:
        """The terms of the formula, and the bit fields of a plain float."""
        blocks = self.blocks(raw)
        with np.errstate(all="ignore"):
            terms = self.terms(blocks)
        if self.float_layout:
            terms |= self.float_layout.split(self.float_layout.codes(blocks))
        return terms

    @cached_property
    def _compiled(self) -> CodeType:
        return compile(self.formula, self.name, "eval")  # formulas come from our declarations, never from a file


def per_weight(terms: Terms, name: str) -> Array:
    """One term repeated out to (blocks, weights per block)."""
    shape = np.broadcast_shapes(*(term.shape for term in terms.values()))
    return np.broadcast_to(terms[name], shape).reshape(shape[0], -1)
