"""Steps that cut a text into the words that BPE then merges.

llama.cpp has no Unicode in its regular expressions. It matches a shadow of the text, in which each character past
ASCII stands for its whole group, and so do we: the case of such a letter is not seen.
"""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from ggufscope.tokenizer.llama_cpp.characters import group
from ggufscope.tokenizer.translation import Translation

Step = Callable[[str], Iterable[str]]

_STAND_INS = {"L": "\xd1", "M": "\xd2", "N": "\xd3", "P": "\xd4", "S": "\xd5", "Z": "\v"}
_OTHER = "\xd0"
_KINDS_OF_ASCII = {
    ord(character): kind[0]
    for kind in (string.ascii_lowercase, string.ascii_uppercase, string.digits, '.!"#%&()*,-:;?@[\\]_{}', "+$<=>^|~")
    for character in kind
}

# For use inside the brackets of a character class.
UPPER, LOWER, L, M, N = "A-Z\xd1", "a-z\xd1", "A-Za-z\xd1", "\xd2", "0-9\xd3"
P = r"!-#%-*,-/:;?@\[-\]_{}" + "\xd4"
S = r"$+<=>\^`|~" + "\xd5"
# The characters that a step singles out, if they are letters and if they are not.
SINGLED_LETTER, SINGLED_OTHER = "\xd6", "\xd7"


@cache
def _shadow(singled: str) -> Translation:
    def stand_in(character: str) -> str:
        if character.isascii():
            return character
        if singled and re.match(f"[{singled}]", character):
            return SINGLED_LETTER if group(character) == "L" else SINGLED_OTHER
        return _STAND_INS.get(group(character), _OTHER)

    return Translation(stand_in)


_PLAIN_SPACES = Translation(lambda c: "\v" if group(c) == "Z" and not c.isascii() else c)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def _cut(text: str, places: Iterable[int]) -> Iterator[str]:
    start = 0
    for place in places:
        if place > start:
            yield text[start:place]
            start = place
    if start < len(text):
        yield text[start:]


def isolating(pattern: str, table: Translation | None = None) -> Step:
    """Each match is a word, and so is each stretch between two. The pattern sees the text through `table`."""

    def step(text: str) -> Iterator[str]:
        matches = _compiled(pattern).finditer(text if table is None or text.isascii() else text.translate(table))
        return _cut(text, (edge for match in matches for edge in match.span()))

    return step


def by_groups(pattern: str, singled: str = "") -> Step:
    """Matches in the shadow."""
    return isolating(pattern, _shadow(singled))


def literally(pattern: str) -> Step:
    """Matches in the text itself, except that white space past ASCII matches `\\s` alone."""
    return isolating(pattern, _PLAIN_SPACES)


def thousands(digits: str, *, joined_to_text: bool = False) -> Step:
    """Groups digits in threes from the right. The usual look-ahead for this takes quadratic time.

    With `joined_to_text`, a number's first group stays with the text before it. Otherwise the text must have been
    cut around its numbers already.
    """

    def places(text: str) -> Iterator[int]:
        for run in _compiled(f"[{digits}]+").finditer(text.translate(_shadow(""))):
            start, stop = run.span()
            first = start + (stop - start) % 3
            yield from range(first + 3 * (first == start), stop + 1, 3) if joined_to_text else range(first, stop, 3)

    return lambda text: _cut(text, places(text))


def spaces_in_powers_of_two(text: str) -> Iterable[str]:
    """For a word of white space without a line break: 512 at a time, then 256, and so on."""
    if not _compiled(r"[^\S\r\n]+").fullmatch(text.translate(_PLAIN_SPACES)):
        return [text]
    return re.findall("(?s)" + "|".join(f".{{{2**power}}}" for power in range(9, -1, -1)), text)


def shape_of(text: str) -> str:
    """Texts of one shape are cut alike by most steps."""
    shadow = text.translate(_shadow("\u3040-\u9fff")).translate(_KINDS_OF_ASCII)
    return re.sub(r"([^0 ])\1+", r"\1", shadow)


def words(text: str, steps: Iterable[Step]) -> Iterator[str]:
    def through(step: Step, pieces: Iterator[str]) -> Iterator[str]:
        return (word for piece in pieces for word in step(piece))

    pieces = iter([text])
    for step in steps:
        pieces = through(step, pieces)
    return pieces
