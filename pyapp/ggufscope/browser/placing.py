"""Where dropped files go: into a new tab, into the tab of their model, or aside until their model arrives."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypedDict

from ggufscope import limits
from ggufscope.browser.engine import Engine
from ggufscope.browser.groups import (
    SIDE_FILES,
    ApartError,
    Group,
    Piece,
    Pieces,
    by_name,
    confirms,
    folder_of,
    group_of,
    groups_in,
    joined,
)
from ggufscope.browser.host import BrowserFile
from ggufscope.errors import Error
from ggufscope.formats import catalogue, ollama, recognise, shards
from ggufscope.sources.ollama import name_at
from ggufscope.text import from_text_file, listed

_OWN_TEMPLATE = "chat_template.jinja"


class NumberedFile(TypedDict):
    id: int
    path: str
    file: BrowserFile


class Drop(TypedDict):
    files: list[NumberedFile]
    is_folder: bool
    entry: str | None  # the model that the user chose from the folder's list
    into: int | None  # the checkpoint that the user says they are for


class OpenFiles(TypedDict):
    model: int
    is_current: bool
    files: list[NumberedFile]


@dataclass(frozen=True)
class PlacedFile:
    id: int
    path: str


@dataclass(frozen=True)
class TabPlan:
    """The files that a tab should have."""

    files: list[PlacedFile]
    entry: str | None  # None for a folder to choose from
    joins: list[int] = field(default_factory=list)  # open models: the first is reloaded, and the others are closed
    is_unchanged: bool = False
    namesake: int | None = None  # an open model with another file of the same name
    note: str | None = None
    added: list[int] = field(default_factory=list)  # files that came apart from the weights, and may be another's


@dataclass(frozen=True)
class Aside:
    """Files that wait for their model."""

    files: list[PlacedFile]
    note: str
    template: str | None = None  # the text of a chat template, which any model can be tried with
    suits_any: bool = False  # it is not a checkpoint's own file


@dataclass(frozen=True)
class DropPlan:
    placements: list[TabPlan]
    waiting: list[Aside]
    errors: list[str]


def _placed(pieces: list[Piece]) -> list[PlacedFile]:
    return [PlacedFile(piece.id, piece.path) for piece in pieces]


def _names(pieces: Pieces) -> str:
    return listed(sorted(piece.source.name for piece in pieces.values()))


async def _with_bundle(group: Group, bundle: Pieces) -> tuple[Group, bool | None]:
    """With whether anything shows that they belong together; None if it has these very files already."""
    relations = {name: await bundle[name].relation_to(old) for name, old in group.side_files.items() if name in bundle}
    for name, relation in relations.items():
        if relation in ("other", "copy"):
            raise ApartError(f"It has its own {name}.")
    new = {name: piece for name, piece in bundle.items() if relations.get(name) not in ("same", "cut")}
    if not new:
        return group, None
    grown = group.with_side_files(new)
    return grown, await confirms(grown, new) or bool(relations)


class _Planner:
    def __init__(self, engine: Engine, tabs: list[OpenFiles], waiting: list[list[NumberedFile]]) -> None:
        self.engine = engine
        self.tabs = {
            tab["model"]: group_of(engine.models[tab["model"]], self.pieces(tab["files"]))
            for tab in tabs
            if tab["model"] in engine.models
        }
        self.current = next((tab["model"] for tab in tabs if tab["is_current"]), None)
        self.waiting = [by_name(self.pieces(files)) for files in waiting]
        self.objections: dict[int, str] = {}  # by the number of a waiting file
        self.placements: list[TabPlan] = []
        self.errors: list[str] = []

    def pieces(self, files: list[NumberedFile]) -> list[Piece]:
        return [Piece(each["id"], each["path"], each["file"], self.engine.host) for each in files]

    def objects(self, bundle: Pieces, group: Group, why: ApartError) -> None:
        for piece in bundle.values():
            self.objections.setdefault(piece.id, f"Not added to {shards.model_name(group.entry)}. {why}")

    async def take_store(self, pieces: list[Piece], entry: str | None) -> None:
        """Models of Ollama share blobs, so only its manifest tells that one is open already."""
        models = [] if entry else await catalogue.models_in(folder_of(self.engine.host, pieces), "")
        entry = models[0].path if len(models) == 1 else entry
        file = name.manifest if entry and (name := name_at(entry)) else entry
        new = next((piece for piece in pieces if piece.path == file), None)
        for model, group in self.tabs.items():
            old = next((piece for piece in group.files if piece.path == file), None)
            if group.entry == entry and new and old and await new.relation_to(old) == "same":
                return self.placements.append(TabPlan(_placed(pieces), entry, [model], is_unchanged=not models))
        return self.placements.append(TabPlan(_placed(pieces), entry))

    async def take_folder(self, pieces: list[Piece], entry: str | None) -> None:
        groups = await groups_in(self.engine.host, pieces, is_folder=True) if self.tabs or self.waiting else []
        chosen = [group for group in groups if entry in (None, group.entry)]
        if len(chosen) == 1:
            self.placements.append(await self.placement(chosen[0]))
            return
        for group in chosen:
            placement = await self.placement(group, may_open=False)
            if placement.joins and not placement.is_unchanged:
                self.placements.append(placement)
        self.placements.append(TabPlan(_placed(pieces), entry))

    async def take_loose(self, pieces: list[Piece]) -> None:
        groups = await groups_in(self.engine.host, pieces, is_folder=False)
        bundle = by_name(piece for piece in pieces if piece.name in SIDE_FILES)
        grouped = {name for group in groups for name in group.members} | bundle.keys()
        await self.forget(bundle)
        checkpoints, is_taken = sum(group.is_checkpoint for group in groups), False
        for group in groups:
            if group.is_checkpoint:
                with suppress(ApartError):
                    indexes = by_name(
                        each for each in pieces if shards.is_index(each.name) and each.name not in grouped
                    )
                    grown = group.with_side_files(bundle | indexes)
                    if checkpoints > 1:
                        await confirms(grown, bundle)
                    group, is_taken = grown, True
            self.placements.append(await self.placement(group))
        if bundle and not is_taken:
            await self.take_side_files(bundle, may_guess=not groups)
        for piece in (piece for piece in pieces if piece.name not in grouped):
            if recognise.is_template(piece.name, await piece.source.head()):
                await self.forget(by_name([piece]))
                self.waiting.append(by_name([piece]))
            elif not (grouped and catalogue.is_side_file(piece.path)):  # opening it says what it is
                self.placements.append(TabPlan(_placed([piece]), piece.path))

    async def forget(self, pieces: Pieces) -> None:
        """A waiting file that has now come again waits no longer."""
        for bundle in self.waiting:
            for name in bundle.keys() & pieces.keys():
                if await pieces[name].relation_to(bundle[name]) not in ("other", "cut"):
                    del bundle[name]

    async def placement(self, fresh: Group, may_open: bool = True) -> TabPlan:
        """Joined with every open model that it is part of, and with the waiting files that are its own."""
        group, namesake, note = fresh, None, None
        joins: list[int] = []
        for model in await self.by_likeness(fresh):
            old = self.tabs[model]
            if any(old.weights.keys() & self.tabs[other].weights.keys() for other in joins):
                continue
            try:
                group = await joined(old, group)
                joins.append(model)
            except ApartError as apart:
                namesake = namesake or (model if apart.is_namesake else None)
                if str(apart):
                    note = f"This does not fit the {self.engine.model(model).name} that was open. {apart}"
        added: list[Piece] = []
        if group.is_checkpoint and (joins or may_open):
            await self.forget(fresh.side_files)
            may_guess = not joins and not (group.folder and shards.CONFIG in group.side_files)
            group, added = await self.adopt(group, may_guess)
        if added:
            note = f"Added {_names(by_name(added))}, dropped earlier."
        placement = TabPlan(_placed(group.files), group.entry, joins, note=note, added=[each.id for each in added])
        if not joins:
            return replace(placement, namesake=namesake)
        old, members = self.tabs.pop(joins[0]), group.members
        is_unchanged = len(joins) == 1 and old.members.keys() == members.keys()
        for name, piece in old.members.items():
            is_unchanged = is_unchanged and await members[name].relation_to(piece) == "same"
        for model in joins[1:]:
            del self.tabs[model]
        cut = {name: each for name, each in fresh.weights.items() if each.file.size < members[name].file.size}
        if not added:
            note = f"What you dropped is only the start of {_names(cut)}, so the longer file stays." if cut else None
        return replace(placement, is_unchanged=is_unchanged, note=note)

    async def by_likeness(self, fresh: Group) -> list[int]:
        """A tab that has one of these very files comes before one that merely has room for them."""
        sure = []
        for model, old in self.tabs.items():
            for name in old.weights.keys() & fresh.weights.keys():
                if await fresh.weights[name].relation_to(old.weights[name]) in ("same", "replaces", "cut"):
                    sure.append(model)
                    break
        return list(dict.fromkeys([*sure, *self.tabs]))

    async def adopt(self, group: Group, may_guess: bool) -> tuple[Group, list[Piece]]:
        """Files that nothing speaks for are taken only if none of those that wait are another model's."""
        added: list[Piece] = []
        for guessing in (False, True):
            for bundle in reversed(self.waiting) if may_guess or not guessing else ():
                if not bundle or not SIDE_FILES.issuperset(bundle):
                    continue
                try:
                    grown, shown = await _with_bundle(group, bundle)
                except ApartError as apart:
                    self.objects(bundle, group, apart)
                    may_guess = False
                    continue
                if shown is not False or guessing:
                    group = grown
                    added += bundle.values() if shown is not None else ()
                    bundle.clear()
        return group, added

    async def take_side_files(self, bundle: Pieces, may_guess: bool) -> None:
        """To the checkpoint that bears them out; else to the one in view, unless that has come with its folder."""
        checkpoints = {model: group for model, group in self.tabs.items() if group.is_checkpoint}
        may_guess = may_guess and not any(self.waiting)
        is_only = len(checkpoints) == 1 and list(bundle) != [_OWN_TEMPLATE]
        ranked = []
        for model, group in checkpoints.items():
            try:
                grown, shown = await _with_bundle(group, bundle)
                if shown and bundle.keys().isdisjoint(group.side_files):
                    await self.rule_out_twin(group, bundle)
            except ApartError as apart:
                self.objects(bundle, group, apart)
                continue
            is_bare = not group.folder or shards.CONFIG not in group.side_files
            if shown is not False or (may_guess and is_bare and (model == self.current or is_only)):
                ranked.append(((True, False, None).index(shown), model, grown))
            if shown:
                break
        if ranked:
            _, model, grown = min(ranked, key=lambda each: each[0])
            self.add(model, grown, bundle)
        else:
            self.waiting.append(bundle)

    async def rule_out_twin(self, group: Group, bundle: Pieces) -> None:
        """Waiting files that would also fit these weights announce a fine-tune, whose files these may be."""
        for other in self.waiting:
            try:
                is_twin = other.keys().isdisjoint(bundle) and await confirms(group.with_side_files(other), other)
            except ApartError:
                continue
            if is_twin:
                raise ApartError(f"It may go with the {_names(other)} that is waiting.")

    def add(self, model: int, grown: Group, bundle: Pieces) -> None:
        new = {name: piece for name, piece in bundle.items() if name not in self.tabs[model].side_files}
        note, added = f"Added {_names(new)}." if new else None, [piece.id for piece in new.values()]
        self.placements.append(TabPlan(_placed(grown.files), grown.entry, [model], note=note, added=added))

    async def aside(self, bundle: Pieces) -> Aside | None:
        first, *others = bundle.values()
        files, objection = _placed([first, *others]), self.objections.get(first.id, "")
        note = f"{_names(bundle)} will join {'their' if others else 'its'} weights when you drop them. {objection}"
        if others or (first.name in SIDE_FILES and first.name != _OWN_TEMPLATE):
            return Aside(files, note.strip())
        try:
            source = first.source
            limits.CHAT_INPUT_BYTES.check(source.size, source.name)
            if not (text := from_text_file(await source.read(0, source.size), source.name)):
                raise Error(f"{source.name} is empty.")
        except Error as error:
            self.errors.append(str(error))
            return None
        if first.name == _OWN_TEMPLATE:
            return Aside(files, note.strip(), text)
        return Aside(files, f"{source.name} is a chat template. Open the model that it is for.", text, suits_any=True)


async def plan(engine: Engine, drop: Drop, tabs: list[OpenFiles], waiting: list[list[NumberedFile]]) -> DropPlan:
    """`tabs` come in the order in which the user is likely to mean them."""
    planner = _Planner(engine, tabs, waiting)
    pieces = planner.pieces(drop["files"])
    top = [replace(piece, path=piece.source.name) for piece in pieces if piece.path.count("/") == 1]
    if (model := drop["into"]) in planner.tabs:
        planner.add(model, planner.tabs[model].with_side_files(by_name(pieces)), by_name(pieces))
    elif not drop["is_folder"]:
        await planner.take_loose(pieces)
    elif SIDE_FILES & by_name(top).keys() and all(catalogue.is_side_file(piece.path) for piece in pieces):
        await planner.take_loose(top)  # a folder with the tokenizer or configuration alone
    elif await ollama.names_among(folder_of(engine.host, pieces), (piece.path for piece in pieces)):
        await planner.take_store(pieces, drop["entry"])
    else:
        await planner.take_folder(pieces, drop["entry"])
    asides = [await planner.aside(bundle) for bundle in planner.waiting if bundle]
    return DropPlan(planner.placements, list(filter(None, asides)), planner.errors)
