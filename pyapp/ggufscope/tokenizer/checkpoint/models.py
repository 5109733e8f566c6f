"""Models: what turns one word into ids. BPE has a module of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from ggufscope import jobs, limits
from ggufscope.errors import Error
from ggufscope.text import shorten, to_bytes
from ggufscope.tokenizer import longest_first, spelling, unigram
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted

PER_CHECKPOINT = 2048


class WordModel(ABC):
    name: str
    scores: list[float] | None = None
    merges: Sequence[tuple[str, str]] = ()

    def __init__(self, fields: Fields) -> None:
        self.ids: dict[str, int] = {}
        self.stored: list[str | None] = []  # None for an id that no token has
        self.unknown: int | None = None
        self.byte_fallback = fields.get("byte_fallback", bool, False)
        self._file = fields.file

    async def read(self, fields: Fields, caveats: list[str]) -> None:
        vocab = fields.child("vocab")
        self.ids, self.stored = vocab.values, [None] * len(vocab.values)
        for count, (text, token) in enumerate(self.ids.items()):
            if type(token) is not int or token < 0:
                raise vocab.fault(text, "a token id", token)
            if token >= len(self.stored):
                limits.TOKEN_ID.check(token, fields.file)
                self.stored += [None] * (token + 1 - len(self.stored))
            self.stored[token] = text
            if count % PER_CHECKPOINT == 0:
                await jobs.progress("Reading the vocabulary", count, len(self.ids))
        while self.stored and self.stored[-1] is None:
            self.stored.pop()
        if fields.has("unk_token"):
            self.unknown = self.ids.get(fields.get("unk_token", str))

    async def prepare(self) -> None:  # noqa: B027  (not all have tables)
        """Build the tables that only encoding needs, unless that is done."""

    def cut(self, word: str, _: bool) -> Iterable[str]:
        """A last pre-tokenizer, which may save time but never changes the ids."""
        return [word]

    @abstractmethod
    async def encode(self, word: str) -> list[int]: ...

    def _unknown_for(self, text: str) -> int:
        if self.unknown is None:
            raise Error(f"{self._file} has no token for {quoted(shorten(text, 40))}, and no unknown token to stand in.")
        return self.unknown

    @cached_property
    def _byte_ids(self) -> list[int]:
        return [self.ids.get(spelling.byte_token(byte), -1) for byte in range(256)]

    def _as_bytes(self, text: str) -> list[int] | None:
        if not self.byte_fallback:
            return None
        found = [self._byte_ids[byte] for byte in to_bytes(text)]
        return None if -1 in found else found


class WordLevel(WordModel):
    name = "WordLevel"

    async def encode(self, word: str) -> list[int]:
        return [self.ids[word] if word in self.ids else self._unknown_for(word)]


class WordPiece(WordModel):
    name = "WordPiece"

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self._prefix = fields.get("continuing_subword_prefix", str, "##")
        self._longest_word = fields.count("max_input_chars_per_word", 100)

    @cached_property
    def _longest_token(self) -> int:
        return max(map(len, self.ids), default=0)

    async def encode(self, word: str) -> list[int]:
        fits = len(word) <= self._longest_word
        found = await longest_first.pieces_of(word, self.ids, self._longest_token, self._prefix) if fits else None
        return found or [self._unknown_for(word)]


class Unigram(WordModel):
    name = "Unigram"
    scores: list[float]
    _lattice: unigram.Lattice | None = None

    async def read(self, fields: Fields, caveats: list[str]) -> None:
        self.scores = []
        entries = fields.get("vocab", list)
        for token, entry in enumerate(entries):
            match entry:
                case [str(text), int(score) | float(score)] if abs(score) < 1e300:
                    self.ids[text] = token
                    self.stored.append(text)
                    self.scores.append(float(score))
                case _:
                    raise fields.fault(f"vocab[{token}]", "a token and its score", entry)
            if token % PER_CHECKPOINT == 0:
                await jobs.progress("Reading the vocabulary", token, len(entries))
        if fields.has("unk_id"):
            self.unknown = fields.count("unk_id")
            if self.unknown >= len(entries):
                raise fields.fault("unk_id", f"below {len(entries):,}, the number of tokens", self.unknown)

    async def prepare(self) -> None:
        if self._lattice is None:
            tokens = ((text, token, _as_parsed(self.scores[token])) for text, token in self.ids.items() if text)
            worst = min(self.scores, default=0.0)
            self._lattice = await unigram.Lattice.of(tokens, worst - unigram.UNKNOWN_PENALTY)

    async def encode(self, word: str) -> list[int]:
        assert self._lattice
        found: list[int] = []
        known = start = 0  # word[known:start] is a run of unknown text, which counts as one token
        for count, (token, stop) in enumerate(await self._lattice.best_path(word), 1):
            if token not in (unigram.UNKNOWN, self.unknown):
                found += [*self._fused(word[known:start]), token]
                known = stop
            start = stop
            if count % PER_CHECKPOINT == 0:
                await jobs.progress("Tokenizing a long word", stop, len(word))
        return found + self._fused(word[known:])

    def _fused(self, text: str) -> list[int]:
        if not text:
            return []
        return [self.ids[text]] if text in self.ids else self._as_bytes(text) or [self._unknown_for(text)]


def _as_parsed(score: float) -> float:
    """The JSON parser of `tokenizers` rounds twice, and the last bit decides between cuts that would tie."""
    whole, _, fraction = repr(score).partition(".")
    return score if "e" in whole + fraction else float(whole + fraction) / 10.0 ** len(fraction)
