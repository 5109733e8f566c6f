"""A list of groups that open and close, shown a window of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Group(Generic[T]):
    """With an empty label, its members stand at the top level."""

    label: str
    members: Sequence[T]


@dataclass(frozen=True)
class RowPlace:
    """Where a member is."""

    group: str
    open: bool
    group_row: int
    row: int  # once the group is open


@dataclass(frozen=True)
class Outline(Generic[T]):
    groups: list[Group[T]]
    toggled: set[str]
    open_by_default: bool

    def is_open(self, group: Group[T]) -> bool:
        return not group.label or self.open_by_default != (group.label in self.toggled)

    def total(self) -> int:
        return sum(map(self._height, self.groups))

    def window(self, start: int, stop: int) -> Iterator[tuple[Group[T], T | None]]:
        """(group, member) for each row; the member is None for the group's own row."""
        top = 0
        for group in self.groups:
            heading, height = bool(group.label), self._height(group)
            for row in range(max(start - top, 0), min(stop - top, height)):
                yield group, None if heading and row == 0 else group.members[row - heading]
            top += height
            if top >= stop:
                return

    def find(self, member: T) -> RowPlace | None:
        top = 0
        for group in self.groups:
            if member in group.members:
                row = top + bool(group.label) + group.members.index(member)
                return RowPlace(group.label, self.is_open(group), top, row)
            top += self._height(group)
        return None

    def _height(self, group: Group[T]) -> int:
        return bool(group.label) + (len(group.members) if self.is_open(group) else 0)
