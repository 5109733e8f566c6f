"""The models that `ggufscope serve` gives to the page, and the only files that each makes readable."""

import contextlib
import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from ggufscope.errors import Error, NotCachedError
from ggufscope.formats import catalogue, ollama, opening, recognise, shards
from ggufscope.native.stored import TITLES, search
from ggufscope.sources import hub_cache, links, stores
from ggufscope.sources.base import Location
from ggufscope.sources.client import DEFAULT_HUB
from ggufscope.sources.http import SERVED_PATH
from ggufscope.sources.local import LocalFolder
from ggufscope.sources.native import locate_path
from ggufscope.sources.ollama import is_blob
from ggufscope.tokenizer.checkpoint import files as tokenizer_files


class Shared:
    """One model or folder. `store` is where its side files must lie, for a model that the user did not name."""

    def __init__(self, location: Location, store: Path | None = None) -> None:
        assert isinstance(location.folder, LocalFolder)
        self.folder, self.location, self._store = location.folder, location, store
        self._weights: set[str] = set()  # as names and indexes claim
        self._settings: set[str] = set()  # indexes, configuration, tokenizer files, and all that a manifest names

    async def refresh(self) -> None:
        weights, settings, entries = set[str](), set[str](), [self.location.path]
        if self.location.is_folder:
            models = await catalogue.models_in(self.folder, self.location.path)
            weights = {path for model in models for path in model.paths}
            settings = set(filter(shards.is_index, await self.folder.files(self.location.path)))
            entries = [model.path for model in models]
        for entry in entries:
            try:
                own_weights, own_settings = await opening.files_of(self.folder, entry)
            except Error:
                if self.location.is_folder:
                    continue  # the page says what is wrong with it
                raise
            weights |= own_weights
            settings |= own_settings
            if shards.beside(entry, shards.CONFIG) in own_settings:  # a checkpoint
                settings |= {shards.beside(entry, name) for name in tokenizer_files.NAMES}
        self._weights, self._settings = weights, settings

    async def file(self, path: str) -> Path | None:
        """An index may name any file, and a link may lead anywhere. A damaged model is known only by its own name."""
        if self._store and not (self._weights or self._settings):
            with contextlib.suppress(Error):
                await self.refresh()
        if path not in self._weights and path not in self._settings:
            return None
        file = await self.folder.find(path)
        if not file.is_file() or (is_blob(path) and await self.folder.leads_elsewhere(path)):
            return None
        if path in self._settings:
            is_astray = self._store and file.is_symlink() and not file.resolve().is_relative_to(self._store.resolve())
            return None if is_astray else file
        if catalogue.has_model_name(path) and not file.is_symlink():
            return file
        with contextlib.suppress(Error):
            if recognise.kind_of(await (await self.folder.open(path)).head()) not in (None, "index"):
                return file
        return None

    async def listing(self) -> dict[str, object]:
        await self.refresh()
        files = {path: size for path, size in (await self.folder.files("")).items() if await self.file(path)}
        return {"name": self.folder.name, "files": files}


def _link(number: int, path: str) -> str:
    return f".{SERVED_PATH}/{number}/{quote(os.fsencode(path))}"


async def _in_the_cache(model: str) -> Location | None:
    """For a link that is not left to the page: one to a cached commit, and any while the Hub is forbidden."""
    link, switch = links.parse(model, DEFAULT_HUB), hub_cache.offline_switch()  # a bad link is an error now
    if isinstance(link, str):
        return None
    if not (snapshot := hub_cache.snapshot_for(link, by_ref=bool(switch))):
        if switch:
            raise hub_cache.not_cached(link, switch)
        return None
    folder = snapshot.folder
    if link.path in await folder.files(""):
        return _from_its_parent(folder, link.path)
    if not switch:
        return None
    if link.path and not await folder.files(link.path):
        raise NotCachedError(f"{link.path} of {link.repo} is not cached. {switch} is set.")
    folder.name = f"The cached copy of {link.repo}"
    if link.quant:
        return _from_its_parent(folder, await catalogue.choose(Location(folder, link.path, True, link.quant)))
    inner = LocalFolder(folder.root / link.path)
    inner.name = link.repo
    return Location(inner, "", is_folder=True)


def _from_its_parent(folder: LocalFolder, path: str) -> Location:
    file = folder.root / path
    return Location(LocalFolder(file.parent), file.name)


class Shares(dict[int, Shared]):
    """By the number in their links."""

    async def add(self, model: str) -> list[str]:
        """The links with which the page opens it: for an Ollama model, also those of its projector and adapter."""
        if not (location := locate_path(model) or await _in_the_cache(model)):
            return [model]
        number = len(self) + 1
        self[number] = Shared(location)
        await self[number].refresh()
        paths = ["" if location.is_folder else location.path]
        if not location.is_folder and await ollama.manifest_at(location.folder, location.path):
            paths += ollama.companion_paths(await opening.read_model(location.folder, location.path)).values()
        return [_link(number, path) for path in paths]

    def _offer(self, location: Location, store: Path) -> str:
        """Its number follows from its place, so that an address outlasts the server."""
        digest = hashlib.sha256(os.fsencode(location.folder.place(location.path))).digest()
        self[number := int.from_bytes(digest[:6])] = Shared(location, store)
        return _link(number, location.path)

    async def offer_stored(self) -> dict[str, object]:
        """As the Start page lists them."""
        result = await search()
        models = [
            {
                "title": each.title,
                "store": TITLES[each.model.store],
                "bytes": each.model.bytes,
                "problem": each.model.problem,
                "link": self._offer(each.location, each.root),
            }
            for each in result.found
        ]
        return {"models": models, "not_listed": result.not_listed}

    async def offer_named(self, name: str) -> str:
        """The link for an Ollama name that was typed in the page."""
        location = stores.locate_ollama(name)
        assert isinstance(location.folder, LocalFolder)
        await opening.read_model(location.folder, location.path)  # what is wrong with a blob is known only here
        own, plus, companion = location.path.partition("+")
        return self._offer(Location(location.folder, own), location.folder.root) + quote(plus + companion)
