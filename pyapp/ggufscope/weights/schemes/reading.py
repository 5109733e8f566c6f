"""From a PackedTensor to the matrix of its real weights."""

from dataclasses import replace
from functools import partial

from ggufscope import jobs
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.weights.matrix import UnreadableError
from ggufscope.weights.packed import Packed, Recipe
from ggufscope.weights.region import Weights
from ggufscope.weights.schemes.parts import Parts
from ggufscope.weights.schemes.registry import NUMBERED
from ggufscope.weights.schemes.scheme import OTHER_SCALES, SchemeError

_MOST_STATED_BYTES = 2**12
_MOST_SETTLING = 2**22  # numbers: one for each column


def not_unpacked(name: str, problem: object) -> str:
    return f"The weights of {name} cannot be unpacked: {problem}."


async def small_bytes(model: Model, tensor: Tensor) -> bytes:
    if tensor.bytes > _MOST_STATED_BYTES:
        raise SchemeError(f"{tensor.name} is too long for a description")
    weights = Weights(model, tensor)
    weights.require(range(tensor.rows), range(tensor.cols))
    return await weights.source.read(weights.offset, tensor.bytes)


def _parts(model: Model, tensor: PackedTensor) -> Parts:
    assert tensor.scheme is not None
    shape = (*tensor.shape[:-2], *tensor.shape[:-3:-1]) if NUMBERED[tensor.scheme].is_turned else tensor.shape
    members = {name: Weights(model, each) for name, each in tensor.members.items() if name not in OTHER_SCALES}
    return Parts(shape, tensor.packing, members)


def outline_of(model: Model, tensor: PackedTensor) -> Recipe:
    """Raises a SchemeError if the header shows that there can be none."""
    assert tensor.scheme is not None
    return NUMBERED[tensor.scheme].recipe(_parts(model, tensor))


async def _settled(name: str, scheme: int, parts: Parts, small: dict[str, Weights]) -> Recipe:
    try:
        if any(each.tensor.size > _MOST_SETTLING for each in small.values()):
            raise SchemeError(f"it has more than {_MOST_SETTLING:,} numbers in {', '.join(small)}")
        read = await jobs.all_of(each.values(range(each.rows), range(each.cols)) for each in small.values())
        settled = {own: numbers.reshape(-1) for own, numbers in zip(small, read, strict=True)}
        return NUMBERED[scheme].recipe(replace(parts, settled=settled))
    except SchemeError as error:
        raise UnreadableError(not_unpacked(name, error)) from None


def packed_matrix(model: Model, tensor: PackedTensor) -> Packed:
    """Raises an Error unless the scheme is known and every member is whole."""
    if tensor.scheme is None:
        raise UnreadableError(not_unpacked(tensor.name, tensor.problem))
    scheme, parts = NUMBERED[tensor.scheme], _parts(model, tensor)
    for member in parts.members.values():
        member.require(range(member.rows), range(member.cols))
    small = {name: parts.members[name] for name in scheme.settling if name in parts.members}
    settle = partial(_settled, tensor.name, tensor.scheme, parts, small) if small else None
    return Packed(tensor.name, parts.members, scheme.recipe(parts), settle, list(small.values()))
