"""The stages of tokenizer.json: each is one step or a Sequence of them, and a table says how to build each type."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from ggufscope.tokenizer.checkpoint.fields import Fields, quoted

T = TypeVar("T")

MEMBERS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


class UnsupportedError(Exception):
    """A step that may be valid, but that we cannot follow. The message completes "…, because"."""


def listed(description: Fields, stage: str) -> list[Fields]:
    def flattened(step: Fields) -> Iterator[Fields]:
        if type_of(step) == "Sequence":
            for member in step.children(MEMBERS[stage]):
                yield from flattened(member)
        else:
            yield step

    return list(flattened(description.child(stage))) if description.has(stage) else []


def type_of(step: Fields) -> str:
    return step.get("type", str, "")


def build(description: Fields, stage: str, table: Mapping[str, Callable[[Fields], T]], caveats: list[str]) -> list[T]:
    built = []
    for step in listed(description, stage):
        try:
            if type_of(step) not in table:
                raise UnsupportedError("ggufscope does not know that type")
            built.append(table[type_of(step)](step))
        except UnsupportedError as reason:
            name = f"{stage.replace('_', '-')} {quoted(type_of(step))}"
            caveats.append(f"The {name} in {step.file} is left out, because {reason}.")
    return built
