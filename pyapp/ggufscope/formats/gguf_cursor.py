"""Reading the values of a GGUF header in order, fetching more of the file as they need it."""

import struct

import numpy as np

from ggufscope import jobs, limits
from ggufscope.kernels import kernels
from ggufscope.model import Strings, Value
from ggufscope.sources.base import GGUF_START, Source
from ggufscope.text import from_utf8

# By type id. The names of the numbers are also numpy's.
TYPE_NAMES = (
    "uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "bool", "string", "array",
    "uint64", "int64", "float64",
)  # fmt: skip

_LARGEST_READ = 16 * 2**20
_STRINGS_PER_YIELD, _SWAPPED_PER_YIELD = 2**18, 4096


class BrokenHeaderError(Exception):
    """Nothing past this point can be read. `cut` means that the file may simply end too soon."""

    def __init__(self, reason: str, *, cut: bool = False) -> None:
        super().__init__(reason)
        self.cut = cut


class Cursor:
    def __init__(self, source: Source, head: bytes, *, big_endian: bool, version: int) -> None:
        self.at = 8  # past the magic and the version
        self.name_follows = False  # whether another key or a tensor comes after the value being read
        self._source = source
        self._data = bytearray(head)
        self._order = ">" if big_endian else "<"
        self._count_code = "I" if version == 1 else "Q"
        self._count = struct.Struct(self._order + self._count_code)
        self._values = 0

    def require(self, length: int) -> None:
        """Make sure that the next `length` bytes are in the file and within the limit."""
        remain = self._source.size - self.at
        if length > remain:
            raise BrokenHeaderError(f"{length:,} more bytes are needed and {remain:,} remain", cut=True)
        limits.HEADER_BYTES.check(self.at + length, self._source.name)

    async def need(self, length: int) -> None:
        """Have the next `length` bytes at hand."""
        while (have := len(self._data)) < self.at + length:
            self.require(length)
            # Tripling keeps the round trips few; the cap keeps what is read past the header small.
            ahead = min(max(3 * have, GGUF_START), have + _LARGEST_READ, self._source.size, limits.HEADER_BYTES.most)
            await jobs.progress("Reading the header", have)
            self._data += await self._source.read(have, ahead - have)

    async def _need_value(self, length: int) -> None:
        """Before fetching a huge value, look past it: a damaged length seldom lands on the start of a name."""
        if length > _LARGEST_READ and self.name_follows:
            self.require(length + self._count.size)
            (following,) = self._count.unpack(await self._source.read(self.at + length, self._count.size))
            if not 0 < following <= limits.NAME_BYTES.most:
                raise BrokenHeaderError(f"a length of {length:,} bytes leads to no further entry")
        await self.need(length)

    async def numbers(self, codes: str) -> tuple[int, ...]:
        """Integers by their struct codes, where `N` is this version's count."""
        layout = self._order + codes.replace("N", self._count_code)
        length = struct.calcsize(layout)
        await self.need(length)
        self.at += length
        return struct.unpack_from(layout, self._data, self.at - length)

    async def name(self) -> str:
        (length,) = await self.numbers("N")
        if length > limits.NAME_BYTES.most:
            raise BrokenHeaderError(f"a name claims {length:,} bytes, past the limit of {limits.NAME_BYTES.wording}")
        await self.need(length)
        return self._text(length)

    def since(self, start: int, stop: int | None = None) -> bytes:
        with memoryview(self._data) as view:
            return bytes(view[start : stop or self.at])

    def _text(self, length: int) -> str:
        self.at += length
        return from_utf8(self._data[self.at - length : self.at])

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
            (length,) = await self.numbers("N")
            await self._need_value(length)
            text = self._text(length)
            return Value(kind, text, raw=self.since(self.at - length) if "\\x" in text else None)
        if kind != "array":
            return Value(kind, (await self._array_of(kind, 1))[0])
        limits.NESTING.check(depth, self._source.name)
        item = await self.type_name()
        (count,) = await self.numbers("N")
        if item == "string":
            return Value(kind, await self._strings(count), item)
        if item != "array":
            return Value(kind, await self._array_of(item, count), item)
        self.require(count * (4 + self._count.size))
        self.expect_values(count)
        self.name_follows = False
        nested = []
        for _ in range(count):
            nested.append(await self.value(item, depth + 1))
            await jobs.progress("Reading the header", self.at)
        return Value(kind, nested, item)

    async def _array_of(self, kind: str, count: int) -> np.ndarray:
        stored = np.dtype("uint8" if kind == "bool" else kind).newbyteorder(">" if self._order == ">" else "<")
        await self._need_value(count * stored.itemsize)
        items = np.frombuffer(self._data, stored, count, self.at).astype(stored.name)
        self.at += count * stored.itemsize
        return items.view(kind)  # so that a bool keeps its byte

    async def _strings(self, count: int) -> Strings:
        """Find where each string starts, without making any of them."""
        prefix, first, found = self._count.size, self.at, []
        while count:
            self.require(count * prefix)
            await self.need(prefix)
            await self.need(prefix + self._count.unpack_from(self._data, self.at)[0])
            starts = self._starts(min(count, _STRINGS_PER_YIELD))
            found.append(starts[:-1])
            count, self.at = count - len(found[-1]), int(starts[-1])
            await jobs.progress("Reading the header", self.at)
        starts = np.concatenate([*found, np.array([self.at], np.uint32)])
        starts -= np.uint32(first)
        return Strings(self.since(first), starts, prefix)

    def _starts(self, most: int) -> np.ndarray:
        """Of the next strings that are at hand, and then the end of the last."""
        if self._order == "<":
            return kernels.record_starts(self._data, self.at, self._count.size, most)
        starts, prefix = [self.at], self._count.size
        while len(starts) <= min(most, _SWAPPED_PER_YIELD) and starts[-1] + prefix <= len(self._data):
            if (end := starts[-1] + prefix + self._count.unpack_from(self._data, starts[-1])[0]) > len(self._data):
                break
            starts.append(end)
        return np.array(starts, np.uint32)
