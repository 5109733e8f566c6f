"""The file map: a model's files laid end to end and cut into segments.

The members of a packed matrix are segments of their own, in the matrix's colour.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ggufscope import jobs
from ggufscope.arch.tensor_names import component_of, role_of, split_layer
from ggufscope.browser import colours
from ggufscope.browser.engine import Engine
from ggufscope.browser.tensor_info import description
from ggufscope.browser.tensor_list import tensor_list
from ggufscope.model import Part, Tensor
from ggufscope.text import printable, shorten

Colouring = Literal["type", "role", "bits"]

_NO_TENSOR = -1
_SEGMENTS_PER_YIELD = 2048


@dataclass(frozen=True)
class Key:
    """One entry of the legend."""

    label: str
    colour: str
    bytes: int
    absent: bool


@dataclass(frozen=True)
class MappedFile:
    name: str
    start: int
    present: bool  # a missing shard is drawn at the size of the largest other one


@dataclass(frozen=True)
class FileMap:
    edges: NDArray[np.float64]  # segment i runs from edges[i] to edges[i + 1]
    tensors: NDArray[np.int32]  # each segment's tensor, or -1
    keys: NDArray[np.int32]  # each segment's entry in the legend
    legend: list[Key]
    files: list[MappedFile]


@dataclass(frozen=True)
class Mapped:
    """What the map says of a tensor."""

    index: int
    name: str
    label: str
    short: str
    type: str
    colour: str
    description: str
    in_file: list[int]  # the stored tensors that hold it
    hidden: bool  # its name alone stands for the matrix that it is a member of
    owner: str | None  # that matrix


def _segments(part: Part, placed: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, str | None]]:
    """(end, tensor, what it is if not weights) in file order, from each tensor's (offset, bytes, index)."""
    size, at = part.source.size, part.header_bytes
    yield at, _NO_TENSOR, "header"
    for offset, length, index in sorted(placed):
        stretches = [
            (min(offset, size), _NO_TENSOR, "padding"),
            (offset, _NO_TENSOR, "missing"),
            (min(offset + length, size), index, None),
            (offset + length, index, "missing"),
        ]
        for stretch in stretches:
            if stretch[0] > at:
                at = stretch[0]
                yield stretch
    if at < size:
        broken = part.header_is_broken
        yield size, _NO_TENSOR, "unknown" if broken else "padding"


def _classifier(colouring: Colouring) -> Callable[[Tensor], tuple[str, str]]:
    """From a tensor to its (label, colour)."""
    component = cache(component_of)

    def classify(tensor: Tensor) -> tuple[str, str]:
        if colouring == "type":
            return tensor.type, colours.of_type(tensor.type)
        if colouring == "role":
            label = component(role_of(tensor.name))
            return label, colours.COMPONENTS[label]
        bits = float(f"{8 * tensor.bytes / max(tensor.size, 1):.3g}")
        return f"{bits:g} bits", colours.of_bits(bits)

    return classify


async def file_map(engine: Engine, model: int, colouring: Colouring) -> FileMap:
    opened, listed = engine.model(model), await tensor_list(engine, model)
    tensors, placed = listed.tensors, defaultdict(list)
    for index, tensor in enumerate(opened.tensors.values()):
        if tensor.offset is not None and tensor.bytes:
            placed[tensor.file].append((tensor.offset, tensor.bytes, index))
    classify, largest = _classifier(colouring), max((part.source.size for part in opened.parts), default=2**30)
    edges, owners, keys = array("d", [0]), array("i"), array("i")
    entries: dict[tuple[str, str], int] = {}
    sizes: Counter[int] = Counter()
    files, end = [], 0
    for name, part in opened.files.items():
        files.append(MappedFile(printable(name), end, part is not None))
        for stop, index, what in _segments(part, placed.pop(name, [])) if part else [(largest, _NO_TENSOR, "missing")]:
            key = entries.setdefault(
                (what, colours.STRUCTURE[what]) if what else classify(tensors[listed.owners.get(index, index)]),
                len(entries),
            )
            sizes[key] += files[-1].start + stop - end
            end = files[-1].start + stop
            edges.append(end)
            owners.append(index)
            keys.append(key)
            if len(keys) % _SEGMENTS_PER_YIELD == 0:
                await jobs.progress("Mapping the file", max(index, 0), len(opened.tensors))
    legend = [Key(label, colour, sizes[key], label == "missing") for (label, colour), key in entries.items()]
    return FileMap(np.array(edges), np.array(owners, np.int32), np.array(keys, np.int32), legend, files)


async def mapped_tensors(engine: Engine, model: int, which: list[int | str], stored: bool) -> list[Mapped]:
    """Each is given by its index or, as in a link, by its name."""
    listed, found = await tensor_list(engine, model), []
    for wanted in which:
        index = wanted if isinstance(wanted, int) else listed.index_of(wanted, stored=stored)
        key, tensor = listed.keys[index], listed.tensors[index]
        layer, rest = split_layer(key)
        short = f"{layer.rpartition('.')[2]}.{rest}" if layer else rest
        found.append(
            Mapped(
                index=index,
                name=key,
                label=printable(shorten(key, 300)),
                short=printable(shorten(short.removesuffix(".weight"), 60)),
                type=tensor.type,
                colour=colours.of_type(tensor.type),
                description=description(engine.model(model), tensor),
                in_file=listed.in_file(index),
                hidden=listed.is_hidden(index),
                owner=listed.keys[listed.owners[index]] if index in listed.owners else None,
            )
        )
    return found
