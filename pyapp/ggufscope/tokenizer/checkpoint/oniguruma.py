"""The regular expressions of tokenizer.json, which are Oniguruma's, rewritten for `re`."""

import re
import sys
from functools import lru_cache

from ggufscope import limits
from ggufscope.tokenizer.categories import Ranges
from ggufscope.tokenizer.checkpoint import classes
from ggufscope.tokenizer.checkpoint.steps import UnsupportedError

_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "a": 7, "e": 27, "b": 8}
_SHORTHANDS = {"s": "space", "d": "digit", "w": "word", "h": "xdigit"}
_ANCHORS = {"^": r"(?:\A|(?<=\n)(?!\Z))", "$": r"(?=\n|\Z)", r"\A": r"\A", r"\z": r"\Z", r"\Z": r"(?=\n?\Z)"}
_REPEAT = r"[?*+][?+]?|\{\d{1,9}\}|\{(?:\d{1,9},\d{0,9}|,\d{1,9})\}\??"
_LATIN_1_WORD = "00B2-00B3 00B9 00BC-00BE"  # superscripts and fractions, which \w takes only outside brackets


@lru_cache(maxsize=32)
def compiled(source: str) -> re.Pattern[str]:
    try:
        return re.compile(_Reader(source).pattern())
    except (re.error, OverflowError) as error:
        raise UnsupportedError(str(getattr(error, "msg", error))) from None


def _word() -> Ranges:
    return classes.union(classes.named("word") + classes.spelled(_LATIN_1_WORD))


class _Reader:
    def __init__(self, source: str) -> None:
        self._source, self._at = source, 0

    def _take(self, syntax: str) -> re.Match[str] | None:
        if match := re.compile(syntax, re.DOTALL).match(self._source, self._at):
            self._at = match.end()
        return match

    def _unknown(self, start: int) -> UnsupportedError:
        return UnsupportedError(f"unknown syntax at position {start}")

    def pattern(self, depth: int = 0) -> str:
        """Up to the end of the group that is open, or of the source."""
        if depth > limits.NESTING.most:
            raise UnsupportedError(f"more than {limits.NESTING.wording}")
        parts: list[str] = []
        while self._at < len(self._source) and not (depth and self._source[self._at] == ")"):
            if self._take(r"\(\?#[^)]*\)"):
                continue
            part = "|" if self._take(r"\|") else self._atom(depth)
            # `{1,3}+` is not possessive and `{2}?` is not lazy: each is a repeat of a repeat.
            for _ in range(2):
                if part != "|" and (repeat := self._take(_REPEAT)):
                    part = f"(?:{part}){repeat[0]}"
            parts.append(part)
        return "".join(parts)

    def _atom(self, depth: int) -> str:
        start = self._at
        if flags := self._take(r"\(\?([im]*(?:-[im]+)?)([:)])"):
            # Without a colon they hold to the end of the enclosing group. Oniguruma's m is our s.
            opening = f"(?{flags[1].replace('m', 's')}:"
            return self._group(opening, depth) if flags[2] == ":" else f"{opening}{self.pattern(depth + 1)})"
        if self._take(r"\(\?<\w+>"):
            return self._group("(", depth)
        if group := self._take(r"\((?:\?(?:<?[=!]|>)|(?![?*]))"):
            return self._group(group[0], depth)
        if self._take(rf"[()]|{_REPEAT}"):
            raise self._unknown(start)
        if anchor := self._take(r"[$^]|\\[AzZ]"):
            return _ANCHORS[anchor[0]]
        if boundary := self._take(r"\\[bB]"):
            word = classes.bracketed(_word())
            edge = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
            return f"(?:{edge})" if boundary[0] == r"\b" else f"(?!{edge})"
        if same := self._take(r"\.|\\[1-9](?!\d)"):
            return f"(?:{same[0]})"
        if shorthand := self._take(r"\\[wW]"):
            return classes.bracketed(_word() if shorthand[0] == r"\w" else classes.complement(_word()))
        item = self._item(depth)
        return re.escape(chr(item)) if isinstance(item, int) else classes.bracketed(item)

    def _group(self, opening: str, depth: int) -> str:
        inside = self.pattern(depth + 1)
        if not self._take(r"\)"):
            raise UnsupportedError("a group that is not closed")
        return f"{opening}{inside})"

    def _item(self, depth: int) -> int | Ranges:
        """One character, or a set of them."""
        start = self._at
        if name := self._take(r"\\([pP])\{(\^?)([\w -]+)\}"):
            if not (spans := classes.named(name[3])):
                raise UnsupportedError(f"the unknown property {name[3][:40]}")
            return classes.complement(spans) if (name[1] == "P") != bool(name[2]) else spans
        if shorthand := self._take(r"\\([sdwhSDWH])"):
            spans = classes.named(_SHORTHANDS[shorthand[1].lower()])
            return classes.complement(spans) if shorthand[1].isupper() else spans
        # \x80 and above are bytes of UTF-8 there, not characters.
        if code := self._take(r"\\x\{([0-9A-Fa-f]{1,8})\}|\\u([0-9A-Fa-f]{4})|\\x([0-7][0-9A-Fa-f])"):
            if (value := int(code[1] or code[2] or code[3], 16)) > sys.maxunicode:
                raise self._unknown(start)
            return value
        if control := self._take(r"\\([tnvfraeb])"):
            return _CONTROLS[control[1]]
        if opening := self._take(r"\[(?!:\^?[a-z]+:\])(\^?)"):
            spans = self._bracket(depth + 1)
            return classes.complement(spans) if opening[1] else spans
        if plain := self._take(r"\\[^0-9A-Za-z]|[^\\\[]"):
            return ord(plain[0][-1])
        raise self._unknown(start)

    def _bracket(self, depth: int) -> Ranges:
        if depth > limits.NESTING.most:
            raise UnsupportedError(f"more than {limits.NESTING.wording}")
        start = self._at
        spans: Ranges = []
        excluded: Ranges = []  # by the sets before each &&
        while self._at == start or not self._take(r"\]"):
            if self._take("&&"):
                excluded, spans = excluded + classes.complement(spans), []
            elif not isinstance(first := self._item(depth), int):
                spans += first
            elif not self._take(r"-(?!\]|&&)"):
                spans.append((first, first))
            elif isinstance(last := self._item(depth), int) and last >= first:
                spans.append((first, last))
            else:
                raise self._unknown(self._at - 1)
        return classes.without(spans, excluded)
