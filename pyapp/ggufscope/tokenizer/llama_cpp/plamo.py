"""Tokenizer models `plamo2` and `plamo3`: the cut with the best total score, and bytes for what has no token."""

import math
from collections.abc import Iterable

from ggufscope.errors import Error
from ggufscope.tokenizer.categories import WHITE_SPACE
from ggufscope.tokenizer.llama_cpp.characters import valid
from ggufscope.tokenizer.llama_cpp.encoder import Encoder
from ggufscope.tokenizer.llama_cpp.splitting import Step, isolating, words
from ggufscope.tokenizer.spelling import byte_token
from ggufscope.tokenizer.unigram import UNKNOWN, Lattice
from ggufscope.tokenizer.vocabulary import Kind

_SCALE = 10_000  # scores are rounded to whole numbers of this fraction
_UNKNOWN_SCORE, _LOWEST_SCORE = -1000, -2000
_SEGMENTS: list[Step] = [
    isolating(rf"<\|plamo:[^|\x1c-\x1f{WHITE_SPACE}]{{0,64}}\|>"),
    isolating(r"([^\n])\1{3,}+| {2,}"),
    lambda text: text.split("\uee00"),  # a boundary, which gets no token
]


class Plamo2(Encoder):
    """llama.cpp works from the end of a text, which decides ties. So the lattice holds each token reversed."""

    async def prepare(self) -> None:
        tokens = self.tokens
        scored = (
            (text[::-1], token, math.copysign(int(abs(score) * _SCALE + 0.5), score))
            for token, (text, kind, score) in enumerate(zip(tokens.stored, tokens.kinds, tokens.scores, strict=True))
            if kind != Kind.BYTE and (_LOWEST_SCORE if len(text) > 1 else _UNKNOWN_SCORE) < score < math.inf
        )
        self._lattice = await Lattice.of(scored, _UNKNOWN_SCORE * _SCALE)

    async def words(self, text: str, first: bool) -> Iterable[str]:
        return [valid(text).removeprefix("\ufeff")]

    async def encode(self, word: str) -> list[int]:
        found: list[int] = []
        for token, stop in reversed(await self._lattice.best_path(word[::-1])):
            found += map(self._byte, word[-stop].encode()) if token == UNKNOWN else [token]
        return found

    def _byte(self, byte: int) -> int:
        if byte_token(byte) not in self.tokens.ids:
            raise Error(f"The vocabulary lacks the byte token {byte_token(byte)}. A PLaMo one must hold all 256.")
        return self.tokens.ids[byte_token(byte)]


class Plamo3(Plamo2):
    """No token crosses the edge of a marker or of a run of one character."""

    async def words(self, text: str, first: bool) -> Iterable[str]:
        return filter(None, words(valid(text), _SEGMENTS))
