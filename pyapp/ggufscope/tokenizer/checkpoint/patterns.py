"""Matching patterns from a file as `tokenizers` does, and never for too long."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice

from ggufscope import deadline, jobs, limits
from ggufscope.deadline import matcher
from ggufscope.tokenizer.checkpoint import oniguruma
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted
from ggufscope.tokenizer.checkpoint.steps import UnsupportedError

Finder = Callable[[str], Iterator[tuple[int, int]]]  # from a text to the spans of a pattern's matches

_BATCH = 512
_CHARACTERS_PER_SECOND = 250_000  # a sound pattern may pass over the whole text for one match, but is faster than this


def in_time(characters: int = 0) -> AbstractContextManager[None]:
    seconds = deadline.PATTERN_SECONDS + characters // _CHARACTERS_PER_SECOND
    complaint = f"A regular expression in tokenizer.json ran past the limit of {seconds} s, and was stopped."
    return deadline.within(seconds, complaint)


def own(pattern: re.Pattern[str]) -> Finder:
    """For a pattern that we wrote, which cannot run away."""
    return partial(matcher.spans, pattern)


def of(step: Fields) -> Finder:
    pattern = step.child("pattern")
    if pattern.has("String"):
        return own(re.compile(re.escape(pattern.get("String", str))))
    source = pattern.get("Regex", str)
    try:
        with in_time():
            return partial(deadline.spans, oniguruma.compiled(source))
    except UnsupportedError as reason:
        raise UnsupportedError(f"its pattern {quoted(source)} cannot be translated ({reason})") from None


def stretches(pattern: Finder, text: str) -> Iterator[tuple[str, bool]]:
    """All of the text, as (part, whether it is a match)."""
    done, last_end = 0, -1
    for start, end in pattern(text):
        if end != last_end:  # Oniguruma skips an empty match that touches the match before
            if start > done:
                yield text[done:start], False
            yield text[start:end], True
            done = last_end = end
    if done < len(text):
        yield text[done:], False


def replaced(pattern: Finder, content: str, text: str) -> Iterator[str]:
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
