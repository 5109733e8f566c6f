"""Characters as llama.cpp classes them: by Unicode 15.1, whichever version this Python has."""

import unicodedata
from bisect import bisect_right

from ggufscope.tokenizer.categories import WHITE_SPACE

# By group: what Unicode 15.0 and 15.1 added, and under U what 16.0 added. Neighbouring ranges are joined.
_CORRECTIONS = {
    "C": "13439-1343f",
    "L": "1123f-11240 11f02 11f04-11f10 11f12-11f33 1342f 13441-13446 1b132 1b155 1df25-1df2a 1e030-1e06d 1e4d0-1e4eb "
    "2b739 2ebf0-2ee5d 31350-323af",
    "M": "cf3 ece 10efd-10eff 11241 11f00-11f01 11f03 11f34-11f3a 11f3e-11f42 13440 13447-13455 1e08f 1e4ec-1e4ef",
    "N": "11f50-11f59 1d2c0-1d2d3 1e4f0-1e4f9",
    "P": "11b00-11b09 11f43-11f4f",
    "S": "2ffc-2fff 31ef 1f6dc 1f774-1f776 1f77b-1f77f 1f7d9 1fa75-1fa77 1fa87-1fa88 1faad-1faaf 1fabb-1fabd 1fabf "
    "1face-1facf 1fada-1fadb 1fae8 1faf7-1faf8",
    "U": "897 1b4e-1b4f 1b7f 1c89-1c8a 2427-2429 31e4-31e5 a7cb-a7cd a7da-a7dc 105c0-105f3 10d40-10d8f 10ec2-10efc "
    "11380-113e2 116d0-116e3 11bc0-11bf9 11f5a 13460-143fa 16100-16139 16d40-16d79 18cff 1cc00-1ceb3 1e5d0-1e5ff "
    "1f8b2-1f8c1 1fa89 1fa8f 1fabe 1fac6 1fadc 1fadf 1fae9 1fbcb-1fbef",
}
_RANGES = sorted(
    (int(span.partition("-")[0], 16), int(span.rpartition("-")[2], 16), name)
    for name, spans in _CORRECTIONS.items()
    for span in spans.split()
)
_FIRSTS = [first for first, _, _ in _RANGES]


def group(character: str) -> str:
    """L letter, M mark, N number, P punctuation, S symbol, Z white space, C control or U unassigned."""
    if character in WHITE_SPACE:
        return "Z"
    first, last, name = _RANGES[bisect_right(_FIRSTS, ord(character)) - 1]
    if first <= ord(character) <= last:
        return name
    category = unicodedata.category(character)
    return "U" if category == "Cn" else category[0]


def lower(character: str) -> str:
    """Always one character, and blind to its neighbours."""
    return character if group(character) == "U" else character.lower()[0]


_VALID = dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


def valid(text: str) -> str:
    """With U+FFFD for each byte that is not UTF-8."""
    return text if text.isascii() else text.translate(_VALID)
