"""Tokenizer model `bert`. The file marks a word's first piece with ▁, where a checkpoint marks the others with ##."""

import re
import unicodedata
from collections.abc import Iterable

from ggufscope.tokenizer import longest_first
from ggufscope.tokenizer.llama_cpp.characters import group, lower, valid
from ggufscope.tokenizer.llama_cpp.encoder import Encoder, Tokens
from ggufscope.tokenizer.spelling import SPACE_MARK
from ggufscope.tokenizer.translation import Translation

_IDEOGRAPH = re.compile(
    "[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002b81f\U0002b920-\U0002ceaf"
    "\U0002f800-\U0002fa1f]"
)


class WordPiece(Encoder):
    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens)
        keys = tokens.keys
        self._lower = keys.flag("normalizer.lowercase", True)
        self._unaccent = keys.flag("normalizer.strip_accents", self._lower)
        self._spaced = Translation(self._with_spaces)

    async def prepare(self) -> None:
        self._longest = max(map(len, self.tokens.stored))

    def _with_spaces(self, character: str) -> str:
        """What a character becomes, with a space on each side if it is a word by itself."""
        if self._unaccent and group(character) != "U":
            character = unicodedata.normalize("NFD", character)[0]  # even of a Hangul syllable, only the first part
        kind = group(character)
        if kind == "Z":
            return " "
        if kind == "C" or character == "\ufffd" or (kind == "M" and self._unaccent):
            return ""
        alone = kind == "P" or (kind == "S" and character.isascii()) or _IDEOGRAPH.match(character)
        character = lower(character) if self._lower else character
        return f" {character} " if alone else character

    async def words(self, text: str, first: bool) -> Iterable[str]:
        return (match[0] for match in re.finditer("[^ ]+", valid(text).translate(self._spaced)))

    async def encode(self, word: str) -> list[int]:
        return await longest_first.pieces_of(SPACE_MARK + word, self.tokens.ids, self._longest) or [self.unknown()]
