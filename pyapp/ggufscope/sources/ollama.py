"""Ollama's store: `manifests/HOST/NAMESPACE/MODEL/TAG` lists a model's layers, each a file `blobs/sha256-DIGEST`."""

import re
from dataclasses import dataclass, replace
from typing import Self

from ggufscope import limits, safe_json
from ggufscope.errors import Error, NotFoundError
from ggufscope.sources.base import Folder, Source
from ggufscope.text import quoted

SCHEME = "ollama:"
_DEFAULT_HOST, _DEFAULT_NAMESPACE, _DEFAULT_TAG = "registry.ollama.ai", "library", "latest"
_HOST, _NAMESPACE, _WORD = r"\w[\w.:-]{0,349}", r"\w[\w-]{0,79}", r"\w[\w.-]{0,79}"
# Our own suffix, with a character that no name of Ollama's has.
_COMPANION = r"(?:\+(?P<companion>(?:projector|adapter|draft)\d{0,5}))?"
_NAME = re.compile(
    rf"{SCHEME}(?://)?(?:(?:(?:https?://)?(?P<host>{_HOST})/)?(?P<namespace>{_NAMESPACE})/)?"
    rf"(?P<model>{_WORD})(?::(?P<tag>{_WORD}))?{_COMPANION}",
    re.ASCII | re.IGNORECASE,
)
_PATH = re.compile(
    rf"(?P<store>(?:.*/)?)manifests/(?P<host>{_HOST})/(?P<namespace>{_NAMESPACE})/"
    rf"(?P<model>{_WORD})/(?P<tag>{_WORD}){_COMPANION}",
    re.ASCII | re.DOTALL,
)
_BLOB = re.compile(r"(?:.*/)?blobs/sha256-[0-9a-f]{64}", re.DOTALL)
_DIGEST = re.compile(r"sha256[:-]([0-9a-fA-F]{64})")
_MEDIA_TYPE = "application/vnd.ollama.image."


@dataclass(frozen=True)
class Name:
    """A model of a store, or with `companion` one of its other files of weights, such as `projector` or `adapter2`."""

    host: str
    namespace: str
    model: str
    tag: str
    companion: str = ""
    store: str = ""  # the path of the store in its folder: empty, or with a slash at its end

    @property
    def short(self) -> str:
        """As `ollama list` prints it."""
        own = f"{self.model}:{self.tag}"
        if self.host.lower() != _DEFAULT_HOST:
            return f"{self.host}/{self.namespace}/{own}"
        return own if self.namespace.lower() == _DEFAULT_NAMESPACE else f"{self.namespace}/{own}"

    @property
    def manifest(self) -> str:
        return f"{self.store}manifests/{self.host}/{self.namespace}/{self.model}/{self.tag}"

    @property
    def path(self) -> str:
        """What opens it."""
        return self.manifest + self._suffix

    @property
    def _suffix(self) -> str:
        return f"+{self.companion}" if self.companion else ""

    def with_companion(self, companion: str) -> Self:
        return replace(self, companion=companion)

    def __str__(self) -> str:
        return f"{SCHEME}{self.short}{self._suffix}"


def is_name(text: str) -> bool:
    return text.lower().startswith(SCHEME)


def parse_name(text: str) -> Name:
    if not (match := _NAME.fullmatch(text)):
        raise Error(
            f"{quoted(text)} is not the name of an Ollama model. Write ollama:NAME or ollama:NAME:TAG, "
            "as ggufscope list prints it."
        )
    host, namespace = match["host"] or _DEFAULT_HOST, match["namespace"] or _DEFAULT_NAMESPACE
    return Name(host, namespace, match["model"], match["tag"] or _DEFAULT_TAG, (match["companion"] or "").lower())


def name_at(path: str) -> Name | None:
    """If the path is one at which a store keeps a manifest."""
    return Name(**match.groupdict("")) if (match := _PATH.fullmatch(path)) else None


def is_blob(path: str) -> bool:
    return bool(_BLOB.fullmatch(path))


@dataclass(frozen=True)
class Layer:
    kind: str  # "config", or the end of its media type: "model", "template", "params" and so on
    path: str  # made of its digest alone: `from` and `name` may hold any path, and are never read
    size: int


@dataclass(frozen=True)
class Manifest:
    folder: Folder
    name: Name
    source: Source
    layers: list[Layer]

    def last(self, *kinds: str) -> Layer | None:
        """Of several, Ollama takes that."""
        return next((layer for layer in reversed(self.layers) if layer.kind in kinds), None)

    @property
    def remedy(self) -> str:
        return _remedy(self.name)

    async def open(self, layer: Layer) -> Source:
        which = f"The {layer.kind} blob of {self.name}, {layer.path.removeprefix(self.name.store)},"
        if await self.folder.leads_elsewhere(layer.path):
            raise Error(f"{which} is a link to a file outside the store, so it is not read. Open that by its own path.")
        try:
            return await self.folder.open(layer.path)
        except NotFoundError:
            is_begun = f"{layer.path}-partial" in (await self.folder.beside(layer.path) or ())
            state = "is only partly downloaded" if is_begun else "is missing"
            raise NotFoundError(f"{which} {state}. {self.remedy}") from None


def _remedy(name: Name) -> str:
    return f"Run ollama pull {name.short}, or create the model again."


async def read_manifest(folder: Folder, name: Name) -> Manifest:
    source, subject = await folder.open(name.manifest), f"The manifest of {name}"
    limits.OLLAMA_BYTES.check(source.size, subject)
    data = await source.read(0, source.size)
    try:
        layers = _layers(safe_json.loads(data, subject), name.store, subject)
    except Error as error:
        raise Error(f"{error if data else f'{subject} is empty.'} {_remedy(name)}") from None
    return Manifest(folder, name, source, layers)


def _layers(parsed: object, store: str, subject: str) -> list[Layer]:
    if not isinstance(parsed, dict) or not isinstance(parsed.get("layers", 0), list | None):
        raise Error(f"{subject} has no list of layers.")
    stated, config = parsed["layers"] or [], parsed.get("config")
    limits.OLLAMA_LAYERS.check(len(stated), subject)
    if isinstance(config, dict) and config.get("digest"):
        stated = [*stated, config]
    layers = []
    for entry in stated:
        match entry:
            case {"digest": str(digest), "size": int(size)} if size >= 0:
                if not (found := _DIGEST.fullmatch(digest)):
                    raise Error(f"{subject} names a blob {quoted(digest)}, which is no SHA-256 digest.")
                kind = "config" if entry is config else str(entry.get("mediaType")).removeprefix(_MEDIA_TYPE)
                layers.append(Layer(kind, f"{store}blobs/sha256-{found[1].lower()}", size))
            case _:
                raise Error(f"{subject} has a layer without a digest and a size.")
    return layers
