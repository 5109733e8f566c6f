"""The user's own rules for pairing tensors by name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ggufscope.errors import Error
from ggufscope.text import quoted

_MOST_STARS, _LONGEST_NAME = 4, 256


@dataclass(frozen=True)
class Rule:
    """Two names, in either order. Each * stands for the same text as the * in its place on the other side."""

    text: str
    sides: tuple[str, str]

    def renamed(self, name: str) -> Iterator[str]:
        for given, made in (self.sides, self.sides[::-1]):
            pattern = "(.*?)".join(map(re.escape, given.split("*")))
            if made.count("*") <= given.count("*") and (match := re.fullmatch(pattern, name[: _LONGEST_NAME + 1])):
                first, *rest = made.split("*")
                yield first + "".join(star + piece for star, piece in zip(match.groups(), rest, strict=False))


def parse_rule(text: str) -> Rule:
    left, _, right = (part.strip() for part in text.partition("="))
    if not left or not right:
        raise Error(
            f"{quoted(text)} is no pairing. Write two names with = between, as in h.*.q.weight=blk.*.attn_q.weight."
        )
    if max(left.count("*"), right.count("*")) > _MOST_STARS:
        raise Error(f"{quoted(text)} has more than {_MOST_STARS} stars on one side.")
    return Rule(text.strip(), (left, right))
