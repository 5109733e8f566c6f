"""Model, Tensor and Finding: the one description that every format is read into."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, get_args

import numpy as np

from ggufscope.errors import Error
from ggufscope.quants import registry
from ggufscope.quants.block import Array, BlockType
from ggufscope.sources.base import Location, Source
from ggufscope.text import from_utf8, printable, suggestion

Severity = Literal["error", "warning", "info"]
Format = Literal["gguf", "safetensors", "npy", "imatrix"]  # the last is the older .dat form


@dataclass(frozen=True)
class Finding:
    """Something that is wrong or worth knowing. The message says what, why it matters, and what to do."""

    severity: Severity
    code: str
    message: str
    tensor: str | None = None
    key: str | None = None
    token: int | None = None
    at: list[int] | None = None  # a weight of `tensor`: its row, with leading axes counted as rows, and its column
    fix: str | None = None  # a llama.cpp flag that loads the file as it is

    def __post_init__(self) -> None:
        # It quotes names from the file, and a control character among them could garble the rest.
        object.__setattr__(self, "message", printable(self.message))


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]  # numpy order: the row length comes last
    file: str
    offset: int | None  # from the start of its file; None if the header breaks off before that is known
    bytes: int

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def rows(self) -> int:
        """Leading axes count as rows, so a vector is one row."""
        return prod(self.shape[:-1])

    @property
    def cols(self) -> int:
        return self.shape[-1] if self.shape else 1


@dataclass(frozen=True, eq=False)
class Strings:
    """An array of strings that stays as stored bytes until an item is asked for."""

    data: bytes
    starts: Array  # where each item's length prefix starts, and then the end of the last item
    prefix: int

    def __len__(self) -> int:
        return len(self.starts) - 1

    def joined(self, start: int, stop: int) -> bytes | None:
        """These items with a zero byte between them, which is far quicker to decode. None if any holds one itself."""
        edges = self.starts[start : stop + 1].astype(np.intp)
        data = np.frombuffer(self.data, np.uint8)[edges[0] : edges[-1]].copy()
        kept, firsts = np.ones(len(data), bool), edges[:-1] - edges[0]
        for byte in range(1, self.prefix):
            kept[firsts + byte] = False
        data[firsts] = 0
        whole = data[kept].tobytes()
        return whole[1:] if whole.count(0) == len(firsts) > 0 else None

    def raw(self, start: int = 0, stop: int | None = None) -> list[bytes]:
        edges = self.starts[start : None if stop is None else stop + 1].tolist()
        return [self.data[a + self.prefix : b] for a, b in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    """One metadata value. A number is a numpy scalar, so that it keeps its precision."""

    type: str  # "uint32", "string", "array", ...
    content: Any  # for an array: a numpy array, Strings, or a list of Values
    item_type: str | None = None

    def items(self, start: int = 0, stop: int | None = None) -> Iterator[Value]:
        """A window of an array."""
        assert self.item_type
        if isinstance(self.content, Strings):
            return (Value("string", from_utf8(item)) for item in self.content.raw(start, stop))
        if isinstance(self.content, np.ndarray):
            return (Value(self.item_type, item) for item in self.content[start:stop])
        nested: list[Value] = self.content[start:stop]
        return iter(nested)

    def plain(self, most: int | None = None) -> Any:
        """As built-in Python values, with each array cut at `most` items."""
        if isinstance(self.content, np.ndarray):
            return self.content[:most].tolist()
        if isinstance(self.content, Strings):
            return [from_utf8(item) for item in self.content.raw(0, most)]
        if self.item_type:
            return [item.plain(most) for item in self.content[:most]]
        return self.content.item() if isinstance(self.content, np.generic) else self.content


@dataclass(eq=False)
class Part:
    """One file of a model, with its own header."""

    name: str
    source: Source
    format: Format
    version: int | None = None
    big_endian: bool = False
    header_bytes: int = 0
    metadata: dict[str, Value] = field(default_factory=dict)
    tensors: list[Tensor] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)  # by id() of the tensor: why

    @property
    def header_is_broken(self) -> bool:
        return any(finding.code.startswith("header-") for finding in self.findings)


@dataclass(eq=False)
class Model:
    name: str
    format: Format
    files: dict[str, Part | None]  # in order; None for a shard that is missing
    metadata: dict[str, Value]
    tensors: dict[str, Tensor]  # by name; see `unique_key` for a name that is used twice
    findings: list[Finding]
    location: Location  # of the file that was opened
    wanted: list[str] = field(default_factory=list)  # names of files that would complete it
    side_files: list[Source] = field(default_factory=list)  # the index, configuration, and tokenizer files once read

    @property
    def parts(self) -> list[Part]:
        return [part for part in self.files.values() if part]

    @property
    def sources(self) -> list[Source]:
        return [part.source for part in self.parts] + self.side_files

    @property
    def local(self) -> bool:
        return all(source.local for source in self.sources)

    @property
    def is_whole(self) -> bool:
        """Whether every header was read to its end, so that a tensor which is not listed does not exist."""
        is_lone_shard = any(finding.code in ("missing-shard", "joined-shards") for finding in self.findings)
        return not is_lone_shard and all(part and not part.header_is_broken for part in self.files.values())

    @property
    def has_metadata(self) -> bool:
        """Whether the first header is there and whole, so that a key which is not listed does not exist."""
        first = next(iter(self.files.values()))
        return first is not None and not first.header_is_broken and self.get("split.no") in (None, 0)

    def get(self, key: str) -> Any:
        """A metadata value in plain form, or None. An array is cut at 1,024 items."""
        value = self.metadata.get(key)
        return None if value is None else value.plain(1024)

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            elsewhere = " It may be in a missing shard." if None in self.files.values() else ""
            raise Error(f"{self.name} has no tensor {name}.{elsewhere or suggestion(name, self.tensors)}")
        return self.tensors[name]

    def part_of(self, tensor: Tensor) -> Part:
        part = self.files[tensor.file]
        assert part
        return part

    def bytes_present(self, tensor: Tensor) -> int:
        """How much of the tensor its file holds: less than all of it in a partial download."""
        if tensor.offset is None:
            return 0
        return max(0, min(tensor.bytes, self.part_of(tensor).source.size - tensor.offset))

    def block_type(self, tensor: Tensor) -> BlockType:
        """How to decode the tensor, or an Error that says why it cannot be."""
        part, kind = self.part_of(tensor), registry.by_name(tensor.type)
        if reason := part.unreadable.get(id(tensor)):
            raise Error(f"{tensor.name} cannot be decoded: {reason}.")
        if tensor.offset is None:
            raise Error(f"{tensor.name} cannot be found in {tensor.file}, whose header breaks off.")
        if kind is None:
            raise Error(
                f"{tensor.name} is stored as {tensor.type}, which neither ggufscope nor its gguf package decodes."
            )
        return kind.swapped if part.big_endian else kind


def unique_key(name: str, repeats: dict[str, int], taken: dict[str, Any]) -> str:
    """The key for the second and later uses of a name: `name#2`, `name#3`. Counts them in `repeats`."""
    key = name
    while key in taken:
        repeats[name] = repeats.get(name, 1) + 1
        key = f"{name}#{repeats[name]}"
    return key
