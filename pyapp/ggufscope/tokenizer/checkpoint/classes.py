"""Sets of characters, by the names that the patterns in tokenizer.json use for them."""

import re
import sys
from collections.abc import Iterable
from functools import cache

from ggufscope.tokenizer import categories
from ggufscope.tokenizer.categories import Ranges

# By lower-case name: general categories, code points and ranges of them, which `unicodedata` has no call for.
_LETTER_SYMBOLS = "24B6-24E9 1F130-1F149 1F150-1F169 1F170-1F189"
_NAMED = {
    "any": "0000-10FFFF",
    "ascii": "0000-007F",
    "letter": "L",
    "mark": "M",
    "number": "N",
    "punctuation": "P",
    "symbol": "S",
    "separator": "Z",
    "lc": "Lu Ll Lt",
    "digit": "Nd",
    "xdigit": "0030-0039 0041-0046 0061-0066",
    "word": f"L M Nd Nl Pc {_LETTER_SYMBOLS}",
    "han": "2E80-2E99 2E9B-2EF3 2F00-2FD5 3005 3007 3021-3029 3038-303B 3400-4DBF 4E00-9FFF F900-FA6D FA70-FAD9 "
    "16FE2-16FE3 16FF0-16FF1 20000-2A6DF 2A700-2B739 2B740-2B81D 2B820-2CEA1 2CEB0-2EBE0 2EBF0-2EE5D 2F800-2FA1D "
    "30000-3134A 31350-323AF",
    "hiragana": "3041-3096 309D-309F 1B001-1B11F 1B132 1B150-1B152 1F200",
    "katakana": "30A1-30FA 30FD-30FF 31F0-31FF 32D0-32FE 3300-3357 FF66-FF6F FF71-FF9D 1AFF0-1AFF3 1AFF5-1AFFB "
    "1AFFD-1AFFE 1B000 1B120-1B122 1B155 1B164-1B167",
    "hangul": "1100-11FF 302E-302F 3131-318E 3200-321E 3260-327E A960-A97C AC00-D7A3 D7B0-D7C6 D7CB-D7FB FFA0-FFBE "
    "FFC2-FFC7 FFCA-FFCF FFD2-FFD7 FFDA-FFDC",
    "thai": "0E01-0E3A 0E40-0E5B",
}
RUST_WORD = f"{_NAMED['word']} 200C-200D"  # \w where `tokenizers` has its own patterns


def union(spans: Iterable[tuple[int, int]]) -> Ranges:
    merged: Ranges = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged


def complement(spans: Ranges) -> Ranges:
    edges = [-1, *(edge for span in union(spans) for edge in span), sys.maxunicode + 1]
    return [
        (after + 1, before - 1) for after, before in zip(edges[::2], edges[1::2], strict=True) if before > after + 1
    ]


def without(spans: Ranges, unwanted: Ranges) -> Ranges:
    return complement(complement(spans) + unwanted)


def spelled(items: str) -> Ranges:
    """From items such as "Lu 00DF 0400-04FF"."""
    spans: Ranges = []
    for item in items.split():
        codes = item.split("-")
        spans += categories.ranges_of(item) if len(item) <= 2 else [(int(codes[0], 16), int(codes[-1], 16))]
    return union(spans)


@cache
def named(name: str) -> Ranges:
    """What \\p{name} matches. Empty if we do not know it."""
    name = re.sub("[ _-]", "", name).lower()
    if name in ("space", "whitespace"):
        return union((ord(space), ord(space)) for space in categories.WHITE_SPACE)
    if name in _NAMED:
        return spelled(_NAMED[name])
    return spelled(name.title()) if len(name) <= 2 else []


def bracketed(spans: Ranges) -> str:
    """A class for `re`. Never a negated one, which would try hundreds of ranges for each character that it takes."""
    return f"[{categories.members(spans)}]" if spans else "(?:(?!))"
