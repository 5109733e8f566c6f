"""Tokenizing by the rules of tokenizer.json, to the same ids as the tokenizers library.

Added tokens are taken out, and the rest is normalized, cut into words, and given to the model a word at a time.
"""

import re
from collections.abc import Sequence

from ggufscope import jobs, limits
from ggufscope.model import Model
from ggufscope.text import to_bytes
from ggufscope.tokenizer.checkpoint import (
    added_tokens,
    decoders,
    fallbacks,
    listing,
    normalizers,
    patterns,
    post_processors,
    pre_tokenizers,
    steps,
)
from ggufscope.tokenizer.checkpoint.bpe import Bpe
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted
from ggufscope.tokenizer.checkpoint.files import DESCRIPTION, Files, read_object
from ggufscope.tokenizer.checkpoint.models import Unigram, WordLevel, WordModel, WordPiece
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer, Vocabulary
from ggufscope.tokenizer.word_cache import WordCache

_MODELS: dict[str, type[WordModel]] = {"BPE": Bpe, "Unigram": Unigram, "WordLevel": WordLevel, "WordPiece": WordPiece}
_ADDED_FLAGS = ("normalized", "single_word", "lstrip", "rstrip")
_SURROGATE = re.compile("[\ud800-\udfff]")


async def load(model: Model, files: Files) -> Tokenizer:
    caveats: list[str] = []
    described = DESCRIPTION in files.vocabulary
    if described:
        description = await read_object(files.vocabulary[DESCRIPTION])
    else:
        description = await fallbacks.describe(model, files, caveats)
    await jobs.progress("Reading the vocabulary")
    words = await _read_model(description.child("model"), caveats)
    size = len(words.stored if isinstance(words, Unigram) else words.ids)
    added = await added_tokens.read(description, words.ids, size if described else None, caveats)
    vocabulary = listing.vocabulary_of(model, files, description, words, added)
    tokenizer = CheckpointTokenizer(description, words, vocabulary, caveats)
    await tokenizer.add(added)
    return tokenizer


async def _read_model(fields: Fields, caveats: list[str]) -> WordModel:
    name = steps.type_of(fields)
    if name not in _MODELS:
        guess = _type_by_fields(fields)
        if name:  # older files have none
            caveats.append(
                f"ggufscope does not know the model {quoted(name)} in {fields.file}, and reads it as {guess}."
            )
        name = guess
    words = _MODELS[name](fields)
    await words.read(fields, caveats)
    return words


def _type_by_fields(fields: Fields) -> str:
    if fields.has("merges"):
        return "BPE"
    if isinstance(fields.values.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if fields.has("continuing_subword_prefix") else "WordLevel"


class CheckpointTokenizer(Tokenizer):
    def __init__(self, description: Fields, words: WordModel, vocabulary: Vocabulary, caveats: list[str]) -> None:
        cutting = [steps.type_of(step) for step in steps.listed(description, "pre_tokenizer")]
        limits.PRE_TOKENIZERS.check(len(cutting), description.file)  # each nests a generator in the next
        self.method = f"{'byte-level ' if 'ByteLevel' in cutting else ''}{words.name}, from {description.file}"
        self.vocabulary, self.caveats = vocabulary, caveats
        settings = {name: description.values.get(name) for name in ("truncation", "padding")}
        self.batching = {name: value for name, value in settings.items() if isinstance(value, dict)}
        self._words = words
        self._normalizers = steps.build(description, "normalizer", normalizers.TYPES, caveats)
        self._pre_tokenizers = [*steps.build(description, "pre_tokenizer", pre_tokenizers.TYPES, caveats), words.cut]
        self._frames = post_processors.frames(description, len(vocabulary), caveats)
        self._decoders = steps.build(description, "decoder", decoders.TYPES, caveats)
        self._separator = "" if description.has("decoder") else " "
        self._cache = WordCache()
        # All that the description says apart from the vocabulary, to compare two by.
        self.rules: dict[str, object] = {stage: description.values.get(stage) for stage in steps.MEMBERS}
        options = description.child("model").values.items()
        self.rules["model"] = {key: value for key, value in options if value and key not in ("type", "vocab", "merges")}

    async def add(self, added: list[added_tokens.Added]) -> None:
        normalized = [(await self._normalize(token.content), token) for token in added if token.normalized]
        self._before_normalizing = added_tokens.Finder({each.content: each for each in added if not each.normalized})
        self._after_normalizing = added_tokens.Finder(dict(normalized))
        self._decoded_as = {token.id: text for text, token in normalized}
        self.rules["added_tokens"] = {
            each.content: " ".join(flag for flag in _ADDED_FLAGS if getattr(each, flag)) for each in added
        }

    async def _normalize(self, text: str) -> str:
        for normalize in self._normalizers:
            text = await normalize(text)
            await jobs.progress("Normalizing")
        return text

    async def _encode(self, text: str, add_special: bool, parse_special: bool) -> list[int]:
        await self._words.prepare()
        text = _SURROGATE.sub("\ufffd", text)
        ids: list[int] = []
        # To Metaspace, what follows a first character that was normalized away no longer begins the text.
        begins_text = await self._normalize(f"{text[:1]}a") != await self._normalize("a")
        async for outer in self._before_normalizing.split(text, parse_special):
            if isinstance(outer, int):
                ids.append(outer)
            else:
                async for inner in self._after_normalizing.split(await self._normalize(outer), parse_special):
                    ids += [inner] if isinstance(inner, int) else await self._encode_plain(inner, begins_text)
                    begins_text = False
            begins_text = False
        for before, after in self._frames if add_special else ():
            ids = before + ids + after
        return ids

    async def _encode_plain(self, text: str, begins_text: bool) -> list[int]:
        ids: list[int] = []
        done = 0
        async for batch in patterns.batches(pre_tokenizers.words(self._pre_tokenizers, text, begins_text), len(text)):
            for word in filter(None, batch):
                done += len(word)
                if (found := self._cache.get(word)) is None:
                    found = self._cache.keep(word, await self._words.encode(word))
                    await jobs.progress("Tokenizing", min(done, len(text)), len(text))
                ids += found
        return ids

    def _decode(self, ids: Sequence[int]) -> bytes:
        stored, kinds = self.vocabulary.stored, self.vocabulary.kinds
        tokens = [self._decoded_as.get(token, stored[token]) for token in ids if kinds[token] != Kind.UNUSED]
        for decode in self._decoders:
            tokens = decode(tokens)
        return to_bytes(self._separator.join(tokens))
