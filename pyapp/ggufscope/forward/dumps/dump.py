"""What every kind of dump is read into."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from ggufscope.quants.block import Array

ID_NAMES = ("input_ids", "inp_tokens", "ids", "tokens")  # under which it may hold its prompt


@dataclass(frozen=True)
class Entry:
    """One array. Its shape is known before its values are read."""

    shape: tuple[int, ...]
    read: Callable[[], Awaitable[Array]]
    kept: tuple[Array, ...] | None = None  # for each axis, the indices that a log prints
    total: float | None = None  # the sum of all its values, if a log has that


@dataclass(frozen=True)
class Dump:
    name: str
    entries: Mapping[str, Callable[[], Awaitable[Entry]]]  # only those that pair with a step are opened
    ids: list[int] | None = None  # its prompt, if it says
    is_log: bool = False
    weight_errors: Mapping[str, float] = field(default_factory=dict)  # by step, of the types that it was made with
    notes: list[str] = field(default_factory=list)
