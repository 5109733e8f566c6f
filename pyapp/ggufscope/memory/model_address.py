"""How commands name a model: by a path, or by its place on the Hub."""

import glob
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ggufscope.errors import Error
from ggufscope.formats import catalogue, ollama, shards
from ggufscope.memory.quoting import as_path
from ggufscope.model import Model
from ggufscope.sources.hub import HubFolder
from ggufscope.sources.local import LocalFolder, LocalSource
from ggufscope.sources.ollama import Name

_MOST_NAMED = 4
_SHARD_NUMBER = re.compile(r"-\d{5,6}(?=-of-\d{5,6}[^/]*$)")
_FOR_CONVERTING = re.compile(r"\.(json|model|jinja|tiktoken)$|(merges|vocab)\.txt$")
_PRESET = "preset.ini"  # -hf loads this in place of any file that is asked for
_NOT_IN_ADDRESS = re.compile(r"[#?%]")  # -hf puts a path into its address without escaping these
_NO_MODEL = re.compile("mmproj|imatrix|mtp-|dflash-|eagle3-|dspark-")  # what no tag picks


@dataclass(frozen=True)
class Download:
    name: str
    url: str


@dataclass(frozen=True)
class ModelAddress:
    path: str  # of the first shard, once it is on the user's disk
    downloads: list[Download] = field(default_factory=list)
    fetch: list[str] | None = None  # the command that puts it there
    on_hub: list[str] | None = None  # the options with which llama.cpp fetches it by itself
    brings_projector: bool = False  # with which llama-cli and llama-server would also load the repo's projector
    stem: str | None = None  # for the names of new files, where its own is a hash
    adapters: list[str] = field(default_factory=list)  # that Ollama applies to it
    projector: str | None = None  # that Ollama loads with it


async def address_of(model: Model) -> ModelAddress:
    folder, opened = model.location.folder, model.location.path
    paths = [shards.beside(opened, name) for name in model.files] if len(model.files) > 1 else [opened]
    if name := ollama.name_of(model):
        return _in_ollama(model, name)
    if isinstance(folder, HubFolder) and not _is_cached(model):
        return await _on_hub(model, folder, paths)
    if isinstance(folder, HubFolder) and isinstance(source := model.parts[0].source, LocalSource):
        return ModelAddress(_shown(source.path))
    if isinstance(folder, LocalFolder):
        return ModelAddress(_shown(folder.root / paths[0]))
    links = {} if model.local else {path: folder.link(path) or "" for path in paths}
    downloads = [Download(path, url) for path, url in links.items() if re.match(r"https?://", url, re.IGNORECASE)]
    return ModelAddress(as_path(paths[0]), downloads)


def _shown(path: Path) -> str:
    return as_path((path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix())


def _is_cached(model: Model) -> bool:
    """Whether a GGUF of the Hub is all on disk, under its own names. A checkpoint may need more files to convert."""
    on_disk = [part for part in model.parts if isinstance(part.source, LocalSource) and part.source.path.suffix]
    return model.format == "gguf" and len(on_disk) == len(model.files)


def _in_ollama(model: Model, name: Name) -> ModelAddress:
    folder = model.location.folder

    def shown(blob: str) -> str:
        path = f"{name.store}blobs/{blob}"
        return _shown(folder.root / path) if isinstance(folder, LocalFolder) else as_path(path)

    others = [each for each in model.ollama.companions if each.present] if model.ollama else []
    return ModelAddress(
        shown(model.parts[0].name),
        stem=f"{name.model}-{name.tag}",
        adapters=[shown(each.blob) for each in others if each.role == "adapter"],
        projector=next((shown(each.blob) for each in others if each.role == "projector"), None),
    )


async def _on_hub(model: Model, folder: HubFolder, paths: list[str]) -> ModelAddress:
    link, files = folder.repo, list[str]()
    with suppress(Error):  # without the listing, the file is named in full
        files = list(await folder.files(""))
    if model.format != "gguf":
        beside = (path for path in files if posixpath.dirname(path) == posixpath.dirname(paths[0]))
        paths = [*paths, *filter(_FOR_CONVERTING.search, beside)]
    target = link.repo.replace("/", "_")
    fetch = ["hf", "download", link.repo, *_selection(paths), "--local-dir", target]
    fetch += ["--revision", link.revision] if link.revision != "main" else []
    fetch += ["--repo-type", link.kind.removesuffix("s")] if link.kind != "models" else []
    reachable = link.kind == "models" and link.revision == "main" and "/" in link.repo  # all that -hf takes
    downloads = [Download(path, folder.download_url(path)) for path in paths]
    on_hub = _hf(link.repo, paths[0], files) if reachable else None
    brings_projector = on_hub is not None and (not files or any("mmproj" in path for path in files))
    return ModelAddress(f"{target}/{paths[0]}", downloads, fetch, on_hub, brings_projector)


def _selection(paths: list[str]) -> list[str]:
    """hf takes several names as patterns, so any that could be misread is given as an escaped one."""
    if len(paths) <= _MOST_NAMED and not any(re.search(r"^-|[][*?]", path) for path in paths):
        return paths
    patterns = dict.fromkeys(_SHARD_NUMBER.sub("-*", glob.escape(path)) for path in paths)
    return [word for pattern in patterns for word in ("--include", pattern)]


def _hf(repo: str, path: str, files: list[str]) -> list[str] | None:
    """llama.cpp takes the first model whose path has the tag after a dash, dot or slash and before a dot or dash."""
    if _PRESET in files or _NOT_IN_ADDRESS.search(path):
        return None
    tag = catalogue.quant_in(path)
    found = [
        other
        for other in files
        if tag
        and re.search(f"(^|[-./]){tag}[.-]", other, re.IGNORECASE)
        and other.endswith(".gguf")
        and not _NO_MODEL.search(posixpath.basename(other))
        and not re.search(r"-(?!00001)\d{5}-of-\d{5}\.gguf$", other)
    ]
    return ["-hf", f"{repo}:{tag}"] if found == [path] else ["-hf", repo, "--hf-file", path]
