"""What a rule is: a small function that says what is wrong, what llama.cpp will do about it, and what to do next."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from ggufscope import jobs
from ggufscope.arch.kinds import Kind
from ggufscope.arch.layers import Layout
from ggufscope.model import Finding, Model, Severity, Tensor, Value
from ggufscope.text import listed

AGAIN = "Convert the model again."
_TENSORS_PER_YIELD = 1024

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


def type_of(value: Value) -> str:
    return f"{value.item_type}[]" if value.item_type else value.type


def key_faults(model: Model, types: dict[str, str], effect: str) -> Iterator[Finding]:
    """For keys that must be there with these types. `effect` follows "so"."""
    if model.has_metadata and (lacking := [key for key in types if key not in model.metadata]):
        yield error(f"There is no {listed(lacking, 'or')}, so {effect}")
    for key, wanted in types.items():
        if (value := model.metadata.get(key)) and type_of(value) != wanted:
            yield error(f"{key} is stored as {type_of(value)} and not as {wanted}, so {effect}", key=key)


def gguf_base(subject: Subject) -> Model | None:
    """llama.cpp pairs a file only with another GGUF, and a checkpoint's tensors have other names."""
    return subject.base if subject.base and subject.base.format == "gguf" else None


async def tensors_of(model: Model) -> AsyncIterator[Tensor]:
    for count, tensor in enumerate(model.tensors.values()):
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Checking the tensors", count, len(model.tensors))
        yield tensor
