"""The one table of hyperparameters: each GGUF key, llama.cpp's word for it, and the fields of config.json that give it.

A key is named without the architecture in front.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Key:
    word: str = ""  # in the shapes of tensors
    fields: str = ""  # the first that a configuration has counts
    type: str = "uint32"
    # llama.cpp reads it for every architecture, for most whose converter writes it, or where a record requires it.
    read: Literal["always", "usually", "if required"] = "if required"
    exact: bool = True  # whether the converter writes just what the field holds


def _rope(*names: str) -> str:
    sections = ("rope_scaling", "rope_parameters", "rope_parameters.full_attention")
    return " ".join(f"{section}.{name}" for section in sections for name in names)


_ALWAYS, _USUALLY = Key(read="always"), Key(read="usually")
_USUAL_FLOAT = Key(type="float32", read="usually")

KEYS: dict[str, Key] = {
    (N_LAYER := "block_count"): Key("", "num_hidden_layers n_layer n_layers num_layers"),
    (N_EMBD := "embedding_length"): Key("n_embd", "hidden_size n_embd d_model dim"),
    (N_CTX_TRAIN := "context_length"): Key(
        "n_ctx_train", "max_position_embeddings n_positions max_target_positions max_seq_len seq_length n_ctx"
    ),
    (N_VOCAB := "vocab_size"): Key("", "vocab_size", read="usually", exact=False),
    (N_FF := "feed_forward_length"): Key("n_ff", "intermediate_size n_inner d_ff", read="always"),
    (N_NEXTN := "nextn_predict_layers"): Key("", "num_nextn_predict_layers", read="usually", exact=False),
    (N_TOKEN_TYPES := "tokenizer.ggml.token_type_count"): Key(),
    "embedding_length_per_layer_input": Key("n_embd_per_layer"),
    (PARALLEL_RESIDUAL := "use_parallel_residual"): Key("", "use_parallel_residual", "bool", "usually", exact=False),
    **dict.fromkeys(["embedding_length_out", POOLING := "pooling_type"], _ALWAYS),
    **dict.fromkeys([f"dense_{n}_feat_{side}" for n in (2, 3) for side in ("in", "out")], _USUALLY),
    **dict.fromkeys([LOGIT_SCALE := "logit_scale", "embedding_scale", "residual_scale"], _USUAL_FLOAT),
    **{key: Key("", key, "float32", "usually") for key in ("attn_logit_softcapping", "final_logit_softcapping")},
    **dict.fromkeys(XIELU := ("xielu.alpha_n", "xielu.alpha_p", "xielu.beta", "xielu.eps"), Key(type="float32")),
    # Attention
    (N_HEAD := "attention.head_count"): Key(
        "n_head", "num_attention_heads n_head n_heads num_heads decoder_attention_heads", read="always"
    ),
    (N_HEAD_KV := "attention.head_count_kv"): Key(
        "n_head_kv",
        "num_key_value_heads n_head_kv num_kv_heads n_kv_heads attn_config.kv_n_heads multi_query_group_num",
        read="always",
    ),
    (N_EMBD_HEAD_K := "attention.key_length"): Key("n_embd_head_k", "head_dim d_kv", read="always"),
    (N_EMBD_HEAD_V := "attention.value_length"): Key("n_embd_head_v", "head_dim d_kv", read="always", exact=False),
    **dict.fromkeys(SWA_HEAD_SIZES := ("attention.key_length_swa", "attention.value_length_swa"), _ALWAYS),
    **dict.fromkeys(MLA_HEAD_SIZES := ("attention.key_length_mla", "attention.value_length_mla"), _USUALLY),
    (N_LORA_Q := "attention.q_lora_rank"): Key("n_lora_q", read="usually"),
    (N_LORA_KV := "attention.kv_lora_rank"): Key("n_lora_kv", "kv_lora_rank", exact=False),
    (N_SWA := "attention.sliding_window"): Key("", "sliding_window", read="usually"),
    (SWA_PATTERN := "attention.sliding_window_pattern"): _USUALLY,
    (SHARED_KV_LAYERS := "attention.shared_kv_layers"): Key("", "num_kv_shared_layers", exact=False),
    (CAUSAL := "attention.causal"): Key(type="bool", read="always"),
    (RMS_EPSILON := "attention.layer_norm_rms_epsilon"): Key(
        "", "rms_norm_eps norm_eps layer_norm_epsilon", "float32", "usually"
    ),
    (NORM_EPSILON := "attention.layer_norm_epsilon"): Key(
        "", "layer_norm_eps layer_norm_epsilon", "float32", "usually"
    ),
    "attention.indexer.head_count": Key("indexer_n_head"),
    "attention.indexer.key_length": Key("indexer_head_size"),
    "attention.relative_buckets_count": Key("n_rel_attn_bkts"),
    "attention.temperature_length": _USUALLY,
    **{
        f"attention.{name}": _USUAL_FLOAT
        for name in ("group_norm_epsilon", "scale", "clamp_kqv", "max_alibi_bias", "temperature_scale")
    },
    # RoPE
    (N_ROT := "rope.dimension_count"): Key(  # a configuration gives it as a share of a head
        "n_rot", "partial_rotary_factor rope_parameters.partial_rotary_factor rotary_pct", read="always"
    ),
    (ROPE_BASE := "rope.freq_base"): Key("", f"rope_theta {_rope('rope_theta')}", "float32", "always"),
    "rope.freq_base_swa": Key(
        "", "rope_local_base_freq rope_parameters.sliding_attention.rope_theta", "float32", "usually"
    ),
    (ROPE_SCALING := "rope.scaling.type"): Key("", _rope("rope_type", "type"), "string", "always"),
    "rope.scaling.factor": Key("", _rope("factor"), "float32", "always"),
    "rope.scaling.original_context_length": Key("", _rope("original_max_position_embeddings"), read="always"),
    **{f"rope.scaling.yarn_{name}": Key("", _rope(name), "float32") for name in ("beta_fast", "beta_slow")},
    "rope.scaling.attn_factor": Key(type="float32", read="always"),
    "rope.scaling.finetuned": Key(type="bool", read="always"),
    **dict.fromkeys(["rope.scale_linear", "rope.scaling.yarn_log_multiplier"], _USUAL_FLOAT),
    "rope.dimension_count_swa": _ALWAYS,
    (ROPE_SECTIONS := "rope.dimension_sections"): _USUALLY,
    # Experts
    (N_EXPERT := "expert_count"): Key(
        "n_expert",
        "num_local_experts num_experts n_routed_experts moe_num_experts ffn_config.moe_num_experts",
        read="always",
    ),
    (N_EXPERT_USED := "expert_used_count"): Key(
        "", "num_experts_per_tok num_experts_per_token top_k_experts moe_k moe_topk ffn_config.moe_top_k", read="always"
    ),
    (N_EXPERT_SHARED := "expert_shared_count"): Key("n_expert_shared", read="usually"),
    (N_FF_EXP := "expert_feed_forward_length"): Key("n_ff_exp", "moe_intermediate_size", read="usually"),
    "expert_shared_feed_forward_length": Key("n_ff_shexp", read="usually"),
    "expert_chunk_feed_forward_length": Key("n_ff_chexp"),
    "experts_per_group": Key("n_group_experts"),
    "moe_latent_size": Key("moe_n_embd"),
    (MOE_STEP := "interleave_moe_layer_step"): Key(),
    "expert_weights_norm": Key(type="bool", read="usually"),
    **dict.fromkeys(["expert_group_count", "expert_group_used_count"], _ALWAYS),
    **dict.fromkeys([GATING := "expert_gating_func", N_LAYER_DENSE := "leading_dense_block_count"], _USUALLY),
    **dict.fromkeys(["expert_weights_scale", "expert_group_scale"], _USUAL_FLOAT),
    # Layers that carry a state
    (D_CONV := "ssm.conv_kernel"): Key("d_conv", "conv_kernel mamba_d_conv linear_conv_kernel_dim", exact=False),
    (D_INNER := "ssm.inner_size"): Key("d_inner"),
    (D_STATE := "ssm.state_size"): Key("d_state", "state_size mamba_d_state linear_key_head_dim", exact=False),
    (DT_RANK := "ssm.time_step_rank"): Key("dt_rank", "linear_num_value_heads", exact=False),
    (N_GROUP := "ssm.group_count"): Key("n_group", "n_groups mamba_n_groups linear_num_key_heads", exact=False),
    (INTERVAL := "full_attention_interval"): Key("", "full_attention_interval", read="usually", exact=False),
    "shortconv.l_cache": Key("l_cache", "conv_L_cache", exact=False),
    "kda.head_dim": Key("n_embd_head_kda"),
    "wkv.head_size": Key("wkv_head_size"),
    "token_shift_count": _USUALLY,
    **{key: Key(key) for key in ("time_mix_extra_dim", "time_decay_extra_dim")},
    "attention.decay_lora_rank": Key("n_lora_decay"),
    "attention.iclr_lora_rank": Key("n_lora_iclr"),
    "attention.value_residual_mix_lora_rank": Key("n_lora_value_res_mix"),
    "attention.gate_lora_rank": Key("n_lora_gate", read="usually"),
}

COMMON = (N_CTX_TRAIN, N_EMBD, N_LAYER)  # required of every architecture
MAMBA = (RMS_EPSILON, D_CONV, D_INNER, D_STATE, DT_RANK)
MAMBA2 = (*MAMBA, N_GROUP)
PER_LAYER = (N_FF, N_HEAD, N_HEAD_KV)  # one number, or one for each layer
UNPREFIXED = (N_TOKEN_TYPES, *XIELU)
