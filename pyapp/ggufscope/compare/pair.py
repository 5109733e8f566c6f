"""Two tensors that should hold the same numbers, and how one is brought into the other's layout."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ggufscope.arch.summary import stated_vocabulary
from ggufscope.arch.tensor_names import is_output, is_token_embedding
from ggufscope.arch.transforms import Context, MisfitError, Transform
from ggufscope.text import shape_text
from ggufscope.weights.matrix import Matrix, Unreadable, Zeros
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.views import Joined, Reshaped

Basis = Literal["name", "table", "role", "shape", "rule"]


@dataclass(frozen=True)
class Aligned:
    own: Matrix
    other: Matrix
    said: list[str]
    rounds: bool


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


@dataclass(frozen=True, eq=False)
class Pair:
    """`own` sets the layout: it is the GGUF's tensor where only one is. The steps apply to `other`."""

    own: Parameter
    other: Parameter
    context: Context
    basis: Basis = "name"
    steps: tuple[Transform, ...] = ()
    guessing: bool = False  # no record says what was done, so a transform that makes them match is taken

    @property
    def is_packed(self) -> bool:
        return bool(self.own.packed or self.other.packed)

    @cached_property
    def aligned(self) -> Aligned | None:
        """None if the shapes cannot be made to agree."""
        if bool(self.own.problem) != bool(self.other.problem):
            return None
        other, said = self.other.matrix, [*self.own.said, *self.other.said]
        schemes = {side.packed.scheme for side in (self.own, self.other) if side.packed}
        rounds = self.own.rounds or self.other.rounds or len(schemes) > 1  # each multiplies in its own order
        for step in self.steps:
            try:
                changed = step.apply(other, self.context)
            except MisfitError:
                return None
            if changed is not other:
                other, rounds = changed, rounds or step.rounds
                said.append(step.name)
        if fitted := self._fit(self.own.matrix, other):
            names = [*dict.fromkeys(said), *fitted[2]]
            return Aligned(fitted[0], fitted[1], names, rounds)
        return None

    def _fit(self, own: Matrix, other: Matrix) -> tuple[Matrix, Matrix, list[str]] | None:
        if own.shape == other.shape:
            return own, other, []
        source, target = (model.format for model in self.context.models)
        if own.size == other.size > 0:
            is_flat = len(squeezed(other.shape)) < 2
            same_rows = own.cols == other.cols or squeezed(own.shape) == squeezed(other.shape)
            if source == "npy" or (source != target and (is_flat or same_rows)):
                return own, Reshaped(other, own.shape), ["reshaped"]
        if source == "npy" and 0 < other.size < own.size and (other.rows == 1 or other.cols == own.cols):
            shape = (1, other.size) if other.size % own.cols else (other.size // own.cols, own.cols)
            return Reshaped(own, shape), Reshaped(other, shape), [f"first {other.size:,} weights"]
        name = self.own.tensor.name
        by_token = is_token_embedding(name) or is_output(name) or name == "per_layer_token_embd.weight"
        if by_token and len(own.shape) == len(other.shape) == 2 and own.cols == other.cols and own.size and other.size:
            return self._fit_vocabulary(own, other)
        return None

    def _fit_vocabulary(self, own: Matrix, other: Matrix) -> tuple[Matrix, Matrix, list[str]] | None:
        """The converter adds rows of zeros, or drops rows that no token has."""
        source, target = self.context.models
        if source.format != target.format and own.rows > other.rows:
            zeros = Zeros((own.rows - other.rows, own.cols))
            return own, Joined([other, zeros], own.shape), [f"padded vocabulary: {zeros.rows:,} rows of zeros"]
        if (
            source.format != target.format
            and isinstance(tokens := stated_vocabulary(target), int)
            and own.rows < tokens
        ):
            return None
        shape = (min(own.rows, other.rows), own.cols)
        return Reshaped(own, shape), Reshaped(other, shape), [f"padded vocabulary: first {shape[0]:,} rows"]

    @cached_property
    def problem(self) -> str | None:
        """Why the values cannot be compared."""
        if packed := next((param for param in (self.own, self.other) if param.problem), None):
            return f"Not comparable: {packed.key} is packed, and {packed.problem}."
        if self.aligned:
            return None
        if isinstance(self.other.matrix, Unreadable) and self.other.keys[1:]:
            return self.other.matrix.reason
        after = f" (to be {', '.join(step.name for step in self.steps)})" if self.steps else ""
        own, other = shape_text(self.own.matrix.shape), shape_text(self.other.matrix.shape)
        if self.own.key == self.other.key:
            return "The shapes differ."
        return f"The shapes differ: {self.own.key} is {own} and {self.other.key} is {other}{after}."
