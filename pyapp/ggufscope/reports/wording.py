"""Metadata values as text."""

import json

from ggufscope.arch import enums
from ggufscope.model import Value
from ggufscope.text import number_text


def type_text(value: Value) -> str:
    return f"{value.item_type}[{len(value.content):,}]" if value.item_type else value.type


def value_text(value: Value, most: int | None = None, *, quoted: bool = False) -> str:
    """Arrays are cut at `most` items; strings inside them are quoted."""
    if value.item_type:
        items = [value_text(item, most, quoted=True) for item in value.items(0, most)]
        return f"[{', '.join(items)}{', …' if len(items) < len(value.content) else ''}]"
    if value.type == "string":
        return json.dumps(value.content, ensure_ascii=False) if quoted else value.content
    return "null" if value.content is None else number_text(value.content)


def enum_name(key: str, value: Value) -> str | None:
    return enums.names_for(key).get(int(value.content)) if "int" in value.type else None
