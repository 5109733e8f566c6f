"""Finding a type by name or id: ours first, then any that only the installed `gguf` can decode."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from ggufscope.errors import Error
from ggufscope.quants import foreign, grid, k, lookup, plain, simple
from ggufscope.quants.block import CHUNK_WEIGHTS, Array, BlockType, Terms

if TYPE_CHECKING:
    from typing_extensions import Buffer

DECLARED = {kind.name: kind for module in (plain, simple, k, lookup, grid) for kind in module.TYPES}
_NAMES: dict[int | None, str] = {kind.id: name for name, kind in DECLARED.items()}


@cache
def from_gguf() -> dict[str, BlockType]:
    """Types that a newer `gguf` has added, and can decode."""
    import gguf

    def adopt(member: gguf.GGMLQuantizationType) -> BlockType:
        weights, size = gguf.GGML_QUANT_SIZES[member]

        def terms(b: Array) -> Terms:
            return {"x": gguf.quants.dequantize(np.ascontiguousarray(b["bytes"]), member)}

        return BlockType(member.name, member.value, weights, [("bytes", "u1", (size,))], terms, "x")

    def decodes(kind: BlockType) -> bool:
        try:
            return kind.dtype == np.float32
        except NotImplementedError:
            return False

    added = [adopt(member) for member in gguf.GGML_QUANT_SIZES if member.value not in _NAMES]
    return {kind.name: kind for kind in added if decodes(kind)}


def by_name(name: str) -> BlockType | None:
    return DECLARED.get(name) or from_gguf().get(name)


def name_of(type_id: int) -> str:
    """The name of a ggml type id, whether or not we can decode it."""
    if name := _NAMES.get(type_id):
        return name
    import gguf

    newer = next((str(member.name) for member in gguf.GGMLQuantizationType if member.value == type_id), None)
    return newer or foreign.FORK.get(type_id) or foreign.RETIRED.get(type_id) or f"type {type_id}"


def decode(raw_bytes: Buffer, type: str) -> Array:
    """Decode whole little-endian blocks of a type such as "Q4_K" into a new flat array.

    The result is float32, except that F64, integers, bool and complex keep their own dtype.
    """
    kind = by_name(type.upper())
    if kind is None:
        raise Error(f"There is no decoder for type {type}. These have one: {', '.join(DECLARED)}.")
    view = memoryview(raw_bytes)
    raw = np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
    if len(raw) % kind.block_bytes:
        raise Error(f"{len(raw):,} bytes are not a whole number of {kind.name} blocks of {kind.block_bytes} bytes.")
    if kind.weights == 1 < kind.block_bytes:  # a wide number needs no temporaries
        numbers = kind.decode(raw)
        return numbers.copy() if np.may_share_memory(numbers, raw) else numbers
    blocks = raw.reshape(-1, kind.block_bytes)
    values = np.empty((len(blocks), kind.weights), kind.dtype)
    step = CHUNK_WEIGHTS // kind.weights
    for start in range(0, len(blocks), step):
        kind.decode(blocks[start : start + step], values[start : start + step].reshape(-1))
    return values.reshape(-1)
