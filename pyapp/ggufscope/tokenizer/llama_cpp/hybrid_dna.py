"""Tokenizer model `hybriddna`: what stands between <dna> and </dna> is cut into six bases, and the rest is BPE."""

import re
from collections.abc import Iterable, Iterator

from ggufscope.tokenizer.categories import WHITE_SPACE
from ggufscope.tokenizer.llama_cpp.bpe import Bpe
from ggufscope.tokenizer.llama_cpp.encoder import Tokens
from ggufscope.tokenizer.llama_cpp.pre_tokenizers import PreTokenizer
from ggufscope.tokenizer.spelling import from_byte_level

_OPEN, _CLOSE, _UNKNOWN = "<dna>", "</dna>", "<oov>"
_K = 6
_KMER_MARK = "\ue000"  # ends the token of a k-mer, which keeps it apart from a word of the same letters
_BASES = re.compile("[ACGTacgt]+")
_SPACED = re.compile(r"(?<![A-Za-z])[ACGT]{1,5}(?:[ \t]+[ACGT]{1,5}){5,}(?![A-Za-z])")
_IUPAC = re.compile("[ACGTRYSWKMBDHVN]{6,}", re.ASCII | re.IGNORECASE)
_SURE_LENGTH = 12  # bases that make a sequence even with gaps or ambiguity codes


def spelt(stored: str) -> bytes:
    """A short k-mer may be padded with N."""
    return from_byte_level(stored[:-1].rstrip("N") if stored[1:].endswith(_KMER_MARK) else stored)


def _joined(match: re.Match[str]) -> str:
    bases = "".join(match[0].split())
    return bases if len(bases) >= _SURE_LENGTH else match[0]


def _is_dna(run: str) -> bool:
    ambiguous = len(_BASES.sub("", run))
    return not ambiguous or (len(run) >= _SURE_LENGTH and 5 * ambiguous <= len(run))


class HybridDna(Bpe):
    def __init__(self, tokens: Tokens, pre: PreTokenizer) -> None:
        super().__init__(tokens, pre)
        self._finds_dna = tokens.keys.flag("dna_auto_tags", False)
        self._padding = "N" if "A".ljust(_K, "N") + _KMER_MARK in tokens.ids else "A"

    def _cut(self, text: str) -> Iterable[str | int]:
        if not self.tokens.ids.keys() >= {_OPEN, _CLOSE, _UNKNOWN}:
            yield from super()._cut(text)
            return
        parts = text.split(_CLOSE)
        for number, part in enumerate(parts, 1):
            closed = number < len(parts)
            before, opened, inside = part.partition(_OPEN)
            if opened or not closed:
                yield from self._untagged(before)
            if opened or closed:
                yield from self._dna(inside if opened else before, bool(opened), closed)

    def _untagged(self, text: str) -> Iterator[str | int]:
        done = 0
        if self._finds_dna:
            text = _SPACED.sub(_joined, text)
            for run in (run for run in _IUPAC.finditer(text) if _is_dna(run[0])):
                yield from super()._cut(text[done : run.start()])
                yield from self._dna(run[0], True, True)
                done = run.end()
        yield from super()._cut(text[done:])

    def _dna(self, text: str, opened: bool, closed: bool) -> Iterator[int]:
        ids, text = self.tokens.ids, text.strip(WHITE_SPACE)
        yield from [ids[_OPEN]] * opened
        for start in range(0, len(text), _K):
            bases = text[start : start + _K]
            name = bases.upper().ljust(_K, self._padding) + _KMER_MARK if _BASES.fullmatch(bases) else _UNKNOWN
            yield ids.get(name, ids[_UNKNOWN])
        yield from [ids[_CLOSE]] * closed
