"""The tiny checkpoints that traced_models.py makes: each architecture that can be traced, with its settings in use."""

from dataclasses import replace

from architecture_designs import DESIGNS, FUSE_QKV, variant

TOKENS = 40  # of the prompt; more than any window or original context below
WINDOW = {"sliding_window": 7}
OWN_WINDOW = WINDOW | {"use_sliding_window": True, "max_window_layers": 2}


def rope(kind, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1e4} | more}


def having(name, **fields):
    return variant(name, fields=fields)


YARN = rope("yarn", factor=16.0, original_max_position_embeddings=32)
LLAMA3 = rope("llama3", factor=8.0, original_max_position_embeddings=32, low_freq_factor=1.0, high_freq_factor=4.0)
LONG = rope("longrope", short_factor=[1.0 + n / 8 for n in range(8)], long_factor=[2.0 + n for n in range(8)])
MSCALE = rope("yarn", factor=16.0, original_max_position_embeddings=32, mscale=0.707, mscale_all_dim=0.707)
GROUPS = {"n_routed_experts": 8, "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3}
CAPS = {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 1.0}
WIDER = {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 3, "num_hidden_layers": 3}

_AS_THEY_ARE = """
    llama mixtral llama-fused smollm3 arcee llava mistral3 ministral3 qwen2 qwen2_vl qwen2_moe qwen3 qwen3_vl qwen3_moe
    qwen3_next qwen3_5_text qwen3_5_moe_text qwen3_5 qwen3_5-fused qwen3_5_moe-fused gemma deepseek_v3
    deepseek_v3-mtp glm4_moe_lite youtu mistral3-mistral4 phi phi3 granitemoe granitemoeshared granitemoehybrid bamba
    olmo2 olmoe cohere gpt2 bloom falcon gpt_neox gpt_bigcode lfm2 lfm2_moe mamba falcon_mamba mamba2 jamba
"""
TRACED = {name: DESIGNS[name] for name in _AS_THEY_ARE.split()}
TRACED |= {
    "llama-wider": having("llama", **WIDER, tie_word_embeddings=True, mlp_bias=True, attention_bias=True),
    "llama-linear": having("llama", **rope("linear", factor=4.0)),
    "llama-llama3": having("llama", **LLAMA3),
    "llama-yarn": having("llama", **YARN),
    "mistral": having("mistral", sliding_window=None),
    "llama4_text": having("llama4_text", interleave_moe_layer_step=2, num_experts_per_tok=1, num_hidden_layers=5),
    "ministral3-yarn": having(
        "ministral3",
        **rope(
            "yarn",
            factor=16.0,
            original_max_position_embeddings=32,
            llama_4_scaling_beta=0.5,
            mscale=1.0,
            mscale_all_dim=1.0,
        ),
    ),
    "qwen3-yarn": having("qwen3", **YARN, head_dim=32),
    "qwen3_moe-fused": variant("qwen3_moe", flags=FUSE_QKV),
    "qwen3_vl_moe": variant("qwen3_vl_moe", fields={"moe_intermediate_size": 48}),
    "gemma2": having("gemma2", **WINDOW, **CAPS),
    "gemma3_text": having("gemma3_text", **WINDOW),
    "gemma3": having("gemma3", **WINDOW, rope_scaling={"rope_type": "linear", "factor": 8.0}),
    "gemma4_text": having("gemma4_text", **WINDOW, num_kv_shared_layers=2, use_double_wide_mlp=True),
    "gemma4_text-moe": having("gemma4_text-moe", **WINDOW, attention_k_eq_v=True, hidden_size_per_layer_input=0),
    "deepseek_v2": having("deepseek_v2", **MSCALE),
    "deepseek_v3-groups": having("deepseek_v3", **GROUPS, **MSCALE),
    "gpt_oss": having("gpt_oss", **WINDOW, **YARN),
    "phi3-longrope": having("phi3", **LONG, original_max_position_embeddings=32),
    "phi3-partial": having("phi3", partial_rotary_factor=0.75),
    "granite": having(
        "granite", embedding_multiplier=3.0, residual_multiplier=0.3, attention_multiplier=0.6, logits_scaling=4.0
    ),
    "granitemoehybrid": having("granitemoehybrid", mamba_n_groups=1),
    "bamba": having("bamba", mamba_n_groups=1),
    "mamba2": having("mamba2", n_groups=1),
    "olmo": having("olmo", clip_qkv=0.5),
    "olmo3": having("olmo3", **WINDOW),
    "cohere2": having("cohere2", **WINDOW),
    "bloom-wider": having("bloom", hidden_size=96, n_head=6),
    "falcon-7b": having("falcon", new_decoder_architecture=False, multi_query=True, num_kv_heads=1),
    "gpt_neox-sequential": having("gpt_neox", use_parallel_residual=False),
    "starcoder2": having("starcoder2", sliding_window=None),
}

# What llama.cpp does not do, so that a faithful conversion gives other logits than its checkpoint.
UNLIKE = {
    "llama-gelu": having("llama", hidden_act="gelu"),
    "mistral-window": having("mistral", **WINDOW),
    "qwen2-window": having("qwen2", **OWN_WINDOW),
    "qwen3_moe-unnormalised": having("qwen3_moe", norm_topk_prob=False),
    "llama4_text-chunks": having("llama4_text", attention_chunk_size=16, floor_scale=8, attn_scale=0.5),
    "phi3-window": having("phi3", **WINDOW),
    "gemma2-scalar": having("gemma2", query_pre_attn_scalar=64),
    "deepseek_v2-groups": having("deepseek_v2", **GROUPS, topk_method="group_limited_greedy"),
    "gpt_oss-untruncated": having(
        "gpt_oss", **WINDOW, **rope("yarn", factor=16.0, original_max_position_embeddings=32, truncate=False)
    ),
    "mamba2-groups": having("mamba2", time_step_limit=(0.01, 0.05)),
    "starcoder2-window": having("starcoder2", **WINDOW),
}
# Those that transformers has no class for.
GGUF_ONLY = {}
TRACED = {name: replace(design, dtype="float32") for name, design in (TRACED | UNLIKE | GGUF_ONLY).items()}
