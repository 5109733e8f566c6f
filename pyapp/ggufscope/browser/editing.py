"""Pending changes. The edited model is one more model, whose files are spliced from those of the stored one."""

import posixpath
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ggufscope.browser import checks
from ggufscope.browser.engine import Engine
from ggufscope.browser.host import BrowserFile, FileSource
from ggufscope.browser.models import ModelInfo, info_of
from ggufscope.edit import options, result
from ggufscope.edit.changes import changes_of
from ggufscope.edit.draft import Draft
from ggufscope.edits import Candidate, Edit, setting
from ggufscope.formats import gguf_values, ollama
from ggufscope.memory.quoting import Shell, as_path, command_line
from ggufscope.model import Finding, Model
from ggufscope.sources.spliced import Span, Spliced
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX, Keys
from ggufscope.tokenizer.llama_cpp.roles import ROLE_KEYS
from ggufscope.tokenizer.loading import TEMPLATE_KEY
from ggufscope.tokenizer.vocabulary import Kind

_MOST_LISTED = 200
_LONGEST_EDITED = 200_000  # characters, or bytes of an array; laying out more would freeze the page
_ROLES = ("eos", "eot", "eom", "bos", "pad", "unk")


@dataclass(frozen=True)
class CopyFile:
    name: str
    bytes: int
    changed: bool
    download: int  # bytes that saving it would fetch


@dataclass(frozen=True)
class PendingChanges:
    model: ModelInfo | None  # None if the edits come to nothing
    count: int
    texts: list[str]  # of the first changes
    notes: list[str]
    files: list[CopyFile]
    is_at_hand: bool  # in dropped files, so that the browser can save it without the page reading it


@dataclass(frozen=True)
class FileSlice:
    file: BrowserFile
    start: int
    stop: int


@dataclass(frozen=True)
class BlobPart:
    data: NDArray[np.uint8] | None
    slice: FileSlice | None


@dataclass(frozen=True)
class EditableValue:
    text: str | None  # None if it is too long to edit as a whole
    type: str


@dataclass(frozen=True)
class TokenEdits:
    text: Edit  # with the token's present text
    choices: list[Candidate]


def _draft(engine: Engine, stored: int, steps: list[list[Edit]]) -> Draft:
    draft = Draft(engine.model(stored))
    for step in steps:
        draft.notes.clear()
        draft.apply([Edit(**edit) for edit in step], may_lack=True)  # type: ignore[arg-type]  # they arrive as dicts
    return draft


def _files(engine: Engine, model: int) -> list[Spliced]:
    return [part.source for part in engine.model(model).parts if isinstance(part.source, Spliced)]


async def apply_edits(engine: Engine, model: int, stored: int, shown: int, steps: list[list[Edit]]) -> PendingChanges:
    """Opens the result as `model`. `shown` is the one that it follows."""
    draft = _draft(engine, stored, steps)
    if not (changes := [change.text for change, _ in changes_of(draft)]):
        return PendingChanges(None, 0, [], draft.notes, [], True)
    files = await result.files_of(draft, result.file_names(draft.model, result.copy_name(draft.model)))
    edited = engine.models[model] = await result.model_of(files)
    if shown in engine.models and _tokenizes_alike(engine.model(shown), edited):
        engine.share(shown, model, "tokenizer", "token index", "merge index")
    own = info_of(draft.model, stored)
    return PendingChanges(
        replace(info_of(edited, model), name=own.name, path=own.path, link=own.link, first_link=own.first_link),
        len(changes),
        changes[:_MOST_LISTED],
        draft.notes,
        [CopyFile(file.name, file.size, not file.copy_of, min(file.cost(0, file.size), file.size)) for file in files],
        all(isinstance(part.source, FileSource) for part in draft.model.parts),
    )


def _tokenizes_alike(a: Model, b: Model) -> bool:
    """Then typing in a template does not load the vocabulary again."""
    from ggufscope.compare.metadata import changes_between

    keys = (change.key for change in changes_between(a.metadata, b.metadata))
    return not any(key.startswith(("tokenizer.", "general.")) and not key.startswith(TEMPLATE_KEY) for key in keys)


async def _findings(engine: Engine, model: int) -> list[Finding]:
    exam = await checks.examination(engine, model)
    if "header" not in exam.stages:
        await exam.check_header()
    await checks.check_tokenizer(engine, model)
    return [*exam.model.findings, *exam.stages["header"], *exam.stages["tokenizer"]]


async def added_errors(engine: Engine, model: int, stored: int) -> list[Finding]:
    after = await _findings(engine, model)
    before = await _findings(engine, stored) if any(each.severity == "error" for each in after) else []
    return result.added_errors(before, after, result.new_names(engine.model(stored), engine.model(model)))


async def edit_command(engine: Engine, stored: int, steps: list[list[Edit]], shell: Shell) -> str | None:
    """None if no command line can hold the changes."""
    draft = _draft(engine, stored, steps)
    if (words := options.equal_options(draft)) is None:
        return None
    model = draft.model
    link = None if model.local else model.location.folder.link(model.location.path)
    given = model.name if ollama.name_of(model) else link or as_path(posixpath.basename(model.location.path))
    return command_line(["ggufscope", "edit", given, "--out", as_path(result.copy_name(model)), *words], shell)


async def blob_parts(engine: Engine, model: int, file: int) -> list[BlobPart]:
    spliced = _files(engine, model)[file]
    await spliced.verify()

    def part(piece: bytes | Span) -> BlobPart:
        if not isinstance(piece, Span):
            return BlobPart(np.frombuffer(piece, np.uint8), None)
        assert isinstance(piece.source, FileSource)
        return BlobPart(None, FileSlice(piece.source.file, piece.offset, piece.offset + piece.length))

    return list(map(part, spliced.pieces))


async def copy_bytes(engine: Engine, model: int, file: int, offset: int, length: int) -> NDArray[np.uint8]:
    return np.frombuffer(await _files(engine, model)[file].read_once(offset, length), np.uint8)


async def editable_value(engine: Engine, model: int, key: str, index: int | None) -> EditableValue:
    value = engine.model(model).metadata[key]
    if value.item_type == "array" or (index is None and value.item_type and len(value.content) > _LONGEST_EDITED // 20):
        return EditableValue(None, value.full_type)
    raw = gguf_values.raw_of(value)
    raw = raw if index is None else gguf_values.Raw(raw.item_type, [raw.items[index]])
    text = gguf_values.text_of(raw)
    return EditableValue(text if len(text) <= _LONGEST_EDITED else None, raw.type)


async def value_types(engine: Engine) -> list[str]:
    return [*gguf_values.ITEM_TYPES, *(f"{name}[]" for name in gguf_values.ITEM_TYPES)]


async def token_edits(engine: Engine, model: int, token: int) -> TokenEdits:
    keys, key = Keys(engine.model(model)), f"{PREFIX}tokens"
    text = (await editable_value(engine, model, key, token)).text or ""
    roles = ((role, f"{PREFIX}{ROLE_KEYS[role][0]}_token_id") for role in _ROLES)
    choices = [
        Candidate(f"Use as {role.upper()}", [setting(name, token)])
        for role, name in roles
        if keys.model.get(name) != token
    ]
    if (types := keys.numbers("token_type", "int32")) is not None and token < len(types):
        kinds = (kind for kind in Kind if kind not in (Kind.UNDEFINED, types[token]))
        choices += (
            Candidate(f"Type as {kind.label}", [setting(f"{PREFIX}token_type", kind.label, token)]) for kind in kinds
        )
    return TokenEdits(setting(key, text, token), choices)
