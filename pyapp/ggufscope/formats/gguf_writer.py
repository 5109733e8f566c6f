"""A GGUF file with some keys and tensors changed.

Reading loses bytes, so nothing is written from what was read: whatever has not changed is copied as it lies.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, pairwise

from ggufscope.errors import Error
from ggufscope.formats.gguf import alignment_of
from ggufscope.formats.gguf_cursor import TYPE_NAMES
from ggufscope.formats.gguf_values import Raw
from ggufscope.model import Part, Tensor
from ggufscope.quants import registry
from ggufscope.sources.spliced import Piece, Span, length_of
from ggufscope.text import to_bytes


@dataclass(frozen=True)
class NewTensor:
    type_id: int
    shape: tuple[int, ...]
    data: Piece  # in the file's byte order


@dataclass(frozen=True)
class Rewrite:
    keys: Mapping[str, Raw | None]  # None removes one, and one that the file lacks comes last
    names: Mapping[int, str | None]  # by a tensor's place in the table; None removes it
    added: Mapping[str, NewTensor]
    alignment: int


@dataclass(frozen=True)
class _Encoder:
    order: str
    count: str

    def numbers(self, codes: str, *numbers: int) -> bytes:
        """By their struct codes, where `N` is this version's count."""
        return struct.pack(self.order + codes.replace("N", self.count), *numbers)

    def string(self, text: bytes) -> bytes:
        return self.numbers("N", len(text)) + text

    def value(self, raw: Raw) -> bytes:
        kind = self.numbers("I", TYPE_NAMES.index(raw.item_type))
        if raw.is_array:
            kind = self.numbers("I", TYPE_NAMES.index("array")) + kind + self.numbers("N", len(raw.items))
        if raw.item_type == "string":
            return kind + b"".join(map(self.string, raw.items))
        return kind + b"".join(raw.items if self.order == "<" else (item[::-1] for item in raw.items))

    def name_end(self, entry: bytes | memoryview) -> int:
        length: int = struct.unpack_from(self.order + self.count, entry)[0]
        return struct.calcsize(self.order + self.count) + length


_zeros = cache(bytes)


def _padded(piece: Piece, alignment: int) -> list[Piece]:
    return [piece, _zeros(-length_of(piece) % alignment)]


def _slots(part: Part, start: int, alignment: int) -> Iterator[tuple[int | None, list[Piece]]]:
    """The data in its order: each tensor, by its place, with its padding; and what lies before and after them."""
    source, old = part.source, alignment_of(part)
    placed = sorted((tensor.offset or 0, tensor.bytes, place) for place, tensor in enumerate(part.tensors))
    if any(offset + size > following for (offset, size, _), (following, _, _) in pairwise(placed)):
        raise Error(f"Tensors share bytes in {part.name}, so none can be added, removed or moved.")
    if alignment < old and (unsized := next(filter(lambda tensor: not _has_size(part, tensor), part.tensors), None)):
        raise Error(f"Where {unsized.name} ends is not known, so {part.name} cannot get a smaller alignment.")
    end = max((offset + size + -size % old for offset, size, _ in placed), default=start)
    edges = [*(offset for offset, _, _ in placed), end]

    def span(first: int, last: int) -> Span:
        return Span(source, first, max(min(last, source.size) - first, 0))

    if alignment == old:
        yield None, [span(start, edges[0])]
    for (offset, size, place), following in zip(placed, edges[1:], strict=True):
        yield place, _padded(span(offset, following if alignment == old else offset + size), alignment)
    yield None, [span(end, source.size)]


def _has_size(part: Part, tensor: Tensor) -> bool:
    return registry.by_name(tensor.type) is not None and id(tensor) not in part.unreadable


def _relaid(part: Part, start: int, rewrite: Rewrite) -> tuple[list[Piece], dict[int | str, int]]:
    """The data, and the offset of each old tensor by its place and of each new one by its name."""
    *old, tail = _slots(part, start, rewrite.alignment)
    kept = [(place, pieces) for place, pieces in old if place is None or rewrite.names.get(place, "") is not None]
    new = [(name, _padded(tensor.data, rewrite.alignment)) for name, tensor in rewrite.added.items()]
    data: list[Piece] = []
    offsets, at = {}, 0
    for which, pieces in (*kept, *new, tail):
        if which is not None:
            offsets[which] = at
        data += pieces
        at += sum(map(length_of, pieces))
    return data, offsets


async def _keys(part: Part, spans: Sequence[Span], rewrite: Rewrite, put: _Encoder) -> list[list[Piece]]:
    entries: list[list[Piece]] = []
    for key, span in zip(part.metadata, spans, strict=True):
        if key not in rewrite.keys:
            entries.append([span])
        elif raw := rewrite.keys[key]:
            name = replace(span, length=put.name_end(await part.source.read(span.offset, 8)))
            entries.append([name, put.value(raw)])
    new = ((key, raw) for key, raw in rewrite.keys.items() if raw and key not in part.metadata)
    return entries + [[put.string(to_bytes(key)) + put.value(raw)] for key, raw in new]


def _table(
    entries: Sequence[memoryview], rewrite: Rewrite, offsets: Mapping[int | str, int], put: _Encoder
) -> Iterator[bytes]:
    for place, entry in enumerate(entries):
        if (name := rewrite.names.get(place, "")) is not None:
            whole = put.string(to_bytes(name)) + entry[put.name_end(entry) :] if name else bytes(entry)
            yield whole[:-8] + put.numbers("Q", offsets[place]) if place in offsets else whole
    for name, tensor in rewrite.added.items():
        ne = tensor.shape[::-1]
        yield put.string(to_bytes(name)) + put.numbers(f"I{len(ne)}NIQ", len(ne), *ne, tensor.type_id, offsets[name])


async def rewritten(part: Part, rewrite: Rewrite) -> list[Piece]:
    source, alignment = part.source, alignment_of(part)
    if not (rewrite.keys or rewrite.names or rewrite.added):
        return [Span(source, 0, source.size)]
    start = part.header_bytes + -part.header_bytes % alignment
    data: list[Piece] = [Span(source, start, max(source.size - start, 0))]
    offsets: dict[int | str, int] = {}
    if rewrite.added or None in rewrite.names.values() or rewrite.alignment != alignment:
        data, offsets = _relaid(part, start, rewrite)

    put = _Encoder(">" if part.big_endian else "<", "I" if part.version == 1 else "Q")
    edges, first = [*part.entry_starts, part.header_bytes], len(part.metadata)
    keys = await _keys(part, [Span(source, a, b - a) for a, b in pairwise(edges[: first + 1])], rewrite, put)
    old = memoryview(await source.read(edges[first], part.header_bytes - edges[first]))
    entries = [old[a - edges[first] : b - edges[first]] for a, b in pairwise(edges[first:])]
    table = list(_table(entries, rewrite, offsets, put))
    header = [Span(source, 0, 8), put.numbers("NN", len(table), len(keys)), *chain(*keys), b"".join(table)]
    if (length := sum(map(length_of, header))) == part.header_bytes and not offsets and rewrite.alignment == alignment:
        return [*header, Span(source, length, source.size - length)]
    is_unpadded = source.size < start and not table  # as a file with only a vocabulary may be
    return header if is_unpadded else [*header, bytes(-length % rewrite.alignment), *data]
