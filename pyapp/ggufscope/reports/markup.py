"""The JSON report's data as XML."""

import html
import re
from collections.abc import Iterator
from typing import Any

from ggufscope.text import printable

# These map names from the file to values, and such a name cannot be an element's.
_KEYED = ("metadata", "fallbacks", "roles")
_ITEMS = {"findings": "finding", "files": "file", "tensors": "tensor", "stacks": "stack"}
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # in XML, or on a terminal


def _text(text: str) -> str:
    escaped = html.escape(_FORBIDDEN.sub(lambda match: ascii(match[0])[1:-1], text))
    return re.sub("[\t\n\r]|[^\0-\x7f]", lambda m: m[0] if printable(m[0]) == m[0] else f"&#{ord(m[0])};", escaped)


def _element(name: str, value: Any, indent: str, attributes: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        yield f"{indent}<{name}{attributes}>"
        for key, item in value.items() if isinstance(value, dict) else ((_ITEMS.get(name, "item"), v) for v in value):
            named = ("entry", f' key="{_text(key)}"') if name in _KEYED else (key, "")
            yield from _element(named[0], item, f"{indent} ", named[1])
        yield f"{indent}</{name}>"
    elif value is None:
        yield f"{indent}<{name}{attributes}/>"
    else:
        text = str(value).lower() if isinstance(value, bool) else _text(str(value))
        yield f"{indent}<{name}{attributes}>{text}</{name}>"


def lines(data: dict[str, Any]) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield from _element("report", data, "")
