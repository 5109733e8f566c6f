"""Added tokens, which are found in a text as a whole before the model sees it."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import cache

from ggufscope import jobs, limits
from ggufscope.text import some
from ggufscope.tokenizer.categories import WHITE_SPACE
from ggufscope.tokenizer.checkpoint import classes
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted

_SPACES = re.compile(f"[{WHITE_SPACE}]*")


@dataclass(frozen=True, slots=True)
class Added:
    id: int
    content: str
    special: bool
    normalized: bool  # found in the normalized text
    single_word: bool
    lstrip: bool  # takes the white space before it along
    rstrip: bool


async def read(description: Fields, known: Mapping[str, int], size: int | None, caveats: list[str]) -> list[Added]:
    """`tokenizers` ignores the ids in the file, and numbers new tokens on from the model's `size`. None trusts them."""
    added: dict[str, Added] = {}
    moved = []
    for entry in description.children("added_tokens"):
        content, stated, special = entry.get("content", str), entry.count("id"), entry.get("special", bool, False)
        if not content:
            continue
        token = added[content].id if content in added else known.get(content)
        if token is None:
            token, size = (stated, None) if size is None else (size, size + 1)
        limits.TOKEN_ID.check(token, f"The added token {quoted(content)}")
        if token != stated:
            moved.append(f"{quoted(content)} is {token}, not {stated}")
        flags = (entry.get(flag, bool, False) for flag in ("single_word", "lstrip", "rstrip"))
        added[content] = Added(token, content, special, entry.get("normalized", bool, not special), *flags)
        await jobs.progress("Reading added tokens")
    if moved:
        caveats.append(
            f"The ids of added tokens in {description.file} do not follow from its vocabulary. They are numbered as "
            f"the tokenizers library numbers them: {some(moved)}."
        )
    return list(added.values())


@cache
def _word_character() -> re.Pattern[str]:
    return re.compile(classes.bracketed(classes.spelled(classes.RUST_WORD)))


class Finder:
    """Leftmost first, then longest. One pattern for them all would try thousands of tokens at each place."""

    def __init__(self, by_text: Mapping[str, Added]) -> None:
        self._tokens = {text: token for text, token in by_text.items() if text}
        lengths: dict[str, set[int]] = {}
        for text in self._tokens:
            lengths.setdefault(text[:2], {1}).add(len(text))
        self._lengths = {start: sorted(found, reverse=True) for start, found in lengths.items()}
        self._initial = re.compile(classes.bracketed(classes.union((ord(text[0]),) * 2 for text in lengths)))

    def _at(self, text: str, start: int) -> tuple[Added | None, int]:
        for length in self._lengths.get(text[start : start + 2], [1]):
            if start + length <= len(text) and (token := self._tokens.get(text[start : start + length])):
                return token, start + length
        return None, start + 1

    async def split(self, text: str, parse_special: bool) -> AsyncIterator[str | int]:
        """The ids of added tokens, and the text between them."""
        at = done = spaces_end = 0
        while self._tokens and (initial := self._initial.search(text, at)):
            start = initial.start()
            token, at = self._at(text, start)
            await jobs.progress("Tokenizing", start, len(text))
            if token is None or (token.special and not parse_special):
                continue
            if token.single_word and _word_character().search(text[max(start - 1, 0) : start] + text[at : at + 1]):
                continue
            if before := text[done:start].rstrip(WHITE_SPACE if token.lstrip else ""):
                yield before
            yield token.id
            if token.rstrip and at > spaces_end and (spaces := _SPACES.match(text, at)):
                spaces_end = spaces.end()
            done = spaces_end if token.rstrip else at
        if done < len(text):
            yield text[done:]
