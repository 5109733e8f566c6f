"""From what the user pointed at to one Model, with its shards and configuration."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ggufscope import jobs, limits
from ggufscope.edits import Candidate, Edit
from ggufscope.errors import Error, LimitError, NotAModelError, NotFoundError
from ggufscope.formats import catalogue, gguf, imatrix, npy, ollama, recognise, safetensors, shard_faults, shards
from ggufscope.formats.joined_files import explain_trailing_data
from ggufscope.formats.json_values import flatten
from ggufscope.model import Finding, Model, Part, Tensor, Value, by_severity, unique_key
from ggufscope.sources.base import Folder, Location, Source
from ggufscope.text import some

_PEFT_TENSOR = re.compile(r"^base_model\..*\.lora_|\.lora_A\.(default\.)?weight$")


async def entry_of(location: Location) -> str:
    """The path of the file to open."""
    return await catalogue.choose(location) if location.is_folder else location.path


async def read_model(folder: Folder, path: str) -> Model:
    if not (manifest := await ollama.manifest_at(folder, path)):
        return await _open_files(folder, path)
    await manifest.open(layer := ollama.weights_of(manifest))  # for what it says of a blob that is not to be had
    try:
        return await ollama.as_named(await _open_files(folder, layer.path), manifest)
    except NotAModelError as error:
        raise NotAModelError(f"{manifest.name} cannot be read: its blob {error}") from None


async def base_of(model: Model) -> Model | None:
    """The model that Ollama loads this projector or adapter with, if that can be read."""
    if (name := ollama.name_of(model)) and name.companion:
        with suppress(Error):  # opening that model reports it
            return await read_model(model.location.folder, name.manifest)
    return None


async def _open_files(folder: Folder, path: str) -> Model:
    source = await folder.open(path)
    head = await source.head()
    findings: list[Finding] = []
    entry = None
    if recognise.kind_of(head) == "index":
        index: shards.Index | None = await shards.read_index(source, path)
    else:
        entry = await _read_part(source, head, posixpath.basename(path) or source.name)
        index, errors = await shards.index_of(folder, path) if entry.format == "safetensors" else (None, [])
        findings += (Finding("warning", "bad-index", f"{error} It was ignored.") for error in errors)

    model_format = entry.format if entry else "safetensors"
    if index:
        files, problems = await _read_parts(folder, index.paths, path, entry)
    else:
        files, problems = await _read_numbered(folder, path, entry)
    parts = [part for part in files.values() if part]
    for part in parts:
        await explain_trailing_data(part, is_alone=len(parts) == 1)
    findings += shard_faults.find(model_format, files, problems, index)
    findings += (finding for part in parts for finding in part.findings)

    name = shards.model_name(index.path if index else path) if len(files) > 1 or not entry else entry.name
    model = Model(
        name, model_format, files, _merged_metadata(parts), {}, findings, Location(folder, path), list(problems)
    )
    model.findings += _list_tensors(model)
    if index:
        model.side_files.append(index.source)
    if model.format == "safetensors":
        names = islice(model.tensors, 2000)  # saved modules may come first
        is_peft = model.name.casefold().startswith("adapter_model") or any(map(_PEFT_TENSOR.search, names))
        await _add_config(model, folder, path, shards.CONFIG)
        if is_peft:
            model.wanted = [name for name in model.wanted if name != shards.CONFIG]  # an adapter has none of its own
            await _add_config(model, folder, path, shards.ADAPTER_CONFIG)
    model.findings = by_severity(model.findings)
    return model


async def files_of(folder: Folder, path: str) -> tuple[set[str], set[str]]:
    """Every path that opening `path` may read, whether or not it is there yet: of weights, and of other files."""
    if manifest := await ollama.manifest_at(folder, path):
        return set(), ollama.files_of(manifest)
    source = await folder.open(path)
    head = await source.head()
    kind = recognise.kind_of(head)
    if kind is None:
        raise recognise.not_a_model(source.name, head, source.size)
    if kind in ("npy", "imatrix"):
        return {path}, set()
    weights = {path, *await shards.numbered(folder, path, 1 if kind == "gguf" else 0)}
    if kind == "gguf":
        return weights, set()
    settings = {shards.beside(path, name) for name in (shards.CONFIG, shards.ADAPTER_CONFIG)}
    index = await shards.read_index(source, path) if kind == "index" else (await shards.index_of(folder, path))[0]
    return (weights | set(index.paths), settings | {index.path}) if index else (weights, settings)


async def _read_part(source: Source, head: bytes, name: str) -> Part:
    match recognise.kind_of(head):
        case "gguf":
            return await gguf.read(source, head, name)
        case "safetensors":
            return await safetensors.read(source, head, name)
        case "npy":
            return npy.read(source, head, name)
        case "imatrix":
            return await imatrix.read(source, head, name)
    raise recognise.not_a_model(name, head, source.size)


def _may_be_shard(part: Part) -> bool:
    """A whole GGUF may keep a shard's name, as after a merge. Its header decides, unless that is broken."""
    if part.format == "safetensors" or (part.format == "gguf" and part.header_is_broken):
        return True
    return (shard_faults.split_number(part, "split.count") or 0) > 1


async def _read_numbered(
    folder: Folder, path: str, entry: Part | None
) -> tuple[dict[str, Part | None], dict[str, Error]]:
    """GGUF shards count from 1. Safetensors ones mostly do, but may run from 0 to the count, or to one less."""
    from_zero = entry is not None and entry.format == "safetensors"
    paths = await shards.numbered(folder, path, 0 if from_zero else 1) if entry and _may_be_shard(entry) else [path]
    files, problems = await _read_parts(folder, paths, path, entry)
    ends = [next(iter(files)), next(reversed(files))] if from_zero else []
    if optional := next((name for name in ends if isinstance(problems.get(name), NotFoundError)), None):
        del files[optional], problems[optional]
    return files, problems


async def _read_parts(
    folder: Folder, paths: list[str], entry_path: str, entry: Part | None
) -> tuple[dict[str, Part | None], dict[str, Error]]:
    """Each shard by its name, and the reason for each that is not there."""
    parent = posixpath.dirname(entry_path)
    names = [path.removeprefix(f"{parent}/") if parent else path for path in paths]
    problems: dict[str, Error] = {}
    done = tensors = 0

    async def read(path: str, name: str) -> Part | None:
        nonlocal done, tensors
        try:
            if entry and path.casefold() == entry_path.casefold():
                part = entry
            else:
                source = await folder.open(path)
                part = await _read_part(source, await source.head(), name)
        except (NotFoundError, NotAModelError) as error:
            problems[name] = error
            return None
        done, tensors = done + 1, tensors + len(part.tensors)
        limits.TENSORS.check(tensors, shards.model_name(entry_path))
        await jobs.progress("Reading shards", done, len(paths))
        return part

    parts = await jobs.all_of(read(path, name) for path, name in zip(paths, names, strict=True))
    files = {part.name if part else name: part for name, part in zip(names, parts, strict=True)}
    return files, dict(sorted(problems.items()))


def _merged_metadata(parts: list[Part]) -> dict[str, Value]:
    """Only a GGUF's first shard describes the model. Each safetensors shard may add to it."""
    merged: dict[str, Value] = {}
    for part in parts:
        if part is parts[0] or part.format == "safetensors":
            merged |= {key: value for key, value in part.metadata.items() if key not in merged}
    return merged


def _list_tensors(model: Model) -> Iterator[Finding]:
    tensors: dict[str, Tensor] = model.tensors
    repeats: dict[str, int] = {}
    for part in model.parts:
        for tensor in part.tensors:
            tensors[unique_key(tensor.name, repeats, tensors)] = tensor
    if names := list(repeats):
        later = [Edit("remove-tensor", key) for key, tensor in tensors.items() if key != tensor.name]
        yield Finding(
            "error",
            "duplicate-tensor",
            f"More than one tensor is named {some(names)}, so a loader will refuse the model or use only one. "
            "The later ones are listed with #2, #3. Convert it again, from one copy of the checkpoint.",
            tensor=names[0],
            candidates=[Candidate("Keep the first", later)] if model.format == "gguf" else None,
        )


async def _add_config(model: Model, folder: Folder, beside: str, name: str) -> None:
    try:
        source = await folder.open(shards.beside(beside, name))
    except NotFoundError:
        model.wanted.append(name)
        return
    model.side_files.append(source)
    try:
        config = await shards.read_json(source)
        if not isinstance(config, dict):
            raise Error(f"{source.name} does not hold a JSON object.")
    except LimitError:
        raise
    except Error as error:
        model.wanted.append(name)
        model.findings.append(Finding("warning", "bad-config", f"{error} The hyperparameters are unknown without it."))
        return
    repeats: dict[str, int] = {}
    for key, value in flatten(config, name.removesuffix(".json")):
        model.metadata[unique_key(key, repeats, model.metadata)] = value
        limits.METADATA_VALUES.check(len(model.metadata), source.name)
