"""The models that other programs keep on this machine."""

import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ggufscope.errors import Error
from ggufscope.formats import catalogue
from ggufscope.sources import hub_cache, stores
from ggufscope.sources.base import Location
from ggufscope.sources.local import LocalFolder

Store = Literal["ollama", "huggingface", "lmstudio", "llama.cpp"]
TITLES: dict[Store, str] = {
    "ollama": "Ollama",
    "huggingface": "Hugging Face",
    "lmstudio": "LM Studio",
    "llama.cpp": "llama.cpp",
}
_UNFINISHED = re.compile(r"\.(part|partial|incomplete|downloadInProgress|tmp)$", re.IGNORECASE)


@dataclass(frozen=True)
class StoredModel:
    name: str  # a MODEL
    store: Store
    path: str  # of its weights: a blob, a file, the first shard or an index
    bytes: int  # of all its shards, or with its projector and adapter
    problem: str | None = None  # why it is not whole


@dataclass(frozen=True)
class Stored:
    models: list[StoredModel]
    not_listed: list[str]  # a sentence for each model that cannot be opened, and each folder that cannot be read
    complete: bool  # every store that is there could be read
    searched: list[str]


@dataclass(frozen=True)
class Found:
    model: StoredModel
    title: str  # its name within its store
    location: Location
    root: Path  # of its store


@dataclass
class Search:
    found: list[Found] = field(default_factory=list)
    not_listed: list[str] = field(default_factory=list)
    searched: list[str] = field(default_factory=list)
    complete: bool = True
    _files: set[str] = field(default_factory=set)  # since commits share blobs, and stores are linked to each other

    @property
    def stored(self) -> Stored:
        return Stored([each.model for each in self.found], self.not_listed, self.complete, self.searched)

    async def look(self, root: Path, take: Callable[[Path], Awaitable[None]]) -> None:
        self.searched.append(str(root))
        with self._going_on():
            if stores.is_there(root):
                await take(root)

    @contextmanager
    def _going_on(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.not_listed.append(str(error))
            self.complete = False

    async def of_ollama(self, root: Path) -> None:
        folder, taken = LocalFolder(root), {each.model.name.lower() for each in self.found}
        for name in sorted(stores.ollama_names(root), key=lambda name: name.short.lower()):
            if not (listed := await catalogue.of_ollama(folder, name)):
                continue
            if not listed.paths:
                self.not_listed.append(str(listed.problem))
                continue
            given = str(root / name.path) if str(name).lower() in taken else str(name)  # an earlier store has the name
            model = StoredModel(given, "ollama", str(root / listed.paths[0]), listed.bytes, listed.problem)
            self.found.append(Found(model, name.short, Location(folder, name.path), root))

    async def of_repos(self, root: Path, store: Store = "huggingface") -> None:
        """Each is named with its commit, so that the name stands for these very files, whatever the Hub has by now."""
        for snapshot in hub_cache.snapshots_in(root):
            folder, link = snapshot.folder, snapshot.link
            with self._going_on():
                for listed in await self._new_in(
                    folder, await folder.files("") if stores.is_there(folder.root) else {}
                ):
                    self._add(store, root, folder, listed, link.at_revision(listed.path), f"{link.repo}/{listed.name}")

    async def of_lm_studio(self, root: Path) -> None:
        await self._of_files(root, "lmstudio", await LocalFolder(root).files(""))

    async def of_llama_cpp(self, root: Path) -> None:
        await self.of_repos(root, "llama.cpp")
        files = await LocalFolder(root).files("")
        await self._of_files(root, "llama.cpp", {path: size for path, size in files.items() if "/" not in path})

    async def _of_files(self, root: Path, store: Store, files: dict[str, int]) -> None:
        folder = LocalFolder(root)
        for listed in await self._new_in(folder, files):
            self._add(store, root, folder, listed, str(root / listed.path), listed.name)

    async def _new_in(self, folder: LocalFolder, files: dict[str, int]) -> list[catalogue.Listed]:
        models = []
        for listed in await catalogue.models_among(folder, files):
            real = repr([os.path.realpath(folder.root / path) for path in listed.paths])
            if _UNFINISHED.search(listed.paths[0]):
                self.not_listed.append(f"{folder.root / listed.paths[0]} is a download that has not finished.")
            elif real not in self._files:
                self._files.add(real)
                models.append(listed)
        return models

    def _add(self, store: Store, root: Path, folder: LocalFolder, of: catalogue.Listed, name: str, title: str) -> None:
        here = sum(not _UNFINISHED.search(path) for path in of.paths)
        problem = (
            f"{title} has only {here:,} of its {of.expected_files:,} shards." if here < of.expected_files else None
        )
        file = folder.root / of.path
        location = Location(LocalFolder(file.parent), posixpath.basename(of.path))
        self.found.append(Found(StoredModel(name, store, str(file), of.bytes, problem), title, location, root))


async def search() -> Search:
    """It reads manifests and the names of files, and makes no request."""
    result = Search()
    for root in stores.ollama_stores():
        await result.look(root, result.of_ollama)
    await result.look(stores.hub_cache(), result.of_repos)
    for root in stores.lm_studio_folders():
        await result.look(root, result.of_lm_studio)
    await result.look(stores.llama_cpp_cache(), result.of_llama_cpp)
    return result
