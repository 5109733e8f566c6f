"""Matching patterns from a file as `tokenizers` does, and never for too long."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager
from itertools import islice

from ggufscope import deadline, jobs, limits
from ggufscope.tokenizer.checkpoint import oniguruma
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted
from ggufscope.tokenizer.checkpoint.steps import UnsupportedError

_BATCH = 512
_CHARACTERS_PER_SECOND = 250_000  # a sound pattern may pass over the whole text for one match, but is faster than this


def in_time(characters: int = 0) -> AbstractContextManager[None]:
    seconds = deadline.PATTERN_SECONDS + characters // _CHARACTERS_PER_SECOND
    complaint = f"A regular expression in tokenizer.json ran past the limit of {seconds} s, and was stopped."
    return deadline.within(seconds, complaint)


def of(step: Fields) -> re.Pattern[str]:
    pattern = step.child("pattern")
    if pattern.has("String"):
        return re.compile(re.escape(pattern.get("String", str)))
    source = pattern.get("Regex", str)
    try:
        with in_time():
            return oniguruma.compiled(source)
    except UnsupportedError as reason:
        raise UnsupportedError(f"its pattern {quoted(source)} cannot be translated ({reason})") from None


def stretches(pattern: re.Pattern[str], text: str) -> Iterator[tuple[str, bool]]:
    """All of the text, as (part, whether it is a match)."""
    at, done, last_end = 0, 0, -1
    while text and at <= len(text) and (match := pattern.search(text, at)):
        start, end = match.span()
        # Unlike `finditer`, Oniguruma moves on after an empty match, and skips one that touches the match before.
        at = end if end > start else end + 1
        if end != last_end:
            if start > done:
                yield text[done:start], False
            yield match[0], True
            done = last_end = end
    if done < len(text):
        yield text[done:], False


def replaced(pattern: re.Pattern[str], content: str, text: str) -> Iterator[str]:
    size = 0
    for part, is_match in stretches(pattern, text):
        size += len(content if is_match else part)
        check_growth(size)
        yield content if is_match else part


def check_growth(size: int) -> None:
    limits.REWRITTEN_TEXT.check(size, "The text")


async def batches(parts: Iterator[str], characters: int) -> AsyncIterator[list[str]]:
    """Runs an iterator that matches patterns in a text of so many characters, with a deadline for each batch."""
    done = 0
    while True:
        with in_time(characters):
            batch = list(islice(parts, _BATCH))
        yield batch
        if len(batch) < _BATCH:
            return
        done += sum(map(len, batch))
        await jobs.progress("Tokenizing", min(done, characters), characters)
