"""What a scheme's recipe is made from: one matrix's members, and the terms that several schemes share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from ggufscope.model import Packing
from ggufscope.quants.block import Array
from ggufscope.text import shape_text
from ggufscope.weights.codes import Codes, Lookup
from ggufscope.weights.matrix import InMemory, Matrix, Stored
from ggufscope.weights.packed import ALL, Operand
from ggufscope.weights.region import Weights
from ggufscope.weights.schemes.scheme import SchemeError, Shape, either, width
from ggufscope.weights.views import Repeated, Reshaped

E2M1 = np.array([sign * size for sign in (1, -1) for size in (0.0, 0.5, 1, 1.5, 2, 3, 4, 6)], np.float32)


@dataclass(frozen=True)
class Parts:
    shape: Shape
    how: Packing
    members: Mapping[str, Weights]
    settled: Mapping[str, Array] = field(default_factory=dict)  # the scheme's `settling`, once they are read

    def _member(self, names: str) -> Weights:
        return self.members[either(names, self.members) or names]

    def stored(self, name: str, type: str | None = None, shape: Shape | None = None) -> Matrix:
        """A member, or its bytes as another type or shape."""
        weights = self._member(name)
        return Stored(weights.viewed(type or weights.tensor.type, shape or weights.tensor.shape))

    def words(self, name: str) -> Matrix:
        tensor = self._member(name).tensor
        if not tensor.type.startswith(("I", "U")):
            raise SchemeError(f"{tensor.name} is {tensor.type}, where codes need an integer type")
        return self.stored(name, f"U{width(tensor)}")

    def word_bytes(self, name: str) -> Matrix:
        """With a row for each row of words."""
        words = self.words(name)
        return self.stored(name, "U8", (*words.shape[:-1], words.cols * words.dtype.itemsize))

    def bytes(self, name: str, type: str = "U8") -> Matrix:
        """With a row for each row of weights."""
        size = self._member(name).tensor.bytes
        return self.stored(name, type, (*self.shape[:-1], size // prod(self.shape[:-1])))

    def codes(self, name: str) -> Matrix:
        """Where each row's lie end to end."""
        return Codes(self.bytes(name), self.how.bits, self.shape[-1])

    def code(self, codes: Matrix) -> Operand:
        return Operand(codes, "code", codes=range(2**self.how.bits))

    def looked_up(
        self, codes: Matrix, table: Array = E2M1, meaning: str = "FP4 value of the code"
    ) -> dict[str, Operand]:
        return {"q": self.code(codes), "v": Operand(Lookup(codes, InMemory(table)), meaning)}

    def whole(self, name: str, meaning: str) -> Operand:
        """One number for the matrix, or one for each expert."""
        tensor, leading = self._member(name).tensor, self.shape[:-2]
        if tensor.size == 1:
            one, count = self.stored(name, shape=(1, 1)), prod(leading)
            each = Reshaped(Repeated(one, (count, 1), (ALL, ALL)), (*leading, 1, 1)) if leading else one
            return Operand(each, meaning, (ALL, ALL))
        if tensor.size != prod(leading):
            raise self._misfit(name)
        return Operand(self.stored(name, shape=(*leading, 1, 1)), meaning, (ALL, ALL))

    def scales(self, name: str, meaning: str = "scale", byte_type: str = "F8_E8M0") -> Operand:
        """For the matrix, or for each expert, row, group or block. Plain bytes are of `byte_type`."""
        tensor, (*leading, rows, cols) = self._member(name).tensor, self.shape
        type = byte_type if tensor.type == "U8" else tensor.type
        if tensor.size == 1 and not self.how.group and tensor.type != "U8":
            return self.whole(name, meaning)
        shape = tensor.shape
        if len(shape) == 2 * len(self.shape) and set(shape[1::2]) == {1}:  # ready to broadcast over blocks
            shape = shape[::2]
        grid = (*shape, *[1] * (len(self.shape) - len(shape)))
        if grid[:-2] != tuple(leading) or not tensor.size:
            raise self._misfit(name)
        block = (self.how.group_rows, self.how.group) if self.how.group else tuple(map(_plain, (rows, cols), grid[-2:]))
        if not all(block) or (-(-rows // block[0]), -(-cols // block[1])) != grid[-2:]:
            raise self._misfit(name)
        return Operand(self.stored(name, type, grid), meaning, (block[0], block[1]))

    def _misfit(self, name: str) -> SchemeError:
        tensor = self._member(name).tensor
        return SchemeError(
            f"{tensor.name} is {shape_text(tensor.shape)}, which does not say what each of its numbers covers in a "
            f"matrix of {shape_text(self.shape)}"
        )


def _plain(size: int, cells: int) -> int:
    """The side of a block that no setting gives, or 0. Any but a power of two may hide a last block that is cut."""
    side, rest = divmod(size, cells)
    return ALL if cells == 1 else side if not rest and side.bit_count() == 1 else 0
