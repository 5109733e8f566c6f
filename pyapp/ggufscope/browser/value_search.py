"""Finding text in metadata values, in any letter case."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import numpy as np

from ggufscope import jobs
from ggufscope.model import Strings, Value
from ggufscope.reports import wording
from ggufscope.text import from_utf8, to_bytes
from ggufscope.tokenizer.spelling import unescaped

_ITEMS_PER_YIELD = 4096
_IN_A_NUMBER = re.compile("[0-9e.+-]+")


class Query:
    def __init__(self, typed: str) -> None:
        # A row shows a line feed or a quote as its escape, and that may be what was typed.
        self._texts = {typed.casefold(), from_utf8(to_bytes(unescaped(typed))).casefold()}

    def is_in(self, text: str) -> bool:
        folded = text.casefold()
        return any(wanted in folded for wanted in self._texts)

    def is_in_value(self, key: str, value: Value, most: int | None = None) -> bool:
        """In its text, with an array cut at `most` items, or in the name of its number."""
        return self.is_in(wording.value_text(value, most)) or self.is_in(wording.enum_name(key, value) or "")

    async def items(self, key: str, array: Value) -> AsyncGenerator[int, None]:
        """The indices of the items that hold it."""
        for start in range(0, len(array.content), _ITEMS_PER_YIELD):
            stop = start + _ITEMS_PER_YIELD
            if self._may_be_among(key, array, start, stop):
                for index, item in enumerate(array.items(start, stop), start):
                    if self.is_in_value(key, item):
                        yield index
            await jobs.progress("Searching", start, len(array.content))

    async def is_in_an_item(self, key: str, array: Value) -> bool:
        async with aclosing(self.items(key, array)) as found:
            return await anext(found, None) is not None

    def _may_be_among(self, key: str, array: Value, start: int, stop: int) -> bool:
        """Rules out many items at once, since a vocabulary is searched at each keystroke."""
        if isinstance(array.content, Strings):
            joined = array.content.joined(start, stop)
            return joined is None or self.is_in(from_utf8(joined))
        if not isinstance(array.content, np.ndarray):
            return True
        numbers = array.content[start:stop]
        if numbers.dtype.kind == "f":
            return any(map(_IN_A_NUMBER.fullmatch, self._texts)) or not np.isfinite(numbers).all()
        distinct = Value("array", np.array([*set(numbers.tolist())], numbers.dtype), array.item_type)
        return any(self.is_in_value(key, item) for item in distinct.items())
