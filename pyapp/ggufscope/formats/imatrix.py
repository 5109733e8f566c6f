"""An importance matrix in llama.cpp's older .dat format, to a Part with the names of the GGUF form.

The file has a count of entries, and for each a name, a number of calls and floats. A count of chunks and the dataset's
name may follow. The floats divided by the calls are the same means that `in_sum2 / counts` gives in a GGUF.
"""

import re

import numpy as np

from ggufscope import jobs, limits
from ggufscope.formats.layout import broken_header
from ggufscope.model import Part, Tensor, Value
from ggufscope.sources.base import Source
from ggufscope.text import from_utf8

_START = re.compile(rb"(?s)..\0\0[\x04-\xff]\0\0\0[a-z][\w.]{3}")
_READ_AHEAD = 2**20


def starts(head: bytes) -> bool:
    return bool(_START.match(head)) and head[:2] != b"\0\0"


class _Reader:
    def __init__(self, source: Source, head: bytes) -> None:
        self._source, self._start, self._data = source, 0, head
        self.at = 0

    async def take(self, length: int) -> bytes:
        if self.at + length > self._source.size:
            raise EOFError
        if self.at + length > self._start + len(self._data):
            wanted = min(max(length, _READ_AHEAD), self._source.size - self.at)
            self._start, self._data = self.at, await self._source.read(self.at, wanted)
        self.at += length
        return self._data[self.at - length - self._start : self.at - self._start]

    async def number(self) -> int:
        return int.from_bytes(await self.take(4), "little")

    async def text(self) -> str:
        if (length := await self.number()) > limits.NAME_BYTES.most:
            raise ValueError(f"a name claims {length:,} bytes")
        return from_utf8(await self.take(length))


async def read(source: Source, head: bytes, name: str) -> Part:
    part, reader = Part(name, source, "imatrix"), _Reader(source, head)
    count = await reader.number()
    try:
        for done in range(count):
            await _read_entry(reader, part)
            await jobs.progress(f"Reading {name}", done, count)
        if reader.at < source.size:
            part.metadata["imatrix.chunk_count"] = Value("uint32", np.uint32(await reader.number()))
        if reader.at < source.size:
            part.metadata["imatrix.datasets"] = Value("array", [Value("string", await reader.text())], "string")
    except (EOFError, ValueError) as error:
        kept, cut = f"{len(part.tensors) // 2:,} of {count:,} entries", isinstance(error, EOFError)
        at = min(reader.at, source.size)
        part.findings.append(broken_header(name, at, kept, "the file ends there" if cut else str(error), cut=cut))
    return part


async def _read_entry(reader: _Reader, part: Part) -> None:
    name, calls_at = await reader.text(), reader.at
    await reader.number()
    if not (size := await reader.number()) or not name:
        raise ValueError("an entry is empty, as in a stretch of zeros")
    if reader.at + 4 * size > part.source.size:
        raise EOFError
    part.tensors.append(Tensor(f"{name}.counts", "I32", (1, 1), part.name, calls_at, 4))
    part.tensors.append(Tensor(f"{name}.in_sum2", "F32", (size,), part.name, reader.at, 4 * size))
    reader.at += 4 * size
