"""A checkpoint's config.json, as the GGUF keys that converting it would give."""

from typing import Any

from ggufscope.architecture.running.designs import DESIGNS, Design
from ggufscope.architecture.running.keys import BeyondError, Keys, is_count
from ggufscope.architecture.summary import architecture, hyperparameter
from ggufscope.formats import shards
from ggufscope.formats.opening import is_packed
from ggufscope.model import Model

# model_type, without `_text` and underscores, where that is not llama.cpp's name too.
_RENAMED = {
    "mistral": "llama", "mixtral": "llama", "phi": "phi2", "cohere": "command-r", "olmo3": "olmo2",
    "deepseekv2": "deepseek2", "deepseekv3": "deepseek2", "kimik2": "deepseek2", "qwen25vl": "qwen2vl",
    "roberta": "bert", "xlm-roberta": "bert", "distilbert": "bert", "modernbert": "modern-bert",
    "falconmamba": "mamba", "granitemoehybrid": "granitehybrid",
}  # fmt: skip
_BY_PLAIN_NAME = {name.replace("-", "").replace("_", ""): name for name in DESIGNS} | _RENAMED
_SUMMARISED = {
    "block_count": ("layers", "num_hidden_layers"),
    "embedding_length": ("hidden", "hidden_size"),
    "attention.head_count": ("heads", "num_attention_heads"),
    "attention.head_count_kv": ("kv_heads", "num_key_value_heads"),
    "attention.key_length": ("key_length", "head_dim"),
    "attention.value_length": ("key_length", "head_dim"),
}
_FIELDS = {
    "context_length": ("max_position_embeddings", "n_positions", "max_target_positions"),
    "feed_forward_length": ("intermediate_size",),
    "expert_used_count": ("num_experts_per_tok",),
    "attention.sliding_window": ("sliding_window",),
    "attention.shared_kv_layers": ("num_kv_shared_layers",),
    "full_attention_interval": ("full_attention_interval",),
    "shortconv.l_cache": ("conv_L_cache",),
    "ssm.conv_kernel": ("conv_kernel", "mamba_d_conv", "linear_conv_kernel_dim"),
    "ssm.state_size": ("state_size", "mamba_d_state", "linear_key_head_dim"),
    "ssm.group_count": ("n_groups", "mamba_n_groups", "linear_num_key_heads"),
}
# Their layers are laid out by fields of their own, which are not read.
_UNREAD_LAYOUTS = ("jamba", "kimi-linear", "nemotron_h", "nemotron_h_moe", "plamo2")
_NARROW_TYPES = ("F4", "F6", "F8", "I8", "U8")


def field(model: Model, *names: str) -> Any:
    values = (model.get(f"config.{section}{name}") for section in ("text_config.", "llm_config.", "") for name in names)
    return next((value for value in values if value is not None), None)


def stated(model: Model, key: str) -> Any:
    """The value that a GGUF key would have, if the configuration has a field for just that."""
    return hyperparameter(model, _SUMMARISED[key][0]) if key in _SUMMARISED else field(model, *_FIELDS[key])


def is_quantized(model: Model) -> bool:
    """Its conversion then has another size."""
    return any(
        is_packed(tensor) or (tensor.type.startswith(_NARROW_TYPES) and len(tensor.shape) in (2, 3))
        for tensor in model.tensors.values()
    )


def read(model: Model) -> tuple[Keys, Design | None]:
    if shards.CONFIG in model.wanted:
        raise BeyondError("there is no config.json beside the weights")
    given = field(model, "model_type"), architecture(model)
    types = (str(name).removesuffix("_text").replace("_", "") for name in given)
    name = next((_BY_PLAIN_NAME[plain] for plain in types if plain in _BY_PLAIN_NAME), "")
    if name in _UNREAD_LAYOUTS or field(model, "is_encoder_decoder"):
        raise BeyondError("this architecture's layers are not worked out from config.json")
    values = {key: stated(model, key) for key in (*_SUMMARISED, *_FIELDS)}
    values |= _attention(model, values) | _recurrent(model, values)
    return Keys(values.get, _spelled), DESIGNS.get(name)


def _spelled(key: str) -> str:
    if key == "attention.sliding_window_pattern":
        return "config.json's layer_types"
    names = _SUMMARISED[key][1:] if key in _SUMMARISED else _FIELDS.get(key, (f"field for {key}",))
    return f"config.json's {names[0]}"


def _attention(model: Model, values: dict[str, Any]) -> dict[str, Any]:
    rank, rotated = field(model, "kv_lora_rank"), field(model, "qk_rope_head_dim")
    if is_count(rank) and is_count(rotated):
        latent = {"head_count_kv": 1, "key_length": rank + rotated, "key_length_mla": rank}
        return {f"attention.{key}": value for key, value in latent.items()}
    found: dict[str, Any] = {}
    if wide := field(model, "global_head_dim"):
        for part in ("key", "value"):
            found |= {f"{part}_length_swa": values["attention.key_length"], f"{part}_length": wide}
    kinds, kv_heads = field(model, "layer_types"), values["attention.head_count_kv"]
    if isinstance(kinds, list):
        in_full = field(model, "num_global_key_value_heads") or kv_heads
        heads = {"full_attention": in_full, "linear_attention": 0, "mamba": 0, "conv": 0}
        found["head_count_kv"] = [heads.get(str(kind), kv_heads) for kind in kinds]
        found["sliding_window_pattern"] = [kind == "sliding_attention" for kind in kinds]
    return {f"attention.{key}": value for key, value in found.items()}


def _recurrent(model: Model, values: dict[str, Any]) -> dict[str, Any]:
    factors = (
        (field(model, "mamba_d_ssm"), 1),
        (field(model, "linear_num_value_heads"), field(model, "linear_value_head_dim")),
        (values["embedding_length"], field(model, "expand", "mamba_expand")),
    )
    return {"ssm.inner_size": next((a * b for a, b in factors if is_count(a) and is_count(b)), None)}
