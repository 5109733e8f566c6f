"""The dropped files of one model, and joining two such groups into one."""

import posixpath
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from ggufscope.browser.host import BrowserFile, FileSource, Host, PickedFolder
from ggufscope.errors import Error
from ggufscope.formats import catalogue, recognise, shards, versions
from ggufscope.formats.versions import Relation, Version, plain_name, unmarked
from ggufscope.model import Model
from ggufscope.opening import open_model
from ggufscope.tokenizer.checkpoint import files as tokenizer_files

SIDE_FILES = frozenset((shards.CONFIG, shards.ADAPTER_CONFIG, *tokenizer_files.NAMES))


@dataclass(frozen=True)
class Piece:
    id: int  # the page's number for the file
    path: str
    file: BrowserFile
    host: Host

    @property
    def name(self) -> str:
        return plain_name(self.path)

    @property
    def source(self) -> FileSource:
        return FileSource(self.host, posixpath.basename(self.path), self.file)

    async def relation_to(self, old: "Piece") -> Relation:
        return await versions.relation(*(Version(each.source, each.file.lastModified) for each in (old, self)))


Pieces = dict[str, Piece]  # by plain name


def by_name(pieces: Iterable[Piece]) -> Pieces:
    """Of two downloads of one file: the larger weights, or else the one whose name has no marks."""
    ranked = sorted(pieces, key=lambda each: (0 if each.name in SIDE_FILES else each.file.size, -len(each.path)))
    return {piece.name: piece for piece in ranked}


def folder_of(host: Host, pieces: Iterable[Piece]) -> PickedFolder:
    return PickedFolder(host, [{"path": piece.path, "file": piece.file} for piece in pieces])


class ApartError(Exception):
    """They stay apart. The message, if there is one, tells the user why."""

    def __init__(self, why: str = "", *, is_namesake: bool = False) -> None:
        super().__init__(why)
        self.is_namesake = is_namesake


@dataclass(frozen=True)
class Group:
    files: list[Piece]  # with whatever else its folder holds
    entry: str
    weights: Pieces
    side_files: Pieces  # with its index
    listed: dict[str, str]  # by plain name: the path, from the entry's folder, at which a shard is looked for
    is_checkpoint: bool
    is_whole: bool = False  # known only once it is open

    @property
    def folder(self) -> str:
        """Empty for loose files."""
        return posixpath.dirname(self.entry)

    @property
    def members(self) -> Pieces:
        return self.weights | self.side_files

    @cached_property
    def families(self) -> set[str]:
        return set(map(shards.family, [*self.weights, *self.listed]))

    def with_members(self, weights: Pieces, side_files: Pieces, listed: dict[str, str]) -> "Group":
        """Each is put where opening the model will look for it."""

        def placed(piece: Piece, name: str) -> Piece:
            return replace(piece, path=posixpath.join(self.folder, name))

        weights = {name: placed(each, listed.get(name) or each.source.name) for name, each in weights.items()}
        side_files = {name: placed(each, unmarked(each.path)) for name, each in side_files.items()}
        members = weights | side_files
        taken = {(posixpath.dirname(each.path), name) for name, each in members.items()}
        others = [each for each in self.files if (posixpath.dirname(each.path), each.name) not in taken]
        entry = members[name].path if (name := plain_name(self.entry)) in members else self.entry
        files = [*others, *members.values()]
        return replace(self, files=files, entry=entry, weights=weights, side_files=side_files, listed=listed)

    def with_side_files(self, side_files: Pieces) -> "Group":
        return self.with_members(self.weights, self.side_files | side_files, self.listed)

    async def opened(self) -> Model:
        return await open_model(folder_of(self.files[0].host, self.files), self.entry)


async def groups_in(host: Host, pieces: list[Piece], is_folder: bool) -> list[Group]:
    """An index that lists none of the dropped weights stands for a model whose shards are yet to come."""
    folder, at = folder_of(host, pieces), {piece.path: piece for piece in pieces}
    side_files = [piece for piece in pieces if piece.name in SIDE_FILES]
    indexes = {}
    for piece in (piece for piece in pieces if shards.is_index(piece.name)):
        with suppress(Error):  # opening it says what is wrong
            names = set((await shards.read_index(piece.source, piece.path)).weight_map.values())
            indexes[piece.path] = {plain_name(name): posixpath.normpath(name) for name in names}
    groups, unused = [], set(indexes)
    for model in await catalogue.models_among(folder, await folder.files("")):
        weights, parent = by_name(at[path] for path in model.paths), posixpath.dirname(model.path)
        first = at[model.paths[0]]
        is_checkpoint = first.name.endswith(".safetensors") or (
            not first.name.endswith(".gguf") and recognise.kind_of(await first.source.head()) == "safetensors"
        )
        near = (path for path in indexes if posixpath.dirname(path) == parent)
        own = [path for path in near if not indexes[path].keys().isdisjoint(weights)][:1]
        unused.difference_update(own)
        beside = [each for each in side_files if is_folder and posixpath.dirname(each.path) == parent]
        members = by_name([*map(at.__getitem__, own), *beside]) if is_checkpoint else {}
        files = pieces if is_folder else [*weights.values(), *members.values()]
        entry = model.path if is_folder or model.path in own else weights[first.name].path
        groups.append(Group(files, entry, weights, members, indexes[own[0]] if own else {}, is_checkpoint))
    for path in sorted(unused) if not is_folder else ():
        groups.append(Group([at[path]], path, {}, by_name([at[path]]), indexes[path], is_checkpoint=True))
    return groups


def group_of(model: Model, files: list[Piece]) -> Group:
    """A file that could not be read is no member, so that another of its name takes its place."""
    entry = model.location.path
    at = {piece.path.casefold(): piece for piece in files}
    weights = (at.get(shards.beside(entry, part.name).casefold()) for part in model.parts)
    indexes = {plain_name(source.name) for source in model.side_files if shards.is_index(source.name)}
    names = (SIDE_FILES | indexes).difference(model.wanted) if model.format == "safetensors" else set()
    return Group(
        files,
        entry,
        by_name(filter(None, weights)),
        by_name(each for each in files if each.name in names and each.path == shards.beside(entry, each.source.name)),
        {plain_name(name): name for name, part in model.files.items() if indexes or not part},
        model.format == "safetensors",
        is_complete(model),
    )


def is_complete(model: Model) -> bool:
    return model.is_whole and not any(finding.code == "truncated" for finding in model.findings)


async def confirms(group: Group, names: Collection[str]) -> bool:
    """Whether its weights bear out these of its side files. Raises ApartError if they contradict them."""
    from ggufscope.checks import belonging  # here, so that the first model opens without waiting for the checks

    try:
        return await belonging.confirms(await group.opened(), names)
    except belonging.MisfitError as misfit:
        raise ApartError(str(misfit)) from None
    except Error:
        return False  # opening it says what is wrong


async def _check_shards(old: Group, new: Group, both: Group) -> None:
    from ggufscope.checks import belonging

    try:
        with suppress(Error):
            belonging.check_shards(await old.opened(), await new.opened(), await both.opened())
    except belonging.MisfitError as misfit:
        raise ApartError(str(misfit)) from None
    if not old.weights or not new.weights:
        await confirms(both, (new if old.weights else old).side_files.keys() & {shards.CONFIG})


def _are_related(old: Group, new: Group) -> bool:
    if old.folder and new.folder and old.is_whole:
        outer, inner = sorted((old.folder, new.folder), key=len, reverse=True)
        if not f"/{outer}".endswith(f"/{inner}"):
            return False
    may_grow = old.is_checkpoint or not old.is_whole
    return bool(old.weights.keys() & new.weights.keys() or (may_grow and old.families & new.families))


async def _winners(old: Group, new: Group) -> Pieces:
    """Which file stays, for each name that both have."""
    ours, theirs = old.members, new.members
    relations = {name: await theirs[name].relation_to(piece) for name, piece in ours.items() if name in theirs}
    # Fine-tunes of one model can look alike in every sample, so a copy never joins the shards of its original.
    replaces_all = not old.is_whole and old.weights.keys() <= new.weights.keys()
    shared = [name for name in old.weights if name in relations]
    for name in shared:
        if relations[name] == "other" or (relations[name] == "copy" and not replaces_all):
            is_namesake = ours[name].source.name.casefold() == theirs[name].source.name.casefold()
            raise ApartError(is_namesake=is_namesake and new.folder in ("", old.folder))
    folder_decides = shared and new.folder and not old.folder
    for name in relations.keys() - shared if not folder_decides else ():
        if relations[name] == "other" or (relations[name] == "copy" and not new.weights):
            raise ApartError(is_namesake=bool(shared))
    stays = ("cut",) if new.folder else ("cut", "same")  # a file of a folder can be read afresh through it
    return {name: (ours if relation in stays else theirs)[name] for name, relation in relations.items()}


async def joined(old: Group, new: Group) -> Group:
    """Raises ApartError unless they are of one model."""
    if not _are_related(old, new):
        raise ApartError
    winners = await _winners(old, new)
    kept = {name: each for name, each in old.members.items() if await versions.is_readable(each.source)}
    members = (kept if new.folder else old.members) | new.members | winners
    weights = {name: each for name, each in members.items() if name in old.weights or name in new.weights}
    side_files = {name: each for name, each in members.items() if name not in weights}
    both = (new if new.folder else old).with_members(weights, side_files, old.listed | new.listed)
    ours, theirs = (group.members.keys() - SIDE_FILES for group in (old, new))
    if ours - theirs and theirs - ours:
        await _check_shards(old, new, both)
    return both
