"""What a draft changes in the end, whichever edits led there."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from ggufscope.arch import enums
from ggufscope.edit.draft import TOKENS, Draft
from ggufscope.edits import Edit
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import Raw, converted, item_text, text_of
from ggufscope.text import from_utf8, plural, printable, quoted, shorten, to_bytes

_MOST_ITEMS = 64  # that are listed one by one, and that a value is cut at
_SHORT = 60  # characters


@dataclass(frozen=True)
class ChangeMade:
    """One way in which the copy differs from its source."""

    action: Literal["set", "add", "remove", "rename-tensor", "remove-tensor", "add-tensor"]
    text: str
    key: str | None = None
    index: int | None = None  # of an array's item
    tensor: str | None = None
    type: str | None = None
    old: Any = None
    new: Any = None  # of a tensor, its name
    fixes: str | None = None  # the code of the finding


Listed = tuple[ChangeMade, Edit | None]  # with the edit that makes it, if one does


def _plain(raw: Raw | None) -> Any:
    if raw is None:
        return None
    items: list[Any] = raw.items[:_MOST_ITEMS]
    if raw.item_type == "string":
        items = list(map(from_utf8, items))
    else:
        items = np.frombuffer(b"".join(items), np.dtype(raw.item_type).newbyteorder("<")).tolist()
    return items if raw.is_array else items[0]


def _shown(draft: Draft, key: str, raw: Raw, *, is_old: bool) -> str:
    if raw.is_array:
        text = text_of(raw) if len(raw.items) <= _MOST_ITEMS else None
        return text if text and len(text) <= _SHORT else plural(len(raw.items), "item")
    text = item_text(raw.items[0], raw.type)
    if raw.type == "string":
        return quoted(from_utf8(raw.items[0])) if len(text) <= _SHORT else plural(len(text), "character")
    if "int" in raw.type and key.endswith("_token_id") and draft.type_of(TOKENS) == "string[]":
        tokens = (draft.original(TOKENS) if is_old else None) or draft.get(TOKENS)
        is_known = tokens and 0 <= int(text) < len(tokens.items)
        return f"{text} {quoted(from_utf8(tokens.items[int(text)]))}" if tokens and is_known else text
    name = enums.names_for(key).get(int(text)) if "int" in raw.type else None
    return f"{text} {name}" if name else text


def _change(draft: Draft, key: str, old: Raw | None, new: Raw, index: int | None = None) -> Listed:
    is_there = old is not None or (index is None and key in draft.model.metadata)
    is_retyped = index is None and (not old or old.type != new.type)
    edit = Edit("set", key, text_of(new), new.type if index is None else None, index)
    said = _shown(draft, key, new, is_old=False) + f" ({new.type})" * is_retyped
    if old and is_retyped and _is_converted(old, new):
        edit, said = Edit("set", key, type=new.type), f"{old.type} → {new.type}"
    elif old:
        said = f"{_shown(draft, key, old, is_old=True)}{f' ({old.type})' * is_retyped} → {said}"
    name = from_utf8(to_bytes(key))
    text = printable(f"{'Set' if is_there else 'Add'} {Edit('set', shorten(name, 120), index=index).argument}: {said}")
    return ChangeMade("set" if is_there else "add", text, name, index, None, new.type, _plain(old), _plain(new)), edit


def _is_converted(old: Raw, new: Raw) -> bool:
    try:
        return converted(old, new.type) == new
    except Error:
        return False


def _original(draft: Draft, key: str) -> Raw | None:
    value = draft.model.metadata.get(key)
    return None if value and value.item_type == "array" else draft.original(key)


def changed_keys(draft: Draft) -> dict[str, Raw | None]:
    def differs(key: str, new: Raw | None) -> bool:
        return new != _original(draft, key) if new else key in draft.model.metadata

    return {key: new for key, new in draft.keys.items() if differs(key, new)}


def changed_names(draft: Draft) -> dict[str, str | None]:
    return {key: name for key, name in draft.names.items() if name != draft.model.tensors[key].name}


def _of_key(draft: Draft, key: str, new: Raw | None) -> Iterator[Listed]:
    old = _original(draft, key)
    if new is None:
        text = printable(f"Remove {shorten(key, 120) or 'the key with no name'}")
        yield ChangeMade("remove", text, key, old=_plain(old)), Edit("remove", key)
        return
    if old and old.is_array and old.type == new.type and _MOST_ITEMS < len(old.items) <= len(new.items):
        pairs = [(at, a, b) for at, (a, b) in enumerate(zip_longest(old.items, new.items)) if a != b]
        if len(pairs) <= _MOST_ITEMS:
            for at, a, b in pairs:
                yield _change(draft, key, None if a is None else Raw(old.item_type, [a]), Raw(new.item_type, [b]), at)
            return
    yield _change(draft, key, old, new)


def changes_of(draft: Draft) -> Iterator[Listed]:
    for key, new in changed_keys(draft).items():
        yield from _of_key(draft, key, new)
    for key, name in changed_names(draft).items():
        if name is None:
            text = printable(f"Remove the tensor {shorten(key, 120)}")
            yield ChangeMade("remove-tensor", text, tensor=key), Edit("remove-tensor", key)
        else:
            text = printable(f"Rename {shorten(key, 120)} → {shorten(name, 120)}")
            yield ChangeMade("rename-tensor", text, tensor=key, new=name), Edit("rename-tensor", key, name)
    for name in draft.added:
        yield ChangeMade("add-tensor", printable(f"Add the tensor {shorten(name, 120)}"), tensor=name), None
