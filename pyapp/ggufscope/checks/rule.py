"""What a rule is: a small function that says what is wrong, what llama.cpp will do about it, and what to do next."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from ggufscope.architecture.kinds import Kind
from ggufscope.architecture.layers import Layout
from ggufscope.model import Finding, Model, Severity

S = TypeVar("S")
Check = Callable[[S], Iterator[Finding] | AsyncIterator[Finding]]


@dataclass(frozen=True)
class Subject:
    model: Model
    layout: Layout
    kind: Kind
    base: Model | None = None  # the model that a projector, adapter or control vector is meant to go with


@dataclass(frozen=True)
class Rule(Generic[S]):
    code: str
    kinds: Collection[Kind]
    formats: Collection[str]
    check: Check[S]


class Rules(list[Rule[S]]):
    """The rules of one module. `@rules.rule("code")` adds one, whose findings all get that code."""

    def rule(
        self, code: str, kinds: Sequence[Kind] = ("model",), formats: Sequence[str] = ("gguf",)
    ) -> Callable[[Check[S]], Check[S]]:
        def add(check: Check[S]) -> Check[S]:
            self.append(Rule(code, kinds, formats, check))
            return check

        return add


def finding(
    severity: Severity,
    message: str,
    *,
    tensor: str | None = None,
    key: str | None = None,
    token: int | None = None,
    fix: str | None = None,
) -> Finding:
    return Finding(severity, "", message, tensor, key, token=token, fix=fix)


error, warning, info = partial(finding, "error"), partial(finding, "warning"), partial(finding, "info")


def override(key: str, value: bool | int | float | str) -> str | None:
    """The llama.cpp flag that gives a key this value; None if a shell would need it quoted."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    plain = all(character.isascii() and (character.isalnum() or character in "._-+") for character in key + text)
    return f"--override-kv {key}={type(value).__name__}:{text}" if plain else None
