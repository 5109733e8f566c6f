"""Parsing JSON that anyone may have written. Deep recursion ends Pyodide for good, so depth is checked first."""

import json
from typing import Any

import numpy as np

from ggufscope import limits
from ggufscope.errors import Error

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_CHUNK = 2**18


def check_depth(utf8: bytes, subject: str) -> None:
    """Refuse JSON that nests past the limit, without parsing it."""
    structure = utf8.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    marks = np.frombuffer(structure, np.uint8)
    depth = quotes = 0
    for start in range(0, len(marks), _CHUNK):
        chunk = marks[start : start + _CHUNK]
        in_string = (np.cumsum(chunk == ord('"'), dtype=np.int32) + quotes) & 1
        depths = np.cumsum(np.where(in_string, 0, _STEP[chunk]), dtype=np.int32) + depth
        limits.NESTING.check(int(depths.max()), subject)
        depth, quotes = int(depths[-1]), int(in_string[-1])


def loads(data: bytes, subject: str) -> Any:
    """Parse UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    try:
        encoding = json.detect_encoding(data)
        text = data.decode(encoding)
        check_depth(data if encoding.startswith("utf-8") else text.encode(), subject)
        return json.loads(text)
    except UnicodeError:
        raise Error(f"{subject} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise Error(f"{subject} is not valid JSON: {error}.") from None
