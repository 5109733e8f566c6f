"""What differs between the metadata of two models. Across formats, config.json is held against the GGUF's keys."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggufscope.architecture.summary import CONFIG_SECTIONS, architecture, config_keys, hyperparameter
from ggufscope.model import Model, Strings, Value
from ggufscope.text import shorten

# GGUF's key, after the architecture's name: those of a config.json that hold the same.
_SETTINGS = {
    "feed_forward_length": ("intermediate_size", "n_inner", "d_ff"),
    "expert_feed_forward_length": ("moe_intermediate_size",),
    "rope.freq_base": ("rope_theta", "rope_parameters.rope_theta", "rope_parameters.full_attention.rope_theta"),
    "rope.freq_base_swa": ("rope_local_base_freq", "rope_parameters.sliding_attention.rope_theta"),
    "rope.dimension_count": ("partial_rotary_factor", "rope_parameters.partial_rotary_factor", "rotary_pct"),
    "rope.scaling.type": ("rope_scaling.rope_type", "rope_scaling.type", "rope_parameters.rope_type"),
    "rope.scaling.factor": ("rope_scaling.factor", "rope_parameters.factor"),
    "rope.scaling.original_context_length": tuple(
        f"{section}.original_max_position_embeddings" for section in ("rope_scaling", "rope_parameters")
    ),
    "attention.layer_norm_rms_epsilon": ("rms_norm_eps", "norm_eps", "layer_norm_epsilon"),
    "attention.layer_norm_epsilon": ("layer_norm_eps", "layer_norm_epsilon"),
    "attention.sliding_window": ("sliding_window",),
    "attn_logit_softcapping": ("attn_logit_softcapping",),
    "final_logit_softcapping": ("final_logit_softcapping",),
}
_SUMMARY_FIELDS = ("layers", "hidden", "heads", "kv_heads", "context", "experts", "experts_used", "key_length")
_EOS = "tokenizer.ggml.eos_token_id"
# Where the converter writes another number on purpose.
_REWRITTEN = {
    "context_length": "bert bloom falcon llama4 mamba mamba2 granitehybrid nemotron_h t5",
    "feed_forward_length": "bloom falcon gpt2 jamba lfm2 lfm2moe llama4 mamba mamba2 minimax-m2 qwen granitehybrid",
    "attention.head_count": "mamba mamba2",
    "rope.dimension_count": "deepseek2 gemma4 step35",
    "attention.head_count_kv": "deepseek2 glm-dsa kimi-linear mistral4",
    "attention.key_length": "deepseek2 gemma4 glm-dsa kimi-linear mistral4",
}
# Kinds of scaling that need no key, with the tensor that some become.
_WITHOUT_A_KEY = {"default": None, "mrope": None, "llama3": "rope_freqs.weight"}
_WITHOUT_A_KEY |= dict.fromkeys(("longrope", "su"), "rope_factors_long.weight")
_DEFAULT_BASE = 10_000


@dataclass(frozen=True)
class KeyChange:
    key: str
    a: Value | None
    b: Value | None
    config_key: str | None = None  # across formats, the checkpoint's name for it


@dataclass(frozen=True)
class KeyChanges:
    changes: list[KeyChange]
    compared: int
    notes: list[str]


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


def key_changes(a: Model, b: Model) -> KeyChanges:
    if {a.format, b.format} == {"gguf", "safetensors"}:
        return _against_config(a, b)
    keys = [key for key in a.metadata | b.metadata if not key.startswith(("split.", "npy."))]  # how it is stored
    keys = [key for key in keys if a.format == b.format or (key in a.metadata and key in b.metadata)]
    both = (KeyChange(key, a.metadata.get(key), b.metadata.get(key)) for key in keys)
    return KeyChanges([each for each in both if not (each.a and each.b and same_value(each.a, each.b))], len(keys), [])


def _counterparts(gguf: Model, checkpoint: Model) -> Iterator[tuple[str, str]]:
    """A GGUF's key, which it may lack, and the key of config.json that gives it."""
    name = architecture(gguf) or ""
    settings = dict(map(config_keys, _SUMMARY_FIELDS)) | _SETTINGS
    keys = {f"{name}.{key}": own for key, own in settings.items() if name not in _REWRITTEN.get(key, "").split()}
    for key, names in (keys | {_EOS: ("eos_token_id",)}).items():
        spelt = (f"{section}.{each}" for section in CONFIG_SECTIONS for each in names)
        if found := next((each for each in spelt if checkpoint.get(each) is not None), None):
            yield key, found


def _agrees(key: str, stated: Any, configured: Any, checkpoint: Model) -> bool:
    further_layers = checkpoint.get("config.num_nextn_predict_layers")
    if key == _EOS and isinstance(configured, list):
        return stated in configured
    if key.endswith(".block_count") and type(further_layers) is type(configured) is int:
        return stated in (configured, configured + further_layers)
    if key.endswith(".scaling.type") and str(configured) in _WITHOUT_A_KEY:
        return stated in ("none", "longrope", configured)
    if key.endswith(".dimension_count"):  # the configuration gives it as a share of a head
        size, hidden, heads = (hyperparameter(checkpoint, field) for field in ("key_length", "hidden", "heads"))
        size = hidden // heads if not size and isinstance(hidden, int) and isinstance(heads, int) and heads else size
        return not (isinstance(size, int) and isinstance(configured, int | float)) or stated == size * configured // 1
    if isinstance(stated, list) and not isinstance(configured, list):  # one for each layer, and 0 where it has no use
        return configured in stated
    if isinstance(stated, float) and type(configured) in (int, float) and abs(configured) < 1e38:
        return bool(np.float32(stated) == np.float32(configured))
    return bool(stated == configured)


def _against_config(a: Model, b: Model) -> KeyChanges:
    gguf, checkpoint = (a, b) if a.format == "gguf" else (b, a)
    changes, compared, notes = [], 0, []
    for key, config_key in _counterparts(gguf, checkpoint):
        configured = checkpoint.get(config_key)
        if key in gguf.metadata:
            compared += 1
            if not _agrees(key, gguf.get(key), configured, checkpoint):
                values = gguf.metadata[key], checkpoint.metadata[config_key]
                changes.append(KeyChange(key, values[a is not gguf], values[a is gguf], config_key))
        if gguf.is_whole and (lacking := _lacking(key, configured, gguf, checkpoint)):
            said = f"config.json sets {config_key.removeprefix('config.')} to {shorten(str(configured), 40)}"
            notes.append(f"{said}, but the GGUF has no {lacking}, so llama.cpp goes by its own default.")
    if not any("config." in key for key in checkpoint.metadata):
        notes.append(f"{checkpoint.name} has no config.json beside it, so no keys were compared.")
    return KeyChanges(changes, compared, notes)


def _lacking(key: str, configured: Any, gguf: Model, checkpoint: Model) -> str | None:
    """The key or tensor without which the GGUF may behave otherwise."""
    if key.endswith(".scaling.type") and str(configured) in _WITHOUT_A_KEY:
        tensor = _WITHOUT_A_KEY[configured]
        return None if tensor in gguf.tensors else tensor
    if key.endswith(".sliding_window"):
        matters = bool(configured) and checkpoint.get("config.use_sliding_window") is not False
    else:
        matters = key.endswith(".scaling.type") or (key.endswith(".freq_base") and configured != _DEFAULT_BASE)
    return key if matters and key not in gguf.metadata else None
