"""`OpenModel.save`."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ggufscope import notes
from ggufscope.api.edit import EditedModel, Editing, Request
from ggufscope.edit import options, values
from ggufscope.edit.draft import Draft
from ggufscope.edits import Edit
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import type_named
from ggufscope.library.blocking import wait
from ggufscope.model import Model
from ggufscope.native.host import hosted
from ggufscope.native.saving import OnDisk
from ggufscope.native.scratch import scratch
from ggufscope.text import from_utf8, plural, to_text

Names = str | Iterable[str]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _plain(value: Any, key: str) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist(), key)
    if isinstance(value, list | tuple):
        return [_plain(item, key) for item in value]
    if not isinstance(value, str | bytes | int | float):
        raise Error(f"{key} cannot be set to {type(value).__name__}: give text, a number, a bool or a list of those.")
    return to_text(value) if isinstance(value, bytes) else value


def _with_own_bytes(value: Any, draft: Draft, edit: Edit) -> Any:
    """`metadata` shows a byte that is not UTF-8 as an escape. A text that comes back unchanged keeps its bytes."""
    old = draft.get(edit.name) if draft.type_of(edit.name) in ("string", "string[]") else None
    exact = {from_utf8(item): to_text(item) for item in old.items if not item.isascii()} if old else {}
    literal = {to_text(item) for item in old.items if b"\\x" in item} if old else set()

    def kept(item: Any, at: int) -> Any:
        if old and isinstance(item, str) and item in literal:  # both are there, so only its place tells
            return to_text(old.items[at]) if at < len(old.items) and from_utf8(old.items[at]) == item else item
        return exact.get(item, item) if isinstance(item, str) else item

    return (
        [kept(item, at) for at, item in enumerate(value)] if isinstance(value, list) else kept(value, edit.index or 0)
    )


def _setting(draft: Draft, target: str, given: Any) -> Edit:
    edit = Edit("set", target) if target in draft.model.metadata else options.setting_of(target, None)
    value = _with_own_bytes(_plain(given, target), draft, edit)
    text = value if isinstance(value, str) else json.dumps(value)
    if edit.type or edit.index is not None:
        return replace(edit, value=text)
    known = draft.known_type(edit.name, is_list=isinstance(value, list))
    if known == "string" and not isinstance(value, str):
        raise Error(f"{edit.name} holds text, not {type(value).__name__}. To change its type, set {edit.name}:TYPE.")
    stated = (
        type_named(given.dtype.name + "[]" * bool(given.ndim)) if isinstance(given, np.ndarray | np.generic) else None
    )
    usual = (
        "string" if isinstance(value, str) else "float32" if isinstance(value, float) else values.type_by_spelling(text)
    )
    return replace(edit, value=text, type=None if known else stated or usual)


def save(
    model: Model,
    out: str | os.PathLike[str],
    settings: Mapping[str, Any],
    remove: Names,
    rename_tensors: Mapping[str, str],
    remove_tensors: Names,
    source: Model | None,
    take: Names,
    *,
    fix: bool,
    dry_run: bool,
) -> EditedModel:
    editing = Editing(model, hosted)
    edits = [
        *(_setting(editing.draft, target, value) for target, value in settings.items()),
        *(Edit("remove", key) if key in model.metadata else options.parse("remove", key) for key in _listed(remove)),
        *(Edit("rename-tensor", old, new) for old, new in rename_tensors.items()),
        *(Edit("remove-tensor", name) for name in _listed(remove_tensors)),
    ]
    request = Request(source, _listed(take), options.in_order(edits), fix)
    with scratch() as held:
        edited = wait(editing.save(model.name, request, OnDisk(os.fspath(out), held, dry_run)))
    for note in edited.notes:
        notes.tell(note)
    if added := edited.added_errors:
        notes.tell(f"The edit of {model.name} adds {plural(len(added), 'error')}. {added[0].message}")
    return edited
