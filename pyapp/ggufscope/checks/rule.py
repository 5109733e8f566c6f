"""What a rule is: a small function that says what is wrong, what llama.cpp will do about it, and what to do next."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from ggufscope import jobs
from ggufscope.arch.hparams import Override
from ggufscope.arch.kinds import Kind
from ggufscope.arch.layers import Layout
from ggufscope.edits import Candidate, Edit
from ggufscope.formats.gguf_values import retyping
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
    fix: Override | None = None,
    changes: list[Edit] | None = None,
    candidates: Sequence[Candidate] = (),
) -> Finding:
    """`changes` are certain to mend it. Without those, `fix` is the first of the candidates."""
    offered = [] if changes else [*([fix.candidate] if fix else []), *candidates]
    flag = fix.flag if fix else None
    return Finding(severity, "", message, tensor, key, token, None, flag, changes, offered or None)


error, warning, info = partial(finding, "error"), partial(finding, "warning"), partial(finding, "info")


def wrong_type(
    severity: Severity, said: str, key: str, value: Value, types: Sequence[str], fix: Override | None = None
) -> Finding:
    """The remedy is certain if one of the types holds the value."""
    changes = retyping(key, value, *types)
    return finding(severity, said if changes else f"{said} {AGAIN}", key=key, fix=fix, changes=changes)


def key_faults(model: Model, types: dict[str, str], effect: str) -> Iterator[Finding]:
    """For keys that must be there with these types. `effect` follows "so"."""
    if model.has_metadata and (lacking := [key for key in types if key not in model.metadata]):
        yield error(f"There is no {listed(lacking, 'or')}, so {effect}")
    for key, wanted in types.items():
        if (value := model.metadata.get(key)) and value.full_type != wanted:
            said = f"{key} is stored as {value.full_type} and not as {wanted}, so {effect}"
            yield error(said, key=key, changes=retyping(key, value, wanted))


def gguf_base(subject: Subject) -> Model | None:
    """llama.cpp pairs a file only with another GGUF, and a checkpoint's tensors have other names."""
    return subject.base if subject.base and subject.base.format == "gguf" else None


async def tensors_of(model: Model) -> AsyncIterator[Tensor]:
    for count, tensor in enumerate(model.tensors.values()):
        if count % _TENSORS_PER_YIELD == 0:
            await jobs.progress("Checking the tensors", count, len(model.tensors))
        yield tensor
