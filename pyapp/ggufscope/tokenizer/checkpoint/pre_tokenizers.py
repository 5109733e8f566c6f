"""Pre-tokenizers: the steps that cut a text into words.

A step takes a word, and whether that begins the whole text. It gives "" in place of each part that it removes, so
that only its first part can begin the text, and so that its caller gets a turn however much is removed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from ggufscope.tokenizer import spelling
from ggufscope.tokenizer.checkpoint import classes, oniguruma, patterns
from ggufscope.tokenizer.checkpoint.fields import Fields, quoted
from ggufscope.tokenizer.checkpoint.steps import UnsupportedError

PreTokenizer = Callable[[str, bool], Iterable[str]]
Stretches = Iterable[tuple[str, bool]]  # (part, whether it is a delimiter)

_GPT2 = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_PUNCTUATION = r"\p{P}!-/:-@\[-`{-~"  # with the symbols of ASCII


def words(steps: Sequence[PreTokenizer], text: str, begins_text: bool) -> Iterator[str]:
    def through(step: PreTokenizer, earlier: Iterable[str]) -> Iterator[str]:
        first = begins_text
        for word in earlier:
            yield from step(word, first) if word else [""]
            first = False

    found = iter([text])
    for step in steps:
        found = through(step, found)
    return found


def _merged_with_previous(stretches: Stretches) -> Iterator[str]:
    held = ""
    for part, is_delimiter in stretches:
        if held and not is_delimiter:
            yield held
        if is_delimiter and (held or part):
            yield held + part
        held = "" if is_delimiter else part
    if held:
        yield held


def _merged_with_next(stretches: Stretches) -> Iterator[str]:
    held = ""
    for part, is_delimiter in stretches:
        if word := held if is_delimiter else held + part:
            yield word
        held = part if is_delimiter else ""
    if held:
        yield held


def _contiguous(stretches: Stretches) -> Iterator[str]:
    return filter(None, ("".join(part for part, _ in run) for _, run in groupby(stretches, lambda each: each[1])))


_BEHAVIOURS: dict[str, Callable[[Stretches], Iterator[str]]] = {
    "Contiguous": _contiguous,
    "Isolated": lambda stretches: (part for part, _ in stretches if part),
    "MergedWithNext": _merged_with_next,
    "MergedWithPrevious": _merged_with_previous,
    "Removed": lambda stretches: ("" if is_delimiter else part for part, is_delimiter in stretches if part),
}


def _splitting(given: re.Pattern[str] | patterns.Finder, behaviour: str, *, invert: bool = False) -> PreTokenizer:
    if behaviour not in _BEHAVIOURS:
        raise UnsupportedError(f"ggufscope does not know the behavior {quoted(behaviour)}")
    arrange, pattern = _BEHAVIOURS[behaviour], patterns.own(given) if isinstance(given, re.Pattern) else given
    if invert:
        return lambda word, _: arrange((part, not is_match) for part, is_match in patterns.stretches(pattern, word))
    return lambda word, _: arrange(patterns.stretches(pattern, word))


def _keeping(pattern: re.Pattern[str]) -> PreTokenizer:
    return _splitting(pattern, "Removed", invert=True)


def _split(step: Fields) -> PreTokenizer:
    return _splitting(patterns.of(step), step.get("behavior", str), invert=step.get("invert", bool, False))


def _byte_level(step: Fields) -> PreTokenizer:
    add_space = step.get("add_prefix_space", bool, True)
    pattern = oniguruma.compiled(_GPT2) if step.get("use_regex", bool, True) else None

    def cut(word: str, _: bool) -> Iterable[str]:
        patterns.check_growth(len(word))
        if add_space and not word.startswith(" "):
            word = f" {word}"
        if pattern:  # which leaves no character out
            return (spelling.to_byte_level(match[0]) for match in pattern.finditer(word))
        return [spelling.to_byte_level(word)]

    return cut


def prepend_scheme(metaspace: Fields) -> str:
    """Older files have only add_prefix_space."""
    scheme = (
        metaspace.get("prepend_scheme", str, "always") if metaspace.get("add_prefix_space", bool, True) else "never"
    )
    if scheme not in ("always", "first", "never"):
        raise UnsupportedError(f"ggufscope does not know the prepend_scheme {quoted(scheme)}")
    return scheme


def _metaspace(step: Fields) -> PreTokenizer:
    mark, scheme, split = step.character("replacement"), prepend_scheme(step), step.get("split", bool, True)
    pattern = re.compile(f"(?s).[^{re.escape(mark)}]*")

    def cut(word: str, begins_text: bool) -> Iterable[str]:
        word = word.replace(" ", mark)
        if not word.startswith(mark) and (scheme == "always" or (scheme == "first" and begins_text)):
            word = mark + word
        return (match[0] for match in pattern.finditer(word)) if split else [word]

    return cut


def _whitespace(_: Fields) -> PreTokenizer:
    word = classes.spelled(classes.RUST_WORD)
    other = classes.complement(word + classes.named("space"))
    return _keeping(re.compile(f"{classes.bracketed(word)}+|{classes.bracketed(other)}+"))


def _digits(step: Fields) -> PreTokenizer:
    return _splitting(oniguruma.compiled(r"\p{N}" if step.get("individual_digits", bool) else r"\p{N}+"), "Isolated")


def _punctuation(step: Fields) -> PreTokenizer:
    return _splitting(oniguruma.compiled(f"[{_PUNCTUATION}]"), step.get("behavior", str, "Isolated"))


def _fixed_length(step: Fields) -> PreTokenizer:
    length = step.count("length", 5, least=1)
    return lambda word, _: (word[start : start + length] for start in range(0, len(word), length))


TYPES: dict[str, Callable[[Fields], PreTokenizer]] = {
    "BertPreTokenizer": lambda _: _keeping(oniguruma.compiled(rf"[^\s{_PUNCTUATION}]+|\S")),
    "ByteLevel": _byte_level,
    "CharDelimiterSplit": lambda step: _splitting(re.compile(re.escape(step.character("delimiter"))), "Removed"),
    "Digits": _digits,
    "FixedLength": _fixed_length,
    "Metaspace": _metaspace,
    "Punctuation": _punctuation,
    "Split": _split,
    "Whitespace": _whitespace,
    "WhitespaceSplit": lambda _: _keeping(oniguruma.compiled(r"\S+")),
}
