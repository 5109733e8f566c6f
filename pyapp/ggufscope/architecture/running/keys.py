"""Hyperparameters under their GGUF names, checked as they are read."""

from collections.abc import Callable
from typing import Any

from ggufscope.errors import Error

_MOST_LAYERS = 512  # llama.cpp's own limit


class BeyondError(Error):
    """The cache cannot be worked out. The message is a clause that says why."""


def is_count(value: object) -> bool:
    return isinstance(value, int) and 0 <= value < 2**32


class Keys:
    """A key without a default is required. `spell` gives its name in the file, for messages."""

    def __init__(self, get: Callable[[str], Any], spell: Callable[[str], str]) -> None:
        self.get, self._spell = get, spell
        self.layers = self.number("block_count")
        if not 0 < self.layers <= _MOST_LAYERS:
            raise self.fault("block_count", f"is {self.layers:,}, and llama.cpp takes 1 to {_MOST_LAYERS} layers")

    def fault(self, key: str, what: str) -> BeyondError:
        return BeyondError(f"{self._spell(key)} {what}")

    def number(self, key: str, default: int | None = None) -> int:
        value = self.get(key)
        if value is None and default is not None:
            return default
        if not is_count(value):
            raise self.fault(key, "is missing" if value is None else "is not a whole number from 0 to 2^32")
        return int(value)

    def each(self, key: str, default: list[int] | None = None) -> list[int]:
        """One number for each layer, whether the file has an array or one for all."""
        value = self.get(key)
        if value is None and default is not None:
            return default
        if not isinstance(value, list):
            return [self.number(key)] * self.layers
        if len(value) != self.layers or not all(map(is_count, value)):
            raise self.fault(key, f"does not hold one whole number for each of the {self.layers} layers")
        return value
