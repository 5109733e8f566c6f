"""One safetensors file to a Part.

The JSON header is parsed one entry at a time. That keeps memory small for half a million tensors,
shows names that are used twice, and keeps all that comes before a break.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

from ggufscope import jobs, limits, safe_json
from ggufscope.formats.json_values import to_value
from ggufscope.formats.layout import broken_header, layout_faults
from ggufscope.model import Finding, Part, Tensor
from ggufscope.quants import plain
from ggufscope.sources.base import Source
from ggufscope.text import shape_text, shorten, some

_DTYPES = {kind.name: kind for kind in plain.TYPES}
_START = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*(?:["}]|\Z)')
_PUNCTUATION = re.compile(r"[ \t\r\n]*([{}:,])[ \t\r\n]*")
_LIBRARY_HEADER_BYTES = 100_000_000  # the most that the safetensors library reads
_MOST_WEIGHTS = 2**64
_LARGEST_READ = 16 * 2**20
_ENTRIES_PER_YIELD = 256
_TRAILING = "other data follows its end"


def starts(head: bytes) -> bool:
    """A length, which is never all text, and then a JSON object."""
    return bool(_START.match(head, 8)) and not re.fullmatch(rb"[ -~\s]{8}", head[:8])


async def read(source: Source, head: bytes, name: str) -> Part:
    data_start = 8 + int.from_bytes(head[:8], "little")
    limits.HEADER_BYTES.check(data_start - 8, name)
    part = Part(name, source, "safetensors", header_bytes=min(data_start, source.size))
    text = await _header_text(part, head)

    invalid: list[str] = []
    whole = False
    try:
        for i, (key, entry, at) in enumerate(_entries(text)):
            if key == "__metadata__":
                _add_metadata(part, entry)
            elif not _add_tensor(part, key, entry, data_start):
                invalid.append(key)
            limits.TENSORS.check(len(part.tensors) + len(invalid), name)
            if i % _ENTRIES_PER_YIELD == 0:
                await jobs.progress(f"Reading the header of {name}", at, len(text))
        whole = True
    except json.JSONDecodeError as error:
        cut = data_start > source.size
        reason = "the file ends there" if cut else f"its JSON is invalid ({error.msg})"
        at = 8 + len(text[: error.pos].encode())
        part.findings.append(broken_header(name, at, f"{len(part.tensors):,} tensors", reason, cut=cut))
        if error.msg == _TRAILING or error.pos >= len(text.rstrip()) or not text.rstrip().endswith("}"):
            _forget_offsets(part)
    # Tensors that could not be listed leave gaps, which are no further fault.
    part.findings += (
        f for f in layout_faults(part, 1) if f.code not in ("tensor-gap", "trailing-data") or (whole and not invalid)
    )
    part.findings += _faults(part, invalid)
    return part


def _forget_offsets(part: Part) -> None:
    """With the header's length in doubt, the data could start anywhere. Only an exact fit with the file settles it."""
    if max(((t.offset or 0) + t.bytes for t in part.tensors), default=0) != part.source.size:
        unreadable = [part.unreadable.get(id(tensor)) for tensor in part.tensors]
        part.tensors = [replace(tensor, offset=None) for tensor in part.tensors]
        part.unreadable = {id(t): reason for t, reason in zip(part.tensors, unreadable, strict=True) if reason}


async def _header_text(part: Part, head: bytes) -> str:
    """Stops early at bytes that no JSON holds, so that a damaged length does not pull in the weights."""
    pieces, at = [head[8 : part.header_bytes]], len(head)
    while at < part.header_bytes and b"\0" not in pieces[-1]:
        pieces.append(await part.source.read(at, min(max(3 * at, 2**20), _LARGEST_READ, part.header_bytes - at)))
        at += len(pieces[-1])
        await jobs.progress(f"Reading the header of {part.name}", at, part.header_bytes)
    before, zero, _ = pieces.pop().partition(b"\0")
    data = b"".join([*pieces, before, zero])
    safe_json.check_depth(data, part.name)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        message = (
            f"The header of {part.name} is not valid UTF-8 at byte {8 + error.start:,}, so loaders will refuse it."
        )
        part.findings.append(Finding("error", "header-damaged", message))
        return data.decode(errors="replace")


def _entries(text: str) -> Iterator[tuple[str, Any, int]]:
    """(key, value, position) for each member of the top object."""
    decoder, at = json.JSONDecoder(), 0

    def expect(allowed: str) -> str:
        nonlocal at
        match = _PUNCTUATION.match(text, at)
        if not match or match[1] not in allowed:
            raise json.JSONDecodeError(f"expected {' or '.join(allowed)}", text, at)
        at = match.end()
        return match[1]

    def value() -> Any:
        nonlocal at
        try:
            parsed, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError:
            raise
        except ValueError:
            raise json.JSONDecodeError("a number is too long", text, at) from None
        return parsed

    expect("{")
    more = not text.startswith("}", at) or not expect("}")
    while more:
        if not text.startswith('"', at):
            raise json.JSONDecodeError("expected a name", text, at)
        key = value()
        expect(":")
        yield key, value(), at
        more = expect(",}") == ","
    if at < len(text):
        raise json.JSONDecodeError(_TRAILING, text, at)


def _add_metadata(part: Part, entry: Any) -> None:
    if isinstance(entry, dict):
        limits.METADATA_VALUES.check(len(entry), part.name)
        part.metadata |= {key: to_value(value) for key, value in entry.items()}
    if entry is not None and not (isinstance(entry, dict) and all(isinstance(v, str) for v in entry.values())):
        message = (
            f"__metadata__ in {part.name} must map names to strings, so the safetensors library will refuse the file."
        )
        part.findings.append(Finding("error", "bad-metadata", message))


def _add_tensor(part: Part, name: str, entry: Any, data_start: int) -> bool:
    try:
        dtype, shape, (start, end) = entry["dtype"], entry["shape"], entry["data_offsets"]
    except (TypeError, KeyError, ValueError):
        return False
    if not (isinstance(dtype, str) and isinstance(shape, list) and len(shape) <= limits.DIMENSIONS.most):
        return False
    numbers = (start, end, *shape)
    if set(map(type, numbers)) != {int} or min(numbers) < 0 or not start <= end < _MOST_WEIGHTS:
        return False
    if prod(filter(None, shape)) >= _MOST_WEIGHTS:
        return False
    kind = _DTYPES.get(dtype)
    tensor = Tensor(name, kind.name if kind else dtype, tuple(shape), part.name, data_start + start, end - start)
    part.tensors.append(tensor)
    if kind is None:
        part.unreadable[id(tensor)] = f"its dtype {shorten(dtype, 40)} is not in the safetensors specification"
    elif tensor.size * kind.block_bytes != tensor.bytes * kind.weights:
        part.unreadable[id(tensor)] = f"{shape_text(shape)} {dtype} values do not take up its {tensor.bytes:,} bytes"
    return True


def _faults(part: Part, invalid: list[str]) -> Iterator[Finding]:
    if part.header_bytes - 8 > _LIBRARY_HEADER_BYTES and not part.header_is_broken:
        message = (
            f"The header of {part.name} has {part.header_bytes - 8:,} bytes, and the safetensors library refuses one "
            f"over {_LIBRARY_HEADER_BYTES:,}. Save the model in more shards, or with less in __metadata__."
        )
        yield Finding("error", "oversized-header", message)
    if invalid:
        message = (
            f"{part.name} gives no valid dtype, shape and data_offsets for {some(invalid)}, so loaders will refuse it."
        )
        yield Finding("error", "bad-tensor-entry", message)
    unreadable = [t for t in part.tensors if id(t) in part.unreadable]
    if odd := [t for t in unreadable if t.type not in _DTYPES]:
        dtypes = some(sorted({t.type for t in odd}))
        message = f"The dtype {dtypes} of {some([t.name for t in odd])} is unknown, so only its bytes are shown."
        yield Finding("warning", "unknown-dtype", message, odd[0].name)
    if wrong := [t for t in unreadable if t.type in _DTYPES]:
        reasons = some([f"{shorten(t.name, 60)}: {part.unreadable[id(t)]}" for t in wrong])
        yield Finding("error", "size-mismatch", f"Loaders will refuse {part.name}. {reasons}.", wrong[0].name)
    if packed := [t.name for t in part.tensors if t.type.startswith("F6_")]:
        message = f"The specification does not say how 6-bit floats are packed. {some(packed)} is read low bits first."
        yield Finding("info", "assumed-packing", message, packed[0])
