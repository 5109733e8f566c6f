"""The tensor tree. A tensor is known here and in the file map by its index in the model."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ggufscope import deadline, jobs
from ggufscope.arch.tensor_names import role_of, split_layer
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.outline import Group, Outline, RowPlace
from ggufscope.errors import Error
from ggufscope.model import Model, Tensor
from ggufscope.text import plural, printable, shape_text, shorten

_OPEN_UP_TO = 24  # tensors; more, and the groups start closed
_TENSORS_PER_YIELD = 2048


class Arrangement(TypedDict):
    group: Literal["layer", "role", "type", "shard", "none"]
    sort: Literal["file", "name", "size"]
    query: str
    toggled: list[str]  # groups that the user has opened or closed


_GROUP_OF: dict[str, Callable[[Tensor], str]] = {
    "layer": lambda tensor: split_layer(tensor.name)[0],
    "role": lambda tensor: role if (role := role_of(tensor.name)) != tensor.name else "",
    "type": lambda tensor: tensor.type,
    "shard": lambda tensor: tensor.file,
    "none": lambda tensor: "",
}


@dataclass(frozen=True)
class Share:
    type: str
    colour: str
    bytes: int


@dataclass(frozen=True)
class TreeRow:
    """A tensor, or a group of them."""

    group: str
    tensor: str | None
    index: int | None
    label: str
    shape: str
    ne: str
    bytes: int
    types: list[Share]
    open: bool = False
    lack: Literal["missing", "partial"] | None = None  # if the file ends before the tensor does


@dataclass(frozen=True)
class TreeRows:
    total: int
    rows: list[TreeRow]


def _natural(text: str) -> str:
    """A sort key that puts blk.2 before blk.10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), text)


def _matcher(query: str, names: list[str]) -> Callable[[str], object]:
    """One word of a filter: plain text, a shell pattern, or a regular expression. Letter case does not matter."""
    if not re.search(r"[\\^$|+(*?[]", query):
        folded = query.casefold()
        return lambda text: folded in text.casefold()
    shell = re.compile(fnmatch.translate(f"*{query}*"), re.IGNORECASE).match
    if any(map(shell, names)) or query.startswith(("*", "?")):
        return shell
    try:
        return re.compile(query, re.IGNORECASE).search
    except (re.error, RecursionError, OverflowError) as error:
        raise Error(f"That is not a valid regular expression: {error}.") from None


async def _groups(engine: Engine, model: int, group: str, sort: str, query: str) -> list[Group[int]]:
    keys, tensors = await engine.listed(model)
    words, group_of = [_matcher(word, keys) for word in query.split()], _GROUP_OF[group]
    members = defaultdict(list)
    sort_keys: dict[int, str | int] = {}
    for start in range(0, len(tensors), _TENSORS_PER_YIELD):
        found: Sequence[int] = range(start, min(start + _TENSORS_PER_YIELD, len(tensors)))
        for matches in words:
            with deadline.for_typed_pattern():
                found = [i for i in found if matches(keys[i]) or matches(tensors[i].type)]
        for i in found:
            members[group_of(tensors[i])].append(i)
            if sort != "file":
                sort_keys[i] = _natural(keys[i]) if sort == "name" else -tensors[i].bytes
        await jobs.progress("Arranging tensors", start, len(tensors))
    labels = sorted(members, key=_natural) if sort == "name" or group == "layer" else list(members)
    if sort == "size":
        labels.sort(key=lambda label: -sum(tensors[i].bytes for i in members[label]))
    labels.sort(key=bool)  # tensors outside any group come first
    return [
        Group(label, sorted(members[label], key=sort_keys.__getitem__) if sort_keys else members[label])
        for label in labels
    ]


async def _outline(engine: Engine, model: int, how: Arrangement) -> Outline[int]:
    inputs = how["group"], how["sort"], how["query"].strip()[:200]
    groups = await engine.derived(model, "tree", inputs, lambda: _groups(engine, model, *inputs))
    few = len(engine.model(model).tensors) <= _OPEN_UP_TO
    return Outline(groups, set(how["toggled"]), open_by_default=bool(inputs[2]) or few)


async def reading_order(engine: Engine, model: int) -> list[str]:
    """Every tensor, layer by layer."""

    async def order() -> list[str]:
        keys, _ = await engine.listed(model)
        return [keys[i] for group in await _groups(engine, model, "layer", "file", "") for i in group.members]

    return await engine.derived(model, "order", None, order)


async def tree_rows(engine: Engine, model: int, how: Arrangement, start: int, stop: int) -> TreeRows:
    outline, (keys, tensors) = await _outline(engine, model, how), await engine.listed(model)
    rows = []
    for group, index in outline.window(start, stop):
        if index is None:
            rows.append(_group_row(group, tensors, is_open=outline.is_open(group)))
        else:
            rows.append(_tensor_row(engine.model(model), group.label, keys[index], index))
    return TreeRows(outline.total(), rows)


async def index_of(engine: Engine, model: int, tensor: int | str) -> int:
    """Of a tensor that is given by its index or, as in a link, by its name."""
    if isinstance(tensor, int):
        return tensor
    engine.model(model).tensor(tensor)  # its error suggests other names
    return (await engine.listed(model))[0].index(tensor)


async def tree_place(engine: Engine, model: int, how: Arrangement, tensor: int | str) -> RowPlace | None:
    return (await _outline(engine, model, how)).find(await index_of(engine, model, tensor))


async def tree_members(engine: Engine, model: int, how: Arrangement, group: str) -> NDArray[np.int32]:
    groups = (await _outline(engine, model, how)).groups
    return np.array(next((found.members for found in groups if found.label == group), []), np.int32)


def _label(text: str) -> str:
    return printable(shorten(text, 300))


def _group_row(group: Group[int], tensors: list[Tensor], *, is_open: bool) -> TreeRow:
    sizes: Counter[str] = Counter()
    for i in group.members:
        sizes[tensors[i].type] += tensors[i].bytes
    shares = [Share(name, colours.of_type(name), size) for name, size in sizes.most_common()]
    count = plural(len(group.members), "tensor")
    return TreeRow(group.label, None, None, _label(group.label), count, count, sizes.total(), shares, is_open)


def _tensor_row(model: Model, group: str, key: str, index: int) -> TreeRow:
    tensor = model.tensors[key]
    present = model.bytes_present(tensor)
    return TreeRow(
        group=group,
        tensor=key,
        index=index,
        label=_label(key.removeprefix(f"{group}.") if group else key),
        shape=shape_text(tensor.shape),
        ne=str(list(tensor.shape[::-1])),
        bytes=tensor.bytes,
        types=[Share(tensor.type, colours.of_type(tensor.type), tensor.bytes)],
        lack=None if tensor.offset is not None and present == tensor.bytes else "partial" if present else "missing",
    )
