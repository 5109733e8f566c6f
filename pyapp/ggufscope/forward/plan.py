"""A forward pass as a list of named steps. It is put together from the header, before any weight is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ggufscope.arch.record import Architecture
from ggufscope.forward.weights import Split, Weight
from ggufscope.model import Model
from ggufscope.quants.block import Array

IDS, LOGITS = "inp_tokens", "result_output"
Slips = Iterator[tuple[str, "Op"]]


class Op(ABC):
    """A frozen dataclass. Its inputs and its result have a row for each token."""

    # Each row is worked out by itself, so that several runs can share one reading of a large weight.
    stacks: ClassVar[bool] = False

    @abstractmethod
    async def __call__(self, *inputs: Array) -> Array: ...

    @abstractmethod
    def __str__(self) -> str:
        """What it does, with its settings."""

    @property
    def weights(self) -> list[Weight]:
        return [value for value in vars(self).values() if isinstance(value, Weight)]

    def slips(self) -> Slips:
        """The usual ways of doing it otherwise. Each has a clause, which follows "the other side"."""
        return iter(())


@dataclass(frozen=True, eq=False)
class Step:
    role: str  # its name without the layer
    layer: int | None
    op: Op
    inputs: tuple[str, ...]
    width: int

    @cached_property
    def name(self) -> str:
        return self.role if self.layer is None else f"{self.role}-{self.layer}"


@dataclass(frozen=True, eq=False)
class Plan:
    model: Model
    record: Architecture
    ids: list[int]
    steps: Mapping[str, Step]  # by name, in the order of execution
    head: list[Step]  # from the last layer's output to the logits
    splits: list[Split]  # the fused tensors that it takes apart, if they are fused
    notes: list[str]

    @cached_property
    def last_use(self) -> dict[str, str]:
        """By a step's name: the last step that needs its value."""
        return {name: step.name for step in self.steps.values() for name in (step.name, *step.inputs)}

    @property
    def n_vocab(self) -> int:
        return self.steps[LOGITS].width
