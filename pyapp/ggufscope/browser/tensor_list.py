"""A model's tensors by index, which is how the tree and the file map know them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ggufscope import jobs
from ggufscope.browser.engine import Engine
from ggufscope.model import Model, PackedTensor, Tensor

_MATRICES_PER_YIELD = 1024


@dataclass(frozen=True)
class TensorList:
    """The stored tensors come first, and then the packed matrices."""

    model: Model
    keys: list[str]
    tensors: list[Tensor]
    unpacked: Sequence[int]  # in file order, with each packed matrix in place of its members
    members: dict[int, list[int]]  # of each packed matrix, its codes first
    owners: dict[int, int]  # of each member

    def index_of(self, name: str, *, stored: bool) -> int:
        """Its error suggests other names."""
        tensor = self.model.stored(name) if stored else self.model.weight(name)
        return next(index for index, each in enumerate(self.tensors) if each is tensor)

    def in_file(self, index: int) -> list[int]:
        """The stored tensors that hold it."""
        return self.members.get(index, [index])

    def is_hidden(self, index: int) -> bool:
        """Whether its name alone stands for the packed matrix that it is a member of."""
        return index in self.owners and self.keys[index] in self.model.packed


def owner_of(model: Model, tensor: Tensor) -> PackedTensor | None:
    """Not for another model's tensor of that name, nor for a second use of the name."""
    owner = model.owner(tensor)
    return owner if owner and any(member is tensor for member in owner.members.values()) else None


def member_names(tensor: PackedTensor) -> list[str]:
    return sorted(tensor.members, key=lambda name: (name != tensor.codes, name))


async def _listed(model: Model) -> TensorList:
    keys, tensors = [*model.tensors, *model.packed], [*model.tensors.values(), *model.packed.values()]
    stored = range(len(model.tensors))
    if not model.packed:
        return TensorList(model, keys, tensors, stored, {}, {})
    places = {id(tensors[index]): index for index in stored}
    members: dict[int, list[int]] = {}
    owners: dict[int, int] = {}
    for index, tensor in enumerate(model.packed.values(), len(stored)):
        members[index] = [places[id(tensor.members[name])] for name in member_names(tensor)]
        owners |= dict.fromkeys(members[index], index)
        if index % _MATRICES_PER_YIELD == 0:
            await jobs.progress("Listing the tensors", index, len(tensors))
    return TensorList(model, keys, tensors, list(dict.fromkeys(owners.get(i, i) for i in stored)), members, owners)


async def tensor_list(engine: Engine, model: int) -> TensorList:
    return await engine.once(model, "listed", lambda: _listed(engine.model(model)))
