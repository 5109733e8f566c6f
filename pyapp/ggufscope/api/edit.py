"""Editing GGUFs: the changes, the certain fixes, the check of the result, and handing it to whoever saves it."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import fspath
from typing import TYPE_CHECKING, Protocol

from ggufscope import jobs
from ggufscope.api.host import Hosted
from ggufscope.api.several import Member, Name, Opener, distinct_names, members
from ggufscope.arch.kinds import kind_of
from ggufscope.edit import result
from ggufscope.edit.changes import ChangeMade, changes_of
from ggufscope.edit.draft import Draft
from ggufscope.edits import Edit
from ggufscope.errors import Error, NotFoundError
from ggufscope.formats.shards import family
from ggufscope.model import Finding, Model
from ggufscope.sources.base import Location
from ggufscope.sources.spliced import Spliced

if TYPE_CHECKING:
    from ggufscope.checks.examination import Examination

_STOPPED = "Stopped before it was written."
_AIDS = ("projector", "adapter", "imatrix", "control vector")


@dataclass(frozen=True)
class Request:
    """Applied in this order."""

    source: Model | None = None
    take: Sequence[str] = ()
    edits: Sequence[Edit] = ()
    fix: bool = False

    def __post_init__(self) -> None:
        if self.source and not self.take:
            raise Error(f"Say what to take from {self.source.name}: template, stop-tokens, rope, or a key.")
        if self.take and not self.source:
            raise Error(f"Name the model to take {self.take[0]} from.")


@dataclass(frozen=True)
class SavedFile:
    path: str
    bytes: int
    changed: bool


@dataclass(frozen=True)
class EditedModel:
    name: str
    out: str | None  # the file, or its first shard; None if it failed
    written: bool = False
    files: list[SavedFile] = field(default_factory=list)
    changes: list[ChangeMade] = field(default_factory=list)
    headline: str = ""
    findings: list[Finding] = field(default_factory=list)  # of the result
    added_errors: list[Finding] = field(default_factory=list)  # those of them that the source lacks
    notes: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Edited:
    models: list[EditedModel]
    skipped: list[str]


class Destination(Protocol):
    """Where the copies go. Only a host can write."""

    def holds(self, member: Member) -> bool:
        """Whether a folder's file is the result of an earlier run."""

    def require_folder(self) -> None:
        """For several models."""

    def paths(self, model: Model, name: str, *, is_one_of_several: bool) -> list[str]:
        """One for each file. Raises an Error if any is taken."""

    async def write(self, files: Sequence[Spliced], paths: Sequence[str], meanwhile: Awaitable[object]) -> bool:
        """Nothing appears unless `meanwhile` succeeds. False in a dry run."""


async def checked(hosted: Hosted) -> "Examination":
    from ggufscope.api.check import examination_of  # the copy starts sooner without the checks

    exam = await examination_of(hosted)
    await exam.check_header()
    await exam.check_tokenizer()
    return exam


class Editing:
    """Of one model."""

    def __init__(self, model: Model, hosted: Callable[[Model], Hosted]) -> None:
        self.draft, self._hosted = Draft(model), hosted
        self._fixed: dict[tuple[str, int | None], str] = {}  # the finding's code, by key and item
        self._files: list[Spliced] = []
        self._exam: Examination | None = None

    async def _fix(self, names: list[str], asked: Sequence[Edit]) -> None:
        """One fault may hide the next, so it goes on until none is left. What the user has set stays."""
        chosen = {(change.key, change.index) for change, _ in changes_of(self.draft)}
        chosen |= {(edit.name, edit.index) for edit in asked}
        tried: set[Edit] = set()
        while True:
            self._files, self._exam = await result.files_of(self.draft, names), None
            gc.collect()
            self._exam = await checked(self._hosted(await result.model_of(self._files)))
            due = {
                edit: finding.code
                for finding in self._exam.findings
                for edit in finding.changes or ()
                if edit not in tried and (edit.name, edit.index) not in chosen
            }
            if not due:
                return
            tried |= due.keys()
            self.draft.apply(list(due))
            self._fixed |= {(edit.name, edit.index): code for edit, code in due.items()}
            self._fixed |= {(edit.name, None): code for edit, code in due.items() if edit.index is not None}

    async def _judge(self, edited: EditedModel) -> EditedModel:
        from ggufscope.checks.examined import headline

        exam = self._exam or await checked(self._hosted(await result.model_of(self._files)))
        findings, examined, source = exam.findings, exam.examined, self.draft.model
        names = result.new_names(source, exam.model)
        self._exam = None
        del exam
        gc.collect()  # a tokenizer is large and refers to itself
        has_errors = edited.changes and any(finding.severity == "error" for finding in findings)
        before = (await checked(self._hosted(source))).findings if has_errors else findings
        added = result.added_errors(before, findings, names)
        return replace(edited, headline=headline(findings, examined), findings=findings, added_errors=added)

    async def save(
        self, name: str, request: Request, to: Destination, *, is_one_of_several: bool = False
    ) -> EditedModel:
        draft = self.draft
        paths = to.paths(draft.model, name, is_one_of_several=is_one_of_several)
        names = [path.replace("\\", "/").rpartition("/")[2] for path in paths]
        if request.source:
            from ggufscope.edit.taking import take  # most edits start sooner without it

            await take(draft, request.source, request.take)
        draft.apply(request.edits, may_lack=is_one_of_several)
        if request.fix:
            await self._fix(names, request.edits)
        else:
            self._files = await result.files_of(draft, names)
        changes = [replace(each, fixes=self._fixed.get((each.key or "", each.index))) for each, _ in changes_of(draft)]
        saved = [SavedFile(path, file.size, not file.copy_of) for path, file in zip(paths, self._files, strict=True)]
        judging = asyncio.ensure_future(
            self._judge(EditedModel(name, paths[0], False, saved, changes, notes=draft.notes))
        )
        try:
            written = await to.write(self._files, paths, judging)
        finally:
            judging.cancel()
        return replace(judging.result(), written=written)


def _why_skip(model: Model) -> str | None:
    """A folder of quants holds more than quants."""
    if model.format != "gguf":
        return "is not a GGUF"
    return f"is no model ({kind_of(model)}); name it to edit it" if kind_of(model) in _AIDS else None


async def _require_removable(listed: Sequence[Member], request: Request) -> None:
    """One model may lack what is to be removed. If all do, the name is mistyped, and the copies would keep it."""
    lacking = {edit: "" for edit in request.edits if edit.action.startswith("remove") and not request.source}
    opener = Opener()
    for member in (member for member in listed if lacking and not opener.has_seen(member)):
        with suppress(Error):  # such a model fails in its turn
            if not (opened := await opener.open(member)) or (member.is_listed and _why_skip(opened[0])):
                continue
            for edit in list(lacking):
                try:
                    Draft(opened[0]).apply([edit])
                    del lacking[edit]
                except NotFoundError as error:
                    lacking[edit] = str(error)
    if why := next(filter(None, lacking.values()), None):
        raise NotFoundError(f"No model has what is to be removed. {why}")


async def edit(
    models: Sequence[Name],
    request: Request,
    to: Destination,
    locate: Callable[[Name], Awaitable[Location]],
    hosted: Callable[[Model], Hosted],
) -> Edited:
    """A folder or repo stands for all its models. Where there are several, a failure is one of the results."""
    done: list[tuple[tuple[str, ...], EditedModel]] = []
    listed: list[Member] = []
    for given in models:
        try:
            listed += [member for member in await members(given, locate) if not (member.is_listed and to.holds(member))]
        except Error as error:
            done.append(((fspath(given),), EditedModel("", None, error=str(error))))
    families = {family(member.folder.place(member.path)) for member in listed}
    is_several, opener, skipped, is_stopped = len(families) + len(done) > 1, Opener(), [], False
    if is_several:
        to.require_folder()
    if is_several or any(member.is_listed for member in listed):
        await _require_removable(listed, request)
    for member in (member for member in listed if not opener.has_seen(member)):
        names = member.names
        try:
            if is_stopped:
                raise Error(_STOPPED)
            await jobs.progress(f"Opening {names[0]}")
            if not (opened := await opener.open(member)):
                continue
            model, names = opened
            if member.is_listed and (why := _why_skip(model)):
                skipped.append(f"{names[0]} {why}.")
                continue
            as_folder = is_several or member.is_listed
            edited = await Editing(model, hosted).save(names[0], request, to, is_one_of_several=as_folder)
        except asyncio.CancelledError:
            if not is_several:
                raise
            is_stopped, edited = True, EditedModel("", None, error=_STOPPED)
        except Error as error:
            edited = EditedModel("", None, error=str(error))
        done.append((names, edited))
    if not done:
        raise Error(" ".join(["There is no model to edit.", *skipped]))
    if not is_several and done[0][1].error:
        raise Error(done[0][1].error)
    named = zip(distinct_names([names for names, _ in done]), done, strict=True)
    return Edited([replace(edited, name=name) for name, (_, edited) in named], skipped)
