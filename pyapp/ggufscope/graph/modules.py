"""Tensors gathered into modules, such as a matrix with its bias, which wait in a pool until they are placed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ggufscope.arch.layers import Slot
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

    def add(self, gguf_name: str | None, module: str, member: Member) -> None:
        self._waiting[gguf_name].setdefault(module, Module(module, [])).members.append(member)

    def claimants(self, gguf_name: str) -> list[Module]:
        return list(self._waiting[gguf_name].values())

    def peek(self, gguf_name: str) -> Module | None:
        """Where several modules claim one GGUF name, none is believed."""
        claimants = self._waiting[gguf_name]
        return next(iter(claimants.values())) if len(claimants) == 1 else None

    def has(self, *gguf_names: str) -> bool:
        return any(map(self.peek, gguf_names))

    def take(self, *gguf_names: str) -> list[Module]:
        return [module for gguf_name in gguf_names for module in self._waiting.pop(gguf_name, {}).values()]

    def rename(self, old: str, new: str) -> None:
        self._waiting[new] |= self._waiting.pop(old, {})

    def disown(self, gguf_name: str, modules: Iterable[Module]) -> None:
        for module in modules:
            self._waiting[None][module.name] = self._waiting[gguf_name].pop(module.name)

    def unnamed(self) -> Iterable[str]:
        return self._waiting[None].keys()

    def take_rest(self) -> list[Module]:
        rest = [module for modules in self._waiting.values() for module in modules.values()]
        self._waiting.clear()
        return rest
