"""What differs between the metadata of two models. Across formats, config.json is held against the GGUF's keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ggufscope.arch import keys as k
from ggufscope.arch.hparams import HParams
from ggufscope.arch.kinds import kind_of
from ggufscope.arch.registry import architecture_name, architecture_of, hparams_of
from ggufscope.errors import NotFoundError, RefusedError
from ggufscope.formats import shards
from ggufscope.model import Model, Strings, Value
from ggufscope.text import shorten

# Kinds of scaling that need no key, with the tensor that some become.
_WITHOUT_A_KEY = {"default": None, "mrope": None, "llama3": "rope_freqs.weight"}
_WITHOUT_A_KEY |= dict.fromkeys(("longrope", "su"), "rope_factors_long.weight")
_SCALINGS = ("linear", "yarn")  # those that llama.cpp does by key
# What llama.cpp takes for a key that is absent.
_DEFAULTS = {
    "rope.freq_base": 10_000,
    "rope.freq_base_swa": 10_000,
    "rope.dimension_count": 1,  # as a share of a head
    "rope.scaling.type": "linear",
    "rope.scaling.factor": 1,
    "rope.scaling.yarn_beta_fast": 32,
    "rope.scaling.yarn_beta_slow": 1,
}
# Of each group, an architecture needs one.
_ALTERNATIVES = (
    ("attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"),
    ("feed_forward_length", "expert_feed_forward_length"),
    ("rope.scaling.factor", "rope.scale_linear"),
)


@dataclass(frozen=True)
class KeyChange:
    key: str
    a: Value | None
    b: Value | None
    config_key: str | None = None  # across formats, the checkpoint's name for it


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


async def _unread_config(model: Model) -> str | None:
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
    reasons = {"A": await _unread_config(a), "B": await _unread_config(b)}
    gaps = [f"The configuration of {side} was not compared: {why}" for side, why in reasons.items() if why]
    if {a.format, b.format} == {"gguf", "safetensors"}:
        return KeyChanges(gaps=gaps) if gaps else _against_config(a, b)
    keys = [key for key in a.metadata | b.metadata if not key.startswith("split.")]  # how it is stored
    keys = [key for key in keys if (a.format == b.format and not gaps) or (key in a.metadata and key in b.metadata)]
    own, other = ({key: model.metadata[key] for key in keys if key in model.metadata} for model in (a, b))
    return KeyChanges(changes_between(own, other), len(keys), gaps=gaps)


def _counterparts(checkpoint: HParams, rewritten: Sequence[str]) -> dict[str, str]:
    """From a GGUF's key after the architecture's name to the key of config.json that gives it, if only as null."""
    keys = (key for key, row in k.KEYS.items() if row.exact and key not in rewritten)
    return {key: source for key in keys if (source := checkpoint.source(key))}


def _agrees(key: str, stated: Any, configured: Any, checkpoint: HParams) -> bool:
    if configured is None:
        return not (stated and key.endswith(("softcapping", k.N_SWA)))
    if key == "block_count" and type(configured) is int:
        return stated in (configured, configured + checkpoint.number(k.N_NEXTN))
    if key == "rope.scaling.type" and configured not in _SCALINGS:
        return stated in ("none", "longrope", "linear", configured)  # see _unasked_scaling
    if key == "rope.dimension_count":  # the configuration gives it as a share of a head
        size = checkpoint.n_embd_head
        return not (size and isinstance(configured, int | float)) or stated == size * configured // 1
    if isinstance(stated, list) and not isinstance(configured, list):  # one for each layer, and 0 where it has no use
        return configured in stated
    if isinstance(stated, float) and type(configured) in (int, float) and abs(configured) < 1e38:
        return bool(np.float32(stated) == np.float32(configured))
    return bool(stated == configured)


def _is_missed(key: str, configured: dict[str, Any], stated: dict[str, Any], checkpoint: HParams) -> bool:
    """Whether llama.cpp does otherwise than config.json says, for want of this key. Both are by the GGUF's keys."""
    value, scaling = configured[key], configured.get("rope.scaling.type")
    if not value or any(other in stated for group in _ALTERNATIVES if key in group for other in group):
        return False
    if key.startswith("rope.scaling.") and scaling not in (("yarn",) if "yarn" in key or "orig" in key else _SCALINGS):
        return False
    if key in ("expert_count", "expert_used_count", "expert_feed_forward_length"):
        return configured.get("expert_count") not in (None, 0, 1)
    defaults = _DEFAULTS | {
        "attention.head_count_kv": configured.get("attention.head_count"),
        "attention.key_length": checkpoint.number(k.N_EMBD) // (checkpoint.number(k.N_HEAD) or 1),
        "rope.scaling.original_context_length": stated.get("context_length"),
    }
    if key == "rope.freq_base_swa" and value == configured.get("rope.freq_base"):
        return False
    return bool(value != defaults.get(key))


def _unasked_scaling(configured: dict[str, Any], stated: dict[str, Any]) -> str | None:
    """The key by which the GGUF scales positions, where config.json does not."""
    if configured.get("rope.scaling.type") in _SCALINGS or stated.get("rope.scaling.type") in ("none", "longrope"):
        return None
    return next((key for key in _ALTERNATIVES[-1] if stated.get(key) not in (None, 0, 1)), None)


def _against_config(a: Model, b: Model) -> KeyChanges:
    gguf, checkpoint = (a, b) if a.format == "gguf" else (b, a)
    found, prefix = KeyChanges(), f"{architecture_name(gguf)}."
    stated = {key.removeprefix(prefix): gguf.get(key) for key in gguf.metadata if key.startswith(prefix)}
    is_model = kind_of(gguf) in ("model", "vocabulary") and gguf.has_metadata
    if not any("config." in key for key in checkpoint.metadata):
        said = f"{checkpoint.name} has no config.json beside it, so no keys were compared."
        (found.gaps if is_model and stated else found.notes).append(said)
        return found

    def add(key: str, config_key: str) -> None:
        values = gguf.metadata.get(prefix + key), checkpoint.metadata.get(config_key)
        found.changes.append(KeyChange(prefix + key, values[a is not gguf], values[a is gguf], config_key))

    record, source = architecture_of(gguf), hparams_of(checkpoint)
    rewritten = record.rewrites if record else ()
    sources = _counterparts(source, rewritten)
    configured = {key: source.get(key) for key in sources}
    if source.config("use_sliding_window") is False:
        configured.pop(k.N_SWA, None)
    has_window = (record and record.has_window) or (configured.get(k.N_SWA) and k.N_SWA in stated)
    if not has_window and (window := configured.pop(k.N_SWA, None)) and is_model:
        found.notes.append(f"config.json sets sliding_window to {shorten(str(window), 40)}, which is not converted.")
    # A file with no sizes and no vocabulary only carries tensors, as one from a converter's first draft does.
    has_sizes = any(key in stated for key in k.COMMON) or "tokenizer.ggml.tokens" in gguf.metadata
    for key, value in configured.items():
        if key in stated:
            found.compared += value is not None
            if not _agrees(key, stated[key], value, source):
                add(key, sources[key])
        elif is_model and (has_sizes or key.startswith("rope.")) and _is_missed(key, configured, stated, source):
            add(key, sources[key])
    scaled = None if k.ROPE_SCALING in rewritten else _unasked_scaling(configured, stated)
    if scaled and all(change.key != prefix + scaled for change in found.changes):
        add(scaled, sources.get("rope.scaling.type", "config.rope_scaling"))
    if is_model and gguf.is_whole:
        _add_keyless_scaling(found, str(configured.get("rope.scaling.type") or "default"), gguf)
    return found


def _add_keyless_scaling(found: KeyChanges, kind: str, gguf: Model) -> None:
    said = f"config.json asks for RoPE scaling of type {shorten(kind, 40)}"
    if (tensor := _WITHOUT_A_KEY.get(kind)) and tensor not in gguf.tensors:
        found.faults.append(f"{said}, but the GGUF has no {tensor}.")
    elif kind not in (*_WITHOUT_A_KEY, *_SCALINGS):
        found.notes.append(f"{said}, for which llama.cpp has no key.")
