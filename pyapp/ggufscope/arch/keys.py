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
    # "per layer": one value, or an array with exactly one for each layer. "pattern": the same, but of any length, and
    # an array wherever it is required. "list": an array of something else.
    form: Literal["one", "per layer", "pattern", "list"] = "one"


def _rope(*names: str) -> str:
    sections = ("rope_scaling", "rope_parameters", "rope_parameters.full_attention")
    return " ".join(f"{section}.{name}" for section in sections for name in names)


_ALWAYS, _USUALLY = Key(read="always"), Key(read="usually")
_FLOAT, _USUAL_FLOAT = Key(type="float32"), Key(type="float32", read="usually")
_LIST, _BOOL = Key(form="list"), Key(type="bool")

KEYS: dict[str, Key] = {
    (N_LAYER := "block_count"): Key("", "num_hidden_layers n_layer n_layers num_layers"),
    (N_EMBD := "embedding_length"): Key("n_embd", "hidden_size n_embd d_model dim"),
    (N_CTX_TRAIN := "context_length"): Key(
        "n_ctx_train", "max_position_embeddings n_positions max_target_positions max_seq_len seq_length n_ctx"
    ),
    (N_VOCAB := "vocab_size"): Key("n_vocab_padded", "vocab_size", read="usually"),
    (N_FF := "feed_forward_length"): Key(
        "n_ff", "intermediate_size n_inner d_ff ffn_hidden_size hidden_dim", read="always", form="per layer"
    ),
    (N_NEXTN := "nextn_predict_layers"): Key("n_layer_nextn", "num_nextn_predict_layers", read="always"),
    (N_TOKEN_TYPES := "tokenizer.ggml.token_type_count"): Key("n_token_types", "type_vocab_size"),
    (N_EMBD_PER_LAYER := "embedding_length_per_layer_input"): Key("n_embd_per_layer", "hidden_size_per_layer_input"),
    (PARALLEL_RESIDUAL := "use_parallel_residual"): Key("", "use_parallel_residual", "bool", "usually"),
    (N_EMBD_OUT := "embedding_length_out"): Key("n_embd_out", read="always"),
    **dict.fromkeys([POOLING := "pooling_type", "classifier.pooling_type"], _ALWAYS),
    (LABELS := "classifier.output_labels"): Key(type="string", form="list"),
    **{key: Key(key, read="usually") for key in (f"dense_{n}_feat_{side}" for n in (2, 3) for side in ("in", "out"))},
    **dict.fromkeys(
        [LOGIT_SCALE := "logit_scale", EMBEDDING_SCALE := "embedding_scale", RESIDUAL_SCALE := "residual_scale"],
        _USUAL_FLOAT,
    ),
    (ATTENTION_CAP := "attn_logit_softcapping"): Key("", ATTENTION_CAP, "float32", "usually"),
    (FINAL_CAP := "final_logit_softcapping"): Key("", FINAL_CAP, "float32", "usually"),
    (ACTIVATION := "hidden_activation"): Key(type="string"),
    "classifier.activation": Key(type="string", read="always"),
    "classifier_free_guidance": Key(type="bool", read="always"),
    "final_logit_sigmoid_capping": Key(type="float32", form="list"),
    "deepstack_mapping": _LIST,
    **dict.fromkeys(["swin_norm", "skip_loop_final_norm", "norm_before_residual", "hrm.prefix_lm"], _BOOL),
    **dict.fromkeys(["loop.varying", "ssm.dt_b_c_rms", "kda.safe_gate", "attention.indexer.kpool_select_tail"], _BOOL),
    **dict.fromkeys(["router_logit_softcapping", "adapters.router_gain"], _FLOAT),
    **{f"attention.{name}": _FLOAT for name in ("value_scale", "output_scale", "xsa_epsilon")},
    **dict.fromkeys(
        XIELU := ("xielu.alpha_n", "xielu.alpha_p", "xielu.beta", "xielu.eps"), Key(type="float32", form="per layer")
    ),
    **dict.fromkeys(
        [SWIGLU_CLAMP := "swiglu_clamp_exp", SHARED_CLAMP := "swiglu_clamp_shexp", "swiglu_clamp"],
        Key(type="float32", form="per layer"),
    ),
    **dict.fromkeys(SITU := ("activation.situ_beta", "activation.situ_linear_beta"), _FLOAT),
    **dict.fromkeys(["post_norm_epsilon", "ssm.norm_epsilon"], _FLOAT),
    (N_VOCAB_UNPADDED := "vocab_size_unpadded"): Key(),
    # Attention
    (N_HEAD := "attention.head_count"): Key(
        "n_head",
        "num_attention_heads n_head n_heads num_heads decoder_attention_heads",
        read="always",
        form="per layer",
    ),
    (N_HEAD_KV := "attention.head_count_kv"): Key(
        "n_head_kv",
        "num_key_value_heads n_head_kv num_kv_heads n_kv_heads attn_config.kv_n_heads multi_query_group_num",
        read="always",
        form="per layer",
    ),
    (N_EMBD_HEAD_K := "attention.key_length"): Key("n_embd_head_k", "head_dim d_kv", read="always"),
    (N_EMBD_HEAD_V := "attention.value_length"): Key("n_embd_head_v", "head_dim d_kv", read="always"),
    **dict.fromkeys(SWA_HEAD_SIZES := ("attention.key_length_swa", "attention.value_length_swa"), _ALWAYS),
    **dict.fromkeys(MLA_HEAD_SIZES := ("attention.key_length_mla", "attention.value_length_mla"), _USUALLY),
    (N_LORA_Q := "attention.q_lora_rank"): Key("n_lora_q", "q_lora_rank", read="usually"),
    (N_LORA_KV := "attention.kv_lora_rank"): Key("n_lora_kv", "kv_lora_rank"),
    (N_SWA := "attention.sliding_window"): Key("n_swa", "sliding_window", read="usually"),
    (SWA_PATTERN := "attention.sliding_window_pattern"): Key(read="usually", form="pattern"),
    (ROPE_PATTERN := "attention.rope_pattern"): Key(read="usually", form="pattern"),
    (KV_SOURCES := "attention.kv_source_map"): Key(read="usually", form="pattern"),
    (COMPRESS_RATIOS := "attention.compress_ratios"): Key("ratio", read="usually", form="pattern"),
    **dict.fromkeys(["attention.kv_source_layers", "attention.indexer.source_layers"], _LIST),
    "attention.kv_lora_rank_swa": Key("n_lora_kv_swa"),
    "attention.key_length_mla_swa": Key("n_embd_head_k_mla_swa"),
    "attention.value_length_mla_swa": Key("n_embd_head_v_mla_swa"),
    "attention.output_group_count": Key("o_groups"),
    "attention.output_lora_rank": Key("o_lora_rank"),
    "attention.value_expert_count": Key("n_value_expert", read="usually"),
    "attention.relative_length": Key("n_relative"),
    "attention.relative_extent": Key("n_relative_extent"),
    **{
        f"attention.{name}": _FLOAT
        for name in ("compress_rope_freq_base", "qk_clip", "relative_clip", "log_scale_alpha")
    },
    (SHARED_KV_LAYERS := "attention.shared_kv_layers"): Key("", "num_kv_shared_layers"),
    (CAUSAL := "attention.causal"): Key(type="bool", read="always"),
    (RMS_EPSILON := "attention.layer_norm_rms_epsilon"): Key(
        "", "rms_norm_eps norm_eps layer_norm_epsilon", "float32", "usually"
    ),
    (NORM_EPSILON := "attention.layer_norm_epsilon"): Key(
        "", "layer_norm_eps layer_norm_epsilon", "float32", "usually"
    ),
    "attention.indexer.head_count": Key("indexer_n_head", "index_n_heads"),
    "attention.indexer.key_length": Key("indexer_head_size", "index_head_dim"),
    "attention.indexer.top_k": Key("indexer_top_k"),
    "attention.indexer.kpool": Key("indexer_kpool"),
    (INDEXER_TYPES := "attention.indexer.types"): Key(read="usually", form="pattern"),
    "attention.relative_buckets_count": Key("n_rel_attn_bkts", "relative_attention_num_buckets"),
    "attention.temperature_length": _USUALLY,
    **dict.fromkeys([ATTENTION_SCALE := "attention.scale", CLAMP_QKV := "attention.clamp_kqv"], _USUAL_FLOAT),
    **dict.fromkeys([ALIBI := "attention.max_alibi_bias", "attention.group_norm_epsilon"], _USUAL_FLOAT),
    (TEMPERATURE_SCALE := "attention.temperature_scale"): _USUAL_FLOAT,
    # RoPE
    (N_ROT := "rope.dimension_count"): Key(  # a configuration gives it as a share of a head
        "n_rot", "partial_rotary_factor rope_parameters.partial_rotary_factor rotary_pct", read="always"
    ),
    (ROPE_BASE := "rope.freq_base"): Key("", f"rope_theta {_rope('rope_theta')}", "float32", "always"),
    (ROPE_BASE_SWA := "rope.freq_base_swa"): Key(
        "", "rope_local_base_freq rope_parameters.sliding_attention.rope_theta", "float32", "usually"
    ),
    (ROPE_SCALING := "rope.scaling.type"): Key("", _rope("rope_type", "type"), "string", "always"),
    (ROPE_FACTOR := "rope.scaling.factor"): Key("", _rope("factor"), "float32", "always"),
    (N_CTX_ORIGINAL := "rope.scaling.original_context_length"): Key(
        "", _rope("original_max_position_embeddings"), read="always"
    ),
    **dict.fromkeys(YARN_BETAS := ("rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow"), _FLOAT),
    **dict.fromkeys([YARN_MAGNITUDE := "rope.scaling.yarn_attn_factor", "rope.scaling.yarn_ext_factor"], _FLOAT),
    "rope.scaling.yarn_truncate": _BOOL,
    **dict.fromkeys(
        [ROPE_ATTENTION := "rope.scaling.attn_factor", "rope.scaling.alpha"], Key(type="float32", read="always")
    ),
    "rope.section_order": Key(type="string", read="always"),
    "rope.freq_base_spatial": _FLOAT,
    (ROPE_SWITCH := "rope.scaling.finetuned"): Key(type="bool", read="always"),  # Granite's hybrids have RoPE by it
    **dict.fromkeys(
        [OLD_ROPE_FACTOR := "rope.scale_linear", YARN_LOG_MULTIPLIER := "rope.scaling.yarn_log_multiplier"],
        _USUAL_FLOAT,
    ),
    (N_ROT_SWA := "rope.dimension_count_swa"): _ALWAYS,
    (ROPE_SECTIONS := "rope.dimension_sections"): _USUALLY,
    # Experts
    (N_EXPERT := "expert_count"): Key(
        "n_expert",
        "num_local_experts num_experts n_routed_experts moe_num_experts ffn_config.moe_num_experts",
        read="always",
    ),
    (N_EXPERT_USED := "expert_used_count"): Key(
        "n_expert_used",
        "num_experts_per_tok num_experts_per_token top_k_experts moe_k moe_topk ffn_config.moe_top_k",
        read="always",
        form="per layer",
    ),
    (N_EXPERT_SHARED := "expert_shared_count"): Key(
        "n_expert_shared", "n_shared_experts num_shared_experts moe_num_shared_experts", read="usually"
    ),
    (N_FF_EXP := "expert_feed_forward_length"): Key(
        "n_ff_exp", "moe_intermediate_size", read="usually", form="per layer"
    ),
    (N_FF_SHEXP := "expert_shared_feed_forward_length"): Key(
        "n_ff_shexp",
        "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size",
        read="usually",
    ),
    "expert_chunk_feed_forward_length": Key("n_ff_chexp"),
    "experts_per_group": Key("n_group_experts"),
    (MOE_LATENT := "moe_latent_size"): Key("moe_n_embd", "moe_latent_size"),
    "expert_latent_length": Key("n_expert_latent", read="usually"),
    "router_hidden_size": Key("n_router"),
    "hash_layer_count": Key(),
    (MOE_STEP := "interleave_moe_layer_step"): Key(),
    (WEIGHTS_NORM := "expert_weights_norm"): Key(type="bool", read="usually"),
    **dict.fromkeys([N_EXPERT_GROUPS := "expert_group_count", N_GROUPS_USED := "expert_group_used_count"], _ALWAYS),
    (GATING := "expert_gating_func"): _USUALLY,
    (N_LAYER_DENSE := "leading_dense_block_count"): Key("", "first_k_dense_replace num_dense_layers", read="usually"),
    **dict.fromkeys([WEIGHTS_SCALE := "expert_weights_scale", "expert_group_scale"], _USUAL_FLOAT),
    # Layers that carry a state
    (D_CONV := "ssm.conv_kernel"): Key("d_conv", "conv_kernel mamba_d_conv linear_conv_kernel_dim"),
    (D_INNER := "ssm.inner_size"): Key("d_inner"),
    (D_STATE := "ssm.state_size"): Key("d_state", "state_size mamba_d_state ssm_state_size linear_key_head_dim"),
    (DT_RANK := "ssm.time_step_rank"): Key(
        "dt_rank", "linear_num_value_heads time_step_rank mamba_dt_rank mamba_n_heads mamba_num_heads"
    ),
    (N_GROUP := "ssm.group_count"): Key("n_group", "n_groups mamba_n_groups linear_num_key_heads"),
    (INTERVAL := "full_attention_interval"): Key("", "full_attention_interval", read="usually"),
    (RECURRENT_LAYERS := "attention.recurrent_layers"): Key(read="usually", form="per layer"),
    (L_CACHE := "shortconv.l_cache"): Key("l_cache", "conv_L_cache"),
    (KDA_HEAD_SIZE := "kda.head_dim"): Key("n_embd_head_kda"),
    "kda.gate_lower_bound": _USUAL_FLOAT,
    "wkv.head_size": Key("wkv_head_size"),
    "token_shift_count": _USUALLY,
    **{key: Key(key) for key in ("time_mix_extra_dim", "time_decay_extra_dim")},
    "attention.decay_lora_rank": Key("n_lora_decay"),
    "attention.iclr_lora_rank": Key("n_lora_iclr"),
    "attention.value_residual_mix_lora_rank": Key("n_lora_value_res_mix"),
    "attention.gate_lora_rank": Key("n_lora_gate", read="usually"),
    # Several residual streams, or a mixture of earlier layers' outputs
    (N_STREAM := "hyper_connection.count"): Key("hc"),
    "hyper_connection.low_rank": Key("hc_low_rank"),
    "hyper_connection.single_pass": Key("hc_single_pass", type="bool", read="usually"),
    **dict.fromkeys(["hyper_connection.epsilon", "hyper_connection.magnitude"], _FLOAT),
    (RESIDUAL_BLOCK := "attn_res.block_size"): Key("attn_res_block_size"),
    "mudd.tap_count": Key("n_mudd_taps", read="usually"),
    "mudd.feed_forward_length": Key("n_mudd_ff"),
    "mudd.tap_indices": _LIST,
    # Tables of n-grams
    **dict.fromkeys([PLE_LAYERS := "ple.layers", "engram.token_map"], _LIST),
    **{
        f"ple.{name}": Key(type="uint64", form="list")
        for name in ("layer_multipliers", "head_offsets", "head_vocab_sizes")
    },
    **{f"ple.{name}": Key(f"ple_{name}") for name in ("ngram_size", "heads_per_ngram", "conv_kernel")},
    # Layers that run several times
    "hrm.layers_per_stack": Key("n_layer_stack"),
    "loop.gate_rank": Key("loop_gate_rank"),
    "metis.pass_count": Key("n_pass"),
    "metis.memory_length": Key("n_mem"),
    "metis.route_length": Key("n_route"),
    "metis.continuation_logit_limit": _FLOAT,
    "attention.pass_lora_rank": Key("n_lora_pass"),
    # Further stacks and heads
    (N_LAYER_DECODER := "decoder_block_count"): _USUALLY,
    (N_LAYER_DECISION := "decision.block_count"): Key("n_layer_decision", read="usually"),
    "decision.routing_block_count": Key("n_layer_routing"),
    "adapters.count": Key("n_adapter"),
    "adapters.lora_rank": Key("n_lora_adapter"),
    **dict.fromkeys(["adapters.token_ids_activate", "adapters.token_ids_substitute"], _LIST),
    "features_length": Key("n_features"),
    **{f"{name}.embedding_length": Key(f"n_embd_{name}") for name in ("posnet", "convnext")},
    **{f"{name}.block_count": Key(f"n_layer_{name}") for name in ("posnet", "convnext")},
    # Drafts for speculative decoding
    (TARGET_LAYERS := "target_layers"): _LIST,
    "target_hidden_size": Key("n_embd_target"),
    "norm_before_fc": Key("norm_before_fc", type="bool", read="usually"),
    **{key: Key(key, read="usually") for key in ("block_size", "conv_kernel_size", "conv_group_size", "selector_rank")},
    **{
        f"lilicorr.{name}": Key(f"lilicorr_{name}")
        for name in ("hidden_size", "candidate_topk", "num_heads", "num_layers", "factor_dim", "mlp_hidden_size")
    },
    **dict.fromkeys(["lilicorr.vector_eps", "lilicorr.logit_scale"], _FLOAT),
}

COMMON = (N_CTX_TRAIN, N_EMBD, N_LAYER)  # required of every architecture
MAMBA = (RMS_EPSILON, D_CONV, D_INNER, D_STATE, DT_RANK)
MAMBA2 = (*MAMBA, N_GROUP)
EXPERTS = (RMS_EPSILON, N_FF_EXP, N_EXPERT_SHARED)
ROUTING = (N_LAYER_DENSE, WEIGHTS_SCALE, WEIGHTS_NORM, GATING)
SCALES = (EMBEDDING_SCALE, RESIDUAL_SCALE, ATTENTION_SCALE)
WINDOW = (N_SWA, SWA_PATTERN)
MLA = (N_LORA_KV, *MLA_HEAD_SIZES)
KDA = (*MLA, D_CONV, KDA_HEAD_SIZE)
INDEXER = tuple(f"attention.indexer.{name}" for name in ("head_count", "key_length", "top_k"))
STREAMS = (N_STREAM, "hyper_connection.sinkhorn_iterations", "hyper_connection.epsilon")
PLE = (
    N_EMBD_PER_LAYER,
    *(
        f"ple.{name}"
        for name in ("ngram_size", "heads_per_ngram", "layer_multipliers", "head_offsets", "head_vocab_sizes")
    ),
)
PER_LAYER = tuple(name for name, key in KEYS.items() if key.form == "per layer")
LILICORR = tuple(name for name in KEYS if name.startswith("lilicorr."))
UNPREFIXED = (N_TOKEN_TYPES, *XIELU, *LILICORR)
POOLINGS, RANK_POOLING = range(1, 5), 4  # values of POOLING; 0 is none, and so is -1
