"""What changed in a model's header between two readings of it."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from ggufscope.compare.metadata import same_value
from ggufscope.model import Model, Tensor, Value
from ggufscope.text import number_text, plural, shape_text, shorten, some
from ggufscope.tokenizer.checkpoint.files import NAMES

T = TypeVar("T")


def changes(old: Model, new: Model) -> list[str]:
    """One sentence for each kind of change."""
    return [
        *_differences("file", _present(old), _present(new), lambda a, b: None),
        *_differences("key", old.metadata, new.metadata, _value_change),
        *_differences("tensor", old.tensors, new.tensors, _tensor_change),
    ]


def _present(model: Model) -> dict[str, None]:
    """Tokenizer files are left out, since they are opened only when they are needed."""
    names = (source.name for source in model.sources)
    return dict.fromkeys(name for name in names if name.lower() not in NAMES and not name.lower().endswith(".jinja"))


def _differences(
    noun: str, old: Mapping[str, T], new: Mapping[str, T], change: Callable[[T, T], str | None]
) -> Iterator[str]:
    kinds = {
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
        "changed": [f"{name} ({how})" for name in new if name in old and (how := change(old[name], new[name]))],
    }
    return (f"{plural(len(names), noun)} {verb}: {some(names, 5)}" for verb, names in kinds.items() if names)


def _value_change(old: Value, new: Value) -> str | None:
    if same_value(old, new):
        return None
    before, after = (
        f"{len(v.content):,} items" if v.item_type else shorten(number_text(v.content), 30) for v in (old, new)
    )
    if before != after:
        return f"{before} → {after}"
    was, now = old.item_type or old.type, new.item_type or new.type
    return f"{was} → {now}" if was != now else "different content"


def _tensor_change(old: Tensor, new: Tensor) -> str | None:
    if old.shape != new.shape:
        return f"{shape_text(old.shape)} → {shape_text(new.shape)}"
    return f"{old.type} → {new.type}" if old.type != new.type else None
