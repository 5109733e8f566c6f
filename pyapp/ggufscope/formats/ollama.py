"""An Ollama model: the GGUF that its manifest names, the files that go with that, and what its Modelfile set."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ggufscope import limits, safe_json
from ggufscope.errors import Error, NotFoundError
from ggufscope.formats import recognise
from ggufscope.model import Companion, Finding, Model, Modelfile, by_severity
from ggufscope.sources.base import Folder, Location, Source
from ggufscope.sources.ollama import Layer, Manifest, Name, is_blob, name_at, read_manifest
from ggufscope.text import from_utf8, listed

_COMPANIONS = ("projector", "adapter", "draft")
_SETTINGS = {"config": ("config",), "template": ("template", "prompt"), "system": ("system",), "params": ("params",)}


class CloudModelError(Error):
    """Its manifest is here, but its weights never are."""


async def manifest_at(folder: Folder, path: str) -> Manifest | None:
    """None if the path is no manifest's. A model file may happen to lie at such a path."""
    if not (name := name_at(path)) or recognise.kind_of(await (await folder.open(name.manifest)).head()):
        return None
    return await read_manifest(folder, name)


async def names_among(folder: Folder, paths: Iterable[str]) -> list[Name]:
    """Those of manifests, even broken ones. Other programs have folders named manifests too, but with no blobs."""
    names = [name for path in paths if (name := name_at(path)) and not name.companion]
    stores = set()
    for store in {name.store for name in names}:
        if any(map(is_blob, await folder.files(f"{store}blobs"))):
            stores.add(store)
    return [name for name in names if name.store in stores]


def companions(manifest: Manifest) -> dict[str, Layer]:
    """By the suffix that names each."""
    found, counts = {}, Counter[str]()
    for layer in manifest.layers:
        if layer.kind in _COMPANIONS:
            counts[layer.kind] += 1
            found[layer.kind + (str(counts[layer.kind]) if counts[layer.kind] > 1 else "")] = layer
    return found


def weights_of(manifest: Manifest) -> Layer:
    name = manifest.name
    if name.companion:
        if name.companion not in (others := companions(manifest)):
            has = f" It has {listed([f'+{other}' for other in others])}." if others else ""
            raise NotFoundError(f"{name.with_companion('')} has no {name.companion}.{has}")
        return others[name.companion]
    if layer := manifest.last("model"):
        return layer
    if manifest.last("tensor"):
        raise Error(
            f"{name} is in Ollama's format for MLX, with a blob for each tensor, which ggufscope does not read."
        )
    if all(layer.kind == "config" or layer.kind in _SETTINGS for layer in manifest.layers):
        raise CloudModelError(f"{name} has no weights on this machine, as is so for a model of Ollama's cloud.")
    raise Error(f"The manifest of {name} names no model among its layers. {manifest.remedy}")


def size_fault(manifest: Manifest, layer: Layer, source: Source) -> str | None:
    if source.size == layer.size:
        return None
    return (
        f"The {layer.kind} blob of {manifest.name} has {source.size:,} bytes where its manifest says {layer.size:,}, "
        f"so it is cut short or was changed. Remove the model with ollama rm. {manifest.remedy}"
    )


def files_of(manifest: Manifest) -> set[str]:
    """Every path that opening the model or a companion may read."""
    kinds = {"model", *_COMPANIONS}.union(*_SETTINGS.values())
    return {manifest.name.manifest, *(layer.path for layer in manifest.layers if layer.kind in kinds)}


async def file_type(manifest: Manifest) -> str | None:
    """The quant, as the configuration states it."""
    with suppress(Error):  # opening the model reports it
        if layer := manifest.last("config"):
            return _text(await _setting(manifest, layer, await manifest.open(layer)), "file_type")
    return None


async def as_named(blob: Model, manifest: Manifest) -> Model:
    """The model that was read from the blob, under Ollama's name and with the rest of its manifest."""
    name, findings = manifest.name, list(blob.findings)

    async def checked(layer: Layer) -> Source | None:
        try:
            source = await manifest.open(layer)
        except Error as error:
            findings.append(Finding("error", "missing-blob", str(error)))
            return None
        if fault := size_fault(manifest, layer, source):
            findings.append(Finding("error", "damaged-blob", fault))
        return source

    await checked(weights_of(manifest))
    model = replace(blob, name=str(name), location=Location(manifest.folder, name.path), side_files=[manifest.source])
    if name.companion:
        return replace(model, findings=by_severity(findings))

    others = [
        Companion(str(name.with_companion(suffix)), layer.kind, _blob(layer), layer.size, bool(await checked(layer)))
        for suffix, layer in companions(manifest).items()
    ]
    settings: dict[str, Any] = {}
    unread = []
    for setting, kinds in _SETTINGS.items():
        if layer := manifest.last(*kinds):
            try:
                if source := await checked(layer):
                    model.side_files.append(source)
                    settings[setting] = await _setting(manifest, layer, source)
            except Error as error:
                findings.append(Finding("error", "damaged-blob", f"{error} {manifest.remedy}"))
            unread += [setting] * (setting not in settings)
    parameters, config = settings.get("params", {}), settings.get("config", {})
    stops = parameters.pop("stop", None) or []
    modelfile = Modelfile(
        template=settings.get("template"),
        renderer=_text(config, "renderer"),
        parser=_text(config, "parser"),
        system=settings.get("system"),
        stop=list(map(str, stops if isinstance(stops, list) else [stops])),
        parameters=parameters,
        companions=others,
        unread=unread,
    )
    return replace(model, findings=by_severity(findings), ollama=modelfile)


async def _setting(manifest: Manifest, layer: Layer, source: Source) -> Any:
    """Text, or for the configuration and the parameters an object."""
    subject = f"The {layer.kind} blob of {manifest.name}"
    limits.OLLAMA_BYTES.check(source.size, subject)
    data = await source.read(0, source.size)
    if layer.kind not in ("config", "params"):
        return from_utf8(data)
    if not isinstance(parsed := safe_json.loads(data, subject), dict):
        raise Error(f"{subject} does not hold a JSON object.")
    return parsed


def _blob(layer: Layer) -> str:
    return posixpath.basename(layer.path)


def _text(config: dict[str, Any], key: str) -> str | None:
    return value if isinstance(value := config.get(key), str) and value else None


def name_of(model: Model) -> Name | None:
    """If it was opened through a manifest."""
    name = name_at(model.location.path)
    return name if name and str(name) == model.name else None


def companion_paths(model: Model) -> dict[str, str]:
    """What opens each of those that are there, by its name."""
    present = (each.name for each in model.ollama.companions if each.present) if model.ollama else ()
    return {name: model.location.path + name.removeprefix(model.name) for name in present}
