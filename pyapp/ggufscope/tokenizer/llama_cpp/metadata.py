"""The `tokenizer.ggml.*` keys, each read only if it has the type that llama.cpp takes."""

from collections.abc import Sequence
from typing import overload

import numpy as np

from ggufscope import jobs
from ggufscope.model import Model, Strings
from ggufscope.quants.block import Array
from ggufscope.text import to_text

PREFIX = "tokenizer.ggml."
_STRINGS_PER_YIELD = 4096
_FEW_STRINGS = 64
_ALL_BUT_GAPS = bytes(byte for byte in range(256) if byte not in b"\0 ")


def texts_of(strings: Strings, start: int, stop: int) -> list[str]:
    joined = strings.joined(start, stop) if stop - start > _FEW_STRINGS else None
    return list(map(to_text, strings.raw(start, stop))) if joined is None else to_text(joined).split("\0")


async def decoded(strings: Strings, doing: str) -> list[str]:
    texts: list[str] = []
    for start in range(0, len(strings), _STRINGS_PER_YIELD):
        texts += texts_of(strings, start, start + _STRINGS_PER_YIELD)
        await jobs.progress(doing, start, len(strings))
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
        texts = texts_of(self.stored, start, stop)[::step]
        return [(text[:1] + left, right) for text in texts for left, _, right in [text[1:].partition(" ")]]

    def without_a_token(self, start: int, stop: int, tokens: set[str]) -> list[int]:
        """The ranks of those that make none of these tokens."""
        joined = b"\0%b\0" % (self.stored.joined(start, stop) or b"")
        gaps = joined.translate(None, _ALL_BUT_GAPS)
        is_plain = gaps == b"\0 " * (len(gaps) // 2) + b"\0" and b"\0 " not in joined and b" \0" not in joined
        if is_plain and tokens.issuperset(to_text(joined[1:-1].replace(b" ", b"")).split("\0")):
            return []  # each has one space inside it, and makes a token
        return [
            rank
            for rank, text in enumerate(texts_of(self.stored, start, stop), start)
            if not 0 < (at := text.find(" ", 1)) < len(text) - 1 or text[:at] + text[at + 1 :] not in tokens
        ]


class Keys:
    """`caveats` collects the keys that llama.cpp would refuse. They then count as absent."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.caveats: list[str] = []
        if not model.has_metadata:
            self.caveats.append("The first header is cut off, damaged or missing, and with it perhaps the tokenizer.")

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
            self.caveats.append(
                f"{PREFIX}{name} has {len(numbers):,} items for {at_least:,} tokens, so llama.cpp refuses the file."
            )
            return np.concatenate([numbers, np.zeros(at_least - len(numbers), numbers.dtype)])
        return numbers

    def _is(self, name: str, *types: str) -> bool:
        value = self.model.metadata.get(PREFIX + name)
        found = value and value.full_type
        caveat = f"{PREFIX}{name} is {found}, not {types[0]}, so llama.cpp refuses the file."
        if found and found not in types and caveat not in self.caveats:
            self.caveats.append(caveat)
        return found in types
