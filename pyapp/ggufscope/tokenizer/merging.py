"""Merging neighbours, best pair first: the core of BPE and of SentencePiece's own BPE."""

from __future__ import annotations

import heapq
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from ggufscope import jobs
from ggufscope.tokenizer.spelling import SPACE_MARK

S = TypeVar("S")

_STEPS_PER_YIELD = 2048


class _Queue:
    """Positions by rank, the lowest rank first and then the leftmost. Each takes four bytes; in a heap, forty."""

    def __init__(self) -> None:
        self._ranks: list[int] = []  # a heap
        self._negated: dict[int, array[int]] = {}  # so that, once sorted, the leftmost is last
        self._unsorted: set[int] = set()

    def add(self, rank: int, position: int) -> None:
        waiting = self._negated.get(rank)
        if waiting is None:
            self._negated[rank] = array("i", [-position])
            heapq.heappush(self._ranks, rank)
            return
        if waiting and waiting[-1] > -position:
            self._unsorted.add(rank)
        waiting.append(-position)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        while self._ranks:
            rank = self._ranks[0]
            if rank in self._unsorted:
                self._unsorted.remove(rank)
                np.frombuffer(self._negated[rank], np.intc).sort()
            if self._negated[rank]:
                yield rank, -self._negated[rank].pop()
            else:
                del self._negated[heapq.heappop(self._ranks)]


async def merge(symbols: list[S], pair: Callable[[S, S], tuple[int, S] | None]) -> list[S]:
    """`pair` gives the rank of two neighbours and what they become. The lowest rank goes first, then the leftmost.

    Takes n log n time. It overwrites `symbols`.
    """
    count = len(symbols)
    following, preceding = array("i", range(1, count + 1)), array("i", range(-1, count))
    queue = _Queue()

    def offer(left: int, right: int) -> None:
        if found := pair(symbols[left], symbols[right]):
            queue.add(found[0], left)

    for left in range(count - 1):
        offer(left, left + 1)
        if left % _STEPS_PER_YIELD == _STEPS_PER_YIELD - 1:
            await jobs.progress("Tokenizing a long word", left, 4 * count)
    for steps, (rank, left) in enumerate(queue, 1):
        if steps % _STEPS_PER_YIELD == 0:
            await jobs.progress("Tokenizing a long word", count + steps, 4 * count)
        right = following[left]
        found = pair(symbols[left], symbols[right]) if 0 < right < count else None
        if not found or found[0] != rank:
            continue  # one of the two has merged with something else since
        symbols[left] = found[1]
        following[left], following[right] = following[right], -1
        preceding[following[left]] = left
        # From right to left, which keeps the positions of a rank that is being worked through in order.
        if following[left] < count:
            offer(left, following[left])
        if preceding[left] >= 0:
            offer(preceding[left], left)
    return [symbol for symbol, after in zip(symbols, following, strict=True) if after >= 0]


def word_cutter(products: Iterable[str]) -> Callable[[str], Iterator[str]]:
    """For vocabularies that merge over a whole text: cuts it before each ▁ that no merge can join to its left.

    The result is the same, and the words are short and repeat. `products` is all that merges can make.
    """
    joined = "\0".join(product for product in products if SPACE_MARK in product[1:])
    inside = "".join({SPACE_MARK, *re.findall(f"(?s)(?=(.){SPACE_MARK}).", joined)})
    word = re.compile(f"(?s).[^{SPACE_MARK}]*+(?:(?<=[{re.escape(inside)}]){SPACE_MARK}[^{SPACE_MARK}]*+)*+")
    return lambda text: (match[0] for match in word.finditer(text))
