"""The tensor tree."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from ggufscope.architecture import roles
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.outline import Group, Outline
from ggufscope.model import Model
from ggufscope.text import plural, printable, shape_text, shorten

_OPEN_UP_TO = 24  # tensors; more, and the groups start closed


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
    label: str
    shape: str
    ne: str
    bytes: int
    types: list[Share]
    open: bool = False
    absent: bool = False  # the file ends before the tensor does


@dataclass(frozen=True)
class TreeRows:
    total: int
    rows: list[TreeRow]


def _natural(text: str) -> list[tuple[str, int]]:
    """A sort key that puts blk.2 before blk.10."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"([^0-9]*)([0-9]{0,18})", text)]


def _groups(model: Model, query: str) -> list[Group]:
    groups = defaultdict(list)
    for key in model.tensors:
        if query in key.casefold():
            groups[roles.split_layer(key)[0]].append(key)
    return [Group(label, groups[label]) for label in sorted(groups, key=_natural)]


async def tree_rows(engine: Engine, model: int, query: str, toggled: list[str], start: int, stop: int) -> TreeRows:
    opened, query = engine.model(model), query.strip().casefold()
    groups = engine.derived(model, "tree", query, lambda: _groups(opened, query))
    summed: dict[str, list[Share]] = engine.derived(model, "tree sums", query, dict)
    outline = Outline(groups, set(toggled), open_by_default=bool(query) or len(opened.tensors) <= _OPEN_UP_TO)
    rows = []
    for group, key in outline.window(start, stop):
        if key is None:
            if group.label not in summed:
                summed[group.label] = _shares(opened, group)
            shares, count = summed[group.label], plural(len(group.members), "tensor")
            size = sum(share.bytes for share in shares)
            rows.append(
                TreeRow(group.label, None, _label(group.label), count, count, size, shares, outline.is_open(group))
            )
        else:
            rows.append(_tensor_row(opened, group, key))
    return TreeRows(outline.total(), rows)


def _label(text: str) -> str:
    return printable(shorten(text, 300))


def _shares(model: Model, group: Group) -> list[Share]:
    sizes: Counter[str] = Counter()
    for key in group.members:
        sizes[model.tensors[key].type] += model.tensors[key].bytes
    return [Share(name, colours.of_type(name), size) for name, size in sizes.most_common()]


def _tensor_row(model: Model, group: Group, key: str) -> TreeRow:
    tensor = model.tensors[key]
    return TreeRow(
        group=group.label,
        tensor=key,
        label=_label(key.removeprefix(f"{group.label}.") if group.label else key),
        shape=shape_text(tensor.shape),
        ne=str(list(tensor.shape[::-1])),
        bytes=tensor.bytes,
        types=[Share(tensor.type, colours.of_type(tensor.type), tensor.bytes)],
        absent=tensor.offset is None or model.bytes_present(tensor) < tensor.bytes,
    )
