"""Which weights of a packed matrix the bytes of each member serve."""

from dataclasses import dataclass
from math import lcm, prod
from typing import Literal

from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.weights.schemes.reading import packed_matrix
from ggufscope.weights.schemes.registry import NUMBERED
from ggufscope.weights.schemes.scheme import OTHER_SCALES

# "small" members are read whole for any weight, and "unused" ones for none. "weights" is for the matrix itself.
Role = Literal["codes", "scales", "offsets", "small", "unused", "weights"]

_SCALES = ("d", "sc", "scale")  # the terms that multiply a code
_SMALL_BYTES = 4096
_CODES_TOGETHER = 32  # so many of any width fill whole words


@dataclass(frozen=True, slots=True)
class Placing:
    """The codes lie in lines, which are the matrix's rows or its columns. All else follows their order."""

    role: Role
    by_columns: bool
    together: int  # lines that are decoded together
    block: tuple[int, int] = (1, 1)  # that a scale serves: lines, and weights of each
    may_move: bool = False  # any of its numbers may serve any column
    is_centred: bool = False  # a zero point is taken from each code


@dataclass(frozen=True, slots=True)
class Member:
    matrix: PackedTensor
    stored: Tensor
    placing: Placing

    @property
    def role(self) -> Role:
        return self.placing.role

    @property
    def lines(self) -> int:
        """In each slice."""
        return self.matrix.shape[-1 if self.placing.by_columns else -2]

    @property
    def all_lines(self) -> int:
        return prod(self.matrix.shape[:-2]) * self.lines

    @property
    def line_weights(self) -> int:
        return self.matrix.shape[-2 if self.placing.by_columns else -1]

    @property
    def row_bytes(self) -> int:
        """Of a line, or of a stored row that serves several."""
        is_like_matrix = len(self.stored.shape) == len(self.matrix.shape) and self.stored.cols > 1
        return max(self.stored.bytes // (self.stored.rows if is_like_matrix else self.all_lines), 1)

    def _position(self, byte: int) -> tuple[int, int]:
        """The first line that a byte serves, and the first weight in it."""
        (down, across), size = self.placing.block, self.stored.bytes
        if down == 1:
            return divmod(byte * self.matrix.size // size, self.line_weights)
        row, col = divmod(byte * self.stored.size // size, -(-self.line_weights // across))
        number, row = divmod(row, -(-self.lines // down))
        return number * self.lines + row * down, col * across

    def lines_of(self, span: range) -> range:
        """That these bytes serve, counted through all slices."""
        last = self._position(span.stop - 1)[0]
        end = min(last + self.placing.block[0], (last // self.lines + 1) * self.lines)
        return range(self._position(span.start)[0], self.all_lines if span.stop == self.stored.bytes else end)

    def place(self, byte: int) -> list[int]:
        """The row and column of the first weight that a byte serves."""
        line, within = self._position(byte)
        number, col = divmod(line, self.lines)
        return [number * self.line_weights + within, col] if self.placing.by_columns else [line, within]


def _placings(model: Model, tensor: PackedTensor) -> dict[str, Placing]:
    assert tensor.scheme is not None
    scheme, matrix = NUMBERED[tensor.scheme], packed_matrix(model, tensor)
    outline, by_columns = matrix.outline, matrix.by_columns
    blocks = {term.grid.leaves[0].stored.name: term.block for name, term in outline.terms.items() if name in _SCALES}
    together = lcm(_CODES_TOGETHER, outline.group) if by_columns else 1
    moving = {term.grid.leaves[0].stored.name for term in outline.terms.values() if term.may_move}
    found = {}
    for name, member in tensor.members.items():
        role: Role = "small" if name in scheme.settling or member.bytes <= _SMALL_BYTES else "offsets"
        role = "codes" if name == tensor.codes else "scales" if member.name in blocks else role
        down, across = blocks.get(member.name, (1, 1))
        block = (across, down) if by_columns else (down, across)
        found[name] = Placing(
            "unused" if name in OTHER_SCALES else role,
            by_columns,
            together,
            block,
            member.name in moving,
            "q - " in outline.formula,
        )
    return found


class Members:
    """Those of a model's matrices. What matrices of one form have in common is worked out once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._forms: dict[object, dict[str, Placing]] = {}

    def of(self, tensor: PackedTensor) -> list[Member]:
        """The codes come last."""
        sizes = [(name, each.type, each.shape) for name, each in tensor.members.items()]
        if (form := (tensor.scheme, tensor.packing, tensor.shape, *sizes)) not in self._forms:
            self._forms[form] = _placings(self._model, tensor)
        members = (Member(tensor, each, self._forms[form][name]) for name, each in tensor.members.items())
        return sorted(members, key=lambda member: member.role == "codes")
