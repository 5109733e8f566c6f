"""What differs between the metadata of two models. Across formats, config.json is held against the GGUF's keys."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ggufscope.architecture.kinds import kind_of
from ggufscope.architecture.summary import CONFIG_SECTIONS, architecture, config_keys, hyperparameter
from ggufscope.errors import NotFoundError, RefusedError
from ggufscope.formats import shards
from ggufscope.model import Model, Strings, Value
from ggufscope.text import shorten

_ROPE_SECTIONS = ("rope_scaling", "rope_parameters", "rope_parameters.full_attention")
# GGUF's key, after the architecture's name: those of a config.json that hold the same.
_SETTINGS = {
    "feed_forward_length": ("intermediate_size", "n_inner", "d_ff"),
    "expert_feed_forward_length": ("moe_intermediate_size",),
    "rope.freq_base": ("rope_theta", "rope_parameters.rope_theta", "rope_parameters.full_attention.rope_theta"),
    "rope.freq_base_swa": ("rope_local_base_freq", "rope_parameters.sliding_attention.rope_theta"),
    "rope.dimension_count": ("partial_rotary_factor", "rope_parameters.partial_rotary_factor", "rotary_pct"),
    "rope.scaling.type": tuple(f"{section}.{key}" for section in _ROPE_SECTIONS for key in ("rope_type", "type")),
    "rope.scaling.factor": tuple(f"{section}.factor" for section in _ROPE_SECTIONS),
    "rope.scaling.original_context_length": tuple(
        f"{section}.original_max_position_embeddings" for section in _ROPE_SECTIONS
    ),
    "rope.scaling.yarn_beta_fast": tuple(f"{section}.beta_fast" for section in _ROPE_SECTIONS),
    "rope.scaling.yarn_beta_slow": tuple(f"{section}.beta_slow" for section in _ROPE_SECTIONS),
    "attention.layer_norm_rms_epsilon": ("rms_norm_eps", "norm_eps", "layer_norm_epsilon"),
    "attention.layer_norm_epsilon": ("layer_norm_eps", "layer_norm_epsilon"),
    "attention.sliding_window": ("sliding_window",),
    "attn_logit_softcapping": ("attn_logit_softcapping",),
    "final_logit_softcapping": ("final_logit_softcapping",),
}
_SUMMARY_FIELDS = ("layers", "hidden", "heads", "kv_heads", "context", "experts", "experts_used", "key_length")
# Where the converter writes another number on purpose.
_REWRITTEN = {
    "context_length": "bert bloom falcon llama4 mamba mamba2 granitehybrid nemotron_h t5",
    "feed_forward_length": "bloom falcon gpt2 jamba lfm2 lfm2moe llama4 mamba mamba2 minimax-m2 qwen granitehybrid",
    "rope.freq_base": "hunyuan-dense hunyuan-moe",
    "rope.scaling.type": "grok nemotron nomic-bert",
    "attention.head_count": "mamba mamba2",
    "rope.dimension_count": "deepseek2 gemma4 step35",
    "attention.head_count_kv": "deepseek2 glm-dsa kimi-linear mistral4",
    "attention.key_length": "deepseek2 gemma4 glm-dsa kimi-linear mistral4",
}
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
_SIZES = ("block_count", "embedding_length", "context_length")
_WINDOW = "attention.sliding_window"
# Other architectures attend to the whole context in llama.cpp, whatever their keys say.
_WITH_A_WINDOW = """
    afmoe cohere2 cohere2moe exaone-moe exaone4 gemma-embedding gemma2 gemma3 gemma3n gemma4 gpt-oss mimo2 olmo2 plamo3
    smallthinker step35
"""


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


def _is_rewritten(key: str, gguf: Model) -> bool:
    return architecture(gguf) in _REWRITTEN.get(key, "").split()


def _counterparts(gguf: Model, checkpoint: Model) -> Iterator[tuple[str, str]]:
    """A GGUF's key after the architecture's name, and the key of config.json that gives it, if only as null."""
    for key, names in (dict(map(config_keys, _SUMMARY_FIELDS)) | _SETTINGS).items():
        spelt = (f"{section}.{each}" for section in CONFIG_SECTIONS for each in names)
        present = [each for each in spelt if each in checkpoint.metadata]
        if present and not _is_rewritten(key, gguf):
            yield key, next((each for each in present if checkpoint.get(each) is not None), present[0])


def _head_size(checkpoint: Model) -> int | None:
    """Where none is stated."""
    hidden, heads = hyperparameter(checkpoint, "hidden"), hyperparameter(checkpoint, "heads")
    return hidden // heads if isinstance(hidden, int) and isinstance(heads, int) and heads else None


def _agrees(key: str, stated: Any, configured: Any, checkpoint: Model) -> bool:
    further_layers = checkpoint.get("config.num_nextn_predict_layers")
    if configured is None:
        return not (stated and key.endswith(("softcapping", _WINDOW)))
    if key == "block_count" and type(further_layers) is type(configured) is int:
        return stated in (configured, configured + further_layers)
    if key == "rope.scaling.type" and configured not in _SCALINGS:
        return stated in ("none", "longrope", "linear", configured)  # see _unasked_scaling
    if key == "rope.dimension_count":  # the configuration gives it as a share of a head
        size = hyperparameter(checkpoint, "key_length") or _head_size(checkpoint)
        return not (isinstance(size, int) and isinstance(configured, int | float)) or stated == size * configured // 1
    if isinstance(stated, list) and not isinstance(configured, list):  # one for each layer, and 0 where it has no use
        return configured in stated
    if isinstance(stated, float) and type(configured) in (int, float) and abs(configured) < 1e38:
        return bool(np.float32(stated) == np.float32(configured))
    return bool(stated == configured)


def _is_missed(key: str, configured: dict[str, Any], stated: dict[str, Any], checkpoint: Model) -> bool:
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
        "attention.key_length": _head_size(checkpoint),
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
    found, prefix = KeyChanges(), f"{architecture(gguf)}."
    stated = {key.removeprefix(prefix): gguf.get(key) for key in gguf.metadata if key.startswith(prefix)}
    is_model = kind_of(gguf) in ("model", "vocabulary") and gguf.has_metadata
    if not any("config." in key for key in checkpoint.metadata):
        said = f"{checkpoint.name} has no config.json beside it, so no keys were compared."
        (found.gaps if is_model and stated else found.notes).append(said)
        return found

    def add(key: str, config_key: str) -> None:
        values = gguf.metadata.get(prefix + key), checkpoint.metadata.get(config_key)
        found.changes.append(KeyChange(prefix + key, values[a is not gguf], values[a is gguf], config_key))

    sources = dict(_counterparts(gguf, checkpoint))
    configured = {key: checkpoint.get(config_key) for key, config_key in sources.items()}
    if checkpoint.get("config.use_sliding_window") is False:
        configured.pop(_WINDOW, None)
    has_window = architecture(gguf) in _WITH_A_WINDOW.split() or (configured.get(_WINDOW) and _WINDOW in stated)
    if not has_window and (window := configured.pop(_WINDOW, None)) and is_model:
        found.notes.append(f"config.json sets sliding_window to {shorten(str(window), 40)}, which is not converted.")
    # A file with no sizes and no vocabulary only carries tensors, as one from a converter's first draft does.
    has_sizes = any(key in stated for key in _SIZES) or "tokenizer.ggml.tokens" in gguf.metadata
    for key, value in configured.items():
        if key in stated:
            found.compared += value is not None
            if not _agrees(key, stated[key], value, checkpoint):
                add(key, sources[key])
        elif is_model and (has_sizes or key.startswith("rope.")) and _is_missed(key, configured, stated, checkpoint):
            add(key, sources[key])
    scaled = None if _is_rewritten("rope.scaling.type", gguf) else _unasked_scaling(configured, stated)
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
