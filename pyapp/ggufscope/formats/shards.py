"""Which files make up one model, as told by their names and by a safetensors index."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass

from ggufscope import limits, safe_json
from ggufscope.errors import Error, LimitError, NotAModelError, NotFoundError
from ggufscope.formats.versions import DOWNLOAD_MARKS
from ggufscope.sources.base import Folder, Source
from ggufscope.text import shorten

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"  # what transformers looks for, in this order
_NUMBERED = re.compile(r"(?P<stem>.*)-(?P<no>\d{5,6})(?P<of>-of-(?P<count>\d{5,6}))(?P<suffix>[^/]*)", re.I | re.S)
_INDEX_NAME = re.compile(r"\.safetensors\.index(\.[\w-]+)?\.json$", re.IGNORECASE)


@dataclass(frozen=True)
class Index:
    path: str
    source: Source
    weight_map: dict[str, str]  # tensor to file, relative to the index

    @property
    def paths(self) -> list[str]:
        return [beside(self.path, name) for name in sorted(set(self.weight_map.values()))]


def beside(path: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), name))


def is_index(path: str) -> bool:
    return bool(_INDEX_NAME.search(path))


def family(path: str) -> str:
    """What all shards of one model have in common: `m-00002-of-00003.gguf` gives `m-of-00003.gguf`."""
    match = _NUMBERED.fullmatch(path)
    return (match["stem"] + match["of"] + DOWNLOAD_MARKS.sub("", match["suffix"])).casefold() if match else path


def stated_count(path: str) -> int:
    """How many shards a file's name says that its model has."""
    match = _NUMBERED.fullmatch(path)
    return int(match["count"]) if match else 1


def model_name(path: str) -> str:
    """The file's name without its shard number or index suffix."""
    name = posixpath.basename(path)
    match = _NUMBERED.fullmatch(name)
    if match and match["stem"].lower().endswith(match["suffix"].lower()):  # model.safetensors-00001-of-…
        return match["stem"]
    return match["stem"] + match["suffix"] if match else _INDEX_NAME.sub(r"\1.safetensors", name)


async def numbered(folder: Folder, path: str, first: int) -> list[str]:
    """Every shard from number `first` that a name like `m-00002-of-00003.gguf` implies; for any other name, itself."""
    match = _NUMBERED.fullmatch(path)
    if not match or not first <= int(match["no"]) <= int(match["count"]):
        return [path]
    count, digits, suffix = int(match["count"]), len(match["no"]), match["suffix"]
    limits.SHARDS.check(count, posixpath.basename(path))
    # Beside a name with download marks, the same marks are preferred, then none, then any.
    siblings = defaultdict(list)
    for other in await folder.beside(path) or []:
        if family(other) == family(path) and (found := _NUMBERED.fullmatch(other)):
            siblings[int(found["no"])].append(other)
    paths = []
    for no in range(first, count + 1):
        start = f"{match['stem']}-{no:0{digits}}{match['of']}"
        own, plain = start + suffix, start + DOWNLOAD_MARKS.sub("", suffix)
        paths.append(
            path if own == path else min(siblings[no], key=lambda other: (other != own, len(other)), default=plain)
        )
    return paths


async def read_json(source: Source) -> object:
    limits.HEADER_BYTES.check(source.size, source.name)
    return safe_json.loads(await source.read(0, source.size), source.name)


async def read_index(source: Source, path: str) -> Index:
    parsed = await read_json(source)
    weight_map = parsed.get("weight_map") if isinstance(parsed, dict) else None
    if not (isinstance(weight_map, dict) and weight_map and all(isinstance(name, str) for name in weight_map.values())):
        raise NotAModelError(
            f"{source.name} is no safetensors index: it needs a weight_map from tensors to file names."
        )
    limits.TENSORS.check(len(weight_map), source.name)
    names = set(weight_map.values())
    limits.SHARDS.check(len(names), source.name)
    for name in names:
        if re.search(r"^/|^$|[\\:\0\ud800-\udfff]", name) or ".." in name.split("/"):
            raise NotAModelError(f'{source.name} names the file "{shorten(name, 120)}", which is not in its folder.')
    return Index(path, source, weight_map)


async def index_of(folder: Folder, path: str) -> tuple[Index | None, list[Error]]:
    """The index beside a safetensors file that lists it, and the errors of any that could not be read."""
    siblings = await folder.beside(path)
    if siblings is None:
        stem = re.sub(r"(?i)\.safetensors$", "", model_name(path))
        siblings = [beside(path, f"{name}.safetensors.index.json") for name in dict.fromkeys([stem, "model"])]
    errors: list[Error] = []
    for candidate in filter(is_index, siblings):
        try:
            source = await folder.open(candidate)
        except NotFoundError:
            continue
        try:
            index = await read_index(source, candidate)
        except LimitError:
            raise
        except Error as error:
            errors.append(error)
            continue
        if path.casefold() in map(str.casefold, index.paths):
            return index, []
    return None, errors
