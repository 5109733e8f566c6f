"""Tokenizer model `t5`: the text is normalized by a character map, then cut for the best total score."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from ggufscope import jobs
from ggufscope.text import to_bytes, to_text
from ggufscope.tokenizer.character_map import CharacterMap
from ggufscope.tokenizer.llama_cpp.characters import valid
from ggufscope.tokenizer.llama_cpp.encoder import Encoder, Tokens
from ggufscope.tokenizer.spelling import SPACE_MARK
from ggufscope.tokenizer.unigram import UNKNOWN, UNKNOWN_PENALTY, Lattice
from ggufscope.tokenizer.vocabulary import Kind

_CHARACTER = re.compile(rb"[\0-\x7f]|[\xc0-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf7][\x80-\xbf]{3}")
_BYTES_PER_YIELD = 2048


class Unigram(Encoder):
    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens)
        self._prefix = tokens.keys.flag("add_space_prefix", False)
        self._single_spaces = tokens.keys.flag("remove_extra_whitespaces", False)
        self._compose = tokens.keys.flag("normalizer.nfc", False)
        self._blob = tokens.keys.numbers("precompiled_charsmap", "uint8", "int8")

    async def prepare(self) -> None:
        stored, kinds, scores = self.tokens.stored, self.tokens.kinds, self.tokens.scores
        self._map = CharacterMap(self._blob.tobytes()) if self._blob is not None and len(self._blob) else None
        added = [to_bytes(text) for text, kind in zip(stored, kinds, strict=True) if kind == Kind.USER_DEFINED]
        self._added_beginnings = {text[:stop] for text in added for stop in range(1, min(len(text), 256) + 1)}
        worst = min((score for score, kind in zip(scores, kinds, strict=True) if kind == Kind.NORMAL), default=0)
        self._lattice = await Lattice.of(
            (
                (stored[token], token, 0 if kind == Kind.USER_DEFINED else scores[token])
                for token, kind in enumerate(kinds)
                if kind in (Kind.NORMAL, Kind.USER_DEFINED, Kind.UNUSED)
            ),
            float(np.float32(worst - UNKNOWN_PENALTY)),
        )

    def _next(self, data: bytes, start: int) -> tuple[int, bytes]:
        """Where the next unit ends, and what it becomes. What begins like an added token stays as it is."""
        stop = start
        while stop < len(data) and data[start : stop + 1] in self._added_beginnings:
            stop += 1
        if stop > start:
            return stop, data[start:stop]
        if self._map and (matches := list(self._map.matches(data, start))):
            return matches[-1]
        character = _CHARACTER.match(data, start)
        return (character.end(), character[0]) if character else (start + 1, "\ufffd".encode())

    async def words(self, text: str, first: bool) -> Iterable[str]:
        data = to_bytes(unicodedata.normalize("NFC", valid(text)) if self._compose else text)
        mapped, start, reported = bytearray(), 0, 0
        while start < len(data):
            start, replacement = self._next(data, start)
            mapped += replacement
            if start - reported > _BYTES_PER_YIELD:
                reported = start
                await jobs.progress("Normalizing", start, len(data))
        text = to_text(bytes(mapped))
        if self._single_spaces:
            text = re.sub(" +", " ", text.strip(" "))
        prefix = " " if (self._prefix or self._single_spaces) and text.strip(" ") else ""
        return [(prefix + text).replace(" ", SPACE_MARK)]

    async def encode(self, word: str) -> list[int]:
        unknown, found = self.unknown(), list[int]()
        for token, _ in await self._lattice.best_path(word):
            if token not in (UNKNOWN, unknown):
                found.append(token)
            elif found[-1:] != [unknown]:
                found.append(unknown)
        return found
