"""Tokenizer model `gpt2` and its kin: a pre-tokenizer cuts words, and listed pairs merge in order."""

import re
from collections.abc import Iterable
from sys import intern

from ggufscope import jobs
from ggufscope.text import to_bytes, to_text
from ggufscope.tokenizer import merging
from ggufscope.tokenizer.categories import WHITE_SPACE
from ggufscope.tokenizer.llama_cpp import splitting
from ggufscope.tokenizer.llama_cpp.characters import lower, valid
from ggufscope.tokenizer.llama_cpp.encoder import Encoder, Tokens
from ggufscope.tokenizer.llama_cpp.metadata import decoded
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PreTokenizer
from ggufscope.tokenizer.spelling import SPACE_MARK, byte_token, to_byte_level
from ggufscope.tokenizer.translation import Translation

_MERGES_PER_YIELD = 16384
_LOWER_CASE = Translation(lower)


class Bpe(Encoder):
    def __init__(self, tokens: Tokens, pre: PreTokenizer) -> None:
        super().__init__(tokens)
        self._pre, self._steps = pre, pre.steps
        self._mark_first = tokens.keys.text("metaspace.prepend_scheme") == "first"

    async def prepare(self) -> None:
        stored = self.tokens.keys.strings("merges")
        merges = await decoded(stored, "Reading the merges") if stored else []
        ranks: dict[str, int] = {}
        for stop in range(len(merges), 0, -_MERGES_PER_YIELD):  # backwards, so that the first of two counts
            span = range(stop - 1, max(stop - _MERGES_PER_YIELD, 0) - 1, -1)
            ranks.update(zip(map(merges.__getitem__, span), span, strict=True))
            await jobs.progress("Ranking the merges", len(merges) - stop, len(merges))
        self._ranks = ranks
        if self._pre.spelling == "marked spaces":
            self._steps = [*self._pre.steps, merging.word_cutter(merge.replace(" ", "") for merge in merges)]

    async def words(self, text: str, first: bool) -> Iterable[str | int]:
        text = valid(text)
        if self._pre.spelling == "marked spaces":
            text = text.replace(" ", SPACE_MARK)
        if self._mark_first and first and not text.startswith(SPACE_MARK):
            text = SPACE_MARK + text
        return self._cut(text)

    def _cut(self, text: str) -> Iterable[str | int]:
        return splitting.words(self._pre.normalize(text) if self._pre.normalize else text, self._steps)

    def _pair(self, left: str, right: str) -> tuple[int, str] | None:
        rank = self._ranks.get(f"{left} {right}")
        return None if rank is None else (rank, intern(left + right))

    async def encode(self, word: str) -> list[int]:
        ids, pre = self.tokens.ids, self._pre
        if pre.spelling == "bytes":
            word = to_byte_level(word)
        if word in ids and (pre.whole_words or (pre.whole_line_breaks and not word.strip("\n"))):
            return [ids[word]]
        found = []
        for symbol in await merging.merge(list(map(intern, word)), self._pair):  # shared, to save memory
            found += [ids[symbol]] if symbol in ids else self._fall_back(symbol)
        return found

    def _fall_back(self, symbol: str) -> list[int]:
        """A byte that has no token is dropped without a word, as llama.cpp drops it."""
        if self._pre.unknown_token:
            return [self.unknown()]
        bytewise = self._pre.spelling == "bytes"
        spelt = (to_text(bytes([byte])) if bytewise else byte_token(byte) for byte in to_bytes(symbol))
        return [self.tokens.ids[text] for text in spelt if text in self.tokens.ids]


class BetweenSpaces(Bpe):
    """Tokenizer model `whitespace`, which drops white space and may lower the case."""

    def __init__(self, tokens: Tokens, pre: PreTokenizer) -> None:
        super().__init__(tokens, pre)
        self._lower = tokens.keys.flag("normalizer.lowercase", tokens.keys.text("pre") != "whitespace")

    def _cut(self, text: str) -> Iterable[str | int]:
        for stretch in re.finditer(f"[^{WHITE_SPACE}]+", text.translate(_LOWER_CASE) if self._lower else text):
            yield from super()._cut(stretch[0])
