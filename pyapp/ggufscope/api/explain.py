"""How one weight is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from ggufscope.api.values import numbers_of
from ggufscope.model import Model, Tensor
from ggufscope.weights.explain import Anatomy, Member, explain, position


@dataclass(frozen=True)
class Block:
    """The block that holds a weight: its number in the tensor, its offset in the file, and its bytes."""

    index: int
    offset: int
    hex: str


@dataclass(frozen=True)
class Explanation:
    """`formula` is a Python expression over `terms` that gives `value`. `bits` are 8 × byte + bit, in the block.

    A term of a packed matrix is in `members`, and its `bits` count through the bytes of those.
    """

    tensor: str
    type: str
    file: str
    index: list[int]
    value: complex
    formula: str
    terms: dict[str, complex]
    block: Block
    bits: dict[str, list[int]]
    members: dict[str, list[Member]] | None = None


async def anatomy(model: Model, tensor: Tensor, index: Sequence[int]) -> Anatomy:
    return await explain(numbers_of(model, tensor), *position(tensor, index))


def explanation_of(tensor: Tensor, found: Anatomy) -> Explanation:
    terms, bits = {term.name: term.value for term in found.terms}, {term.name: term.bits for term in found.terms}
    block = Block(found.block_index, found.block_offset, found.block_hex)
    members = {term.name: term.members for term in found.terms if term.members} or None
    return Explanation(
        tensor.name, tensor.type, tensor.file, found.index, found.value, found.formula, terms, block, bits, members
    )
