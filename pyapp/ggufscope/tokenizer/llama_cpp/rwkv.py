"""Tokenizer model `rwkv`: the longest token at each byte. Tokens are stored with Python's escapes."""

import re
from collections.abc import Iterable

from ggufscope.errors import Error
from ggufscope.text import to_bytes
from ggufscope.tokenizer import longest_first
from ggufscope.tokenizer.llama_cpp.encoder import Encoder

_ESCAPE = re.compile(rb"(?s)\\(?:x([0-9a-f]{2})|(.))")
_LETTERS = {b"t": b"\t", b"n": b"\n", b"r": b"\r"}


def unescaped(stored: str) -> bytes:
    return _ESCAPE.sub(lambda m: bytes([int(m[1], 16)]) if m[1] else _LETTERS.get(m[2], m[2]), to_bytes(stored))


class Rwkv(Encoder):
    async def prepare(self) -> None:
        self._ids = {unescaped(text).decode("latin-1"): token for token, text in enumerate(self.tokens.stored)}
        self._longest = max(map(len, self._ids))

    async def words(self, text: str, first: bool) -> Iterable[str]:
        return [text]

    async def encode(self, word: str) -> list[int]:
        found = await longest_first.pieces_of(to_bytes(word).decode("latin-1"), self._ids, self._longest)
        if found is None:
            raise Error("The vocabulary lacks a token for one of this text's bytes. An RWKV one should hold all 256.")
        return found
