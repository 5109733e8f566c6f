"""Finding and reading the files of the tokenizer and the processor beside a checkpoint."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from ggufscope import jobs, limits, safe_json
from ggufscope.errors import Error, NotFoundError, RefusedError
from ggufscope.model import Model
from ggufscope.sources.base import Source, in_any_case
from ggufscope.text import from_text_file
from ggufscope.tokenizer.checkpoint import special_tokens
from ggufscope.tokenizer.checkpoint.fields import Fields

DESCRIPTION = "tokenizer.json"
JSON_VOCABULARY, MERGES, TEXT_VOCABULARY = "vocab.json", "merges.txt", "vocab.txt"
SENTENCEPIECE = ("tokenizer.model", "spiece.model")
ADDED_TOKENS = "added_tokens.json"
TEMPLATE_FOLDER = "additional_chat_templates"  # holds NAME.jinja, and is read only where it can be listed

_CONFIG, _TOKEN_MAP, _GENERATION = "tokenizer_config.json", "special_tokens_map.json", "generation_config.json"
_TEMPLATE, _PROCESSOR_TEMPLATE = "chat_template.jinja", "chat_template.json"
_SETTINGS = (_CONFIG, _TOKEN_MAP, _GENERATION, _TEMPLATE, _PROCESSOR_TEMPLATE)
_FALLBACKS = (JSON_VOCABULARY, MERGES, TEXT_VOCABULARY, *SENTENCEPIECE, ADDED_TOKENS)

_PROCESSOR = ("preprocessor_config.json", "processor_config.json")  # of images and sound; the later overrules

NAMES: tuple[str, ...] = (DESCRIPTION, *_SETTINGS, *_FALLBACKS, *_PROCESSOR)


@dataclass(frozen=True, eq=False)
class Files:
    templates: dict[str, str]  # by name, "default" first
    special_tokens: dict[str, str]  # the variables of a chat template: bos_token, eos_token and the like
    family: str  # see special_tokens.family_of
    config: Fields  # tokenizer_config.json; empty if there is none
    generation: Fields  # generation_config.json, likewise
    vocabulary: dict[str, Source]  # by name in NAMES. Open but unread: they are large, and a template needs none.
    refused: dict[str, RefusedError]  # by name: those that would be read, and may or may not exist


async def read_files(model: Model) -> Files:
    listing = await model.location.folder.beside(model.location.path)
    refused: dict[str, RefusedError] = {}
    found = await _open(model, [DESCRIPTION, *_SETTINGS], listing, refused)
    if DESCRIPTION not in found:
        found |= await _open(model, _FALLBACKS, listing, refused)

    async def settings(name: str) -> Fields:
        return await read_object(found[name]) if name in found else Fields({}, name)

    config, token_map, generation = await jobs.all_of(map(settings, (_CONFIG, _TOKEN_MAP, _GENERATION)))
    # A tokenizer in transformers never reads chat_template.json. A processor does, so it comes last.
    templates = await _template_files(model, found.get(_TEMPLATE), listing, refused) or _templates_in(config)
    if templates:
        refused.pop(_PROCESSOR_TEMPLATE, None)
    else:
        templates = _templates_in(await settings(_PROCESSOR_TEMPLATE))
    if "added_tokens_decoder" in config.values:
        refused.pop(_TOKEN_MAP, None)
    family = special_tokens.family_of(model, config)
    return Files(
        dict(sorted(templates.items(), key=lambda item: item[0] != "default")),
        special_tokens.named(family, config, token_map),
        family,
        config,
        generation,
        {name: source for name, source in found.items() if name not in _SETTINGS},
        dict(sorted(refused.items())),
    )


async def read_processor(model: Model) -> list[Fields]:
    """Raises RefusedError if one of its files may be there and cannot be had."""
    refused: dict[str, RefusedError] = {}
    found = await _open(model, _PROCESSOR, await model.location.folder.beside(model.location.path), refused)
    if refused:
        raise refused[min(refused)]
    return [await read_object(source) for source in found.values()]


async def read_bytes(source: Source) -> bytes:
    limits.TOKENIZER_BYTES.check(source.size, source.name)
    data = await source.read(0, source.size)
    if data.startswith(b"version https://git-lfs"):
        raise Error(f"{source.name} is a Git LFS pointer, not the file itself. Run git lfs pull.")
    return data


async def read_object(source: Source) -> Fields:
    return Fields.of(safe_json.loads(await read_bytes(source), source.name), source.name)


async def read_text(source: Source) -> str:
    return from_text_file(await read_bytes(source), source.name)


async def _open(
    model: Model, names: Iterable[str], listing: list[str] | None, refused: dict[str, RefusedError]
) -> dict[str, Source]:
    """Those of `names` that are beside the model, which become its side files. Adds to `refused`."""

    async def open_one(name: str) -> tuple[str, Source | None]:
        path: str | None = posixpath.join(posixpath.dirname(model.location.path), name)
        if path and listing is not None and path not in listing:
            path = in_any_case(path, listing)
        try:
            return name, await model.location.folder.open(path) if path else None
        except NotFoundError as error:
            if isinstance(error, RefusedError):
                refused[name] = error
            return name, None

    found = {name: source for name, source in await jobs.all_of(map(open_one, names)) if source}
    for source in found.values():
        earlier = next((other for other in model.side_files if other.name == source.name), None)
        if earlier is None:
            model.side_files.append(source)
        elif earlier is not source:
            source.bytes_read += earlier.bytes_read
            model.side_files[model.side_files.index(earlier)] = source
    return found


async def _template_files(
    model: Model, default: Source | None, listing: list[str] | None, refused: dict[str, RefusedError]
) -> dict[str, str]:
    sources = {"default": default} if default else {}
    if listing is not None:
        parent = posixpath.dirname(model.location.path)
        inside = posixpath.join(parent, TEMPLATE_FOLDER)
        inside = in_any_case(inside, listing) or inside
        paths = await model.location.folder.beside(f"{inside}/{_TEMPLATE}") or []
        names = [posixpath.relpath(f"/{path}", f"/{parent}") for path in paths if path.lower().endswith(".jinja")]
        found = await _open(model, sorted(names), paths, refused)
        sources |= {posixpath.splitext(posixpath.basename(name))[0]: source for name, source in found.items()}
    return dict(zip(sources, await jobs.all_of(map(read_text, sources.values())), strict=True))


def _templates_in(fields: Fields) -> dict[str, str]:
    match fields.values.get("chat_template"):
        case None:
            return {}
        case list():
            return {item.get("name", str): item.get("template", str) for item in fields.children("chat_template")}
        case dict():
            named = fields.child("chat_template")
            return {name: named.get(name, str) for name in named.values}
    return {"default": fields.get("chat_template", str)}
