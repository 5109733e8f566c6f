"""The models in a folder or repo, with shards counted as one."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from ggufscope import jobs, notes
from ggufscope.errors import Error, NotAModelError
from ggufscope.formats import ollama, recognise, shards
from ggufscope.sources.base import Folder, Location
from ggufscope.sources.ollama import Name, name_at, read_manifest
from ggufscope.text import size_text, some

Aid = Literal["projector", "draft head", "imatrix"]

_DRAFT_HEAD = re.compile(r"(mtp|eagle3|dflash|dspark)-", re.IGNORECASE)
_MODEL_NAME = re.compile(r"\.(gguf|safetensors)$", re.IGNORECASE)
_NEVER_A_MODEL = re.compile(r"\.(json|txt|md|py|ya?ml|jinja|png|jpe?g|js|ts|html|c|h|cpp|pyc|model)$", re.IGNORECASE)
_OTHER_WEIGHTS = re.compile(r"\.(bin|pt|pth|ckpt|onnx|h5|msgpack)$", re.IGNORECASE)
_QUANT = re.compile(
    r"(?<![a-z0-9])((?:UD-)?(?:I?Q\d(?:_[a-z0-9]{1,3}(?![a-z0-9]))+|TQ\d_0|BF16|FP?(?:8|16|32)|(?:MX|NV)FP4(?:_MOE)?))"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Listed:
    """A model that could be opened."""

    path: str  # the file to open
    name: str
    quant: str | None  # as the file's name claims
    aid: Aid | None  # likewise: what it is, if it only goes with a model
    bytes: int
    paths: list[str]  # its files that are there
    expected_files: int  # as its shards' names or its index say
    link: str | None
    problem: str | None = None  # of an Ollama model: why it is not whole


class SeveralModelsError(Error):
    """The user has to choose."""

    def __init__(self, place: str, models: list[Listed]) -> None:
        self.place, self.models = place, models
        super().__init__(
            f"{place} holds {len(models):,} models. Name one: {some([m.link or m.path for m in models], 50)}."
        )

    def lines(self) -> list[str]:
        rows = [f"  {m.quant or '':12}{size_text(m.bytes):>11}  {m.link or m.path}" for m in self.models]
        remarks = [m.name if name_at(m.path) else m.aid for m in self.models]
        rows = [f"{row}  ({remark})" if remark else row for row, remark in zip(rows, remarks, strict=True)]
        return [f"{self.place} holds {len(self.models):,} models. Name one of them:", *rows]


async def models_in(folder: Folder, under: str) -> list[Listed]:
    """An Ollama store gives its models by name, and no blobs."""
    files = await folder.files(under)
    names = await ollama.names_among(folder, sorted(files))
    manifests, blobs = {name.manifest for name in names}, tuple({f"{name.store}blobs/" for name in names})
    loose = {path: size for path, size in files.items() if path not in manifests and not path.startswith(blobs)}
    stored = [await of_ollama(folder, name) for name in names]
    return [*filter(None, stored), *await models_among(folder, loose)]


async def of_ollama(folder: Folder, name: Name) -> Listed | None:
    """Its `paths` are the blobs of its weights, if those are there. None for a model that only runs elsewhere."""
    listed = Listed(name.path, str(name), None, None, 0, [], 0, folder.link(name.path))
    await jobs.progress("Reading manifests")
    try:
        manifest = await read_manifest(folder, name)
        layers = [ollama.weights_of(manifest), *ollama.companions(manifest).values()]
        listed = replace(listed, quant=await ollama.file_type(manifest), bytes=sum(layer.size for layer in layers))
        for layer in layers:
            source = await manifest.open(layer)
            listed = replace(listed, paths=[layers[0].path])
            if fault := ollama.size_fault(manifest, layer, source):
                raise Error(fault)
    except ollama.CloudModelError:
        return None
    except Error as error:
        return replace(listed, problem=str(error))
    return listed


async def models_among(folder: Folder, files: dict[str, int]) -> list[Listed]:
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for i, path in enumerate(sorted(files)):
        if await _is_model(folder, path):
            groups[shards.family(path)].append(path)
        await jobs.progress("Looking for models", i, len(files))
    members = {paths[0]: paths for paths in groups.values()}
    expected = {path: shards.stated_count(path) for path in members}
    for path in filter(shards.is_index, files):
        expected[path] = await _merge_indexed(folder, path, members)
    return [
        Listed(
            path=path,
            name=posixpath.join(posixpath.dirname(path), shards.model_name(path)),
            quant=quant_in(path),
            aid=aid_in(path),
            bytes=sum(files[member] for member in paths),
            paths=paths,
            expected_files=max(expected[path], len(paths)),
            link=folder.link(path),
        )
        for path, paths in sorted(members.items(), key=lambda item: (bool(aid_in(item[0])), item[0]))
    ]


def aid_in(path: str) -> Aid | None:
    name = posixpath.basename(path).lower()
    if "mmproj" in path.lower():
        return "projector"
    if _DRAFT_HEAD.match(name):
        return "draft head"
    return "imatrix" if "imatrix" in name and not quant_in(name) else None  # a quant may be named for having used one


def quant_in(path: str) -> str | None:
    return str(quants[-1]).upper() if (quants := _QUANT.findall(path)) else None


def without_quant(name: str) -> str:
    """What the quants of one model have in common."""
    return re.sub(rf"[-_.]?{_QUANT.pattern}", "", name, flags=re.IGNORECASE)


def has_model_name(path: str) -> bool:
    return bool(_MODEL_NAME.search(path))


def is_side_file(path: str) -> bool:
    """Whether a file is of a kind that lies beside models and never is one."""
    return bool(_NEVER_A_MODEL.search(path)) or posixpath.basename(path).startswith(".")


async def _is_model(folder: Folder, path: str) -> bool:
    if posixpath.basename(path).startswith("._"):
        return False
    if has_model_name(path):
        return True
    if not folder.local or is_side_file(path):
        return False
    try:
        source = await folder.open(path)
        # An array or an older imatrix opens when it is named, and does not make its folder's model ambiguous.
        return recognise.kind_of(await source.read(0, min(source.size, 64))) not in (None, "npy", "imatrix")
    except Error:
        return False


async def _merge_indexed(folder: Folder, path: str, members: dict[str, list[str]]) -> int:
    """Join shards that only an index ties together, and return how many it lists.

    An index can be huge, so it is read only if names leave doubt.
    """
    parent = posixpath.dirname(path)
    near = [first for first in members if posixpath.dirname(first) == parent and not first.lower().endswith(".gguf")]
    if len(near) < 2:
        return 0
    try:
        listed = set((await shards.read_index(await folder.open(path), path)).paths)
    except Error:
        return 0  # opening any of the shards reports it
    if joined := [member for first in near if first in listed for member in members.pop(first)]:
        members[path] = joined
    return len(listed)


def _place(location: Location) -> str:
    return posixpath.join(location.folder.name, location.path).rstrip("/")


async def _models_at(location: Location) -> list[Listed]:
    """Those of a folder, or those of its quant. There is at least one."""
    folder, quant, place = location.folder, location.quant, _place(location)
    models = await models_in(folder, location.path)
    if not models:
        others = [path for path in await folder.files(location.path) if _OTHER_WEIGHTS.search(path)]
        hint = f" Its weights ({some(others)}) are in a format that ggufscope does not read." if others else ""
        raise NotAModelError(f"{place} holds no GGUF or safetensors file.{hint}")
    if quant and quant.lower() != "latest":
        named = re.compile(rf"(?<![a-z0-9]){re.escape(quant)}(?![a-z0-9_])", re.IGNORECASE)
        asked_for = aid_in(f"{quant}-")
        models = [model for model in models if model.aid == asked_for] or models
        offered = some(sorted({model.quant or model.name for model in models}), 40)
        models = [model for model in models if model.quant == quant.upper() or named.search(model.path)]
        if not models:
            raise Error(f"{place} has no {quant} file. It has {offered}.")
    return models


async def to_check(location: Location) -> list[Listed]:
    """Without shards that an earlier save has left beside a checkpoint, since checking that reports them."""
    models = await _models_at(location)
    whole = {model.path.casefold() for model in models if len(model.paths) == model.expected_files}

    def is_left_over(model: Listed) -> bool:
        loaded = whole & {shards.beside(model.path, name).casefold() for name in (shards.WEIGHTS, shards.INDEX)}
        is_rival = posixpath.basename(model.name).casefold() == shards.WEIGHTS
        return bool(loaded) and is_rival and model.path.casefold() not in loaded

    return [model for model in models if not is_left_over(model)]


async def choose(location: Location) -> str:
    """The one model that a folder, and perhaps a quant, stands for."""
    models, place = await _models_at(location), _place(location)
    if any(model.aid != "draft head" for model in models[1:]) or (len(models) > 1 and models[0].aid):
        raise SeveralModelsError(place, models)
    if drafts := [model.link or model.path for model in models[1:]]:
        notes.tell(f"{models[0].name} is the model of {place}. Draft heads open by their own names: {some(drafts)}.")
    return models[0].path
