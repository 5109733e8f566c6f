"""The metadata list, and one value in full."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ggufscope import jobs
from ggufscope.browser.engine import Engine
from ggufscope.browser.outline import Group, Outline, RowPlace
from ggufscope.browser.value_search import Query
from ggufscope.model import Value
from ggufscope.reports import wording
from ggufscope.reports.strict_json import strict
from ggufscope.text import printable, shorten
from ggufscope.tokenizer.search import Ids, numbered_first

_PREVIEW, _ITEM_WIDTH, _SHORT_ARRAY = 200, 2000, 8
_URL = re.compile(r"https?://[^\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]{1,2000}", re.IGNORECASE)


@dataclass(frozen=True)
class KeyRow:
    """A key, or the heading of a group of keys."""

    group: str
    key: str | None
    label: str
    open: bool = False
    type: str = ""
    text: str = ""
    enum: str | None = None
    length: int | None = None  # of an array
    long: bool = False  # too much for one row
    url: str | None = None


@dataclass(frozen=True)
class ChosenKey:
    row: KeyRow
    place: RowPlace | None  # None if the filter leaves it out
    item_query: str  # the filter, if that found it by its items


@dataclass(frozen=True)
class KeyRows:
    total: int
    rows: list[KeyRow]
    chosen: ChosenKey | None


@dataclass(frozen=True)
class ItemRow:
    index: int
    text: str
    enum: str | None


@dataclass(frozen=True)
class ItemRows:
    total: int
    rows: list[ItemRow]


def _values(engine: Engine, model: int, file: str | None) -> dict[str, Value]:
    """The model's metadata, or one shard's own."""
    opened = engine.model(model)
    part = None if file is None else opened.files.get(file)
    return part.metadata if part else opened.metadata


def _group_of(key: str) -> str:
    return key.partition(".")[0] if "." in key[:-1] else ""


async def _matches_by_items(key: str, value: Value, query: Query) -> bool:
    return bool(value.item_type) and not query.is_in(key) and await query.is_in_an_item(key, value)


async def _groups(values: dict[str, Value], query: Query) -> list[Group[str]]:
    groups = defaultdict(list)
    for i, (key, value) in enumerate(values.items()):
        await jobs.progress("Searching", i, len(values))
        if (
            query.is_in(key)
            or query.is_in_value(key, value, _SHORT_ARRAY)
            or await _matches_by_items(key, value, query)
        ):
            groups[_group_of(key)].append(key)
    return [Group(label, keys) for label, keys in sorted(groups.items(), key=lambda group: bool(group[0]))]


async def metadata_rows(
    engine: Engine, model: int, file: str | None, query: str, closed: list[str], key: str | None, start: int, stop: int
) -> KeyRows:
    """A window of the list and, wherever it is, the chosen `key` if the header has it."""
    values, query = _values(engine, model, file), query.strip()
    groups = await engine.derived(model, "metadata", (file, query), lambda: _groups(values, Query(query)))
    outline = Outline(groups, set(closed), open_by_default=True)
    rows = [
        KeyRow(group.label, None, printable(group.label), outline.is_open(group))
        if member is None
        else _key_row(member, values[member])
        for group, member in outline.window(start, stop)
    ]
    if key is None or key not in values:
        return KeyRows(outline.total(), rows, None)
    item_query = query if await _matches_by_items(key, values[key], Query(query)) else ""
    return KeyRows(outline.total(), rows, ChosenKey(_key_row(key, values[key]), outline.find(key), item_query))


def _key_row(key: str, value: Value) -> KeyRow:
    group = _group_of(key)
    length = len(value.content) if value.item_type else None
    text = wording.value_text(value, _SHORT_ARRAY)
    return KeyRow(
        group=group,
        key=key,
        label=printable(shorten(key.removeprefix(f"{group}.") if group else key, _PREVIEW)),
        type=wording.type_text(value),
        text=printable(shorten(text, _PREVIEW)),
        enum=wording.enum_name(key, value),
        length=length,
        long=(length or 0) > _SHORT_ARRAY or len(text) > _PREVIEW or "\n" in text,
        url=text if value.type == "string" and _URL.fullmatch(text) else None,
    )


def _item_row(key: str, index: int, item: Value) -> ItemRow:
    text = wording.value_text(item, _ITEM_WIDTH, quoted=True)
    return ItemRow(index, printable(shorten(text, _ITEM_WIDTH)), wording.enum_name(key, item))


async def _search(key: str, value: Value, query: str) -> Ids:
    found = [index async for index in Query(query).items(key, value)]
    return numbered_first(query, len(value.content), np.array(found, np.intp))


async def array_rows(
    engine: Engine, model: int, file: str | None, key: str, query: str, start: int, stop: int
) -> ItemRows:
    value = _values(engine, model, file)[key]
    shown: range | Ids = range(len(value.content))
    if query:
        shown = await engine.derived(model, "array", (file, key, query), lambda: _search(key, value, query))
    return ItemRows(len(shown), [_item_row(key, i, next(value.items(i, i + 1))) for i in map(int, shown[start:stop])])


async def value_text(engine: Engine, model: int, file: str | None, key: str) -> str:
    """A value in full: a string as it is, an array as JSON."""
    value = _values(engine, model, file)[key]
    return json.dumps(strict(value.plain()), ensure_ascii=False) if value.item_type else wording.value_text(value)
