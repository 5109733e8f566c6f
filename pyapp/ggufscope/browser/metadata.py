"""The metadata list, and one value in full."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.browser.engine import Engine
from ggufscope.browser.outline import Group, Outline
from ggufscope.model import Strings, Value
from ggufscope.reports import wording
from ggufscope.reports.structure import strict
from ggufscope.text import printable, shorten

_PREVIEW, _ITEM_WIDTH, _SHORT_ARRAY, _ITEMS_PER_CHECKPOINT = 200, 2000, 8, 4096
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
class KeyRows:
    total: int
    rows: list[KeyRow]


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


def _matches(key: str, value: Value, query: str) -> bool:
    if query in key.casefold() or query in (wording.enum_name(key, value) or "").casefold():
        return True
    if isinstance(value.content, Strings):
        return query.encode(errors="replace") in value.content.data.lower()
    return query in wording.value_text(value, 1024).casefold()


async def _groups(values: dict[str, Value], query: str) -> list[Group[str]]:
    groups = defaultdict(list)
    for i, (key, value) in enumerate(values.items()):
        await jobs.checkpoint("Searching", i, len(values))
        if not query or _matches(key, value, query):
            groups[key.partition(".")[0] if "." in key[:-1] else ""].append(key)
    return [Group(label, keys) for label, keys in sorted(groups.items(), key=lambda group: bool(group[0]))]


async def metadata_rows(
    engine: Engine, model: int, file: str | None, query: str, closed: list[str], start: int, stop: int
) -> KeyRows:
    values, query = _values(engine, model, file), query.strip().casefold()
    groups = await engine.derived(model, "metadata", (file, query), lambda: _groups(values, query))
    outline = Outline(groups, set(closed), open_by_default=True)
    rows = [
        KeyRow(group.label, None, printable(group.label), outline.is_open(group))
        if key is None
        else _key_row(group.label, key, values[key])
        for group, key in outline.window(start, stop)
    ]
    return KeyRows(outline.total(), rows)


def _key_row(group: str, key: str, value: Value) -> KeyRow:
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


async def _search(key: str, value: Value, query: str) -> list[int]:
    """Items whose text holds the query, after the item whose index it is."""
    count = len(value.content)
    numbered = [int(query)] if query.isdecimal() and len(query) < 12 and int(query) < count else []
    found = list(numbered)
    for start in range(0, count, _ITEMS_PER_CHECKPOINT):
        for index, item in enumerate(value.items(start, start + _ITEMS_PER_CHECKPOINT), start):
            text = (
                item.content
                if item.type == "string"
                else f"{wording.value_text(item)} {wording.enum_name(key, item) or ''}"
            )
            if query in text.casefold() and index not in numbered:
                found.append(index)
        await jobs.checkpoint("Searching", start, count)
    return found


async def array_rows(
    engine: Engine, model: int, file: str | None, key: str, query: str, start: int, stop: int
) -> ItemRows:
    value, query = _values(engine, model, file)[key], query.casefold()
    shown: Sequence[int] = range(len(value.content))
    if query:
        shown = await engine.derived(model, "array", (file, key, query), lambda: _search(key, value, query))
    return ItemRows(len(shown), [_item_row(key, i, next(value.items(i, i + 1))) for i in shown[start:stop]])


async def value_text(engine: Engine, model: int, file: str | None, key: str) -> str:
    """A value in full: a string as it is, an array as JSON."""
    value = _values(engine, model, file)[key]
    return json.dumps(strict(value.plain()), ensure_ascii=False) if value.item_type else wording.value_text(value)
