"""Unicode's general categories as character classes for `re`, which has no \\p{…}."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

Ranges = list[tuple[int, int]]  # first and last code point

WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_POPULATED = [range(0x34000), range(0xE0000, 0xE0200)]  # elsewhere all is unassigned or private
_REST = {"Cn": [(0x34000, 0xDFFFF), (0xE0200, 0xEFFFF), (0xFFFFE, 0xFFFFF), (0x10FFFE, 0x10FFFF)]}
_REST["Co"] = [(0xF0000, 0xFFFFD), (0x100000, 0x10FFFD)]


@cache
def _by_category() -> dict[str, Ranges]:
    table = {name: list(ranges) for name, ranges in _REST.items()}
    for codes in _POPULATED:
        names = "".join(map(unicodedata.category, map(chr, codes)))  # two letters for each
        for run in re.finditer(r"(..)\1*+", names):
            table.setdefault(run[1], []).append((codes[run.start() // 2], codes[run.end() // 2 - 1]))
    return table


def ranges_of(category: str) -> Ranges:
    """Of one such as "Lu", or of a whole group such as "L". Empty for any other name."""
    return sorted(span for name, spans in _by_category().items() if name.startswith(category) for span in spans)


def members(ranges: Iterable[tuple[int, int]]) -> str:
    """What goes between the brackets of a character class."""
    return "".join(
        re.escape(chr(first)) + (f"-{re.escape(chr(last))}" if last > first else "") for first, last in ranges
    )
