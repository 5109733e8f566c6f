"""Keys and tensors from another GGUF, or from a checkpoint."""

import re
from collections.abc import Sequence

from ggufscope.arch.conversion import MADE
from ggufscope.arch.registry import architecture_name
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.opening import reading_of
from ggufscope.compare.metadata import same_value
from ggufscope.edit.draft import TOKENS, Draft, matching
from ggufscope.edits import Edit, setting
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import taking
from ggufscope.formats.gguf_writer import NewTensor
from ggufscope.model import Model, Tensor
from ggufscope.quants import registry
from ggufscope.sources.spliced import Span
from ggufscope.text import listed, quoted, shorten, suggestion
from ggufscope.tokenizer import loading
from ggufscope.tokenizer.checkpoint.files import read_files
from ggufscope.tokenizer.checkpoint.listing import stated_stops
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.llama_cpp.roles import STOP_NAMES
from ggufscope.tokenizer.loading import TEMPLATE_KEY
from ggufscope.tokenizer.vocabulary import Vocabulary
from ggufscope.verification.keys import judge_keys

GROUPS = ("template", "stop-tokens", "rope")
_STOP_KEYS = {role: f"{PREFIX}{role}_token_id" for role in ("eos", "eot", "eom")}


async def template_edits(model: Model, source: Model) -> list[Edit]:
    """The model gets the source's templates, and no others."""
    own = loading.template_keys(model)
    if source.format == "gguf":
        keys = {key: taking(key, source.metadata[key]) or [] for key in loading.template_keys(source).values()}
    else:
        found = await read_files(source)
        if found.refused:
            raise found.refused[min(found.refused)]
        named = {f"{TEMPLATE_KEY}.{re.sub('[^A-Za-z0-9]', '_', name)}": text for name, text in found.templates.items()}
        keys = {(plain := key.removesuffix(".default")): [setting(plain, text)] for key, text in named.items()}
    if not keys:
        raise Error(f"{source.name} has no chat template.")
    edits = [edit for edits in keys.values() for edit in edits if model.get(edit.name) != edit.value]
    return edits + [Edit("remove", key) for key in own.values() if key not in keys]


def own_id(token: int, theirs: Vocabulary, own: Vocabulary, source: Model) -> int:
    """By its text, since another vocabulary may number it otherwise."""
    if not 0 <= token < len(theirs):
        raise Error(f"{source.name} names token {token}, which its own vocabulary lacks.")
    text = theirs.stored[token]
    if token < len(own) and own.stored[token] == text:
        return token
    if text not in own.stored:
        raise Error(f"{source.name} names the token {quoted(text)}, which the model's vocabulary lacks.")
    return own.stored.index(text)


async def stop_edits(model: Model, source: Model, own: Vocabulary, theirs: Vocabulary) -> list[Edit]:
    if source.format == "gguf":
        wanted = {
            role: theirs.roles[role]
            for role, key in _STOP_KEYS.items()
            if key in source.metadata and role in theirs.roles
        }
        kept = []
    else:
        stops = stated_stops(source, await read_files(source))[1]
        stops = list(dict.fromkeys([theirs.roles["eos"], *stops] if "eos" in theirs.roles else stops))
        # llama.cpp stops at some tokens for their names alone.
        stops[1:] = [token for token in stops[1:] if token >= len(theirs) or theirs.stored[token] not in STOP_NAMES]
        if len(stops) > len(_STOP_KEYS):
            raise Error(f"{source.name} has {len(stops)} stop tokens that need a key, and a GGUF has only three.")
        wanted = dict(zip(_STOP_KEYS, stops, strict=False))
        kept = [role for role, token in own.roles.items() if token < len(own) and own.stored[token] in STOP_NAMES]
    if not wanted:
        raise Error(f"{source.name} names no stop token.")
    ids = {_STOP_KEYS[role]: own_id(token, theirs, own, source) for role, token in wanted.items()}
    surplus = [key for role, key in _STOP_KEYS.items() if key in model.metadata and key not in ids and role not in kept]
    edits = [Edit("set", key, str(token), "uint32") for key, token in ids.items() if model.get(key) != token]
    return edits + [Edit("remove", key) for key in surplus]


def _put_tensor(draft: Draft, name: str, tensor: NewTensor | None) -> None:
    if name in draft.model.tensors:
        draft.names[name] = None
    if tensor:
        draft.added[name] = tensor
    draft.settle_tensors()


def _stored(source: Model, tensor: Tensor, draft: Draft) -> NewTensor:
    part, kind = source.part_of(tensor), source.block_type(tensor)
    if source.bytes_present(tensor) < tensor.bytes or tensor.offset is None:
        raise Error(f"{tensor.name} is cut short in {source.name}.")
    if part.big_endian != draft.model.parts[0].big_endian:
        raise Error(f"{tensor.name} cannot be taken from {source.name}, which has the other byte order.")
    assert kind.id is not None
    return NewTensor(kind.id, tensor.shape, Span(part.source, tensor.offset, tensor.bytes))


async def _vocabularies(model: Model, source: Model) -> tuple[Vocabulary, Vocabulary]:
    return (await loading.tokenizer_of(model)).vocabulary, (await loading.tokenizer_of(source)).vocabulary


async def _from_gguf(draft: Draft, source: Model, patterns: Sequence[str]) -> None:
    keys: dict[str, None] = {}
    for pattern in patterns:
        found = [key for key in matching(pattern, source.metadata) if key == pattern or not key.startswith("split.")]
        keys |= dict.fromkeys(found)
        if not (found or (tensors := matching(pattern, source.tensors))):
            hint = suggestion(pattern, [*GROUPS, *source.metadata, *source.tensors])
            raise Error(f"{source.name} has no key or tensor {shorten(pattern, 200)}.{hint}")
        for name in () if found else tensors:
            _put_tensor(draft, name, _stored(source, source.tensors[name], draft))
    own, theirs = (each.metadata.get(TOKENS) for each in (draft.model, source))
    is_other = own and theirs and TOKENS not in keys and not same_value(own, theirs)
    ids = [key for key in keys if is_other and key.endswith("_token_id") and type(source.get(key)) is int]
    both = await _vocabularies(draft.model, source) if ids else None
    edits = []
    for key in keys:
        if both and key in ids:
            edits.append(setting(key, own_id(source.get(key), both[1], both[0], source)))
        elif taken := taking(key, source.metadata[key]):
            edits += taken
        else:
            raise Error(f"{key} holds arrays inside an array in {source.name}, which llama.cpp refuses.")
    draft.apply(edits)


def _rope_of_gguf(draft: Draft, source: Model) -> None:
    model, (own, theirs) = draft.model, (f"{architecture_name(each)}.rope." for each in (draft.model, source))
    keys = {own + key.removeprefix(theirs): value for key, value in source.metadata.items() if key.startswith(theirs)}
    if not keys:
        raise Error(f"{source.name} has no RoPE settings.")
    surplus = [Edit("remove", key) for key in model.metadata if key.startswith(own) and key not in keys]
    draft.apply([*surplus, *(edit for key, value in keys.items() for edit in taking(key, value) or ())])
    for name in filter(MADE.search, model.tensors | source.tensors):
        _put_tensor(draft, name, _stored(source, source.tensors[name], draft) if name in source.tensors else None)


async def _from_config(draft: Draft, source: Model, pattern: str) -> None:
    """What `verify` would ask for."""
    model, is_rope = draft.model, pattern == "rope"
    verdict, reading = await judge_keys(model, source), reading_of(model, source)
    if not verdict.compared:
        raise Error(" ".join([*(each.message for each in verdict.findings), *verdict.gaps]) or "No key can be taken.")
    known = [reading.full(key) for key in reading.keys]
    keys = matching(reading.full("rope.*") if is_rope else pattern, known)
    if not keys:
        said = f"A checkpoint gives {listed(GROUPS)}, and keys such as {reading.full('context_length')}"
        raise Error(f"{said}, but not {quoted(pattern)}.{suggestion(pattern, [*GROUPS, *known])}")
    if unknown := [key for key in keys if key in verdict.not_compared]:
        raise Error(f"What {source.name} calls for in {listed(unknown)} is not known.")
    for finding in verdict.findings:
        if finding.key in keys and not finding.changes:
            raise Error(f"{finding.key} cannot be taken. {finding.message}")
        if finding.key in keys:
            draft.apply(finding.changes or [])
        elif is_rope and finding.code == "setting-tensor" and finding.tensor:
            made = reading.derive(rope.made_tensors).get(finding.tensor)
            data = b"" if made is None else made.astype(">f4" if model.parts[0].big_endian else "<f4").tobytes()
            f32 = registry.DECLARED["F32"].id or 0
            _put_tensor(draft, finding.tensor, None if made is None else NewTensor(f32, made.shape, data))


async def take(draft: Draft, source: Model, what: Sequence[str]) -> None:
    """Each of `what` is one of GROUPS, or a name with * for any text."""
    if source.format not in ("gguf", "safetensors") or (source.format == "gguf" and not source.has_metadata):
        raise Error(f"Nothing can be taken from {source.name}, which is no checkpoint and no GGUF with a whole header.")
    groups = {name.strip().lower().replace("_", "-") for name in what} & {*GROUPS}
    patterns = [name for name in what if name.strip().lower().replace("_", "-") not in groups]
    if source.format == "gguf":
        await _from_gguf(draft, source, patterns)
        if "rope" in groups:
            _rope_of_gguf(draft, source)
    else:
        for pattern in [*patterns, *groups & {"rope"}]:
            await _from_config(draft, source, pattern)
    if "template" in groups:
        draft.apply(await template_edits(draft.model, source))
    if "stop-tokens" in groups:
        own, theirs = await _vocabularies(source if TOKENS in draft.keys else draft.model, source)
        draft.apply(await stop_edits(draft.model, source, own, theirs), may_lack=True)
