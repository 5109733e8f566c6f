"""Rules about what else lies in a checkpoint's folder. Loaders choose files by name, and each in its own way.

transformers takes model.safetensors, or else what the index lists. llama.cpp's converter takes what the index lists, or
else every model*.safetensors. mlx-lm always takes every model*.safetensors.
"""

import posixpath
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass

from ggufscope.arch.kinds import Kind
from ggufscope.arch.summary import token_embedding
from ggufscope.arch.tensor_names import split_layer
from ggufscope.checks.rule import Rules, Subject, error, info, warning
from ggufscope.errors import Error
from ggufscope.formats import safetensors, shards
from ggufscope.formats.shards import ADAPTER_CONFIG, INDEX, WEIGHTS
from ggufscope.model import Finding, Model
from ggufscope.text import plural, some

rules = Rules[Subject]()

_KINDS: tuple[Kind, ...] = ("model", "tensors")
_FORMATS = ("safetensors",)
_TAKEN_BY_NAME = re.compile(r"model.*\.safetensors", re.DOTALL)
_VARIANT = re.compile(r"model\.(?!safetensors)[\w.-]+\.safetensors|model-\d+-of-\d+\.\w+\.safetensors")  # such as fp16
_MOST_READ = 8  # headers of other files


@dataclass(frozen=True)
class _Folder:
    """Files by their names in lower case."""

    files: dict[str, str]  # with each one's name as it is spelt
    own: set[str]  # the model's, whether or not they are there
    indexed: set[str]  # those that the index lists, likewise

    def spelt(self, names: set[str]) -> str:
        return some(sorted(self.files.get(name, name) for name in names))


async def _folder_of(model: Model) -> _Folder | None:
    """None for a file that loaders take only when they are told to, and where the folder cannot be listed."""
    folder, path = model.location.folder, model.location.path
    if not _is_taken_by_name(model.name.casefold()) or not (paths := await folder.beside(path)):
        return None
    files = {name.casefold(): name for name in map(posixpath.basename, paths)}
    own, indexed = {name.casefold() for name in model.files}, set[str]()
    if any(source.name.casefold() == INDEX for source in model.side_files):
        indexed = own
    elif INDEX in files:
        with suppress(Error):  # opening the model reports it
            index = await shards.read_index(await folder.open(at := shards.beside(path, files[INDEX])), at)
            indexed = {posixpath.normpath(name).casefold() for name in set(index.weight_map.values())}
    return _Folder(files, own, indexed)


def _is_taken_by_name(name: str) -> bool:
    return bool(_TAKEN_BY_NAME.fullmatch(name)) and not _VARIANT.fullmatch(name)


async def is_further_part(model: Model) -> bool:
    """Whether it only lies beside the checkpoint that config.json describes, as a value head or a prediction layer."""
    embedding = token_embedding(model)
    if model.format != "safetensors" or model.name.casefold() == WEIGHTS or not model.is_whole:
        return False
    if embedding and not split_layer(embedding.name)[0]:
        return False
    names = {
        posixpath.basename(path).casefold() for path in await model.location.folder.beside(model.location.path) or ()
    }
    return bool(names & {WEIGHTS, INDEX} - {source.name.casefold() for source in model.sources})


def _shards_in(folder: _Folder) -> set[str]:
    named = {name for name in folder.files if shards.model_name(name) == WEIGHTS and name not in (WEIGHTS, INDEX)}
    return named | (folder.indexed & folder.files.keys()) - {WEIGHTS}


@rules.rule("foreign-index", _KINDS, _FORMATS)
async def index_lists_the_files_that_are_here(subject: Subject) -> AsyncIterator[Finding]:
    folder = await _folder_of(subject.model)
    if not folder or not folder.indexed or folder.indexed <= folder.files.keys():
        return
    others = (_shards_in(folder) | {WEIGHTS} & folder.files.keys()) - folder.indexed
    is_unrelated = folder.indexed.isdisjoint(folder.files)
    if not others or (folder.own == folder.indexed and not is_unrelated):
        return  # shards are missing, which opening the model reports
    absent = folder.indexed - folder.files.keys()
    said = (
        f"{INDEX} lists {plural(len(absent), 'file')} that the folder lacks ({folder.spelt(absent)}), and not "
        f"{folder.spelt(others)}. It is the index of another model, such as the one that this was made from."
    )
    if WEIGHTS in others:
        yield warning(f"{said} transformers ignores it, but llama.cpp's converter goes by it and stops. Delete it.")
    else:
        yield error(f"{said} transformers and llama.cpp's converter go by it and stop. Save the model's own index.")


@rules.rule("shadowed-shards", _KINDS, _FORMATS)
async def shards_are_what_transformers_loads(subject: Subject) -> AsyncIterator[Finding]:
    folder = await _folder_of(subject.model)
    if not folder or WEIGHTS not in folder.files or subject.model.get("config.transformers_weights"):
        return
    hidden = _shards_in(folder) if WEIGHTS not in folder.indexed else folder.indexed - {WEIGHTS}
    if hidden and not folder.own.isdisjoint({WEIGHTS, *hidden}):
        converter = "what the index lists" if folder.indexed else "all of them"
        yield warning(
            f"The folder has both {WEIGHTS} and shards ({folder.spelt(hidden)}). transformers silently loads "
            f"{WEIGHTS} alone, while llama.cpp's converter takes {converter}. Keep one set, and delete the other."
        )


async def _shares_a_tensor(model: Model, name: str) -> bool:
    """A further part, such as a prediction layer, has names of its own."""
    try:
        source = await model.location.folder.open(shards.beside(model.location.path, name))
        head = await source.head()
        tensors = (await safetensors.read(source, head, name)).tensors if safetensors.starts(head) else []
    except Error:
        return False
    return any(tensor.name in model.tensors for tensor in tensors)


@rules.rule("stray-file", _KINDS, _FORMATS)
async def no_other_weights_lie_beside(subject: Subject) -> AsyncIterator[Finding]:
    model, folder = subject.model, await _folder_of(subject.model)
    if not folder or model.name.casefold() != WEIGHTS:
        return
    others = set(filter(_is_taken_by_name, folder.files)) - folder.own - folder.indexed - {WEIGHTS}
    numbered = others & _shards_in(folder)
    strays = set() if WEIGHTS in folder.files else set(numbered)  # beside that file, they are shadowed
    strays |= {name for name in sorted(others - numbered)[:_MOST_READ] if await _shares_a_tensor(model, name)}
    effect = "mlx-lm loads every model*.safetensors, as llama.cpp's converter does without an index, and mixes them"
    if folder.indexed and folder.indexed <= folder.files.keys() and folder.own.isdisjoint({WEIGHTS, *folder.indexed}):
        yield warning(
            f"{INDEX} lists {folder.spelt(folder.indexed)} and not {folder.spelt(folder.own)}, so transformers loads "
            f"those instead. {effect}. Keep one set, and delete the other."
        )
    elif strays:
        yield warning(
            f"{folder.spelt(strays)} lies in the model's folder but is no part of it, as when an earlier save or "
            f"another model is left behind. {effect}. Delete it or move it away."
        )


@rules.rule("stray-adapter", ("model",), _FORMATS)
async def no_adapter_lies_beside(subject: Subject) -> AsyncIterator[Finding]:
    folder = await _folder_of(subject.model)
    if not folder or ADAPTER_CONFIG not in folder.files:
        return
    said = f"{ADAPTER_CONFIG} lies beside the model, so where PEFT is installed, transformers loads an adapter too."
    if any(name.startswith("adapter_model.") for name in folder.files):
        yield info(f"{said} If it has been merged already, it then counts twice: move it to a folder of its own.")
    else:
        yield warning(f"{said} There is none, and loading fails. Delete {ADAPTER_CONFIG}.")
