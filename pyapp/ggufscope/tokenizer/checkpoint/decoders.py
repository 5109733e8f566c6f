"""Decoders: the steps that turn stored tokens back into text."""

from collections.abc import Callable
from itertools import groupby

from ggufscope.text import to_bytes
from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.checkpoint import patterns, steps
from ggufscope.tokenizer.checkpoint.fields import Fields
from ggufscope.tokenizer.checkpoint.pre_tokenizers import prepend_scheme

Decoder = Callable[[list[str]], list[str]]

# What `cleanup` replaces, in this order.
_TIDIED = (
    {f" {mark}": mark for mark in ".?!,"}
    | {" ' ": "'", " n't": "n't", " 'm": "'m", " do not": " don't"}
    | {f" {ending}": ending for ending in ("'s", "'ve", "'re")}
)


def speller(description: Fields) -> Callable[[str], bytes]:
    """What one token of the model stands for in the middle of a text, where it may be part of a character."""
    stages = ("normalizer", "pre_tokenizer", "decoder")
    by_type = {steps.type_of(step): step for stage in stages for step in steps.listed(description, stage)}
    model = description.child("model")
    prefix, suffix = (model.get(key, str, "") for key in ("continuing_subword_prefix", "end_of_word_suffix"))
    mark = by_type["Metaspace"].character("replacement") if "Metaspace" in by_type else spelling.SPACE_MARK
    byte_level = "ByteLevel" in by_type

    def spell(stored: str) -> bytes:
        before = b" " if prefix and not stored.startswith(prefix) else b""
        after = b" " if suffix and stored.endswith(suffix) else b""
        stored = stored.removeprefix(prefix).removesuffix(suffix)
        inside = spelling.from_byte_level(stored) if byte_level else to_bytes(stored.replace(mark, " "))
        return before + inside + after

    return spell


def _tidied(token: str) -> str:
    for untidy, tidy in _TIDIED.items():
        token = token.replace(untidy, tidy)
    return token


def _byte_level(tokens: list[str]) -> list[str]:
    return [b"".join(map(spelling.from_byte_level, tokens)).decode(errors="replace")]


def _byte_fallback(tokens: list[str]) -> list[str]:
    decoded: list[str] = []
    for are_bytes, run in groupby(tokens, lambda token: spelling.from_byte_token(token) is not None):
        if not are_bytes:
            decoded += run
            continue
        data = b"".join(filter(None, map(spelling.from_byte_token, run)))
        try:
            decoded.append(data.decode())
        except UnicodeDecodeError:
            decoded += "\ufffd" * len(data)
    return decoded


def _metaspace(step: Fields) -> Decoder:
    mark, at_first = step.character("replacement"), " " if prepend_scheme(step) == "never" else ""
    return lambda tokens: [token.replace(mark, " " if index else at_first) for index, token in enumerate(tokens)]


def _word_piece(step: Fields) -> Decoder:
    prefix, tidy = step.get("prefix", str, "##"), _tidied if step.get("cleanup", bool, True) else str

    def decode(tokens: list[str]) -> list[str]:
        rest = (token.removeprefix(prefix) if token.startswith(prefix) else f" {token}" for token in tokens[1:])
        return [tidy(token) for token in (*tokens[:1], *rest)]

    return decode


def _word_ends(step: Fields) -> Decoder:
    suffix = step.get("suffix", str, "</w>")
    return lambda tokens: [token.replace(suffix, " " if at < len(tokens) else "") for at, token in enumerate(tokens, 1)]


def _ctc(step: Fields) -> Decoder:
    pad, delimiter = step.get("pad_token", str), step.get("word_delimiter_token", str)
    cleanup = step.get("cleanup", bool, True)

    def decode(tokens: list[str]) -> list[str]:
        kept = (token.replace(pad, "") for token, _ in groupby(tokens))
        return list(filter(None, (_tidied(token).replace(delimiter, " ") if cleanup else token for token in kept)))

    return decode


def _replace(step: Fields) -> Decoder:
    pattern, content = patterns.of(step), step.get("content", str)

    def decode(tokens: list[str]) -> list[str]:
        decoded, size = [], 0
        with patterns.in_time(10 * sum(map(len, tokens))):  # a call for each token costs far more than its matching
            for token in tokens:
                decoded.append("".join(patterns.replaced(pattern, content, token)))
                patterns.check_growth(size := size + len(decoded[-1]))
        return decoded

    return decode


def _strip(step: Fields) -> Decoder:
    content, start, stop = step.character("content"), step.count("start"), step.count("stop")

    def stripped(token: str) -> str:
        token = token[:start].lstrip(content) + token[start:]
        return token[: max(len(token) - stop, len(token.rstrip(content)))]

    return lambda tokens: list(map(stripped, tokens))


TYPES: dict[str, Callable[[Fields], Decoder]] = {
    "BPEDecoder": _word_ends,
    "ByteFallback": lambda _: _byte_fallback,
    "ByteLevel": lambda _: _byte_level,
    "CTC": _ctc,
    "Fuse": lambda _: lambda tokens: ["".join(tokens)],
    "Metaspace": _metaspace,
    "Replace": _replace,
    "Strip": _strip,
    "WordPiece": _word_piece,
}
