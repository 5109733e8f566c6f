"""Two tensors of one type and shape, compared by their bytes."""

from contextlib import aclosing

import numpy as np

from ggufscope import jobs
from ggufscope.compare.pair import Pair
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored
from ggufscope.weights.region import READ_BYTES, Weights, extent, split


def are_alike(pair: Pair) -> bool:
    """Whether equal bytes would mean equal values."""
    (other_model, own_model), own, other = pair.context.models, pair.own.tensor, pair.other.tensor
    return (
        not (pair.steps or pair.own.said or pair.other.said)
        and (own.type, own.shape, own.bytes) == (other.type, other.shape, other.bytes)
        and own_model.part_of(own).big_endian == other_model.part_of(other).big_endian
        and own_model.bytes_present(own) == other_model.bytes_present(other) == own.bytes
    )


async def have_same_bytes(pair: Pair) -> bool:
    """For a pair that is alike. It stops at the first difference, and needs no decoder."""
    sides = zip(pair.context.models, (pair.other.tensor, pair.own.tensor), strict=True)
    places = [(model.part_of(tensor).source, tensor.offset or 0) for model, tensor in sides]

    async def same(span: range) -> tuple[bool, int]:
        first, second = await jobs.all_of(source.read(offset + span.start, len(span)) for source, offset in places)
        return first == second, span.stop

    size = pair.own.tensor.bytes
    async with aclosing(jobs.in_order(map(same, split(range(size), READ_BYTES)), 2)) as results:
        async for is_same, done in results:
            if not is_same:
                return False
            await jobs.progress("Comparing", done, size)
    return True


class ChangedBlocks(Matrix):
    """1 for each weight of a block whose bytes differ, and 0 for the rest."""

    def __init__(self, own: Weights, other: Weights) -> None:
        super().__init__(own.tensor.shape, [own, other])
        self.block = own.kind.weights

    async def values(self, rows: range, cols: range) -> Array:
        wide = range(cols.start // self.block * self.block, -(-cols.stop // self.block) * self.block)
        own, other = [
            np.concatenate([chunk.raw async for chunk in side.chunks([rows], wide, "Comparing blocks")])
            for side in self.leaves
        ]
        changed = (own != other).reshape(extent(rows), -1, self.leaves[0].kind.block_bytes).any(axis=2)
        each: Array = changed.repeat(self.block, axis=1)[:, cols.start - wide.start : cols.stop - wide.start]
        return each.astype(np.float32)

    def cost(self, rows: range, cols: range) -> int:
        return sum(side.cost(rows, cols) for side in self.leaves)


def changed_blocks(pair: Pair) -> ChangedBlocks | None:
    """For two quants of the same type."""
    own, other = pair.own.matrix, pair.other.matrix
    if not (are_alike(pair) and isinstance(own, Stored) and isinstance(other, Stored)):
        return None
    weights = own.weights
    return ChangedBlocks(weights, other.weights) if weights.kind.weights > 1 and weights.rows_fill_blocks else None
