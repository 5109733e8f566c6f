"""What a checkpoint says of one encoder, in config.json and in its processor's files.

A path names a field of the encoder's section of config.json. After `/` it starts at the top of that file, and after `@`
it is the processor's. Of several paths with spaces between them, the first that has a value counts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ggufscope.arch.transforms import MisfitError
from ggufscope.model import Model

PROCESSOR = "processor"
_LARGEST = 2**32  # no key holds more


class UnknownSettingError(Exception):
    """The checkpoint does not state it, or states nonsense."""


# What a formula raises on values that no model has.
UNUSABLE = (UnknownSettingError, MisfitError, ArithmeticError, LookupError, TypeError, ValueError, AttributeError)


@dataclass
class Settings:
    checkpoint: Model
    processor: Mapping[str, Any]  # by dotted key, which starts with PROCESSOR
    sections: Sequence[str]
    defaults: Mapping[str, Any]  # by path
    read: list[str] = field(default_factory=list)  # the stated keys that were asked for, in full

    def _places(self, path: str) -> list[str]:
        if path.startswith("@"):
            return [f"{PROCESSOR}.{path[1:]}"]
        return [f"config.{path[1:]}"] if path.startswith("/") else [f"config.{each}.{path}" for each in self.sections]

    def get(self, paths: str, otherwise: Any = None) -> Any:
        for path in paths.split():
            for key in self._places(path):
                if (value := self.processor.get(key) if path.startswith("@") else self.checkpoint.get(key)) is not None:
                    self.read.append(key)
                    return value
            if path in self.defaults:
                return self.defaults[path]
        return otherwise

    def _unknown(self, paths: str, fault: str) -> UnknownSettingError:
        name = paths.split()[0].lstrip("/@")
        where = "the processor's configuration" if paths.startswith("@") else "config.json"
        return UnknownSettingError(f"{name} in {where} is {fault}")

    def value(self, paths: str, otherwise: Any = None) -> Any:
        if (found := self.get(paths, otherwise)) is None:
            raise self._unknown(paths, "missing")
        return found

    def number(self, paths: str, otherwise: float | None = None) -> float:
        """Of a list, such as a height and a width, the first."""
        found = self.value(paths, otherwise)
        found = found[0] if isinstance(found, list) and found else found
        if isinstance(found, bool) or not (isinstance(found, int | float) and abs(found) < _LARGEST):
            raise self._unknown(paths, "no usable number")
        return found

    def count(self, paths: str, otherwise: int | None = None, most: int = _LARGEST) -> int:
        if (found := self.number(paths, otherwise)) % 1 or abs(found) > most:
            raise self._unknown(paths, "no usable whole number")
        return int(found)

    def integers(self, paths: str) -> list[int]:
        found = self.value(paths)
        if not isinstance(found, list) or any(type(each) is not int or abs(each) >= _LARGEST for each in found):
            raise self._unknown(paths, "no list of whole numbers")
        return found
