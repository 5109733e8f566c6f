"""What differs between the metadata of two models. Across formats, config.json is held against the GGUF's keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name, architecture_of
from ggufscope.arch.settings import rope
from ggufscope.arch.settings.opening import converts_to, reading_of
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import UnknownError
from ggufscope.compare.config_keys import Mismatch, hold_against_config
from ggufscope.errors import NotFoundError, RefusedError
from ggufscope.formats import shards
from ggufscope.model import Model, Strings, Value
from ggufscope.text import shorten


@dataclass(frozen=True)
class KeyChange:
    key: str
    a: Value | None
    b: Value | None
    config_key: str | None = None  # across formats, the checkpoint's name for it
    right: Value | None = None  # across formats, what the GGUF should hold


@dataclass
class KeyChanges:
    changes: list[KeyChange] = field(default_factory=list)
    compared: int = 0
    notes: list[str] = field(default_factory=list)  # no differences
    faults: list[str] = field(default_factory=list)  # differences that no key shows
    gaps: list[str] = field(default_factory=list)  # what could not be compared
    not_compared: list[str] = field(default_factory=list)  # keys of the GGUF that nothing was held against


def same_value(a: Value, b: Value) -> bool:
    """Equal in type and content, with NaN equal to itself."""
    if (a.type, a.item_type) != (b.type, b.item_type):
        return False
    if isinstance(a.content, Strings) and isinstance(b.content, Strings):
        return a.content.data == b.content.data or a.content.raw() == b.content.raw()
    if isinstance(a.content, np.ndarray) and isinstance(b.content, np.ndarray):
        little = a.content.dtype.newbyteorder("<")
        return a.content.astype(little).tobytes() == b.content.astype(little).tobytes()
    if a.item_type:
        return len(a.content) == len(b.content) and all(map(same_value, a.items(), b.items()))
    return str(a.content) == str(b.content)


def changes_between(a: Mapping[str, Value], b: Mapping[str, Value]) -> list[KeyChange]:
    both = (KeyChange(key, a.get(key), b.get(key)) for key in {**a, **b})
    return [each for each in both if not (each.a and each.b and same_value(each.a, each.b))]


async def unread_config(model: Model) -> str | None:
    """Why a configuration that may be there was not read."""
    if bad := next((finding for finding in model.findings if finding.code == "bad-config"), None):
        return bad.message
    for name in (name for name in model.wanted if name.endswith(shards.CONFIG)):
        try:
            await model.location.folder.open(shards.beside(model.location.path, name))
        except NotFoundError as error:
            if isinstance(error, RefusedError):
                return str(error)
    return None


async def key_changes(a: Model, b: Model) -> KeyChanges:
    if "npy" in (a.format, b.format):
        return KeyChanges()
    reasons = {"A": await unread_config(a), "B": await unread_config(b)}
    gaps = [f"The configuration of {side} was not compared: {why}" for side, why in reasons.items() if why]
    if {a.format, b.format} == {"gguf", "safetensors"}:
        gguf, checkpoint = (a, b) if a.format == "gguf" else (b, a)
        found = KeyChanges(gaps=gaps) if gaps else await _against_config(gguf, checkpoint)
        turned = [replace(change, a=change.b, b=change.a) for change in found.changes]
        return found if a is gguf else replace(found, changes=turned)
    keys = [key for key in a.metadata | b.metadata if not key.startswith("split.")]  # how it is stored
    keys = [key for key in keys if (a.format == b.format and not gaps) or (key in a.metadata and key in b.metadata)]
    own, other = ({key: model.metadata[key] for key in keys if key in model.metadata} for model in (a, b))
    return KeyChanges(changes_between(own, other), len(keys), gaps=gaps)


def lacks_config(checkpoint: Model) -> str | None:
    has_one = any("config." in key for key in checkpoint.metadata)
    return None if has_one else f"{checkpoint.name} has no config.json beside it, so no keys were compared."


def _is_difference(c: Reading, mismatch: Mismatch, *, is_model: bool) -> bool:
    """A file with no sizes and no vocabulary only carries tensors, as one from a converter's first draft does."""
    if mismatch.kind != "missing":
        return mismatch.kind == "changed"
    has_sizes = any(key in c.stated for key in k.COMMON)
    is_whole_model = all(key in c.stated for key in k.COMMON)
    is_asked_for = bool(mismatch.config_key) and (
        has_sizes or str(mismatch.key).startswith(("rope.freq", "rope.scaling"))
    )
    return is_model and (is_asked_for or (is_whole_model and bool(mismatch.right)))


def _change(c: Reading, gguf: Model, mismatch: Mismatch) -> KeyChange:
    key = c.full(mismatch.key or "")
    configured = c.metadata.get(mismatch.config_key or "", mismatch.right)
    return KeyChange(key, gguf.metadata.get(key), configured, mismatch.config_key, mismatch.right)


async def _against_config(gguf: Model, checkpoint: Model) -> KeyChanges:
    """The GGUF is side A of each change."""
    if architecture_name(gguf) == "clip":
        from ggufscope.compare.projector_keys import projector_key_changes

        return await projector_key_changes(gguf, checkpoint)
    found, c = KeyChanges(), reading_of(gguf, checkpoint)
    is_model = kind_of(gguf) in ("model", "vocabulary") and gguf.has_metadata
    if said := lacks_config(checkpoint):
        (found.gaps if is_model and c.stated else found.notes).append(said)
        return found
    held, names = hold_against_config(c), converts_to(checkpoint)
    found.compared, found.not_compared = len(held.compared), list(map(c.full, held.not_compared))
    found.changes = [_change(c, gguf, each) for each in held.mismatches if _is_difference(c, each, is_model=is_model)]
    if not is_model:
        return found
    found.notes += (each.message for each in held.mismatches if each.kind == "ignored")
    if names and architecture_of(gguf) and architecture_name(gguf) not in names:
        key, right = "general.architecture", Value("string", names[0])
        found.changes.insert(0, KeyChange(key, gguf.metadata[key], right, right=right))
    try:
        made, kind = c.derive(rope.made_tensors), c.derive(rope.kind)
    except UnknownError:
        return found
    if gguf.is_whole and (lacking := [name for name in made if name not in gguf.tensors and any(made[name] != 1)]):
        said = f"config.json asks for RoPE scaling of type {shorten(kind, 40)}"
        found.faults.append(f"{said}, but the GGUF has no {lacking[0]}.")
    return found
