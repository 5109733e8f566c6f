"""SentencePiece's precompiled normalization table: a double-array trie over UTF-8, then its replacements."""

from collections.abc import Iterator

import numpy as np

from ggufscope.errors import Error

_DAMAGED = "The tokenizer's character map (precompiled_charsmap) is damaged."


class CharacterMap:
    def __init__(self, blob: bytes) -> None:
        size = int.from_bytes(blob[:4], "little")
        if size < 4 or 4 + size > len(blob):
            raise Error(_DAMAGED)
        units = np.frombuffer(blob, "<u4", size // 4, 4).astype(np.int64)
        self._labels: list[int] = (units & 0x800000FF).tolist()
        self._ends_a_key: list[int] = (units & 0x100).tolist()
        self._offsets: list[int] = ((units >> 10) << ((units & 0x200) >> 6)).tolist()
        self._values: list[int] = (units & 0x7FFFFFFF).tolist()
        self._replacements = blob[4 + size :]

    def matches(self, data: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
        """(where it ends, its replacement) for each key that begins at `start`, shortest first."""
        try:
            node = self._offsets[0]
            for at in range(start, len(data)):
                node ^= data[at]
                if not data[at] or self._labels[node] != data[at]:
                    return
                ends_a_key, node = self._ends_a_key[node], node ^ self._offsets[node]
                if ends_a_key:
                    value = self._values[node]
                    yield at + 1, self._replacements[value : self._replacements.index(0, value)]
        except (IndexError, ValueError):
            raise Error(_DAMAGED) from None
