"""Telling a model from a dump, and one kind of dump from another."""

import posixpath

from ggufscope.errors import Error, NotAModelError
from ggufscope.formats import recognise
from ggufscope.formats.opening import entry_of
from ggufscope.forward.dumps import arrays, llama_cpp, npz
from ggufscope.forward.dumps.dump import Dump
from ggufscope.model import Model
from ggufscope.opening import open_model
from ggufscope.sources.base import Folder, Location
from ggufscope.text import decoded, some


async def _of_file(folder: Folder, path: str) -> Dump | None:
    if (saved := llama_cpp.SAVED.fullmatch(path)) and path.lower().endswith(("-tokens.bin", "-prompt.txt")):
        path = f"{saved[1]}.bin"
    source = await folder.open(path)
    head = await source.head()
    if head.startswith(npz.MAGIC):
        return await npz.read(source)
    if path.lower().endswith(".bin") and source.size and source.size % 4 == 0:
        return await llama_cpp.read_logits(folder, path, source)
    return None if "\0" in decoded(head, "", "replace") else await llama_cpp.read_text(folder, path, source)


async def _of_folder(location: Location) -> Dump | None:
    files = await location.folder.files(location.path)
    files = {path: size for path, size in files.items() if not posixpath.basename(path).startswith("._")}
    name = posixpath.join(location.folder.name, location.path).rstrip("/")
    if found := {path: size for path, size in files.items() if path.lower().endswith(".npy")}:
        return await arrays.of_npy_files(name, location.folder, found)
    saved = [path for path in files if path.lower().endswith("-tokens.bin")]
    if saved[1:]:
        raise Error(f"{name} holds the logits of several runs. Name one: {some(saved).replace('-tokens', '')}.")
    return await _of_file(location.folder, saved[0]) if saved else None


async def model_or_dump(model: Model) -> Model | Dump:
    if model.format == "npy":
        return await arrays.of_npy_files(
            model.name, model.location.folder, {model.location.path: model.sources[0].size}
        )
    return await arrays.of_safetensors(model) if arrays.holds_activations(model) else model


async def open_other(location: Location) -> Model | Dump:
    """What a trace is held against."""
    try:
        return await model_or_dump(await open_model(location.folder, await entry_of(location)))
    except NotAModelError as error:
        is_array = not location.is_folder and recognise.kind_of(
            await (await location.folder.open(location.path)).head()
        )
        if is_array:
            raise
        if dump := await (_of_folder(location) if location.is_folder else _of_file(location.folder, location.path)):
            return dump
        raise Error(f"{error} Nor is it a dump of activations, a log of them, or saved logits.") from None
