"""Any result as strict JSON. A dataclass's fields are its JSON."""

import json
import math
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

_AS_THEY_ARE = (str, int, bool, type(None))


@cache
def _members(kind: Any) -> list[tuple[str, str, bool]]:
    """Each field's name, its name in JSON (`in_` stands for `in`), and whether it is optional."""
    return [(field.name, field.name.removesuffix("_"), field.default is None) for field in fields(kind)]


def strict(value: Any) -> Any:
    """In the forms that JSON has: non-finite numbers as strings, and complex ones as pairs.

    A field whose default is None is left out while it is None.
    """
    if type(value) in _AS_THEY_ARE:
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else "NaN" if math.isnan(value) else "-" * int(value < 0) + "Infinity"
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if is_dataclass(value):
        members = ((key, getattr(value, name), optional) for name, key, optional in _members(value.__class__))
        return {key: strict(item) for key, item, optional in members if not (optional and item is None)}
    return strict([value.real, value.imag]) if isinstance(value, complex) else value


def to_json(result: Any) -> str:
    """All ASCII, so that text from a file cannot act on a terminal."""
    return json.dumps(strict(result), allow_nan=False).replace("\x7f", "\\u007f")
