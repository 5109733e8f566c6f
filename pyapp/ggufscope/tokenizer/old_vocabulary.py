"""A GGUF's tokens as the text that they stand for."""

from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.model import Model, Strings
from ggufscope.text import from_utf8

# Byte-level BPE stores each byte as a printable character: itself where it is one, else the next from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + i): byte for i, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
_TOKENS_PER_CHECKPOINT = 4096


@dataclass(frozen=True)
class Vocabulary:
    stored: Strings
    byte_level: bool

    def texts(self, start: int, stop: int) -> list[str]:
        return [self._text(from_utf8(token)) for token in self.stored.raw(start, stop)]

    def _text(self, stored: str) -> str:
        if not self.byte_level:
            return stored.replace("▁", " ")
        try:
            return from_utf8(bytes(map(_BYTE_OF.__getitem__, stored)))
        except KeyError:  # an added token, stored as it is
            return stored

    async def all_texts(self) -> list[str]:
        texts: list[str] = []
        for start in range(0, len(self.stored), _TOKENS_PER_CHECKPOINT):
            texts += self.texts(start, start + _TOKENS_PER_CHECKPOINT)
            await jobs.checkpoint("Reading the vocabulary", start, len(self.stored))
        return texts

    def find(self, texts: list[str], query: str) -> list[int]:
        """Ids of the tokens that hold the query, typed as text or as stored. Exact and short ones come first."""
        forms = (query, self._text(query))
        plain, decoded = (form.casefold() for form in forms)
        found = [i for i, text in enumerate(map(str.casefold, texts)) if plain in text or decoded in text]
        return sorted(found, key=lambda i: (texts[i] not in forms, len(texts[i].strip())))


def vocabulary_of(model: Model) -> Vocabulary | None:
    tokens = model.metadata.get("tokenizer.ggml.tokens")
    if tokens is None or not isinstance(tokens.content, Strings):
        return None
    return Vocabulary(tokens.content, byte_level=model.get("tokenizer.ggml.model") == "gpt2")
