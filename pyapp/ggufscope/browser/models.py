"""Opening and closing models."""

from dataclasses import dataclass
from functools import partial

from ggufscope.arch import kinds, summary
from ggufscope.browser import host, placing
from ggufscope.browser.engine import Engine
from ggufscope.browser.groups import is_complete
from ggufscope.browser.host import PickedFile, PickedFolder
from ggufscope.compare.reloading import changes
from ggufscope.edit.editable import why_not_editable
from ggufscope.formats import ollama, opening, shards
from ggufscope.formats.catalogue import Listed, SeveralModelsError
from ggufscope.model import Finding, Model
from ggufscope.opening import open_model
from ggufscope.sources.base import Location
from ggufscope.sources.client import Client
from ggufscope.sources.hub import locate_link
from ggufscope.tokenizer.checkpoint import files as tokenizer_files

_LARGE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class FileInfo:
    name: str
    present: bool


@dataclass(frozen=True)
class ModelInfo:
    id: int
    name: str
    path: str  # of the file that was opened, in its folder
    link: str | None
    first_link: str | None  # that of its first shard, whichever was opened
    kind: kinds.Kind
    own_base: str | None  # the model that Ollama loads it with
    headline: str
    local: bool
    bytes: int
    files: list[FileInfo]
    key_count: int
    tensor_count: int  # a packed matrix counts as one
    stored_count: int
    first_tensor: str | None
    findings: list[Finding]
    is_complete: bool  # no shard is missing, and none is cut off
    is_checkpoint: bool
    wanted: list[str]
    needs_config: bool
    has_unknown_type: bool
    has_graph: bool
    has_large_tensors: bool  # in dropped files, so that more workers would help
    may_tokenize: bool  # a checkpoint's tokenizer files are not looked for until they are needed
    may_run: bool
    may_trace: bool  # the view says why, if its architecture or its state rules that out
    may_edit: bool
    changes: list[str] | None  # since the `previous` reading


@dataclass(frozen=True)
class Choice:
    key: int
    place: str
    models: list[Listed]


async def survey(
    engine: Engine, drop: placing.Drop, tabs: list[placing.OpenFiles], waiting: list[list[placing.NumberedFile]]
) -> placing.DropPlan:
    """What to do with dropped files. `waiting` are those of earlier drops that have no model yet, the oldest first."""
    return await placing.plan(engine, drop, tabs, waiting)


async def open_files(
    engine: Engine, model: int, files: list[PickedFile], entry: str | None, previous: int | None
) -> ModelInfo | Choice:
    """Without an `entry`, the files are a folder to choose from."""
    location = Location(PickedFolder(engine.host, files), entry or "", is_folder=entry is None)
    return await _open(engine, model, location, previous)


async def open_link(
    engine: Engine, model: int, link: str, base: str, hub: str, token: str, previous: int | None
) -> ModelInfo | Choice:
    client = Client(partial(host.fetch, engine.host), engine.cache, hub, token)
    return await _open(engine, model, await locate_link(client, link, base), previous)


async def _open(engine: Engine, key: int, location: Location, previous: int | None) -> ModelInfo | Choice:
    try:
        path = await opening.entry_of(location)
    except SeveralModelsError as several:
        from ggufscope.memory.listing import Listing  # the engine starts sooner without the estimate

        engine.listings[key] = Listing(location.folder, several.models)
        return Choice(key, several.place, several.models)
    model = engine.models[key] = await open_model(location.folder, path)
    return info_of(model, key, None if previous is None else engine.models.get(previous))


def info_of(model: Model, key: int, old: Model | None = None) -> ModelInfo:
    location, path = model.location, model.location.path
    kind, stored = kinds.kind_of(model), ollama.name_of(model)
    first = path if stored else shards.beside(path, next(iter(model.files), ""))
    return ModelInfo(
        id=key,
        name=model.name,
        path=path,
        link=location.folder.link(path),
        first_link=location.folder.link(first) if model.files else None,
        kind=kind,
        own_base=str(stored.with_companion("")) if stored and stored.companion else None,
        headline=summary.headline(model),
        local=model.local,
        bytes=sum(source.size for source in model.sources),
        files=[FileInfo(name, part is not None) for name, part in model.files.items()],
        key_count=len(model.metadata),
        tensor_count=len(model.unpacked.tensors),
        stored_count=len(model.tensors),
        first_tensor=_first_matrix(model.unpacked),
        findings=model.findings,
        is_complete=is_complete(model),
        is_checkpoint=model.format == "safetensors",
        wanted=[*model.wanted, *(tokenizer_files.NAMES if model.format == "safetensors" else ())],
        needs_config=shards.CONFIG in model.wanted,
        has_unknown_type=any(finding.code == "unknown-type" for finding in model.findings),
        has_graph=bool(model.tensors) and kind not in ("imatrix", "control vector"),
        has_large_tensors=isinstance(location.folder, PickedFolder)
        and any(tensor.bytes > _LARGE_BYTES for tensor in model.tensors.values()),
        may_tokenize=model.format == "safetensors" or any(key.startswith("tokenizer.") for key in model.metadata),
        may_run=kind not in ("diffusion", "tensors"),
        may_trace=kind == "model",
        may_edit=why_not_editable(model) is None,
        changes=changes(old, model) if old else None,
    )


def _first_matrix(model: Model) -> str | None:
    """What the Tensor view shows before one is chosen: a matrix inside a layer, which is small and typical."""
    matrices = (key for key, tensor in model.tensors.items() if len(tensor.shape) > 1 and ".0." in key)
    return next(matrices, next(iter(model.tensors), None))


async def verify(engine: Engine, model: int) -> None:
    """Fails if a local file has changed."""
    for source in engine.model(model).sources:
        await source.verify()


async def close(engine: Engine, model: int) -> None:
    engine.close(model)
