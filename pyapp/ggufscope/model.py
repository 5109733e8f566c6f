"""Model, Tensor and Finding: the one description that every format is read into."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, Literal, get_args

import numpy as np

from ggufscope.edits import Candidate, Edit
from ggufscope.errors import Error
from ggufscope.quants import registry
from ggufscope.quants.block import Array, BlockType
from ggufscope.sources.base import Location, Source
from ggufscope.text import from_utf8, plural, printable, suggestion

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
    changes: list[Edit] | None = None  # that are certain to mend it
    candidates: list[Candidate] | None = None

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


@dataclass(frozen=True, slots=True)
class Packing:
    """A scheme's settings for one matrix."""

    bits: int
    group: int | None = None  # columns that share a scale: 0 for all, None if it is not stated
    group_rows: int = 1
    symmetric: bool = True  # or else it must have zero points
    zero_offset: int = 0  # what was taken from each zero point before it was stored

    def scales(self, rows: int, cols: int) -> tuple[int, int | None]:
        return -(-rows // self.group_rows), None if self.group is None else -(-cols // (self.group or cols or 1))

    def words(self, count: int, width: int = 32) -> int:
        """That so many weights fill."""
        return -(-count * self.bits // width)

    def __str__(self) -> str:
        groups = "" if self.group is None else f" in groups of {self.group or 'a whole row'}"
        blocks = f" in blocks of {self.group_rows} × {self.group}"
        return plural(self.bits, "bit") + (blocks if self.group_rows > 1 else groups)


@dataclass(frozen=True, slots=True, eq=False)
class PackedTensor(Tensor):
    """A matrix that several tensors hold together, under the name and shape that it had before packing.

    `bytes` counts them all, and its place is that of its codes. With a `problem`, so are its type and shape.
    """

    members: Mapping[str, Tensor]  # by the end of their names
    codes: str  # the member that has something of each weight
    scheme: int | None  # its place in the registry of schemes
    packing: Packing
    problem: str | None = None  # why its weights cannot be told, as a clause

    @property
    def stored(self) -> Tensor:
        return self.members[self.codes]

    @property
    def size(self) -> int:
        """With a `problem`, an estimate."""
        return 8 * self.stored.bytes // self.packing.bits if self.problem else prod(self.shape)


def is_left_packed(tensor: Tensor) -> bool:
    """Whether its type and shape are those of codes that cannot be unpacked."""
    return isinstance(tensor, PackedTensor) and tensor.problem is not None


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
    raw: bytes | None = None  # of a string that is not UTF-8, and has escapes in `content`

    @property
    def full_type(self) -> str:
        return f"{self.item_type}[]" if self.item_type else self.type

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
    entry_starts: array[int] = field(default_factory=lambda: array("I"))  # of a GGUF's keys, then of its tensors
    metadata: dict[str, Value] = field(default_factory=dict)
    tensors: list[Tensor] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unreadable: dict[int, str] = field(default_factory=dict)  # by id() of the tensor: why

    @property
    def header_is_broken(self) -> bool:
        return any(finding.code.startswith("header-") for finding in self.findings)


@dataclass(frozen=True)
class Companion:
    """A projector, adapter or draft model that Ollama loads with a model."""

    name: str  # a MODEL
    role: str
    blob: str  # its file in the store's blobs/
    bytes: int
    present: bool


@dataclass(frozen=True)
class Modelfile:
    """What Ollama keeps beside a model's GGUF."""

    template: str | None  # in Go's template language
    renderer: str | None  # code in Ollama that writes the prompt in place of any template
    parser: str | None
    system: str | None
    stop: list[str]
    parameters: dict[str, Any]
    companions: list[Companion]
    unread: list[str]  # of "config", "template", "system" and "params": those whose blob is missing or damaged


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
    ollama: Modelfile | None = None
    packed: dict[str, PackedTensor] = field(default_factory=dict)  # by name

    @cached_property
    def _owners(self) -> dict[str, PackedTensor]:
        return {member.name: tensor for tensor in self.packed.values() for member in tensor.members.values()}

    def owner(self, tensor: Tensor) -> PackedTensor | None:
        """The packed matrix that a stored tensor is a member of."""
        return None if isinstance(tensor, PackedTensor) else self._owners.get(tensor.name)

    @property
    def unpacked(self) -> Model:
        """The same model, with each packed matrix listed in place of its members."""
        return self._unpacked if self.packed else self  # if it kept itself, only the collector could free it

    @cached_property
    def _unpacked(self) -> Model:
        owners = self._owners
        tensors = {
            owners[key].name if key in owners else key: owners.get(key, own) for key, own in self.tensors.items()
        }
        return replace(self, tensors=tensors, packed={})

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
            names = self.tensors | self.packed
            raise Error(f"{self.name} has no tensor {name}.{elsewhere or suggestion(name, names)}")
        return self.tensors[name]

    def weight(self, name: str) -> Tensor:
        """A packed matrix, or else a stored tensor."""
        return self.packed.get(name) or self.tensor(name)

    def stored(self, name: str) -> Tensor:
        """A stored tensor, or else the codes of a packed matrix."""
        return self.packed[name].stored if name in self.packed else self.tensor(name)

    def part_of(self, tensor: Tensor) -> Part:
        part = self.files[tensor.file]
        assert part
        return part

    def bytes_present(self, tensor: Tensor) -> int:
        """How much of the tensor its file holds: less than all of it in a partial download."""
        if isinstance(tensor, PackedTensor):
            return sum(map(self.bytes_present, tensor.members.values()))
        if tensor.offset is None:
            return 0
        return max(0, min(tensor.bytes, self.part_of(tensor).source.size - tensor.offset))

    def block_type(self, tensor: Tensor) -> BlockType:
        """How to decode the tensor, or an Error that says why it cannot be."""
        if isinstance(tensor, PackedTensor):
            raise Error(f"{tensor.name} has no blocks of its own: it is packed into {tensor.stored.name} and others.")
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
