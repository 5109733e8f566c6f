"""Parsing JSON that anyone may have written. Deep recursion ends Pyodide for good, so depth is checked first."""

import json
from typing import Any

import numpy as np

from ggufscope import limits
from ggufscope.errors import Error
from ggufscope.text import decoded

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
    text = decoded(data, subject)
    check_depth(text.encode(), subject)
    try:
        return json.loads(text)
    except ValueError as error:
        raise Error(f"{subject} is not valid JSON: {error}.") from None
