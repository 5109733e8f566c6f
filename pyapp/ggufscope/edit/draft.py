"""A GGUF's header with edits applied, before anything is written."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NoReturn

from ggufscope import limits
from ggufscope.edit import values
from ggufscope.edit.editable import why_not_editable
from ggufscope.edits import Edit
from ggufscope.errors import Error, NotFoundError
from ggufscope.formats import gguf_values
from ggufscope.formats.gguf import DEFAULT_ALIGNMENT, alignment_of
from ggufscope.formats.gguf_values import Raw, item_text, raw_of
from ggufscope.formats.gguf_writer import NewTensor
from ggufscope.model import Model, unique_key
from ggufscope.text import from_utf8, plural, quoted, shorten, suggestion, to_bytes, to_text
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.loading import TEMPLATE_KEY

TOKENS, TEMPLATE_NAMES, TENSOR_COUNT = f"{PREFIX}tokens", "tokenizer.chat_templates", "split.tensors.count"
_ALIGNMENT = "general.alignment"


def matching(pattern: str, names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The name itself, or else those that it stands for, each with the text at every *."""
    if (name := from_utf8(to_bytes(pattern))) in names:
        return {name: ()}
    limits.WILDCARDS.check(name.count("*"), quoted(name))
    regex = re.compile("(.*)".join(map(re.escape, name.split("*"))), re.DOTALL)
    return {match[0]: match.groups() for match in map(regex.fullmatch, names if "*" in name else ()) if match}


class Draft:
    def __init__(self, model: Model) -> None:
        if why := why_not_editable(model):
            raise Error(why)
        self.model = model
        self.keys: dict[str, Raw | None] = {}  # those that have been set, or removed
        self.names: dict[str, str | None] = {}  # likewise, by a tensor's key in the model
        self.added: dict[str, NewTensor] = {}
        self.notes: list[str] = []
        self._read: dict[str, Raw] = {}

    def original(self, key: str) -> Raw | None:
        if key not in self._read and key in self.model.metadata:
            self._read[key] = raw_of(self.model.metadata[key])
        return self._read.get(key)

    def get(self, key: str) -> Raw | None:
        return self.keys[key] if key in self.keys else self.original(key)

    def type_of(self, key: str) -> str | None:
        if key in self.keys:
            return raw.type if (raw := self.keys[key]) else None
        value = self.model.metadata.get(key)
        return value.full_type if value and value.item_type != "array" else None

    @property
    def key_names(self) -> list[str]:
        return [key for key in {**self.model.metadata, **self.keys} if self.keys.get(key, True)]

    @property
    def tensor_keys(self) -> dict[str, str]:
        """By the name under which the edited model lists each."""
        listed: dict[str, str] = {}
        repeats: dict[str, int] = {}
        for key, tensor in self.model.tensors.items():
            if (name := self.names.get(key, tensor.name)) is not None:
                listed[unique_key(name, repeats, listed)] = key
        return listed

    @property
    def architecture(self) -> str | None:
        raw = self.get("general.architecture") if self.type_of("general.architecture") == "string" else None
        return to_text(raw.items[0]) if raw else None

    @property
    def alignment(self) -> int:
        if _ALIGNMENT not in self.keys:
            return alignment_of(self.model.parts[0])
        raw = self.keys[_ALIGNMENT]
        return int(item_text(raw.items[0], raw.type)) if raw else DEFAULT_ALIGNMENT

    def known_type(self, key: str, *, is_list: bool) -> str | None:
        return values.known_type(key, self.architecture, self.type_of(key), is_list=is_list)

    def apply(self, edits: Sequence[Edit], *, may_lack: bool = False) -> None:
        """Tensors go by the names that they had before, so two can swap. `may_lack` is for what is to be removed."""
        tensors = self.tensor_keys if any(edit.action.endswith("tensor") for edit in edits) else {}
        variants, moved = self._variants(), self._later_repeats()
        for edit in edits:
            try:
                if edit.action.endswith("tensor"):
                    self._change_tensors(edit, tensors)
                elif edit.action == "set":
                    self._set(moved.get(edit.name, edit.name), edit)
                else:
                    self._remove(moved.get(edit.name, edit.name), edit.index)
            except NotFoundError as error:
                if not (may_lack and edit.action.startswith("remove")):
                    raise
                self.notes.append(str(error))
        named = {edit.name for edit in edits}
        if TEMPLATE_NAMES not in named:
            self._list_variants(variants)
        if tensors:
            self.settle_tensors(recount=TENSOR_COUNT not in named)

    def _later_repeats(self) -> dict[str, str]:
        """Once the first use of a key is gone, the edited model lists the next under its plain name."""
        names = (key.rpartition("#") for key in reversed(self.key_names))
        return {name: f"{name}#{number}" for name, _, number in names if name and self.keys.get(name, True) is None}

    def _lacks(self, what: str, name: str, names: Iterable[str]) -> NoReturn:
        raise NotFoundError(f"{self.model.name} has no {what} {shorten(name, 200)}.{suggestion(name, names)}")

    def _set(self, name: str, edit: Edit) -> None:
        key = next(iter(matching(name, self.model.metadata)), name) if "*" not in name else name
        is_new = key not in self.model.metadata and not self.keys.get(key)
        if (edit.value is None or edit.index is not None) and not self.keys.get(key, not is_new):
            self._lacks("key", key, self.key_names)
        if is_new:
            _require_name(key, "A key")
            if "*" in key:
                raise Error(f"--set takes one key, so * cannot stand for any text in {quoted(key)}.")
        kind = gguf_values.require_type(edit.type) if edit.type else None
        try:
            raw = self._value(key, edit, kind) if edit.index is None else self._with_item(key, edit, kind)
            if key == _ALIGNMENT and raw != self.original(key):
                _require_alignment(raw)
        except Error as error:
            raise Error(
                f"{shorten(Edit('set', key, index=edit.index).argument, 200)} cannot be set: {error}."
            ) from None
        if is_new and not self.known_type(key, is_list=False):
            near = [other for other in self.model.metadata if other.lower().endswith(f".{key.lower()}")]
            hint = f" Did you mean {near[0]}?" if near else suggestion(key, self.model.metadata, cutoff=0.85)
            self.notes += [f"{shorten(key, 200)} is a new key, which llama.cpp is not known to read.{hint}"] * bool(
                hint
            )
        self.keys[key] = raw

    def _value(self, key: str, edit: Edit, kind: str | None) -> Raw:
        if edit.value is None:
            if not (kind and (old := self.get(key))):
                raise Error("it needs a value, as in KEY=VALUE")
            return gguf_values.converted(old, kind)
        kind = kind or self.known_type(key, is_list=gguf_values.json_list(edit.value) is not None)
        kind = kind or values.type_by_spelling(edit.value)
        return gguf_values.parse(edit.value, kind, values.meaning_for(key, kind, lambda: self.get(TOKENS)))

    def _array(self, key: str, index: int, more: int = 0) -> Raw:
        """One of the draft's own, whose items may be changed in place."""
        if not ((raw := self.get(key)) and raw.is_array):
            raise Error("it is no array")
        if not 0 <= index < len(raw.items) + more:
            reach = f", numbered from 0 to {len(raw.items) - 1}" * bool(raw.items)
            raise Error(f"the array has {plural(len(raw.items), 'item')}{reach}")
        return raw if key in self.keys else Raw(raw.type, list(raw.items))

    def _with_item(self, key: str, edit: Edit, kind: str | None) -> Raw:
        """The index after the last adds an item."""
        assert edit.index is not None
        raw = self._array(key, edit.index, more=1)
        if edit.value is None or kind not in (None, raw.item_type):
            raise Error(f"an item needs a value of the array's type, {raw.item_type}")
        meant = values.meaning_for(key, raw.type, lambda: self.get(TOKENS))(edit.value)
        raw.items[edit.index : edit.index + 1] = [gguf_values.parse_item(meant, raw.item_type)]
        return raw

    def _remove(self, name: str, index: int | None) -> None:
        keys = matching(name, self.key_names) or self._lacks("key", name, self.key_names)
        for key in keys:
            if index is None:
                self.keys[key] = None
                continue
            try:
                self.keys[key] = raw = self._array(key, index)
            except Error as error:
                raise Error(f"{shorten(key, 200)}[{index}] cannot be removed: {error}.") from None
            del raw.items[index]

    def _change_tensors(self, edit: Edit, tensors: dict[str, str]) -> None:
        if taken := next(iter(matching(edit.name, self.added)), None):
            raise Error(f"{shorten(taken, 200)} is being taken from another model. Change it in a second edit.")
        found = matching(edit.name, tensors) or self._lacks("tensor", edit.name, tensors)
        for name, texts in found.items():
            if edit.action == "remove-tensor":
                self.names[tensors[name]] = None
                continue
            parts = (edit.value or "").split("*") if texts else [edit.value or ""]
            if len(parts) != len(texts) + 1:
                raise Error(f"{quoted(edit.argument)} needs as many * on each side, since each stands for one text.")
            new = "".join(part + text for part, text in zip(parts, [*texts, ""], strict=True))
            _require_name(new, "A tensor")
            if self.names.get(tensors[name], "") is not None:
                self.names[tensors[name]] = new

    def settle_tensors(self, *, recount: bool = True) -> None:
        final = [self.names.get(key, tensor.name) for key, tensor in self.model.tensors.items()]
        new, seen = {*self.names.values(), *self.added}, set()
        for name in filter(None, (*final, *self.added)):
            if name in seen and name in new:
                raise Error(f"Two tensors would be named {shorten(name, 200)}.")
            seen.add(name)
        count = len(final) - final.count(None) + len(self.added)
        if (
            recount
            and (count != len(final) or TENSOR_COUNT in self.keys)
            and "int" in (kind := self.type_of(TENSOR_COUNT) or "")
        ):
            self.keys[TENSOR_COUNT] = gguf_values.parse(str(count), kind)

    def _variants(self) -> list[bytes]:
        start = f"{TEMPLATE_KEY}."
        return [to_bytes(key.removeprefix(start)) for key in self.key_names if key.startswith(start)]

    def _list_variants(self, before: list[bytes]) -> None:
        """Other programs find the named templates by this list."""
        if (now := self._variants()) != before:
            old = self.get(TEMPLATE_NAMES) if self.type_of(TEMPLATE_NAMES) == "string[]" else None
            kept = [name for name in old.items if name in now or name not in before] if old else []
            names = list(dict.fromkeys([*kept, *now]))
            self.keys[TEMPLATE_NAMES] = Raw("string[]", names) if names else None


def _require_name(name: str, what: str) -> None:
    if not name:
        raise Error(f"{what} needs a name.")
    limits.NAME_BYTES.check(len(to_bytes(name)), quoted(name))


def _require_alignment(raw: Raw) -> None:
    number = int(item_text(raw.items[0], raw.type)) if "int" in raw.type and not raw.is_array else 0
    if not (0 < number <= limits.ALIGNMENT.most and number.bit_count() == 1):
        raise Error(f"it must be a power of two, from 1 to {limits.ALIGNMENT.most:,}")
