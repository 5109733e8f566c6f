"""What the Tensor view shows under a name: real weights, or else stored numbers that are labelled as such."""

from dataclasses import dataclass
from typing import TypedDict

from ggufscope.browser.engine import Engine
from ggufscope.browser.tensor_list import member_names, owner_of
from ggufscope.errors import Error
from ggufscope.model import Model, PackedTensor, Tensor
from ggufscope.text import printable, shorten
from ggufscope.weights.matrix import Stored, UnreadableError
from ggufscope.weights.modes import modes_of
from ggufscope.weights.packed_modes import Shown, packed_modes
from ggufscope.weights.region import Weights
from ggufscope.weights.schemes.reading import packed_matrix


class Subject(TypedDict):
    model: int
    tensor: str
    stored: bool  # the name of a packed matrix then stands for its codes


@dataclass(frozen=True)
class MemberInfo:
    name: str
    label: str
    hidden: bool  # its name alone stands for the matrix
    is_aligned: bool  # it has the matrix's shape


@dataclass(frozen=True)
class PackedInfo:
    name: str
    label: str
    members: list[MemberInfo]  # its codes first
    shown: str | None  # the member on show; None for the weights
    problem: str | None  # why there are no weights to show
    big_endian: bool


def tensor_of(engine: Engine, subject: Subject) -> tuple[Model, Tensor]:
    model = engine.model(subject["model"])
    return model, model.stored(subject["tensor"]) if subject["stored"] else model.weight(subject["tensor"])


async def modes_for(model: Model, tensor: Tensor) -> dict[str, Shown]:
    if isinstance(tensor, PackedTensor):
        return await packed_modes(packed_matrix(model, tensor), tensor.packing.group)
    weights = Weights(model, tensor)
    return {name: Shown(mode.label, Stored(weights, mode.show)) for name, mode in modes_of(weights.kind).items()}


async def _problem(model: Model, tensor: PackedTensor) -> str | None:
    """Some faults show only once the small members are read. A failed download is not one of them."""
    try:
        matrix = packed_matrix(model, tensor)
    except Error as error:
        return str(error)
    try:
        await matrix.recipe()
    except UnreadableError as error:
        return str(error)
    return None


async def packed_info(model: Model, tensor: Tensor) -> PackedInfo | None:
    """Of a packed matrix, or of the one that a tensor is a member of."""
    packed = tensor if isinstance(tensor, PackedTensor) else owner_of(model, tensor)
    if not packed:
        return None
    problem, members = await _problem(model, packed), {name: packed.members[name] for name in member_names(packed)}
    return PackedInfo(
        name=packed.name,
        label=printable(shorten(packed.name, 300)),
        members=[
            MemberInfo(each.name, printable(shorten(name, 60)), each.name == packed.name, each.shape == packed.shape)
            for name, each in members.items()
        ],
        shown=tensor.name if tensor is not packed else packed.stored.name if problem else None,
        problem=problem and printable(problem),
        big_endian=model.part_of(packed).big_endian,
    )
