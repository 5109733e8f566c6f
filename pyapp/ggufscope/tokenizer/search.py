"""Finding tokens and merges among hundreds of thousands, between two keystrokes."""

import re
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ggufscope import deadline, jobs
from ggufscope.errors import Error
from ggufscope.text import quoted, to_bytes, to_text
from ggufscope.tokenizer.spelling import readings
from ggufscope.tokenizer.vocabulary import Vocabulary

Ids = NDArray[np.intp]
Mask = NDArray[np.bool_]

_ITEMS_PER_YIELD = 2048


class Haystack:
    """Many short byte strings, end to end."""

    def __init__(self, data: bytes, lengths: Ids) -> None:
        self._data, self.lengths = data, lengths
        self._bytes = np.frombuffer(data, np.uint8)
        self._ends = np.cumsum(lengths, dtype=np.intp)

    @classmethod
    async def of(cls, count: int, items: Callable[[int, int], list[bytes]], doing: str) -> Self:
        joined, lengths = [], list[int]()
        for start in range(0, count, _ITEMS_PER_YIELD):
            batch = items(start, min(start + _ITEMS_PER_YIELD, count))
            joined.append(b"".join(batch))
            lengths += map(len, batch)
            await jobs.progress(doing, start, count)
        return cls(b"".join(joined), np.array(lengths, np.intp))

    def items(self, start: int, stop: int) -> list[bytes]:
        spans = zip(self._ends[start:stop].tolist(), self.lengths[start:stop].tolist(), strict=True)
        return [self._data[end - length : end] for end, length in spans]

    def holding(self, needle: bytes) -> Mask:
        """For each item, whether the needle is in it."""
        held = np.full(len(self.lengths), not needle)
        if needle:
            starts = np.flatnonzero(self._bytes[: max(len(self._bytes) - len(needle) + 1, 0)] == needle[0])
            for offset, byte in enumerate(needle[1:], 1):
                starts = starts[self._bytes[starts + offset] == byte]
            items = np.searchsorted(self._ends, starts, "right")
            held[items[starts + len(needle) <= self._ends[items]]] = True
        return held

    async def matching(self, pattern: re.Pattern[str]) -> Mask:
        held = np.zeros(len(self.lengths), bool)
        for start in range(0, len(held), _ITEMS_PER_YIELD):
            batch = self.items(start, start + _ITEMS_PER_YIELD)
            with deadline.for_typed_pattern():
                held[start : start + len(batch)] = [bool(pattern.search(to_text(item))) for item in batch]
            await jobs.progress("Searching", start, len(held))
        return held


def _folded(data: bytes) -> bytes:
    return data.lower() if data.isascii() else to_bytes(to_text(data).casefold())


def _best_first(held: Mask, lengths: Ids, *exact: Mask) -> Ids:
    """Those in each of `exact` in turn, then the others by length."""
    found = np.flatnonzero(held)
    order = np.select([mask[found] for mask in exact], range(len(exact)), len(exact) + lengths[found].clip(0, 250))
    return found[np.argsort(order.astype(np.uint8), kind="stable")]  # bytes sort in linear time


class TokenIndex:
    def __init__(self, stored: Haystack, pieces: Haystack, folded: Haystack) -> None:
        self._stored, self._pieces, self._folded = stored, pieces, folded

    @classmethod
    async def of(cls, vocabulary: Vocabulary) -> Self:
        count, piece = len(vocabulary), vocabulary.piece
        pieces = await Haystack.of(count, lambda a, b: list(map(piece, range(a, b))), "Decoding the tokens")
        stored = await Haystack.of(count, lambda a, b: list(map(to_bytes, vocabulary.stored[a:b])), "Indexing")
        return cls(
            stored, pieces, await Haystack.of(count, lambda a, b: [*map(_folded, pieces.items(a, b))], "Indexing")
        )

    def by_text(self, query: str) -> Ids:
        """As text in any letter case, as stored, or with escapes for what cannot be typed.

        Exact and short ones come first.
        """
        typed, *others = readings(query)
        held, exact = self._folded.holding(_folded(typed)), []
        searches = [(self._pieces, typed), (self._stored, to_bytes(query)), *((self._pieces, it) for it in others)]
        for haystack, needle in searches:
            holding = haystack.holding(needle)
            held |= holding
            exact.append(holding & (haystack.lengths == len(needle)))
        return _best_first(held, self._pieces.lengths, *exact)

    def by_hex(self, query: str) -> Ids:
        words = [word.zfill(2) for word in re.sub(r"(?i)0x|\\x|[,<>]", " ", query).split()]
        if words and len(words[-1]) % 2:  # its last byte is half typed
            words[-1] = words[-1][:-1]
        try:
            needle = bytes.fromhex(" ".join(words))
        except ValueError:
            raise Error("Give bytes as pairs of hex digits, such as e2 96 81.") from None
        held = self._pieces.holding(needle)
        return _best_first(held, self._pieces.lengths, held & (self._pieces.lengths == len(needle)))

    async def by_pattern(self, query: str) -> Ids:
        """A regular expression, searched in the text that each token stands for."""
        try:
            pattern = re.compile(query)
        except (re.error, RecursionError, OverflowError) as error:
            raise Error(f"That is not a valid regular expression: {error}.") from None
        return np.flatnonzero(await self._pieces.matching(pattern))


class MergeIndex:
    def __init__(self, stored: Haystack) -> None:
        self._stored = stored

    @classmethod
    async def of(cls, merges: Sequence[tuple[str, str]]) -> Self:
        def joined(start: int, stop: int) -> list[bytes]:
            return [to_bytes(left + right) for left, right in merges[start:stop]]

        return cls(await Haystack.of(len(merges), joined, "Indexing the merges"))

    def making(self, *spellings: str) -> Ids:
        """Ranks of the merges whose result holds any of these. Those that make just that come first."""
        held = exact = np.zeros(len(self._stored.lengths), bool)
        for needle in set(map(to_bytes, spellings)):
            holding = self._stored.holding(needle)
            held, exact = held | holding, exact | (holding & (self._stored.lengths == len(needle)))
        return _best_first(held, np.zeros(len(held), np.intp), exact)


def parse_ids(text: str) -> list[int]:
    """Ids as programs print them: in brackets or not, with commas or spaces between."""
    words = re.sub(r"[,;\[\]()\ufeff]|\b(?:tensor|array)(?=\()", " ", text).split()
    if odd := next((word for word in words if not re.fullmatch("[0-9]{1,12}", word)), None):
        raise Error(f"{quoted(odd)} is not a token id. Give whole numbers, with commas or spaces between.")
    return list(map(int, words))


def numbered_first(query: str, count: int, found: Ids) -> Ids:
    """A query that is a number below `count` also finds the item of that number, ahead of the others."""
    if not re.fullmatch("[0-9]{1,12}", query.strip()) or (number := int(query)) >= count:
        return found
    return np.insert(found[found != number], 0, number)


def by_id(query: str, count: int) -> Ids:
    """Single ids, and ranges such as 100-120 or 100-. Those outside the vocabulary are left out."""
    held = np.zeros(count, bool)
    for word in re.sub(r"\s*[-–]\s*", "-", query).strip("[] ").replace(",", " ").split():
        span = re.fullmatch("([0-9]{0,12})(?:(-)([0-9]{0,12}))?", word)
        if not span:
            raise Error(f"{quoted(word)} is not an id, nor a range such as 100-120.")
        start = int(span[1] or 0)
        held[min(start, count) : min((int(span[3] or count) if span[2] else start) + 1, count)] = True
    return np.flatnonzero(held)
