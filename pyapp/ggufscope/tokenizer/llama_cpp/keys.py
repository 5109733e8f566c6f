"""The `tokenizer.ggml.*` keys, each read only if it has the type that llama.cpp takes."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from ggufscope import jobs
from ggufscope.model import Model, Strings
from ggufscope.quants.block import Array
from ggufscope.tokenizer.spelling import to_text

PREFIX = "tokenizer.ggml."
_STRINGS_PER_CHECKPOINT = 4096


async def decoded(strings: Strings, doing: str) -> list[str]:
    texts: list[str] = []
    for start in range(0, len(strings), _STRINGS_PER_CHECKPOINT):
        texts += map(to_text, strings.raw(start, start + _STRINGS_PER_CHECKPOINT))
        await jobs.checkpoint(doing, start, len(strings))
    return texts


class Merges(Sequence[tuple[str, str]]):
    """Each is stored as two tokens with a space between them."""

    def __init__(self, stored: Strings) -> None:
        self.stored = stored

    def __len__(self) -> int:
        return len(self.stored)

    @overload
    def __getitem__(self, at: int) -> tuple[str, str]: ...
    @overload
    def __getitem__(self, at: slice) -> list[tuple[str, str]]: ...
    def __getitem__(self, at: int | slice) -> tuple[str, str] | list[tuple[str, str]]:
        if isinstance(at, int):
            return self[at : at + 1 or None][0]
        start, stop, step = at.indices(len(self))
        texts = map(to_text, self.stored.raw(start, stop)[::step])
        return [(text[:1] + left, right) for text in texts for left, _, right in [text[1:].partition(" ")]]


class Keys:
    """`doubts` collects the keys that llama.cpp would refuse. They then count as absent."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.doubts: list[str] = []
        if not model.has_metadata:
            self.doubts.append("The first header is cut off, damaged or missing, and with it perhaps the tokenizer.")

    def has(self, name: str) -> bool:
        return PREFIX + name in self.model.metadata

    def text(self, name: str) -> str | None:
        return str(self.model.get(PREFIX + name)) if self._is(name, "string") else None

    def flag(self, name: str, default: bool) -> bool:
        return bool(self.model.get(PREFIX + name)) if self._is(name, "bool") else default

    def token_id(self, name: str) -> int | None:
        return int(self.model.get(PREFIX + name)) if self._is(name, "uint32") else None

    def strings(self, name: str) -> Strings | None:
        strings: Strings | None = self.model.metadata[PREFIX + name].content if self._is(name, "string[]") else None
        return strings

    def numbers(self, name: str, *types: str, at_least: int = 0) -> Array | None:
        if not self._is(name, *(f"{item}[]" for item in types)):
            return None
        numbers: Array = self.model.metadata[PREFIX + name].content
        if len(numbers) < at_least:
            self.doubts.append(
                f"{PREFIX}{name} has {len(numbers):,} items for {at_least:,} tokens, so llama.cpp refuses the file."
            )
            return np.concatenate([numbers, np.zeros(at_least - len(numbers), numbers.dtype)])
        return numbers

    def _is(self, name: str, *types: str) -> bool:
        value = self.model.metadata.get(PREFIX + name)
        found = value and (f"{value.item_type}[]" if value.item_type else value.type)
        doubt = f"{PREFIX}{name} is {found}, not {types[0]}, so llama.cpp refuses the file."
        if found and found not in types and doubt not in self.doubts:
            self.doubts.append(doubt)
        return found in types
