"""A metadata value as the bytes that a GGUF holds, and as the text that a user types. Neither way loses anything."""

import json
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import numpy as np

from ggufscope import safe_json
from ggufscope.edits import Edit
from ggufscope.errors import Error
from ggufscope.formats.gguf_cursor import TYPE_NAMES
from ggufscope.model import Strings, Value
from ggufscope.text import listed, number_text, quoted, to_bytes, to_text

ITEM_TYPES = tuple(name for name in TYPE_NAMES if name != "array")
_SHORT_NAMES = {f"{name[0]}{8 * np.dtype(name).itemsize}": name for name in ITEM_TYPES if name[-1].isdigit()}
_OTHER_NAMES = {"str": "string", "float": "float32", "int": "int32"} | _SHORT_NAMES
_TRUTHS = {"true": b"\1", "false": b"\0", "1": b"\1", "0": b"\0"}


@dataclass(frozen=True)
class Raw:
    type: str  # "uint32", or for an array "uint32[]"
    items: list[bytes]  # little-endian, and a string without its length. A scalar has one.

    @property
    def is_array(self) -> bool:
        return self.type.endswith("[]")

    @property
    def item_type(self) -> str:
        return self.type.removesuffix("[]")


def raw_of(value: Value) -> Raw:
    if value.item_type == "array":
        raise Error("it holds arrays inside an array, which can only be removed or replaced")
    if isinstance(value.content, Strings):
        return Raw("string[]", value.content.raw())
    if value.type == "string":
        return Raw("string", [value.raw or to_bytes(value.content)])
    if value.item_type == "string":
        return Raw("string[]", [to_bytes(text) for text in value.plain()])
    numbers = np.atleast_1d(value.content)
    data, size = numbers.astype(numbers.dtype.newbyteorder("<")).tobytes(), numbers.itemsize
    return Raw(value.full_type, [data[at : at + size] for at in range(0, len(data), size)])


def type_named(text: str) -> str | None:
    """GGUF's name for a type, which may also be given as `u32` or as --override-kv spells it."""
    name = (whole := text.strip().lower()).removesuffix("[]")
    known = name if name in ITEM_TYPES else _OTHER_NAMES.get(name)
    return known and known + whole[len(name) :]


def require_type(text: str) -> str:
    if not (known := type_named(text)):
        raise Error(f"{quoted(text)} is no type. Give {listed(ITEM_TYPES, 'or', 12)}, with [] after it for an array.")
    return known


def item_text(item: bytes, kind: str) -> str:
    return to_text(item) if kind == "string" else number_text(np.frombuffer(item, np.dtype(kind).newbyteorder("<"))[0])


def text_of(raw: Raw) -> str:
    """What `parse` reads back as the same value."""
    texts = [item_text(item, raw.item_type) for item in raw.items]
    if not raw.is_array:
        return texts[0]
    return json.dumps(texts, ensure_ascii=False) if raw.item_type == "string" else f"[{', '.join(texts)}]"


def _whole_number(text: str, kind: str) -> bytes:
    bounds = np.iinfo(kind)
    try:
        number = Decimal(text)
        if bounds.min <= number <= bounds.max and number == int(number):
            return int(number).to_bytes(bounds.bits // 8, "little", signed=bounds.min < 0)
    except InvalidOperation:
        pass
    raise Error(f"{quoted(text)} does not fit {kind}, which holds whole numbers from {bounds.min} to {bounds.max}")


def _float(text: str, kind: str) -> bytes:
    code = "<f" if kind == "float32" else "<d"
    try:
        number, packed = Decimal(text), struct.pack(code, float(text))
        (kept,) = struct.unpack(code, packed)
        if not number.is_finite() or (math.isfinite(kept) and bool(kept) == bool(number)):
            return packed
    except (InvalidOperation, OverflowError, ValueError):
        pass
    bounds = np.finfo(np.dtype(kind))
    reach = f"{bounds.smallest_subnormal:.2g} to {bounds.max:.2g}"
    raise Error(f"{quoted(text)} does not fit {kind}, which holds 0 and numbers of a size from {reach}")


def parse_item(text: str, kind: str) -> bytes:
    """The message of an Error here and below is a clause."""
    if kind == "string":
        return to_bytes(text)
    if kind != "bool":
        return _float(text, kind) if kind.startswith("float") else _whole_number(text, kind)
    if (truth := _TRUTHS.get(text.strip().lower())) is None:
        raise Error(f"{quoted(text)} does not fit bool, which holds true or false")
    return truth


def json_list(text: str) -> list[object] | None:
    if not text.lstrip().startswith("["):
        return None
    try:
        items: list[object] = safe_json.loads(text.encode("utf-8", "backslashreplace"), "The value")
    except Error:
        return None
    return items


def parse(text: str, kind: str, meaning: Callable[[str], str] = str) -> Raw:
    """`meaning` turns the name of a number into its digits."""
    item = kind.removesuffix("[]")
    if item == kind:
        return Raw(kind, [parse_item(meaning(text), kind)])
    items = json_list(text)
    if items is None or (item == "string" and not all(isinstance(each, str) for each in items)):
        example = {"string": '["a", "b"]', "bool": "[true, false]"}.get(item, "[1, 2]")
        raise Error(f"{quoted(text)} does not fit {kind}, which takes a list in JSON, such as {example}")
    return Raw(kind, [parse_item(meaning(each if isinstance(each, str) else json.dumps(each)), item) for each in items])


def converted(raw: Raw, kind: str) -> Raw:
    """The same value in another type."""
    if raw.is_array != kind.endswith("[]"):
        raise Error(f"it is {'an array' if raw.is_array else 'one value'}, which does not fit {kind}")
    item = kind.removesuffix("[]")
    known = {each: parse_item(item_text(each, raw.item_type), item) for each in dict.fromkeys(raw.items)}
    return Raw(kind, [known[each] for each in raw.items])


def retyping(key: str, value: Value, *types: str) -> list[Edit] | None:
    """To the first of these types that holds the same value. Digits in place of a text mend nothing but a name."""
    for kind in (kind for kind in types if not kind.startswith("string") or key == "general.name"):
        try:
            converted(raw_of(value), kind)
        except Error:
            continue
        return [Edit("set", key, type=kind)]
    return None


def taking(key: str, value: Value | None) -> list[Edit] | None:
    """What gives a key this value, or removes it."""
    if value is None:
        return [Edit("remove", key)]
    return None if value.item_type == "array" else [Edit("set", key, text_of(raw_of(value)), value.full_type)]
