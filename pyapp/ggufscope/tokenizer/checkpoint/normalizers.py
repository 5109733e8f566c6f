"""Normalizers: the steps that rewrite a text before it is cut."""

import base64
import re
import unicodedata
from collections.abc import Awaitable, Callable
from functools import cache, partial
from itertools import groupby
from typing import Literal

from ggufscope import jobs
from ggufscope.text import to_bytes
from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.categories import WHITE_SPACE, members
from ggufscope.tokenizer.character_map import CharacterMap
from ggufscope.tokenizer.checkpoint import classes, patterns
from ggufscope.tokenizer.checkpoint.fields import Fields
from ggufscope.tokenizer.translation import Translation

Normalizer = Callable[[str], Awaitable[str]]
Rewrite = Callable[[str], str]
Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_CHUNK = 8192  # characters between checkpoints
_LONGEST_MAPPED_GRAPHEME = 5  # bytes

# Of Unicode's rules for graphemes, those that matter to one so short.
_EXTENDS = "M 0E33 0EB3 200C-200D FF9E-FF9F 1F3FB-1F3FF E0020-E007F"
_MARKS_THAT_STAND_ALONE = "102B-102C 1038 1062-1064 1067-106D 1083 1087-108C 108F 109A-109C 1A61 1A63-1A64 AA7B AA7D"
_PRECEDES = "0600-0605 06DD 070F 0890-0891 08E2 0D4E 110BD 110CD"
_CONTROLS = "Cc Cf Zl Zp"
_JAMO = "1100-11FF 3131-318E FFA0-FFDC"

_BERT_CHINESE = classes.spelled("3400-4DBF 4E00-9FFF F900-FAFF 20000-2A6DF 2A700-2B81F 2B920-2CEAF 2F800-2FA1F")
_NMT = dict.fromkeys([*range(1, 9), 0x0B, *range(0x0E, 0x20), 0x7F, 0x8F, 0x9F], "") | dict.fromkeys(
    [9, 0x0A, 0x0C, 0x0D, 0x1680, *range(0x200B, 0x2010), 0x2028, 0x2029, 0x2581, 0xFEFF, 0xFFFD], " "
)


def _by_character(rewrite: Rewrite) -> Rewrite:
    table = Translation(rewrite)
    return lambda text: text.translate(table)


@cache
def _safe_cut() -> re.Pattern[str]:
    """A place where nothing composes with, or belongs to, what is before it."""
    before, after = classes.spelled(f"000D {_PRECEDES}"), classes.spelled(f"{_EXTENDS} {_JAMO}")
    return re.compile(f"(?<![{members(before)}])[^{members(after)}]")


def _in_chunks(*rewrites: Rewrite) -> Normalizer:
    async def normalize(text: str) -> str:
        chunks: list[str] = []
        start = size = 0
        while start < len(text):
            cut = _safe_cut().search(text, start + _CHUNK) if len(text) > start + _CHUNK else None
            stop = cut.start() if cut else len(text)
            chunk, start = text[start:stop], stop
            for rewrite in rewrites:
                chunk = rewrite(chunk)
            chunks.append(chunk)
            patterns.check_growth(size := size + len(chunk))
            await jobs.progress("Normalizing", start, len(text))
        return "".join(chunks)

    return normalize


@cache
def _many_marks() -> re.Pattern[str]:
    return re.compile(f"[{members(classes.spelled(_EXTENDS))}]{{64,}}")


def _unicode_form(form: Form, text: str) -> str:
    def in_order(marks: re.Match[str]) -> str:
        apart = "".join(unicodedata.normalize("NFKD" if "K" in form else "NFD", mark) for mark in marks[0])
        runs = groupby(apart, lambda mark: unicodedata.combining(mark) > 0)
        return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)

    # `unicodedata` takes quadratic time to put a run of marks in order.
    return text if text.isascii() else unicodedata.normalize(form, _many_marks().sub(in_order, text))


def _lower(text: str) -> str:
    return text.replace(
        "\N{GREEK CAPITAL LETTER SIGMA}", "\N{GREEK SMALL LETTER SIGMA}"
    ).lower()  # never the final form


def _dropping(category: str) -> Rewrite:
    return _by_character(lambda character: "" if unicodedata.category(character).startswith(category) else character)


def _bert_cleaned(character: str) -> str:
    if character in "\t\n\r":
        return " "
    if character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cf", "Co"):
        return ""
    return " " if character in WHITE_SPACE else character


def _bert_spaced(character: str) -> str:
    return f" {character} " if any(first <= ord(character) <= last for first, last in _BERT_CHINESE) else character


def _bert(step: Fields) -> Normalizer:
    lowercase = step.get("lowercase", bool, True)
    strip_accents = step.get("strip_accents", bool, lowercase)
    rewrites: list[tuple[bool, Rewrite]] = [
        (step.get("clean_text", bool, True), _by_character(_bert_cleaned)),
        (step.get("handle_chinese_chars", bool, True), _by_character(_bert_spaced)),
        (strip_accents, partial(_unicode_form, "NFD")),
        (strip_accents, _dropping("Mn")),
        (lowercase, _lower),
    ]
    return _in_chunks(*(rewrite for wanted, rewrite in rewrites if wanted))


@cache
def _long_grapheme() -> re.Pattern[str]:
    """One of several characters."""
    extends = classes.without(classes.spelled(_EXTENDS), classes.spelled(_MARKS_THAT_STAND_ALONE))
    precedes = classes.spelled(_PRECEDES)
    base = f"[^{members(classes.without(classes.spelled(_CONTROLS), extends + precedes))}]"
    after = f"[{members(extends)}]"
    return re.compile(f"(\r\n|[{members(precedes)}]+{base}{after}*+|{base}{after}++)")


def _precompiled(step: Fields) -> Normalizer:
    """Unlike SentencePiece, `tokenizers` replaces a whole short grapheme by the shortest key that begins it."""
    encoded = step.get("precompiled_charsmap", str, "")
    if not encoded:
        return _in_chunks()
    try:
        table = CharacterMap(base64.b64decode(encoded, validate=True))
    except ValueError:
        raise step.fault("precompiled_charsmap", "Base64", encoded) from None

    def whole(part: str, otherwise: Rewrite) -> str:
        data = to_bytes(part)
        found = next(table.matches(data), None) if len(data) <= _LONGEST_MAPPED_GRAPHEME else None
        return found[1].decode(errors="replace") if found else otherwise(part)

    singly = _by_character(lambda character: whole(character, str))

    def rewrite(text: str) -> str:
        parts = _long_grapheme().split(text)
        return "".join(whole(part, singly) if index % 2 else singly(part) for index, part in enumerate(parts))

    return _in_chunks(rewrite)


def _strip(step: Fields) -> Normalizer:
    left, right = (WHITE_SPACE if step.get(side, bool) else "" for side in ("strip_left", "strip_right"))

    async def normalize(text: str) -> str:
        return text.lstrip(left).rstrip(right)

    return normalize


def _prepend(step: Fields) -> Normalizer:
    prefix = step.get("prepend", str)

    async def normalize(text: str) -> str:
        return text and prefix + text

    return normalize


def _replace(step: Fields) -> Normalizer:
    pattern, content = patterns.of(step), step.get("content", str)
    literal = step.child("pattern").get("String", str, "")

    async def normalize(text: str) -> str:
        if literal:
            patterns.check_growth(len(text) + text.count(literal) * (len(content) - len(literal)))
            return text.replace(literal, content)
        parts = patterns.replaced(pattern, content, text)
        return "".join(["".join(batch) async for batch in patterns.batches(parts, len(text))])

    return normalize


TYPES: dict[str, Callable[[Fields], Normalizer]] = {
    "BertNormalizer": _bert,
    "ByteLevel": lambda _: _in_chunks(spelling.to_byte_level),
    "Lowercase": lambda _: _in_chunks(_lower),
    "NFC": lambda _: _in_chunks(partial(_unicode_form, "NFC")),
    "NFD": lambda _: _in_chunks(partial(_unicode_form, "NFD")),
    "NFKC": lambda _: _in_chunks(partial(_unicode_form, "NFKC")),
    "NFKD": lambda _: _in_chunks(partial(_unicode_form, "NFKD")),
    "Nmt": lambda _: _in_chunks(lambda text: text.translate(_NMT)),
    "Precompiled": _precompiled,
    "Prepend": _prepend,
    "Replace": _replace,
    "Strip": _strip,
    "StripAccents": lambda _: _in_chunks(_dropping("M")),
}
