"""What a tensor does, under GGUF's name for it, such as `attn_q`. Most of this comes from the gguf package's tables."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Literal

Tower = Literal["text", "encoder", "decoder", "vision", "audio", "projector"]

# The first that matches a name decides.
_TOWERS: dict[Tower, re.Pattern[str]] = {
    "projector": re.compile(
        r"^(mm|resampler)\.|(^|\.)((?!vocab_)\w*projector|embed_vision|embed_audio|merger|connector|mlp1)\."
    ),
    "vision": re.compile(r"^v\.|(^|\.)(vision\w*|visual|vpm|vit|image_encoder)\."),
    "audio": re.compile(r"^a\.|(^|\.)(audio\w*|speech_encoder|apm)\."),
    "decoder": re.compile(r"^dec\.|(^|\.)decoder\.(?!weight|bias)"),
    "encoder": re.compile(r"^enc\.|(^|\.)encoder\.(?!weight|bias)"),
}
# What a module holds: its weight and bias, and what quantizers, adapters and importance matrices keep for it.
_PARAMETER = re.compile(
    r"(\.linear|\.base_layer)?(\.(weight|bias|gamma|beta|scale|scales|qweight|qzeros|g_idx|biases|(in|out)put_(min|max)"
    r"|weight_[a-z_0-9]+|input_(global_)?(scale|zero_point)|lora_[AaBb](\.default)?|in_sum2|counts))+$"
    r"|(?<=_proj)_(blocks|scales|bias)$"
)
_EXPERT = re.compile(r"(?<=experts)\.(\*|expert_\*)")
# Towers have names of their own for the same things.
_SAME = {
    "attn_o": "attn_output",
    "attn_out": "attn_output",
    **{f"self_attn_{part}": f"attn_{part}" for part in ("q", "k", "v", "norm")},
    "self_attn_out": "attn_output",
    "cross_attn_out": "cross_attn_output",
    "cross_attn_o": "cross_attn_output",
    "ln1": "attn_norm",
    "ln2": "ffn_norm",
    "attn_pre_norm": "attn_norm",
    "attn_post_norm": "post_attention_norm",
    "ffn_post_norm": "post_ffw_norm",
    "out_scale": "layer_output_scale",
    "pre_ln": "token_embd_norm",
    "post_ln": "output_norm",
}
# What the tables lack, or list under two meanings.
_IN_LAYERS = {
    "attn": "attn_mask",
    "attn.masked_bias": "attn_mask",
    "self_attn_layer_norm": "attn_norm",
    "final_layer_norm": "ffn_norm",
    "post_attention_layernorm": "ffn_norm",
    "encoder_attn_layer_norm": "cross_attn_norm",
    **{f"encoder_attn.{part}_proj": f"cross_attn_{part}" for part in "qkv"},
    "encoder_attn.out_proj": "cross_attn_output",
    "fc1": "ffn_up",
    "fc2": "ffn_down",
    "feed_forward.up_proj": "ffn_up",
    "feed_forward.down_proj": "ffn_down",
    "layer.1.layer_norm": "ffn_norm",
    "block_sparse_moe.input_linear": "ffn_gate_up_exps",
    "block_sparse_moe.output_linear": "ffn_down_exps",
    "shared_mlp.input_linear": "ffn_gate_up_shexp",
    "shared_mlp.output_linear": "ffn_down_shexp",
    "feed_forward.experts.gate_up_proj": "ffn_gate_up_exps",
    **{f"ffn_{part}.*": f"ffn_{part}_exps" for part in ("gate", "up", "down")},
    "layernorm_before": "attn_norm",
    "layernorm_after": "ffn_norm",
    "mixer.dt_bias": "ssm_dt",
    "mamba.dt_bias": "ssm_dt",
    "linear_attn.dt_bias": "ssm_dt",
    "mlp.gate.e_score_correction_bias": "exp_probs_b",
    "mixer.gate.e_score_correction_bias": "exp_probs_b",
    "self_attn.rotary_emb.inv_freq": "attn_rot_embd",
    "attention.rotary_emb.inv_freq": "attn_rot_embd",
    "attention": "attn_mask",
    "attention.masked_bias": "attn_mask",
}
_OUTSIDE = {
    "layer_norm": "output_norm",
    "final_layer_norm": "output_norm",
    "pooler.dense": "cls",
    "classifier": "cls.output",
    "score": "cls.output",
    "proj_out": "output",
    "predictions.decoder": "output",
    "embed_positions": "position_embd",
    "layernorm_embedding": "token_embd_norm",
    "vit.layernorm": "output_norm",
    "cls_token": "class_embd",
    "patch_embeddings.projection": "patch_embd",
    "patch_embd.weight.*": "patch_embd",
    "encoder.conv1": "conv1d",
    "encoder.conv2": "conv1d",
    "seq_relationship": "cls.output",
    # The head of a masked language model, whose last matrix is usually tied and leaves only a bias.
    **dict.fromkeys(("predictions.transform.dense", "lm_head.dense", "vocab_transform"), "cls.transform"),
    **dict.fromkeys(("transform.LayerNorm", "lm_head.layer_norm", "vocab_layer_norm"), "cls.transform_norm"),
    **dict.fromkeys(("cls.predictions", "lm_head.decoder", "vocab_projector", "final_logits_bias"), "output"),
}
# For modules that no table knows, the last part of the name often tells.
_BY_ENDING = {
    "attn_q": "q_proj|wq|query|to_q",
    "attn_k": "k_proj|wk|key|to_k",
    "attn_v": "v_proj|wv|value|to_v",
    "attn_qkv": "qkv|qkv_proj|Wqkv",
    "attn_output": "o_proj",
    "ffn_gate": "gate_proj",
    "ffn_up": "up_proj",
    "ffn_down": "down_proj",
}


def tower_of(name: str) -> Tower:
    return next((tower for tower, pattern in _TOWERS.items() if pattern.search(name)), "text")


def module_of(name: str) -> str:
    """`attn_q.weight` and `attn_q.bias` both give `attn_q`. A name without such an ending is its own module."""
    return _PARAMETER.sub("", name) or name


@cache
def _tables() -> dict[tuple[bool, bool], dict[str, str]]:
    """By (inside a layer, in a vision or audio tower): from the end of a module's name to its meaning."""
    import gguf

    tables: defaultdict[tuple[bool, bool], dict[str, str]] = defaultdict(dict)
    others = {**gguf.TensorNameMap.mappings_cfg, **gguf.TensorNameMap.block_mappings_cfg}
    for tensor, own in gguf.TENSOR_NAMES.items():
        in_tower = tensor.name.startswith(("V_", "A_"))
        meaning = re.sub(r"^.*blk\.\{bid\}\.|^(v|a|enc|dec)\.|\.\{bid\}", "", own)
        for name in (own, *others.get(tensor, ())):
            inside = "blk.{bid}." in own and "{bid}." in name
            end = name.partition("{bid}.")[2] if inside else name.replace("{bid}", "*")
            tables[inside, in_tower].setdefault(module_of(end), _SAME.get(meaning, meaning))
    return tables


def _by_ending(module: str) -> str | None:
    ending = module.rpartition(".")[2]
    meaning = next((name for name, endings in _BY_ENDING.items() if ending in endings.split("|")), None)
    if meaning and meaning.startswith("attn"):
        return f"cross_{meaning}" if re.search("cross|attn2", module) else meaning
    if meaning and "expert" in module:
        return f"{meaning}_shexp" if "shared" in module else f"{meaning}_exps"
    return meaning


def in_layers(roles: Collection[str], tower: Tower) -> dict[str, str | None]:
    """The meaning of each role of one stack. They are taken together, since some names depend on their neighbours."""
    tables = _tables()
    modules = {role: _EXPERT.sub("", module_of(role)) for role in roles}
    text, towers = tables[True, False], tables[True, True]
    first, second = (towers, text) if tower in ("vision", "audio") else (text, towers)
    found = {
        module: _IN_LAYERS.get(module) or first.get(module) or second.get(module) or _by_ending(module)
        for module in modules.values()
    }
    meanings = set(found.values())
    if "post_attention_layernorm" in found and "post_ffw_norm" in meanings and "post_attention_norm" not in meanings:
        found["post_attention_layernorm"] = "post_attention_norm"
    if "layer.1.layer_norm" in found and "cross_attn_q" in meanings:
        found["layer.1.layer_norm"] = "cross_attn_norm"
    if "norm1" in found and not {"attn.Wqkv", "mixer.Wqkv"} & found.keys():  # only Nomic and Jina put these last
        found |= {"norm1": "attn_norm", "norm2": "ffn_norm"}
    if "mixer.out_proj" in found and "ssm_in" in meanings:
        found["mixer.out_proj"] = "ssm_out"
    return {role: found[module] for role, module in modules.items()}


def outside_layers(name: str) -> str | None:
    """Wrappers such as `model.language_model.` are dropped one at a time, until a table knows the rest."""
    tables = _tables()
    own = [tables[False, True]] if tower_of(name) in ("vision", "audio", "projector") else []
    parts = re.sub(r"(?<=\.)\d+(?=\.|$)", "*", module_of(name)).split(".")[-8:]
    for start in range(len(parts)):
        end = ".".join(parts[start:])
        for table in (*own, _OUTSIDE, tables[False, False]):
            if meaning := table.get(end) or table.get(f"model.{end}"):
                return meaning
    return None
