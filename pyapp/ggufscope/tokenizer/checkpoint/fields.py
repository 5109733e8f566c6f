"""Typed reading of JSON objects that anyone may have written, with errors that say where the fault is."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from ggufscope.errors import Error
from ggufscope.text import printable, shorten

T = TypeVar("T")

_WORDING = {str: "a string", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}


def quoted(value: object) -> str:
    """A value from a file, fit for a message."""
    return printable(shorten(json.dumps(value, ensure_ascii=False), 80))


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    file: str
    path: str = ""  # of this object in its file, with a final dot

    @classmethod
    def of(cls, parsed: object, file: str) -> Fields:
        if not isinstance(parsed, dict):
            raise Error(f"{file} does not hold a JSON object.")
        return cls(parsed, file)

    def fault(self, key: str, wanted: str, value: object) -> Error:
        found = "it is missing" if value is None else f"it is {quoted(value)}"
        return Error(f"In {self.file}, {printable(shorten(self.path + key, 120))} must be {wanted}, but {found}.")

    def has(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        """Null counts as absent. Without a default, the field is required."""
        value = self.values[key] if self.has(key) else default
        if type(value) is not kind:
            raise self.fault(key, _WORDING[kind], value)
        return value

    def count(self, key: str, default: int | None = None, least: int = 0) -> int:
        if (value := self.get(key, int, default)) < least:
            raise self.fault(key, f"at least {least}", value)
        return value

    def ids(self, key: str) -> list[int]:
        """One token id, a list of them, or none."""
        value = self.values[key] if self.has(key) else []
        ids = value if isinstance(value, list) else [value]
        if any(type(token) is not int for token in ids):
            raise self.fault(key, "a token id or a list of them", value)
        return ids

    def character(self, key: str) -> str:
        if len(value := self.get(key, str)) != 1:
            raise self.fault(key, "one character", value)
        return value

    def child(self, key: str, *, optional: bool = False) -> Fields:
        return Fields(self.get(key, dict, {} if optional else None), self.file, f"{self.path}{key}.")

    def children(self, key: str) -> Iterator[Fields]:
        """The objects in a list, which may be absent."""
        for index, item in enumerate(self.get(key, list, [])):
            if not isinstance(item, dict):
                raise self.fault(f"{key}[{index}]", "an object", item)
            yield Fields(item, self.file, f"{self.path}{key}[{index}].")
