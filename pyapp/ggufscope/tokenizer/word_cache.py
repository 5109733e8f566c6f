"""The ids of the words that were seen lately, since most words repeat."""

_LONGEST, _MOST = 64, 50_000


class WordCache(dict[str, list[int]]):
    def keep(self, word: str, ids: list[int]) -> list[int]:
        if len(word) <= _LONGEST:
            if len(self) >= _MOST:
                self.clear()
            self[word] = ids
        return ids
