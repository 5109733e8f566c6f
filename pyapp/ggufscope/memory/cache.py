"""What a layer remembers of the tokens so far, and the bytes that this takes."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from ggufscope.errors import Error
from ggufscope.quants import registry
from ggufscope.quants.block import BlockType
from ggufscope.text import plural, quoted

CacheType = Literal["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]

BATCH = 512  # llama.cpp's default --ubatch-size
_CELL_STEP = 256
_LEAST_ROTATED = 64  # numbers that one Hadamard matrix mixes


def _block_type(cache_type: CacheType) -> BlockType:
    kind: BlockType = registry.DECLARED[cache_type.upper()]
    return kind


def is_quantized(cache_type: CacheType) -> bool:
    return _block_type(cache_type).weights > 1


def cache_type_of(text: str) -> CacheType:
    known: tuple[CacheType, ...] = get_args(CacheType)
    for name in known:
        if name == (text.strip().lower() or "f16"):
            return name
    raise Error(f"The cache type is {quoted(text)}, which is none of {', '.join(known)}.")


def cells(context: int) -> int:
    return -(-context // _CELL_STEP) * _CELL_STEP


@dataclass(frozen=True)
class Rows:
    """A row of K and V for each token, or for each `ratio` tokens."""

    heads: int
    key: int  # numbers for each head
    value: int = 0  # none where it is read from the key, as in latent attention
    window: int = 0
    ratio: int = 1
    rotated: bool = False  # the key, even if it is not quantized

    def length(self, context: int, batch: int) -> int:
        return cells(min(context, self.window + batch) if self.window else -(-cells(context) // self.ratio))

    def numbers(self, context: int, batch: int) -> int:
        return self.length(context, batch) * self.heads * (self.key + self.value)

    def bytes(self, context: int, batch: int, cache_type: CacheType) -> int:
        kind = _block_type(cache_type)
        return self.numbers(context, batch) * kind.block_bytes // kind.weights + self.rotation_bytes(cache_type)

    def rotation_bytes(self, cache_type: CacheType) -> int:
        """K and V are rotated before they are quantized, and each layer has its own float32 matrices for that."""
        key, value = (
            is_quantized(cache_type) and size > 0 and not size % _LEAST_ROTATED for size in (self.key, self.value)
        )
        largest_power_of_two = self.key & -self.key
        return 4 * ((key or self.rotated) * max(largest_power_of_two, _LEAST_ROTATED) ** 2 + value * _LEAST_ROTATED**2)

    def is_in_blocks(self, cache_type: CacheType) -> bool:
        block = _block_type(cache_type).weights
        return self.key % block == 0 and self.value % block == 0


@dataclass(frozen=True)
class LayerCache:
    attention: Rows | None = None
    compressed: Rows | None = None
    indexer: Rows | None = None
    state: int = 0  # float32 numbers, whatever the context and the cache type

    @property
    def rows(self) -> list[Rows]:
        return [rows for rows in (self.attention, self.compressed, self.indexer) if rows]

    def bytes(self, context: int, batch: int, cache_type: CacheType) -> int:
        return sum(rows.bytes(context, batch, cache_type) for rows in self.rows) + 4 * self.state

    @property
    def is_per_sequence(self) -> bool:
        """Whether sequences that share a context still each add to it."""
        return bool(self.state or (self.attention and self.attention.window))

    @property
    def label(self) -> str:
        parts = []
        if self.attention and self.attention.window:
            parts.append(f"a window of {self.attention.window:,} tokens")
        elif self.attention:
            parts.append("full attention" if self.attention.value else "latent attention")
        if self.compressed:
            ratio = self.compressed.ratio
            parts.append(f"a row for each {ratio:,} tokens" if ratio > 1 else "a row for each token")
        parts += ["an indexer"] * bool(self.indexer)
        parts += ["a state of fixed size"] * bool(self.state and not self.compressed)
        return " and ".join(parts) or "no cache of their own"


def describe(layers: list[LayerCache]) -> str:
    counts = Counter(layer.label for layer in layers).most_common()
    return ", ".join(f"{plural(count, 'layer')} with {label}" for label, count in counts)
