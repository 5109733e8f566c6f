"""BlockType: the one declaration of a type, from which decoding and explaining are derived."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ggufscope.kernels import kernels
from ggufscope.kernels.formula import compiled, evaluate

Array = NDArray[Any]
Terms = dict[str, Array]

CHUNK_WEIGHTS = kernels.chunk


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

    def decode(self, raw: Array, out: Array | None = None) -> Array:
        """Stored bytes to a flat array of values. Unless that is `out`, it may be a view of `raw`."""
        with np.errstate(all="ignore"):  # damaged scales overflow here exactly as they do in ggml
            blocks = self.blocks(raw)
            return evaluate(self.formula, self.terms(blocks), (len(blocks), *self._shape), out)

    def all_terms(self, raw: Array) -> Terms:
        """The terms of the formula, and the bit fields of a plain float."""
        blocks = self.blocks(raw)
        with np.errstate(all="ignore"):
            terms = self.terms(blocks)
        if self.float_layout:
            terms |= self.float_layout.split(self.float_layout.codes(blocks))
        return terms

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        """That the terms of one block broadcast to."""
        terms = self.terms(np.zeros(1, self.struct))
        return np.broadcast_shapes(*(terms[name].shape for name in compiled(self.formula).co_names))[1:]


def per_weight(terms: Terms, name: str) -> Array:
    """One term repeated out to (blocks, weights per block)."""
    shape = np.broadcast_shapes(*(term.shape for term in terms.values()))
    return np.broadcast_to(terms[name], shape).reshape(shape[0], -1)
