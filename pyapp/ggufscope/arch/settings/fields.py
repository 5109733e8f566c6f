"""The text model's fields in config.json, with transformers' defaults for those that are absent."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

from ggufscope.arch.hparams import as_count
from ggufscope.arch.settings.record import UnknownError
from ggufscope.model import Model

_ROPE_SECTIONS = ("rope_scaling", "rope_parameters")


_INFINITY = '{"__float__": "Infinity"}'  # as transformers writes it into a list


def _number(value: object) -> Any:
    if isinstance(value, str) and (count := as_count(value)) is not None:
        return count
    if not isinstance(value, int | float) or abs(value) > 1e38 or not isfinite(value):
        raise ValueError("not a number")
    return value


@dataclass(frozen=True)
class TextConfig:
    """Where a checkpoint keeps its text model's fields, and what they are unless it states them."""

    checkpoint: Model
    section: str
    model_type: str
    defaults: Mapping[str, Any]


class Fields:
    """Names are parted by spaces, and the first that has a value counts. `used` notes which those were."""

    def __init__(self, config: TextConfig | None, fallbacks: Mapping[str, Any]) -> None:
        self.checkpoint: Model | None = config.checkpoint if config else None
        self.metadata = config.checkpoint.metadata if config else {}
        self.section, self.model_type = (config.section, config.model_type) if config else ("config", "")
        classes = config.checkpoint.get("config.architectures") if config else None
        self.class_name = str(classes[0]) if classes and isinstance(classes, list) else ""
        self.used: list[str] = []  # entries of the metadata, or the bare names of fields whose default was taken
        self.defaults = {**fallbacks, **(config.defaults if config else {})}
        if any(map(self.names_under, _ROPE_SECTIONS)):  # they replace the whole object
            self.defaults = {name: value for name, value in self.defaults.items() if "rope_parameters." not in name}

    def names_under(self, name: str) -> list[str]:
        """The fields of an object."""
        start = f"{self.section}.{name}."
        return [key.removeprefix(start) for key in self.metadata if key.startswith(start)]

    def _stated(self, section: str, names: list[str]) -> str | None:
        keys = (key for name in names if (key := f"{section}.{name}") in self.metadata)
        return next((key for key in keys if self.metadata[key].content is not None), None)

    def find(self, names: str) -> Any:
        """Of any type. None if it is null or absent."""
        if not self.checkpoint:
            raise UnknownError
        ordered = names.split()
        nulls = [own for name in ordered if (own := f"{self.section}.{name}") in self.metadata]
        key = self._stated(self.section, ordered)
        if not key:
            for name in ordered:
                if self.defaults.get(name) is not None and f"{self.section}.{name}" not in nulls:
                    self.used.append(name)
                    return self.defaults[name]
        key = key or (nulls[0] if nulls else self._stated("config", ordered))
        self.used += [key] if key else []
        value = self.checkpoint.get(key) if key else None
        return [float("inf") if item == _INFINITY else item for item in value] if isinstance(value, list) else value

    def peek(self, names: str) -> Any:
        """For a field that only chooses how a value is derived, and so is not noted as its source."""
        used = list(self.used)
        value, self.used = self.find(names), used
        return value

    def get(self, names: str, otherwise: Any = None) -> Any:
        """A number."""
        value = self.find(names)
        return otherwise if value is None else _number(value)

    def __getitem__(self, names: str) -> Any:
        """A number that must be there."""
        value = self.get(names)
        if value is None:
            raise UnknownError
        return value

    def items(self, names: str) -> list[Any]:
        """Empty if it is null or absent."""
        value = self.find(names)
        if value is not None and not isinstance(value, list):
            raise ValueError("not a list")
        return value or []

    def objects(self, names: str) -> list[Any]:
        """The metadata keeps each object in a list as its JSON."""
        return [json.loads(item) if item.startswith("{") else item for item in self.items(names)]

    def numbers(self, names: str) -> list[Any]:
        """A list that must be there, with 0 for null."""
        if self.find(names) is None:
            raise UnknownError
        return [_number(item or 0) for item in self.items(names)]

    def each(self, names: str) -> Any:
        """A number, or a list of them."""
        return self.numbers(names) if isinstance(self.find(names), list) else self[names]
