"""Tokenizer model `llama`: neighbours merge into the token with the highest score."""

import re
from collections.abc import Iterable
from sys import intern

import numpy as np

from ggufscope.errors import Error
from ggufscope.text import to_bytes, to_text
from ggufscope.tokenizer import merging
from ggufscope.tokenizer.llama_cpp.characters import valid
from ggufscope.tokenizer.llama_cpp.encoder import Encoder, Tokens
from ggufscope.tokenizer.spelling import SPACE_MARK, byte_token

# llama.cpp believes a character's first byte, even if the bytes after it do not belong to it.
_CHARACTER = re.compile(rb"(?s)[\xc0-\xdf].?|[\xe0-\xef].{0,2}|[\xf0-\xff].{0,3}|.")


class SentencePiece(Encoder):
    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens)
        self._prefix = " " if tokens.keys.flag("add_space_prefix", True) else ""

    async def prepare(self) -> None:
        self._ranks: list[int] = np.unique(-np.array(self.tokens.scores), return_inverse=True)[1].tolist()
        self._cut = merging.word_cutter(self.tokens.stored)

    async def words(self, text: str, first: bool) -> Iterable[str]:
        marked = (self._prefix + text).replace(" ", SPACE_MARK)
        return self._cut(marked) if valid(marked) == marked else [marked]

    def _pair(self, left: str, right: str) -> tuple[int, str] | None:
        token = self.tokens.ids.get(left + right)
        return None if token is None else (self._ranks[token], self.tokens.stored[token])

    async def encode(self, word: str) -> list[int]:
        characters = word if valid(word) == word else map(to_text, _CHARACTER.findall(to_bytes(word)))
        symbols = list(map(intern, characters))  # shared, to save memory
        ids, found = self.tokens.ids, []
        for symbol in await merging.merge(symbols, self._pair):
            found += [ids[symbol]] if symbol in ids else [self._byte(byte, symbol) for byte in to_bytes(symbol)]
        return found

    def _byte(self, byte: int, symbol: str) -> int:
        for spelt in (byte_token(byte), to_text(bytes([byte]))):
            if spelt in self.tokens.ids:
                return self.tokens.ids[spelt]
        raise Error(
            f"The vocabulary has no token for {symbol!r}, nor the byte token {byte_token(byte)} to fall back on. "
            "llama.cpp aborts on this text. The model may need another tokenizer.ggml.model than llama."
        )
