"""Unigram: the way to cut a text whose tokens have the highest total score."""

from array import array
from collections.abc import Iterable
from math import inf
from typing import Self

from ggufscope import jobs

UNKNOWN = -1
UNKNOWN_PENALTY = 10.0  # an unknown character scores this much below the worst token

_STEPS_PER_YIELD = 1024


class Lattice:
    def __init__(self, unknown_score: float) -> None:
        self._unknown_score = unknown_score
        self._tokens: dict[str, tuple[int, float]] = {}
        self._longest: dict[str, int] = {}  # of the tokens that begin with these two characters

    @classmethod
    async def of(cls, tokens: Iterable[tuple[str, int, float]], unknown_score: float) -> Self:
        """From (text, id, score). Of two tokens with one text, the later counts."""
        lattice = cls(unknown_score)
        for count, (text, token, score) in enumerate(tokens):
            lattice._tokens[text] = token, score
            lattice._longest[text[:2]] = max(len(text), lattice._longest.get(text[:2], 0))
            if count % _STEPS_PER_YIELD == 0:
                await jobs.progress("Preparing the tokenizer")
        return lattice

    async def best_path(self, text: str) -> list[tuple[int, int]]:
        """(id, where its text ends) for each token. Each character that no token covers is one UNKNOWN."""
        size, tokens = len(text), self._tokens
        # For each position, the best way to reach it: its score, and the last token and where that starts.
        totals = array("d", [0.0]) + array("d", [-inf]) * size
        last, starts = array("i", [UNKNOWN]) * (size + 1), array("i", range(-1, size))
        for start in range(size):
            total = totals[start]
            for stop in range(start + 1, min(start + self._longest.get(text[start : start + 2], 1), size) + 1):
                found = tokens.get(text[start:stop])
                if found is None and stop == start + 1:
                    found = UNKNOWN, self._unknown_score
                if found and total + found[1] > totals[stop]:
                    totals[stop], last[stop], starts[stop] = total + found[1], found[0], start
            if start % _STEPS_PER_YIELD == _STEPS_PER_YIELD - 1:
                await jobs.progress("Tokenizing", start, size)
        path = []
        while size:
            path.append((last[size], size))
            size = starts[size]
        return path[::-1]
