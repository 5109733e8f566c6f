"""One GGUF file to a Part: versions 1 to 3, in either byte order.

The header is read front to back. Where it breaks off, all that came before is kept and a finding says where.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cache
from math import prod

from ggufscope import jobs, limits
from ggufscope.errors import NotAModelError
from ggufscope.formats import gguf_faults
from ggufscope.formats.gguf_cursor import BrokenHeaderError, Cursor
from ggufscope.formats.layout import broken_header, layout_faults
from ggufscope.model import Part, Tensor, unique_key
from ggufscope.quants import registry
from ggufscope.sources.base import Source
from ggufscope.text import shorten

MAGIC = b"GGUF"
DEFAULT_ALIGNMENT = 32
_MOST_WEIGHTS = 2**63


@dataclass(slots=True)
class _Entry:
    name: str
    ne: tuple[int, ...]
    type_id: int
    offset: int  # from the start of the data


async def read(source: Source, head: bytes, name: str) -> Part:
    version = int.from_bytes(head[4:8], "little")
    big_endian = version & 0xFFFF == 0  # nothing else in the file shows the byte order
    if big_endian:
        version = int.from_bytes(head[4:8], "big")
    if len(head) >= 8 and not 0 < version < 256:
        raise NotAModelError(f"{name} starts like a GGUF file, but its version is {version:,}: the header is damaged.")
    cursor = Cursor(source, head, big_endian=big_endian, version=version)
    try:
        tensor_count, key_count = await cursor.numbers("NN")
    except BrokenHeaderError:
        raise NotAModelError(
            f"{name} holds only the first {source.size} bytes of a GGUF file. Download it again."
        ) from None
    limits.TENSORS.check(tensor_count, name)
    cursor.expect_values(key_count)

    part = Part(name, source, "gguf", version, big_endian)
    entries: list[_Entry] = []
    repeated_keys: dict[str, bool] = {}
    data_start = None
    try:
        await _read_metadata(cursor, key_count, tensor_count, part, repeated_keys)
        await _read_entries(cursor, tensor_count, entries, part)
        data_start = -(-cursor.at // alignment_of(part)) * alignment_of(part)
    except BrokenHeaderError as broken:
        done = f"{len(part.metadata):,} of {key_count:,} keys and {len(entries):,} of {tensor_count:,} tensors"
        part.findings.append(broken_header(name, cursor.at, done, str(broken), cut=broken.cut))
    part.header_bytes = cursor.at
    await _place(entries, data_start, part)
    part.findings += layout_faults(part, alignment_of(part))
    part.findings += gguf_faults.find(part, repeated_keys, alignment_of(part))
    return part


async def _read_metadata(cursor: Cursor, count: int, tensors: int, part: Part, repeated: dict[str, bool]) -> None:
    """`repeated` gets each later use of a key, and whether that has the same bytes as the first."""
    repeats: dict[str, int] = {}
    spans: dict[str, tuple[int, int]] = {}
    for i in range(count):
        part.entry_starts.append(start := cursor.at)
        cursor.name_follows = i + 1 < count + tensors
        key = await cursor.name()
        if not key and key in part.metadata:
            raise BrokenHeaderError("keys have no names here, as in a stretch of zeros")
        try:
            value = await cursor.value(await cursor.type_name())
        except BrokenHeaderError as broken:
            raise BrokenHeaderError(f"in the value of {shorten(key, 80)}, {broken}", cut=broken.cut) from None
        part.metadata[listed := unique_key(key, repeats, part.metadata)] = value
        spans[listed] = start, cursor.at
        if listed != key:
            repeated[listed] = cursor.since(start) == cursor.since(*spans[key])
        await jobs.progress("Reading the header", cursor.at)


async def _read_entries(cursor: Cursor, count: int, entries: list[_Entry], part: Part) -> None:
    for i in range(count):
        part.entry_starts.append(cursor.at)
        name = await cursor.name()
        (dimensions,) = await cursor.numbers("I")
        if not name and not dimensions:
            raise BrokenHeaderError("a tensor has neither name nor shape, as in a stretch of zeros")
        if dimensions > limits.DIMENSIONS.most:
            limit = limits.DIMENSIONS.wording
            raise BrokenHeaderError(f"{shorten(name, 80)} claims {dimensions:,} dimensions, past the limit of {limit}")
        *ne, type_id, offset = await cursor.numbers(f"{dimensions}NIQ")
        if prod(n or 1 for n in ne) >= _MOST_WEIGHTS:
            raise BrokenHeaderError(f"{shorten(name, 80)} claims more weights than a 64-bit count can hold")
        entries.append(_Entry(name, tuple(ne), type_id, offset))
        await jobs.progress(f"Reading the tensor table of {part.name}", i, count)


def alignment_of(part: Part) -> int:
    """A writer that gave the key a wrong type has still padded to its value."""
    value = part.metadata.get("general.alignment")
    text = str(value.content).removesuffix(".0") if value and not value.item_type else ""
    return int(text) if re.fullmatch("[1-9][0-9]{0,19}", text) else DEFAULT_ALIGNMENT


async def _place(entries: list[_Entry], data_start: int | None, part: Part) -> None:
    """Turn table entries into tensors. One whose size its type does not tell runs up to the next."""
    offsets = sorted(entry.offset for entry in entries)
    data_bytes = 0 if data_start is None else part.source.size - data_start
    name_of = cache(registry.name_of)
    for i, entry in enumerate(entries):
        type_name = name_of(entry.type_id)
        kind = registry.by_name(type_name)
        weights, row = prod(entry.ne), entry.ne[0] if entry.ne else 1
        if kind and row % kind.weights == 0:
            size = weights // kind.weights * kind.block_bytes
        else:
            following = bisect_right(offsets, entry.offset)
            end = offsets[following] if following < len(offsets) else data_bytes
            size = max(end - entry.offset, 0) if weights else 0
        offset = None if data_start is None else data_start + entry.offset
        tensor = Tensor(entry.name, type_name, entry.ne[::-1], part.name, offset, size)
        part.tensors.append(tensor)
        if kind and row % kind.weights:
            part.unreadable[id(tensor)] = (
                f"its rows of {row:,} values do not fill {type_name}'s blocks of {kind.weights}"
            )
        await jobs.progress("Listing tensors", i, len(entries))
