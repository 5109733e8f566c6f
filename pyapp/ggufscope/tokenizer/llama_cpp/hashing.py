"""Tokenizer model `test`, for models with random weights: every five bytes are hashed to an id."""

from collections.abc import Iterable
from functools import reduce

from ggufscope.text import to_bytes, to_text
from ggufscope.tokenizer.llama_cpp.encoder import Encoder

_BYTES = 5


class Hashing(Encoder):
    async def words(self, text: str, first: bool) -> Iterable[str]:
        data = to_bytes(text)
        return (to_text(data[start : start + _BYTES]) for start in range(0, len(data), _BYTES))

    async def encode(self, word: str) -> list[int]:
        return [reduce(lambda total, byte: total * 31 + byte, to_bytes(word)) % len(self.tokens.stored)]
