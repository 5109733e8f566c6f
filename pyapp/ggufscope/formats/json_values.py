"""Parsed JSON as metadata values."""

import json
from collections.abc import Iterator
from typing import Any

from ggufscope.model import Value

_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64", type(None): "null"}


def to_value(parsed: Any) -> Value:
    if isinstance(parsed, dict):
        return Value("string", json.dumps(parsed, ensure_ascii=False))
    if isinstance(parsed, list):
        items = [to_value(item) for item in parsed]
        types = {item.type for item in items}
        return Value("array", items, types.pop() if len(types) == 1 else "mixed")
    return Value(_TYPES[type(parsed)], parsed)


def flatten(parsed: dict[str, Any], prefix: str) -> Iterator[tuple[str, Value]]:
    """Nested objects as dotted keys."""
    for key, value in parsed.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}.{key}")
        else:
            yield f"{prefix}.{key}", to_value(value)
