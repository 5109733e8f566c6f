"""The models that paths, folders and repos stand for, each once and under a name of its own."""

import posixpath
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from os import PathLike, fspath

from ggufscope.formats import catalogue, ollama, shards
from ggufscope.model import Model
from ggufscope.opening import open_model
from ggufscope.sources.base import Folder, Location
from ggufscope.sources.ollama import name_at

Name = str | PathLike[str]
Names = tuple[str, ...]  # the shortest first; a longer one tells a model from a namesake


@dataclass(frozen=True)
class Member:
    folder: Folder
    path: str
    names: Names
    is_listed: bool = False  # by its folder, and not named itself


async def members(given: Name, locate: Callable[[Name], Awaitable[Location]]) -> list[Member]:
    location = await locate(given)

    def member(path: str) -> Member:
        inside = posixpath.relpath(f"/{path}", f"/{location.path}") if location.is_folder else path
        whole = posixpath.join(fspath(given), inside) if location.is_folder else fspath(given)
        short = name_at(path) or (inside if location.is_folder else posixpath.basename(path) or whole)
        return Member(location.folder, path, (str(short), whole), location.is_folder)

    paths = [each.path for each in await catalogue.to_check(location)] if location.is_folder else [location.path]
    return list(map(member, paths))


def files_of(model: Model) -> set[str]:
    return {model.location.folder.place(shards.beside(model.location.path, part.name)) for part in model.parts}


def names_of(model: Model) -> Names:
    return model.name, model.location.folder.place(model.location.path)


class Opener:
    """It opens a split model once, though a shell pattern names every shard."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def has_seen(self, member: Member) -> bool:
        return member.folder.place(member.path) in self._seen

    async def open(self, member: Member) -> tuple[Model, Names] | None:
        self._seen.add(member.folder.place(member.path))
        model = await open_model(member.folder, member.path)
        files = files_of(model)
        if files and files <= self._seen and shards.is_index(member.path):
            return None
        self._seen |= files
        name = model.name if ollama.name_of(model) else shards.beside(member.names[0], model.name)
        return model, (name, *member.names)


def distinct_names(choices: list[Names]) -> list[str]:
    names = [each[0] for each in choices]
    for length in (1, 2):
        counts = Counter(names)
        names = [
            each[min(length, len(each) - 1)] if counts[name] > 1 else name
            for name, each in zip(names, choices, strict=True)
        ]
    return [name if names.index(name) == place else f"{name}#{place + 1}" for place, name in enumerate(names)]
