"""The cache of huggingface_hub, which llama.cpp shares, and a repo that is read from it as far as it goes.

`models--OWNER--REPO/` has `refs/REVISION` with a commit, `snapshots/COMMIT/PATH`, and often `trees/COMMIT.json`, which
lists every file of that commit. A snapshot's files are links to `blobs/HASH`, or on Windows the files themselves.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ggufscope import notes
from ggufscope.errors import Error, NotCachedError
from ggufscope.sources import stores
from ggufscope.sources.base import Source, below
from ggufscope.sources.client import Client
from ggufscope.sources.hub import HubFolder
from ggufscope.sources.links import HubLink
from ggufscope.sources.local import LocalFolder, LocalSource
from ggufscope.text import some

_COMMIT = re.compile("[0-9a-f]{40}")
_SHORT = 7  # digits of a commit, as git and the Hub show it


def is_set(variable: str) -> bool:
    """As huggingface_hub reads a switch."""
    return os.environ.get(variable, "").upper() in ("1", "ON", "YES", "TRUE")


def offline_switch() -> str | None:
    """The variable that forbids requests to the Hub, if one does."""
    return next(filter(is_set, ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")), None)


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


@dataclass(frozen=True)
class Snapshot:
    repo: Path
    commit: str

    @property
    def folder(self) -> LocalFolder:
        return LocalFolder(self.repo / "snapshots" / self.commit)

    @property
    def link(self) -> HubLink:
        """To this very commit."""
        kind, *names = self.repo.name.split("--")
        is_clear = len(_named(self.repo, self.commit[:_SHORT])) == 1
        return HubLink("/".join(names), kind, self.commit[:_SHORT] if is_clear else self.commit)

    def listing(self) -> dict[str, int]:
        """Of the whole commit, if that was kept."""
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
            files = json.loads((self.repo / "trees" / f"{self.commit}.json").read_bytes())["files"]
            return {path: int(entry["size"]) for path, entry in files.items()}
        return {}


def _named(repo: Path, start: str) -> list[Snapshot]:
    commits = (path.name for path in _children(repo / "snapshots"))
    return [Snapshot(repo, commit) for commit in commits if _COMMIT.fullmatch(commit) and commit.startswith(start)]


def _at_commit(repo: Path, revision: str) -> Snapshot | None:
    found = _named(repo, revision.lower()) if len(revision) >= _SHORT else []
    return found[0] if len(found) == 1 else None


def _at_ref(repo: Path, revision: str) -> Snapshot | None:
    with suppress(OSError, ValueError):
        if re.fullmatch(r"\w[\w.+-]*(/\w[\w.+-]*)*", revision):
            return _at_commit(repo, (repo / "refs" / revision).read_text("utf-8-sig").strip())
    return None


def snapshots_in(cache: Path) -> Iterator[Snapshot]:
    """Of each model repo, that of `main` first."""
    for repo in _children(cache):
        if re.fullmatch(r"models--\w[\w.-]*", repo.name, re.ASCII):
            main = _at_ref(repo, "main")
            yield from sorted(_named(repo, ""), key=lambda snapshot: snapshot != main)


def _repos(link: HubLink) -> list[Path]:
    """The Hub takes a name in any letter case, and the cache keeps it as it was typed."""
    name = "--".join([link.kind, *link.repo.split("/")]).lower()
    caches = stores.distinct([stores.hub_cache(), stores.llama_cpp_cache()])
    return [repo for cache in caches for repo in _children(cache) if repo.name.lower() == name]


def snapshot_for(link: HubLink, *, by_ref: bool) -> Snapshot | None:
    """That of the commit which the link names; `by_ref`, also of the one at which its branch was last seen."""
    found = (_at_commit(repo, link.revision) or (by_ref and _at_ref(repo, link.revision)) for repo in _repos(link))
    return next((snapshot for snapshot in found if snapshot), None)


def not_cached(link: HubLink, switch: str) -> NotCachedError:
    others = [f"{link.address}@{each.link.revision}" for repo in _repos(link) for each in _named(repo, "")]
    what, has = (f"Revision {link.revision} of ", f" The cache has {some(others)}.") if others else ("", "")
    return NotCachedError(f"{what}{link.repo} is not cached in {stores.hub_cache()}, and {switch} is set.{has}")


class CachedHubFolder(HubFolder):
    """Asks the Hub only for what the cache lacks, and does without it when it is forbidden or fails."""

    def __init__(self, client: Client, link: HubLink) -> None:
        super().__init__(client, link)
        self._repos = _repos(link)
        self._cached: dict[str, Path] = {}
        self._sizes: dict[str, int] = {}
        self._whole: dict[str, int] = {}
        self._why_alone = ""  # a sentence on why the Hub is not asked
        self._has_told = False

    async def pin(self) -> None:
        link, switch = self._link, offline_switch()
        snapshot = snapshot_for(link, by_ref=bool(switch))
        if switch and not snapshot:
            raise not_cached(link, switch)
        if switch:
            self._do_without_hub(f"{switch} is set.")
        elif not snapshot:
            try:
                await super().pin()
            except Error as error:
                if not (snapshot := snapshot_for(link, by_ref=True)):
                    raise
                self._do_without_hub(str(error))
                self._tell()
        self._commit = snapshot.commit if snapshot else self._commit
        for each in filter(None, (_at_commit(repo, self._commit) for repo in reversed(self._repos))):
            self._sizes |= (files := await each.folder.files(""))
            self._cached |= {path: each.folder.root / path for path in files}
            self._whole = each.listing() or self._whole
        self._files = self._whole or self._files

    def _do_without_hub(self, why: str) -> None:
        self._why_alone, self.name = why, f"The cached copy of {self._link.repo}"

    def _tell(self) -> None:
        if not self._has_told:
            absent = sorted(path for path in self._whole.keys() - self._cached.keys() if not path.startswith("."))
            lacks = f" It lacks {some(absent, 8)}." if absent else " The repo may have more files, or newer ones."
            if absent or not self._whole:
                notes.tell(f"{self._why_alone} So only what the cache has of {self._link.repo} is read.{lacks}")
        self._has_told = True

    async def is_folder(self, path: str) -> bool:
        if self._why_alone:
            return bool(below(self._sizes, path))
        return path not in self._cached and await super().is_folder(path)

    async def files(self, under: str) -> dict[str, int]:
        if not self._why_alone:
            try:
                return await super().files(under)
            except Error as error:
                if not self._cached:
                    raise
                self._do_without_hub(str(error))
        self._tell()
        return below(self._sizes, under)

    async def beside(self, path: str) -> list[str] | None:
        """With those that are known to exist and are not cached, lest the model be blamed for lacking them."""
        known = (other for other in self._whole if posixpath.dirname(other) == posixpath.dirname(path))
        return sorted({*(await super().beside(path) or ()), *known})

    async def open(self, path: str) -> Source:
        if file := self._cached.get(path) or await self._blob(path):
            source = LocalSource(file)
            source.name = posixpath.basename(path)
            return source
        if not self._why_alone:
            return await super().open(path)
        has = f" The cache has {some(sorted(self._cached), 8)}." if self._cached else ""
        raise NotCachedError(f"{path} of {self._link.repo} is not cached. {self._why_alone}{has}")

    async def _blob(self, path: str) -> Path | None:
        """The same bytes from another commit, as after a change to the README alone."""
        if self._stored(path):
            try:
                await self._list_commit()
            except Error:  # then the files are read from the Hub
                self._hashes = {}
        return self._stored(path)

    def _stored(self, path: str) -> Path | None:
        digest = self._hashes.get(path, "")
        blobs = (repo / "blobs" / digest for repo in self._repos if re.fullmatch("[0-9a-f]{64}", digest))
        return next(filter(os.path.isfile, blobs), None)
