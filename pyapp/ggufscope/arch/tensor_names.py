"""What a tensor's name says, in either ecosystem: its layer and role, its part of the network, and GGUF's name for it.

A role is a name with its numbers starred. A GGUF name is bare, as `attn_q`. Most come from the gguf package's tables.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from typing import Literal

Tower = Literal["text", "encoder", "decoder", "vision", "audio", "projector"]

DELTA_RATES = ("ssm_alpha", "ssm_beta", "ssm_ba", "ssm_beta_alpha")  # any of these marks a layer of linear attention

_LAYER = re.compile(r"(?:^|\.)\d{1,9}(?=\.|$)", re.ASCII)
_EMBEDDINGS = tuple(
    f".{module}.weight"
    for module in (
        *("token_embd", "embed_tokens", "wte", "word_embeddings", "tok_embeddings", "embed_in", "token_embedding"),
        *(
            "shared",
            "backbone.embedding",
            "backbone.embeddings",
            "rwkv.embeddings",
            "model.embedding",
            "model.embeddings",
        ),
    )
)
_OUTPUT = re.compile(r"^(?:output|head)\.weight$|(?:^|\.)(?:lm_head|embed_out|output_layer)\.weight$")
# By GGUF name, where the name alone would mislead; then by any name. The first that matches decides.
_COMPONENTS_BY_GGUF_NAME = {
    "attn_mask": "masks (not trained)",
    "per_layer_.*|inp_gate|proj": "per-layer embedding",
    "cls.*|output": "output",
    ".*_shexp": "shared experts",
    "token_types": "embedding",
    "ls[12]|layer_output_scale": "norm",
}
_COMPONENTS = [
    (label, re.compile(pattern, re.IGNORECASE))
    for label, pattern in {
        "norm": r"norm|(^|[._])ln([._0-9]|$)",
        "embedding": r"emb(d|ed)|(^|\.)(wte|wpe|shared)\.",
        "router": r"gate_inp|router|(mlp|moe)\.gate\.|exp_probs",
        "experts": r"_exps|_shexp|expert",
        "state space": r"ssm|mamba|mixer|time_mix|linear_attn|shortconv",
        "attention": r"attn|attention",
        "feed-forward": r"ffn|mlp|feed_forward|dense|channel_mix|(^|\.)fc[0-9]",
    }.items()
]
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
    r"(\.linear|\.base_layer)?(\.(weight|bias|gamma|beta|([kv]_)?scale|scales|qweight|qzeros|g_idx|biases|(in|out)put_(min|max)"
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
# What the tables lack, or list under two GGUF names.
_IN_LAYERS = {
    **{name: name for name in ("attn_qkv_gate", "ssm_beta_alpha", "attn_kv", "attn_output_a", "attn_output_b")},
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
# These are their own GGUF names, so that most GGUFs open without waiting for the gguf package.
_COMMONEST = {*_BY_ENDING, "attn_norm", "attn_q_norm", "attn_k_norm", "ffn_norm"}
_EXPERT_NUMBER = re.compile(r"(?<=experts)\.(\d{1,9})(?=\.)")


def split_layer(name: str) -> tuple[str, str]:
    """`blk.4.attn_q.weight` gives ("blk.4", "attn_q.weight"). Outside any layer, the first is empty."""
    match = _LAYER.search(name)
    if not match or match.end() == len(name):
        return "", name
    return name[: match.end()], name[match.end() + 1 :]


def is_token_embedding(name: str) -> bool:
    return f".{name}".endswith(_EMBEDDINGS)


def is_output(name: str) -> bool:
    return name.endswith(("output.weight", "head.weight", "out.weight", "layer.weight")) and bool(_OUTPUT.search(name))


def layer_number(name: str) -> int | None:
    layer = split_layer(name)[0]
    return int(layer.rpartition(".")[2]) if layer else None


def role_of(name: str) -> str:
    """What tensors in different layers, and of different experts, have in common."""
    return _LAYER.sub(lambda match: ".*" if match[0].startswith(".") else "*", name)


def in_other_layers(name: str, names: Iterable[str]) -> list[str]:
    """The tensors that differ from this one in their layer alone, itself included, in order of layer."""
    layer, rest = split_layer(name)
    stack = layer.rstrip("0123456789")
    alike = (other for other in names if other.endswith(rest) and split_layer(other)[1] == rest)
    found = [other for other in alike if layer and (own := split_layer(other)[0]) and own.rstrip("0123456789") == stack]
    return sorted(found, key=lambda other: layer_number(other) or 0)


def expert_number(name: str) -> int | None:
    match = _EXPERT_NUMBER.search(name)
    return int(match[1]) if match else None


def _component(name: str) -> str | None:
    return "output" if is_output(name) else next((label for label, known in _COMPONENTS if known.search(name)), None)


def component_of(name: str, gguf_name: str | None = None, tower: Tower = "text") -> str:
    """The broad part of a network that a tensor belongs to."""
    if tower in ("vision", "audio", "projector"):
        return tower
    if not gguf_name:
        return _component(name) or "other"
    special = (label for pattern, label in _COMPONENTS_BY_GGUF_NAME.items() if re.fullmatch(pattern, gguf_name))
    return next(special, None) or _component(gguf_name) or _component(name) or "other"


def tower_of(name: str) -> Tower:
    return next((tower for tower, pattern in _TOWERS.items() if pattern.search(name)), "text")


def module_of(name: str) -> str:
    """`attn_q.weight` and `attn_q.bias` both give `attn_q`. A name without such an ending is its own module."""
    return _PARAMETER.sub("", name) or name


@cache
def _tables() -> dict[tuple[bool, bool], dict[str, str]]:
    """By (inside a layer, in a vision or audio tower): from the end of a module's name to its GGUF name."""
    import gguf

    tables: defaultdict[tuple[bool, bool], dict[str, str]] = defaultdict(dict)
    others = {**gguf.TensorNameMap.mappings_cfg, **gguf.TensorNameMap.block_mappings_cfg}
    for tensor, own in gguf.TENSOR_NAMES.items():
        in_tower = tensor.name.startswith(("V_", "A_"))
        gguf_name = re.sub(r"^.*blk\.\{bid\}\.|^(v|a|enc|dec)\.|\.\{bid\}", "", own)
        for name in (own, *others.get(tensor, ())):
            inside = "blk.{bid}." in own and "{bid}." in name
            end = name.partition("{bid}.")[2] if inside else name.replace("{bid}", "*")
            tables[inside, in_tower].setdefault(module_of(end), _SAME.get(gguf_name, gguf_name))
    return tables


def _by_ending(module: str) -> str | None:
    ending = module.rpartition(".")[2]
    gguf_name = next((name for name, endings in _BY_ENDING.items() if ending in endings.split("|")), None)
    if "indexer" in module:  # its Q and K are not the attention's
        return None
    if gguf_name and gguf_name.startswith("attn"):
        return f"cross_{gguf_name}" if re.search("cross|attn2", module) else gguf_name
    if gguf_name and ("expert" in module or "switch_mlp" in module):
        return f"{gguf_name}_shexp" if "shared" in module else f"{gguf_name}_exps"
    return gguf_name


def gguf_names_in_layers(roles: Collection[str], tower: Tower) -> dict[str, str | None]:
    """The GGUF name of each role of one stack. They are taken together, since some names depend on their neighbours."""
    modules = {role: _EXPERT.sub("", module_of(role)) for role in roles}

    def gguf_name(module: str) -> str | None:
        if module in _COMMONEST:
            return module
        first, second = (_tables()[True, (tower in ("vision", "audio")) == is_own] for is_own in (True, False))
        return _IN_LAYERS.get(module) or first.get(module) or second.get(module) or _by_ending(module)

    found = {module: gguf_name(module) for module in modules.values()}
    gguf_names = set(found.values())
    if (
        "post_attention_layernorm" in found
        and "post_ffw_norm" in gguf_names
        and "post_attention_norm" not in gguf_names
    ):
        found["post_attention_layernorm"] = "post_attention_norm"
    if "layer.1.layer_norm" in found and "cross_attn_q" in gguf_names:
        found["layer.1.layer_norm"] = "cross_attn_norm"
    if "norm1" in found and not {"attn.Wqkv", "mixer.Wqkv"} & found.keys():  # only Nomic and Jina put these last
        found |= {"norm1": "attn_norm", "norm2": "ffn_norm"}
    if "mixer.out_proj" in found and "ssm_in" in gguf_names:
        found["mixer.out_proj"] = "ssm_out"
    return {role: found[module] for role, module in modules.items()}


def gguf_name_outside_layers(name: str) -> str | None:
    """Wrappers such as `model.language_model.` are dropped one at a time, until a table knows the rest."""
    if module_of(name) in ("token_embd", "output", "output_norm", "rope_freqs"):
        return module_of(name)
    tables = _tables()
    own = [tables[False, True]] if tower_of(name) in ("vision", "audio", "projector") else []
    parts = re.sub(r"(?<=\.)\d+(?=\.|$)", "*", module_of(name)).split(".")[-8:]
    for start in range(len(parts)):
        end = ".".join(parts[start:])
        for table in (*own, _OUTSIDE, tables[False, False]):
            if gguf_name := table.get(end) or table.get(f"model.{end}"):
                return gguf_name
    return None
