"""Tensors gathered into modules, such as a matrix with its bias, which wait in a pool until they are placed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ggufscope.architecture.layers import Slot
from ggufscope.model import Tensor


@dataclass(frozen=True, slots=True)
class Member:
    """One tensor, or its counterparts in each of the layers that are folded together."""

    name: str
    slots: list[Slot]

    @property
    def tensor(self) -> Tensor:
        return self.slots[0].tensors[0]

    @property
    def shape(self) -> tuple[int, ...] | None:
        """None where the layers differ."""
        return self.tensor.shape if all(slot.form == self.slots[0].form for slot in self.slots) else None


@dataclass(frozen=True, slots=True)
class Module:
    name: str
    members: list[Member]

    @property
    def weight(self) -> Member | None:
        names = (self.name, *(f"{self.name}.{end}" for end in ("weight", "linear.weight", "gamma")))
        return next((member for member in self.members if member.name in names), None)


class Pool:
    """A module can be taken only once, which is why no tensor is drawn twice."""

    def __init__(self) -> None:
        self._waiting: defaultdict[str | None, dict[str, Module]] = defaultdict(dict)

    def add(self, meaning: str | None, module: str, member: Member) -> None:
        self._waiting[meaning].setdefault(module, Module(module, [])).members.append(member)

    def claimants(self, meaning: str) -> list[Module]:
        return list(self._waiting[meaning].values())

    def peek(self, meaning: str) -> Module | None:
        """Where several modules claim one meaning, none is believed."""
        claimants = self._waiting[meaning]
        return next(iter(claimants.values())) if len(claimants) == 1 else None

    def has(self, *meanings: str) -> bool:
        return any(map(self.peek, meanings))

    def take(self, *meanings: str) -> list[Module]:
        return [module for meaning in meanings for module in self._waiting.pop(meaning, {}).values()]

    def rename(self, old: str, new: str) -> None:
        self._waiting[new] |= self._waiting.pop(old, {})

    def disown(self, meaning: str, modules: Iterable[Module]) -> None:
        for module in modules:
            self._waiting[None][module.name] = self._waiting[meaning].pop(module.name)

    def unnamed(self) -> Iterable[str]:
        return self._waiting[None].keys()

    def take_rest(self) -> list[Module]:
        rest = [module for modules in self._waiting.values() for module in modules.values()]
        self._waiting.clear()
        return rest
