"""The tensor tree. A tensor is known by its index in the model's `TensorList`."""

import fnmatch
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ggufscope import deadline, jobs
from ggufscope.arch.tensor_names import role_of, split_layer
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.outline import Group, Outline, RowPlace
from ggufscope.browser.tensor_list import TensorList, tensor_list
from ggufscope.errors import Error
from ggufscope.model import Tensor, is_left_packed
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
    in_file: list[int]  # the stored tensors that hold a tensor
    level: int = 1
    is_member: bool = False
    hidden: bool = False  # its name alone stands for the matrix that it is a member of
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
    """Each packed matrix is followed by its members: all if it matches itself, and otherwise those that do."""
    listed = await tensor_list(engine, model)
    keys, tensors = listed.keys, listed.tensors
    words, group_of = [_matcher(word, keys) for word in query.split()], _GROUP_OF[group]
    members = defaultdict(list)
    beneath: dict[int, list[int]] = {}
    sort_keys: dict[int, str | int] = {}
    for start in range(0, len(listed.unpacked), _TENSORS_PER_YIELD):
        batch = listed.unpacked[start : start + _TENSORS_PER_YIELD]
        found = [*batch, *(member for i in batch for member in listed.members.get(i, ()))]
        for matches in words:
            with deadline.for_typed_pattern():
                found = [i for i in found if matches(keys[i]) or matches(tensors[i].type)]
        matching = set(found)
        for i in batch:
            if i in listed.members and (own := [m for m in listed.members[i] if i in matching or m in matching]):
                beneath[i] = own
            elif i not in matching:
                continue
            members[group_of(tensors[i])].append(i)
            if sort != "file":
                sort_keys[i] = _natural(keys[i]) if sort == "name" else -tensors[i].bytes
        await jobs.progress("Arranging tensors", start, len(listed.unpacked))
    labels = sorted(members, key=_natural) if sort == "name" or group == "layer" else list(members)
    if sort == "size":
        labels.sort(key=lambda label: -sum(tensors[i].bytes for i in members[label]))
    labels.sort(key=bool)  # tensors outside any group come first
    groups = []
    for label in labels:
        ordered = sorted(members[label], key=sort_keys.__getitem__) if sort_keys else members[label]
        groups.append(
            Group(label, [each for i in ordered for each in (i, *beneath.get(i, ()))] if beneath else ordered)
        )
    return groups


async def _outline(engine: Engine, model: int, how: Arrangement) -> Outline[int]:
    inputs = how["group"], how["sort"], how["query"].strip()[:200]
    groups = await engine.derived(model, "tree", inputs, lambda: _groups(engine, model, *inputs))
    few = len(engine.model(model).tensors) <= _OPEN_UP_TO
    return Outline(groups, set(how["toggled"]), open_by_default=bool(inputs[2]) or few)


async def reading_order(engine: Engine, model: int) -> list[str]:
    """Every tensor that is no member of another, layer by layer."""

    async def order() -> list[str]:
        listed, groups = await tensor_list(engine, model), await _groups(engine, model, "layer", "file", "")
        return [listed.keys[i] for group in groups for i in group.members if i not in listed.owners]

    return await engine.derived(model, "order", None, order)


async def tree_rows(engine: Engine, model: int, how: Arrangement, start: int, stop: int) -> TreeRows:
    outline, listed = await _outline(engine, model, how), await tensor_list(engine, model)
    rows = []
    for group, index in outline.window(start, stop):
        if index is None:
            rows.append(_group_row(group, listed, is_open=outline.is_open(group)))
        else:
            rows.append(_tensor_row(listed, group.label, index))
    return TreeRows(outline.total(), rows)


async def tree_place(engine: Engine, model: int, how: Arrangement, tensor: int | str, stored: bool) -> RowPlace | None:
    """Of a tensor that is given by its index or, as in a link, by its name."""
    index = tensor if isinstance(tensor, int) else (await tensor_list(engine, model)).index_of(tensor, stored=stored)
    return (await _outline(engine, model, how)).find(index)


async def tree_members(engine: Engine, model: int, how: Arrangement, group: str) -> NDArray[np.int32]:
    groups = (await _outline(engine, model, how)).groups
    return np.array(next((found.members for found in groups if found.label == group), []), np.int32)


def _label(text: str) -> str:
    return printable(shorten(text, 300))


def _group_row(group: Group[int], listed: TensorList, *, is_open: bool) -> TreeRow:
    tensors = [listed.tensors[i] for i in group.members if i not in listed.owners]
    sizes: Counter[str] = Counter()
    for tensor in tensors:
        sizes[tensor.type] += tensor.bytes
    shares = [Share(name, colours.of_type(name), size) for name, size in sizes.most_common()]
    count = plural(len(tensors), "tensor")
    return TreeRow(group.label, None, None, _label(group.label), count, count, sizes.total(), shares, [], open=is_open)


def _tensor_row(listed: TensorList, group: str, index: int) -> TreeRow:
    key, tensor = listed.keys[index], listed.tensors[index]
    present, label = listed.model.bytes_present(tensor), key.removeprefix(f"{group}.") if group else key
    if index in listed.owners and (owner := listed.model.owner(tensor)):
        label = next(name for name, member in owner.members.items() if member is tensor)
    unknown = "not unpacked" if is_left_packed(tensor) else None
    return TreeRow(
        group=group,
        tensor=key,
        index=index,
        label=_label(label),
        shape=unknown or shape_text(tensor.shape),
        ne=unknown or str(list(tensor.shape[::-1])),
        bytes=tensor.bytes,
        types=[Share(tensor.type, colours.of_type(tensor.type), tensor.bytes)],
        in_file=listed.in_file(index),
        level=1 + bool(group) + (index in listed.owners),
        is_member=index in listed.owners,
        hidden=listed.is_hidden(index),
        lack=None if tensor.offset is not None and present == tensor.bytes else "partial" if present else "missing",
    )
