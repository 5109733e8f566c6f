"""Edits as the options of `ggufscope edit`, both ways."""

import re
from collections.abc import Iterable

from ggufscope.edit.changes import changed_keys, changed_names, changes_of
from ggufscope.edit.draft import Draft
from ggufscope.edits import Action, Edit, words_of
from ggufscope.errors import Error
from ggufscope.text import quoted, to_bytes

_TARGET = re.compile(r"(?P<name>.*?)(?:\[(?P<index>-?\d{1,18})\])?(?::(?P<type>[^:]+))?", re.DOTALL | re.ASCII)
_ITEM = re.compile(r"(?P<name>.*)\[(?P<index>-?\d{1,18})\]", re.DOTALL | re.ASCII)
_LONGEST_COMMAND = 100_000  # bytes; Linux takes 128 KiB in one argument


def setting_of(target: str, value: str | None) -> Edit:
    """`target` is KEY, KEY:TYPE or KEY[INDEX]."""
    match = _TARGET.fullmatch(target.strip())
    assert match
    return Edit("set", match["name"], value, match["type"], int(match["index"]) if match["index"] else None)


def parse(action: Action, argument: str) -> Edit:
    target, equals, value = argument.partition("=")
    if action == "set":
        edit = setting_of(target, value if equals else None)
        if not (equals or edit.type):
            raise Error(f"--set takes KEY=VALUE, and {quoted(argument)} has no value.")
        return edit
    if action == "rename-tensor":
        if not equals:
            raise Error(f"--rename-tensor takes OLD=NEW, and {quoted(argument)} has no new name.")
        return Edit(action, target.strip(), value.strip())
    item = _ITEM.fullmatch(argument) if action == "remove" else None
    return Edit(action, item["name"], index=int(item["index"])) if item else Edit(action, argument)


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """So that the order of the options does not matter. Refuses those that contradict each other."""
    edits = list(dict.fromkeys(edits))
    seen: dict[tuple[bool, str, int | None], Edit] = {}
    for edit in edits:
        is_tensor = edit.action.endswith("tensor")
        other = seen.setdefault((is_tensor, edit.name, edit.index), edit)
        if other is edit and Edit("remove", edit.name) in edits and edit.index is not None:
            other = Edit("remove", edit.name)
        if other is not edit:
            raise Error(f"{quoted(edit.name)} is changed twice, in different ways. Give one of them.")

    def rank(edit: Edit) -> tuple[int, int]:
        if edit.action == "remove":  # an index counts in the array as it was
            return (0, 0) if edit.index is None else (3, -edit.index)
        if edit.index is not None:
            return 2, edit.index
        needs_tokens = edit.name.endswith(("_token_id", ".suppress_tokens")) and not (edit.value or "0").isdecimal()
        return (4 if needs_tokens else 1), 0

    return sorted(edits, key=rank)


def equal_options(draft: Draft) -> list[str] | None:
    """None if a command line cannot hold them, or would read a name otherwise."""
    edits = [edit for _, edit in changes_of(draft) if edit]
    size, again = sum(len(to_bytes(edit.argument)) for edit in edits), Draft(draft.model)
    if size > _LONGEST_COMMAND or any("\0" in edit.argument for edit in edits):
        return None
    try:
        again.apply(in_order(parse(edit.action, edit.argument) for edit in edits))
    except Error:
        return None
    is_equal = (changed_keys(again), changed_names(again)) == (changed_keys(draft), changed_names(draft))
    return words_of(edits) if is_equal else None
