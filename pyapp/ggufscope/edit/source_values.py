"""Gives `verify`'s findings on a tokenizer the source's values, as those on other keys have."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from ggufscope.arch.hparams import override
from ggufscope.compare.metadata import changes_between
from ggufscope.edit.draft import TOKENS
from ggufscope.edit.taking import own_id, stop_edits, template_edits
from ggufscope.edits import Edit, setting
from ggufscope.errors import Error
from ggufscope.formats.gguf_values import item_text, raw_of, taking
from ggufscope.model import Finding, Model
from ggufscope.tokenizer.llama_cpp.metadata import PREFIX
from ggufscope.tokenizer.vocabulary import Kind, Tokenizer

Load = Callable[[], Awaitable[Tokenizer]]

_MOST_ITEMS, _MOST_NAMES = 64, 6
_ADDED = (Kind.CONTROL, Kind.USER_DEFINED)
TYPES = f"{PREFIX}token_type"


def _of_gguf(model: Model, source: Model) -> Iterator[Edit]:
    """Raises an Error for another vocabulary, which no edit of a few keys mends."""
    for change in changes_between(model.metadata, source.metadata):
        own, right = change.a, change.b
        if not change.key.startswith(PREFIX):
            continue
        if not (right and right.item_type and (len(right.content) > _MOST_ITEMS or change.key == TOKENS)):
            yield from taking(change.key, right) or ()
            continue
        if not own or own.full_type != right.full_type or len(own.content) != len(right.content):
            raise Error(f"{change.key} is another array.")
        pairs = enumerate(zip(raw_of(own).items, raw_of(right).items, strict=True))
        if len(wrong := [(at, b) for at, (a, b) in pairs if a != b]) > _MOST_ITEMS:
            raise Error(f"{change.key} differs in many items.")
        yield from (setting(change.key, item_text(item, right.item_type), at) for at, item in wrong)


async def _of_checkpoint(model: Model, source: Model, load_own: Load, load_theirs: Load) -> list[Edit]:
    own, theirs = (await load_own()).vocabulary, (await load_theirs()).vocabulary
    stops_alike = own.roles.get("eos") in theirs.stops and theirs.stops <= own.stops
    edits = [] if stops_alike else await stop_edits(model, source, own, theirs)
    if "bos" in theirs.roles and (bos := own_id(theirs.roles["bos"], theirs, own, source)) != own.roles.get("bos"):
        edits.append(setting(f"{PREFIX}bos_token_id", bos))
    if TYPES in model.metadata:
        pairs = enumerate(zip(own.stored, theirs.stored, own.kinds, theirs.kinds, strict=False))
        wrong = [(at, right) for at, (a, b, kind, right) in pairs if a == b and kind == Kind.NORMAL and right in _ADDED]
        edits += (setting(TYPES, Kind(right).label, at) for at, right in wrong[:_MOST_ITEMS])
    added = [await (await load()).added_tokens() for load in (load_own, load_theirs)]
    for role, mine, right in zip(("bos", "eos"), *added, strict=True):
        if bool(mine) != bool(right) and right in ([], [theirs.roles.get(role)]):
            edits.append(setting(f"{PREFIX}add_{role}_token", bool(right)))
    return edits


async def with_source_values(
    finding: Finding, model: Model, source: Model, load_own: Load, load_theirs: Load, pre_tokenizers: list[str]
) -> Finding:
    """With `pre_tokenizers`, which cut words as the source does, the user must choose: they differ in adding BOS."""
    if pre_tokenizers and model.format == "gguf" and finding.code == "tokenizer-differs":
        offered = (override(f"{PREFIX}pre", name).candidate for name in pre_tokenizers[:_MOST_NAMES])
        return replace(finding, candidates=list(offered))
    edits: list[Edit] = []
    with suppress(Error):  # the finding then stands without a remedy
        if model.format == "gguf" and finding.code == "template-differs":
            edits = await template_edits(model, source)
        elif model.format == source.format == "gguf" and finding.code == "tokenizer-differs":
            edits = list(_of_gguf(model, source))
        elif model.format == "gguf" and finding.code == "tokenizer-differs":
            edits = await _of_checkpoint(model, source, load_own, load_theirs)
    return replace(finding, changes=edits or None)
