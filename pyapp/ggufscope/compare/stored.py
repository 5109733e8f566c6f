"""Two tensors of one type and shape, compared by their bytes."""

from contextlib import aclosing

import numpy as np

from ggufscope import jobs
from ggufscope.compare.pair import Pair
from ggufscope.model import Model, Tensor
from ggufscope.quants.block import Array
from ggufscope.weights.matrix import Matrix, Stored
from ggufscope.weights.parameters import Parameter
from ggufscope.weights.region import READ_BYTES, Weights, extent, split
from ggufscope.weights.schemes.scheme import OTHER_SCALES


def _members(param: Parameter) -> dict[str, Tensor]:
    members = param.packed.members if param.packed else {"": param.tensor}
    return {name: each for name, each in members.items() if name not in OTHER_SCALES}


def are_alike(pair: Pair) -> bool:
    """Whether equal bytes would mean equal values."""

    def form(model: Model, param: Parameter) -> object:
        packing = param.packed and (param.packed.scheme, param.packed.packing, param.packed.shape)
        members = _members(param).items()
        return packing, {name: (x.type, x.shape, x.bytes, model.part_of(x).big_endian) for name, x in members}

    sides = list(zip(pair.context.models, (pair.other, pair.own), strict=True))
    is_changed = any(param.keys[1:] or len(param.said) > bool(param.packed and not param.problem) for _, param in sides)
    is_there = all(model.bytes_present(x) == x.bytes for model, param in sides for x in _members(param).values())
    return not (pair.steps or is_changed) and is_there and form(*sides[0]) == form(*sides[1])


async def have_same_bytes(pair: Pair) -> bool:
    """For a pair that is alike. It stops at the first difference, and needs no decoder."""
    sides = list(zip(pair.context.models, map(_members, (pair.other, pair.own)), strict=True))

    async def same(name: str, span: range) -> tuple[bool, int]:
        places = ((model.part_of(members[name]).source, members[name].offset or 0) for model, members in sides)
        first, second = await jobs.all_of(source.read(offset + span.start, len(span)) for source, offset in places)
        return first == second, len(span)

    sizes, done = sorted((each.bytes, name) for name, each in sides[0][1].items()), 0
    reads = (same(name, span) for size, name in sizes for span in split(range(size), READ_BYTES))
    async with aclosing(jobs.in_order(reads, 2)) as results:
        async for is_same, length in results:
            if not is_same:
                return False
            await jobs.progress("Comparing", done := done + length, sum(size for size, _ in sizes))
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
    if pair.is_packed or not (are_alike(pair) and isinstance(own, Stored) and isinstance(other, Stored)):
        return None
    weights = own.weights
    return ChangedBlocks(weights, other.weights) if weights.kind.weights > 1 and weights.rows_fill_blocks else None
