"""Reading the values of a GGUF header in order, fetching more of the file as they need it."""

import struct
from array import array

import numpy as np

from ggufscope import jobs, limits
from ggufscope.model import Strings, Value
from ggufscope.sources.base import Source
from ggufscope.text import from_utf8

# By type id. The names of the numbers are also numpy's.
TYPE_NAMES = (
    "uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool", "string", "array",
    "uint64", "int64", "float64",
)  # fmt: skip

_SECOND_READ = 2 * 2**20
_STRINGS_PER_CHECKPOINT = 16384


class BrokenHeaderError(Exception):
    """Nothing past this point can be read. `cut` means that the file may simply end too soon."""

    def __init__(self, reason: str, *, cut: bool = False) -> None:
        super().__init__(reason)
        self.cut = cut


class Cursor:
    def __init__(self, source: Source, head: bytes, *, big_endian: bool, version: int) -> None:
        self.at = 8  # past the magic and the version
        self._source = source
        self._data = bytearray(head)
        self._order = ">" if big_endian else "<"
        self._count_code = "I" if version == 1 else "Q"
        self._count = struct.Struct(self._order + self._count_code)
        self._values = 0

    async def need(self, length: int) -> None:
        """Make sure that the next `length` bytes are in the file, within the limit, and at hand."""
        end, have, size = self.at + length, len(self._data), self._source.size
        if end <= have:
            return
        if end > size:
            raise BrokenHeaderError(f"{length:,} more bytes are needed and {size - self.at:,} remain", cut=True)
        limits.HEADER_BYTES.check(end, self._source.name)
        # Doubling keeps the round trips few; the cap keeps what is read past the header small.
        ahead = min(max(2 * have, _SECOND_READ), have + 32 * 2**20, size, limits.HEADER_BYTES.most)
        await jobs.checkpoint("Reading the header", have)
        self._data += await self._source.read(have, max(end, ahead) - have)

    async def numbers(self, codes: str) -> tuple[int, ...]:
        """Integers by their struct codes, where `N` is this version's count."""
        layout = self._order + codes.replace("N", self._count_code)
        length = struct.calcsize(layout)
        await self.need(length)
        self.at += length
        return struct.unpack_from(layout, self._data, self.at - length)

    async def raw_string(self) -> bytearray:
        (length,) = await self.numbers("N")
        await self.need(length)
        self.at += length
        return self._data[self.at - length : self.at]

    async def type_name(self) -> str:
        (type_id,) = await self.numbers("I")
        if type_id >= len(TYPE_NAMES):
            raise BrokenHeaderError(f"{type_id:,} is not a value type")
        return TYPE_NAMES[type_id]

    def expect_values(self, count: int) -> None:
        """Each key and nested array becomes an object, so their number is limited."""
        self._values += count
        limits.METADATA_VALUES.check(self._values, self._source.name)

    async def value(self, kind: str, depth: int = 1) -> Value:
        if kind == "string":
            return Value(kind, from_utf8(await self.raw_string()))
        if kind != "array":
            return Value(kind, (await self._array_of(kind, 1))[0])
        limits.NESTING.check(depth, self._source.name)
        item = await self.type_name()
        (count,) = await self.numbers("N")
        if item == "string":
            return Value(kind, await self._strings(count), item)
        if item != "array":
            return Value(kind, await self._array_of(item, count), item)
        await self.need(count * (4 + self._count.size))
        self.expect_values(count)
        nested = []
        for _ in range(count):
            nested.append(await self.value(item, depth + 1))
            await jobs.checkpoint("Reading the header", self.at)
        return Value(kind, nested, item)

    async def _array_of(self, kind: str, count: int) -> np.ndarray:
        stored = np.dtype("uint8" if kind == "bool" else kind).newbyteorder(">" if self._order == ">" else "<")
        await self.need(count * stored.itemsize)
        items = np.frombuffer(self._data, stored, count, self.at).astype(kind)
        self.at += count * stored.itemsize
        return items

    async def _strings(self, count: int) -> Strings:
        """Find where each string starts, without making any of them."""
        prefix, unpack, first = self._count.size, self._count.unpack_from, self.at
        starts = array("I")
        while len(starts) < count:
            await self.need((count - len(starts)) * prefix)
            data, at, note = self._data, self.at, starts.append
            try:
                for _ in range(min(count - len(starts), _STRINGS_PER_CHECKPOINT)):
                    following = at + prefix + unpack(data, at)[0]
                    note(at)
                    at = following
            except (struct.error, OverflowError):
                pass  # ran off what has been fetched: `need` fetches more, or says why it cannot
            self.at = starts[-1]
            await self.need(at - self.at)
            self.at = at
            await jobs.checkpoint("Reading the header", at)
        starts.append(self.at)
        with memoryview(self._data) as view:
            return Strings(bytes(view[first : self.at]), np.asarray(starts) - np.uint32(first), prefix)
