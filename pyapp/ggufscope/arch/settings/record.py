"""The part of an architecture's record that says how config.json and llama.cpp depart from the usual table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ggufscope.arch.keys import WEIGHTS_NORM

if TYPE_CHECKING:
    from ggufscope.arch.settings.reading import Reading

SOFTMAX, SIGMOID, SQRT_SOFTPLUS = 1, 2, 4  # values of expert_gating_func
MAIN_LAYERS = "main_block_count"  # as if a key: block_count without the layers that predict further tokens


class UnknownError(Exception):
    """The configuration does not tell."""


@dataclass(frozen=True)
class Alike:
    """Values that come to the same. The first is the one to write."""

    values: tuple[Any, ...]


def alike(*values: Any) -> Alike:
    return Alike(values)


ANY = alike()  # for a key that can change nothing

# A text names fields of config.json, of which the first that is there counts.
Derivation = str | float | Alike | Callable[["Reading"], Any]
Derivations = dict[str, Derivation]  # by key

TANH_GELU = "gelu_pytorch_tanh"  # the approximation, which is what llama.cpp calls GELU
NORMALIZED: Derivations = {WEIGHTS_NORM: True}  # for `assumes`
BY_SIGMOID: dict[str, Any] = {"scoring_func": "sigmoid"}  # for `defaults`
UNLIMITED_STEP: dict[str, Any] = {"time_step_limit mamba_dt_limit": [0, float("inf")]}  # for `fixed`


@dataclass(frozen=True)
class Settings:
    # The checkpoint's side
    meant: Mapping[str, Derivation] = field(default_factory=dict)  # by key: the right value
    defaults: Mapping[str, Any] = field(default_factory=dict)  # by field: what the model's code does without it
    tensors: Mapping[str, str] = field(default_factory=dict)  # by key: a pattern for the tensors that it lists
    becomes: Callable[[Reading], list[str]] | None = None  # where its classes may convert to another architecture
    unwritten: Sequence[str] = ()  # keys that llama.cpp would read, but that the converter never writes

    # llama.cpp's side
    reads: Sequence[str] = ()  # beside the keys that it requires, and those that it reads for every architecture
    assumes: Mapping[str, Derivation] = field(default_factory=dict)  # by key: without it, or always if it is not read
    activation: str | None = "silu"  # of the feed-forward layers; None where config.json has no say in it
    rope: bool = True
    rotated_share: float = 1  # of rope.dimension_count, in the layers without a window
    scales_sliding: bool = True  # whether the layers with a window get the RoPE scaling of the others
    slight: Mapping[str, str] = field(default_factory=dict)  # by key that is not read: why that matters little
    fixed: Mapping[str, Any] = field(default_factory=dict)  # by field: its value, whatever config.json says
    nearly: Mapping[str, Any] = field(default_factory=dict)  # the same, where another value changes little or late


@dataclass(frozen=True)
class Rule:
    """A row of the usual table."""

    meant: Derivation
    assumed: Derivation = 0  # by llama.cpp, without the key
    matters: Callable[[Reading], Any] = lambda _: True  # whether the model can tell that the key is not there
    # What follows where llama.cpp does otherwise and no converter could help it: "error", "warning", or a function
    # that gives the number of tokens up to which all is the same. None if the key only describes the tensors.
    ignored: str | Callable[[Reading], int] | None = None
    zero: Derivation = 0  # what llama.cpp takes 0 for
