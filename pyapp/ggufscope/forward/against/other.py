"""The other side of a comparison, as far as it can be seen."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ggufscope.forward.against.noise import Precision
from ggufscope.forward.plan import Op, Step
from ggufscope.quants.block import Array


@dataclass(frozen=True)
class Seen:
    """The other side's values at one step, for the last `n_rows` tokens."""

    name: str  # its own for them
    values: Array
    n_rows: int
    printed: tuple[Array, Array] | None = None  # the rows and columns that a log has
    total: float | None = None  # of all its values
    resolution: float = 0  # the last printed digit
    is_last_chance: bool = True  # its name could stand for no later step

    def part_of(self, values: Array) -> Array:
        last = values[-self.n_rows :]
        return last[np.ix_(*self.printed)] if self.printed else last[:, : self.values.shape[1]]

    def laid_over(self, values: Array, part: Array) -> Array:
        if part.shape == values.shape:
            return part
        whole = values.copy()
        whole[-self.n_rows :][np.ix_(*self.printed) if self.printed else np.s_[:, : part.shape[1]]] = part
        return whole


class Other(ABC):
    name: str
    precision: Precision
    notes: list[str]
    shows_few_tokens = False
    knows_types = True  # of its weights
    may_be_of_another_prompt = False
    download = 0  # bytes

    @abstractmethod
    async def readings(self, step: Step) -> list[Seen]:
        """Asked once for each step, in order. Several, if its values could lie in several ways."""

    @abstractmethod
    def weight_error(self, step: Step) -> float:
        """The relative error between the two sides' weights that their types explain."""

    def twin(self, step: Step) -> Step | None:
        """Its own step of that name, if it is a model."""
        return None

    def steps_of_its_own(self, step: Step) -> list[str]:
        """Those that lead up to its twin, and that this model lacks."""
        return []

    def fair_op(self, step: Step) -> Op:
        """What it is held to."""
        return step.op
