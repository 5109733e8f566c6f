"""A draft as files, and as a model that can be checked and looked at before they are written."""

import re
from collections.abc import Sequence

from ggufscope.edit.changes import changed_keys, changed_names
from ggufscope.edit.draft import Draft
from ggufscope.formats import gguf_values, shards
from ggufscope.formats.gguf import alignment_of
from ggufscope.formats.gguf_faults import SPLIT_TYPES
from ggufscope.formats.gguf_values import Raw
from ggufscope.formats.gguf_writer import Rewrite, rewritten
from ggufscope.formats.versions import unmarked
from ggufscope.model import Finding, Model, Part
from ggufscope.opening import open_model
from ggufscope.sources.spliced import Spliced, SplicedFolder

_DOTTED = re.compile(r"\w+(?:\.\w+)+")


def own_name(model: Model) -> str:
    """For a copy in another folder. An Ollama model's is no file name."""
    name = re.sub(r"[/\\:\0]", "-", unmarked(model.name.replace("/", "-")))
    return name if name.lower().endswith(".gguf") else f"{name}.gguf"


def copy_name(model: Model) -> str:
    """For a copy beside its source."""
    return f"{own_name(model)[: -len('.gguf')]}-edited.gguf"


def file_names(model: Model, name: str) -> list[str]:
    """`name` may be that of any one shard, or have no number."""
    if (count := len(model.files)) == 1:
        return [name]
    stem = re.sub(r"(?i)\.gguf$", "", shards.model_name(name))
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def _split_keys(draft: Draft, part: Part) -> dict[str, Raw | None]:
    """Of a later shard, which follow those of the first."""
    keys = {key: raw for key, raw in draft.keys.items() if key in SPLIT_TYPES and key in part.metadata}
    if first := keys.get("split.no"):
        keys["split.no"] = gguf_values.converted(gguf_values.raw_of(part.metadata["split.no"]), first.type)
    return {key: raw for key, raw in keys.items() if raw != gguf_values.raw_of(part.metadata[key])}


async def files_of(draft: Draft, names: Sequence[str]) -> list[Spliced]:
    renamed = {id(draft.model.tensors[key]): name for key, name in changed_names(draft).items()}
    parts, files = draft.model.parts, []
    for part, name in zip(parts, names, strict=True):
        own = {place: renamed[id(tensor)] for place, tensor in enumerate(part.tensors) if id(tensor) in renamed}
        keys = changed_keys(draft) if part is parts[0] else _split_keys(draft, part)
        alignment = draft.alignment if part is parts[0] else alignment_of(part)
        rewrite = Rewrite(keys, own, draft.added if part is parts[0] else {}, alignment)
        files.append(Spliced(name, await rewritten(part, rewrite)))
    return files


async def model_of(files: Sequence[Spliced]) -> Model:
    return await open_model(SplicedFolder("The edited model", {file.name: file for file in files}), files[0].name)


def new_names(source: Model, copy: Model) -> dict[str, str]:
    return dict([*zip(source.files, copy.files, strict=False), (source.name, copy.name)])


def added_errors(before: Sequence[Finding], after: Sequence[Finding], names: dict[str, str]) -> list[Finding]:
    """`names` are the `new_names`, which a message may quote."""

    def renamed(message: str) -> str:
        for old, new in names.items():
            message = message.replace(old, new)
        return message

    known = {(each.code, message) for each in before for message in (each.message, renamed(each.message))}

    def is_known(finding: Finding) -> bool:
        """Or what is left of an error that named more keys or tensors."""
        named = set(_DOTTED.findall(finding.message))
        same_code = (message for code, message in known if code == finding.code)
        return any(finding.message == old or (named and named < set(_DOTTED.findall(old))) for old in same_code)

    return [each for each in after if each.severity == "error" and not is_known(each)]
