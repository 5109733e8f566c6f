"""Markers that a template writes, such as <|im_start|>, and that the tokenizer splits into several tokens."""

import json
import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal

from ggufscope.text import some, to_bytes
from ggufscope.tokenizer.chat.conversation import Conversation
from ggufscope.tokenizer.vocabulary import Tokenizer

_MOST_MARKERS = 200
_MOST_SEARCHED = 100_000  # tokens
_BAR = "|\N{FULLWIDTH VERTICAL LINE}"
_NAME = r"[\w▁/:.-]{1,48}"
# Shapes that hardly occur but as special tokens.
_SPECIAL = re.compile(
    rf"""<[{_BAR}]{_NAME}[{_BAR}]?> | <{_NAME}[{_BAR}]> | \[\|{_NAME}\|\]
    | \[/?(?:INST|gMASK|THINK|[A-Z]{{2,20}}_[A-Z_]{{2,30}})\]
    | <(?:/?s|bos|eos|sop|(?:start|begin|end)_of_\w{{1,30}})>""",
    re.VERBOSE,
)
# Many sound templates write these as ordinary text.
_TAG = r"<</?[A-Z]{2,20}>> | </?[A-Za-z]\w{1,40}>"
_MARKER = re.compile(f"{_SPECIAL.pattern} | {_TAG}", re.VERBOSE)


@dataclass(frozen=True)
class Marker:
    text: str
    special: bool  # it looks like a special token, is named as one, or has a token of its own; else a plain tag


@dataclass(frozen=True)
class Remark:
    severity: Literal["warning", "info"]
    text: str


def is_tag(text: str) -> bool:
    """Whether it is shaped like <think> or <tool_call>, and not like the marker of a turn."""
    return bool(re.fullmatch(r"</?(think(ing)?|reasoning|answer|response|tools?|(tool|function|arg)_\w+)>", text, re.I))


def written_markers(
    text: str, source: str, conversation: Conversation, special_tokens: Mapping[str, str]
) -> list[Marker]:
    """The markers in rendered text, without those that only the conversation can have put there."""
    named = [token for token in special_tokens.values() if token.strip() and token in text]
    found = list(dict.fromkeys(match[0] for match in _MARKER.finditer(text)))[:_MOST_MARKERS]
    said = json.dumps(conversation.variables(), ensure_ascii=False)
    return [
        Marker(marker, special=marker in named or bool(_SPECIAL.fullmatch(marker)))
        for marker in dict.fromkeys(found + named)
        if marker in source or marker not in said
    ]


async def unreachable_tokens(tokenizer: Tokenizer, text: str, source: str) -> list[Marker]:
    """Bracketed tokens of any shape that the template writes, and that their own text does not encode to.

    Training makes no such token, so it was added as a marker and has lost its type.
    """
    stored = tokenizer.vocabulary.stored
    bracketed = (each for each in stored if each[:1] in "<[]" and each[-1:] in ">[]" and len(each) > 3)
    written = [each for each in bracketed if each in text and each in source and any(map(str.isalpha, each))]
    return [
        Marker(each, special=True)
        for each in written[:_MOST_MARKERS]
        if all(stored[token] != each for token in await tokenizer.encode(each, add_special=False))
    ]


async def split_markers(tokenizer: Tokenizer, markers: Sequence[Marker], ids: Sequence[int]) -> dict[Marker, int]:
    """Those that no one token among `ids`, the rendered text's, holds whole; and how many tokens each makes alone."""
    vocabulary = tokenizer.vocabulary
    pieces = b"\0".join(vocabulary.piece(token) for token in set(ids))
    counts = {
        marker: len(await tokenizer.encode(marker.text, add_special=False))
        for marker in markers
        if to_bytes(marker.text) not in pieces
    }
    split = {marker: count for marker, count in counts.items() if count > 1}
    tags = {marker.text for marker in split if not marker.special}
    owned = tags.intersection(vocabulary.stored) if tags else tags  # such as a <think> that is typed as normal
    return {Marker(marker.text, marker.special or marker.text in owned): count for marker, count in split.items()}


def places_of(markers: Sequence[Marker], tokenizer: Tokenizer, ids: Sequence[int]) -> list[int]:
    """The places in `ids` of the tokens that hold any part of these markers."""
    if not markers:
        return []
    pieces = list(map(cache(tokenizer.vocabulary.piece), ids[:_MOST_SEARCHED]))
    ends = list(accumulate(map(len, pieces)))
    pattern = b"|".join(re.escape(to_bytes(marker.text)) for marker in markers)
    spans = (match.span() for match in re.finditer(pattern, b"".join(pieces)))
    return [place for start, stop in spans for place in range(bisect(ends, start), bisect(ends, stop - 1) + 1)]


def remarks_on(split: Mapping[Marker, int]) -> list[Remark]:
    special = [f"{marker.text} ({count} tokens)" for marker, count in split.items() if marker.special]
    tags = [marker.text for marker in split if not marker.special]
    remarks = []
    if special:
        subject = "a marker that splits" if len(special) == 1 else "markers that split"
        text = (
            f"The template writes {subject} into pieces: {some(special, 6)}. Unless the model was trained that way, "
            "the template is another model's, or the vocabulary lacks these special tokens or types them as normal."
        )
        remarks.append(Remark("warning", text))
    if tags:
        remarks.append(Remark("info", f"Tags read as ordinary text, as many models expect: {some(tags, 6)}."))
    return remarks
