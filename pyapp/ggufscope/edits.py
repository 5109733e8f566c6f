"""A change that is asked of a GGUF's header. A finding, the page and each option of `edit` all speak of these."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Action = Literal["set", "remove", "rename-tensor", "remove-tensor"]


@dataclass(frozen=True)
class Edit:
    """The option `--ACTION NAME[INDEX]:TYPE=VALUE`. A `set` with no value only changes the key's type."""

    action: Action
    name: str  # of a key or a tensor
    value: str | None = None  # as it is typed, with an array in JSON; or a tensor's new name
    type: str | None = None  # "uint32", "string[]"
    index: int | None = None  # of an array's item

    @property
    def argument(self) -> str:
        index, kind = "" if self.index is None else f"[{self.index}]", f":{self.type}" if self.type else ""
        return f"{self.name}{index}{kind}{'' if self.value is None else f'={self.value}'}"


@dataclass(frozen=True)
class Candidate:
    """Changes that may mend a finding. Whether they are right is for the user to say."""

    label: str
    changes: list[Edit]


def setting(key: str, value: bool | int | float | str, index: int | None = None) -> Edit:
    return Edit("set", key, str(value).lower() if isinstance(value, bool) else str(value), index=index)


def words_of(edits: Sequence[Edit]) -> list[str]:
    """As options of `ggufscope edit`."""

    def words(edit: Edit) -> list[str]:
        option = f"--{edit.action}"
        return [f"{option}={edit.argument}"] if edit.argument.startswith("-") else [option, edit.argument]

    return [word for edit in edits for word in words(edit)]
