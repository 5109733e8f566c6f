"""The tiny checkpoints that traced_models.py makes: each architecture that can be traced, with its settings in use."""

from dataclasses import replace

from adapted_designs import ADAPTED
from architecture_designs import DESIGNS, FUSE_QKV, NORMALISED, WINDOWS, Design, L, adapted, inside, variant

TOKENS = 40  # of the prompt; more than any window or original context below
WINDOW = {"sliding_window": 7}
OWN_WINDOW = WINDOW | {"use_sliding_window": True, "max_window_layers": 2}


def rope(kind, **more):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 1e4} | more}


def having(name, **fields):
    return variant(name, fields=fields)


def amended(name, **changes):
    design = ADAPTED[name]
    return replace(design, **{own: getattr(design, own) | new for own, new in changes.items()})


def block(heads_in_group, ffn_mult, *, linear=False):
    return {
        "attention": {"n_heads_in_group": heads_in_group, "replace_with_linear": linear},
        "ffn": {"ffn_mult": ffn_mult},
    }


SIGMOID = {"scoring_func": "sigmoid"}
MHA = {"num_key_value_heads": 4}
AROUND_ONE = {r"norm\.weight": lambda weights: weights + 1}
AROUND_ONE_AFTER = {r"post_\w+_norm": lambda weights: weights + 1}
LIMITS = {"swiglu_limits": [0, 0, 0, 0.2], "swiglu_limits_shared": [0, 0.2, 0, 0.3]}
THREE_OF_FOUR = {"layer_types": ["full_attention"] + ["sliding_attention"] * 3}
HALF_IN_FULL = {
    "rope_parameters": {
        "full_attention": {"rope_type": "default", "rope_theta": 1e5, "partial_rotary_factor": 0.5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    }
}
YARN = rope("yarn", factor=16.0, original_max_position_embeddings=32)
LLAMA3 = rope("llama3", factor=8.0, original_max_position_embeddings=32, low_freq_factor=1.0, high_freq_factor=4.0)
LONG = rope("longrope", short_factor=[1.0 + n / 8 for n in range(8)], long_factor=[2.0 + n for n in range(8)])
MSCALE = rope("yarn", factor=16.0, original_max_position_embeddings=32, mscale=0.707, mscale_all_dim=0.707)
GROUPS = {"n_routed_experts": 8, "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3}
CAPS = {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 1.0}
HUNYUAN_LISTS = {"moe_intermediate_size": [96] * 4, "moe_topk": [2] * 4, "num_shared_expert": [1] * 4}
# The sizes that llama.cpp has built in. Layers from 20 on share K and V.
GEMMA3N = {"num_hidden_layers": 25, "num_kv_shared_layers": 5, "hidden_size_per_layer_input": 256, "laurel_rank": 64}
GEMMA3N |= {"layer_types": None, "intermediate_size": [256] * 25}
UNUSED_KV = {
    f"model.layers.{layer}.self_attn.{name}.weight": shape
    for layer in range(20, 25)
    for name, shape in {"k_proj": (32, 64), "v_proj": (32, 64), "k_norm": (16,)}.items()
}
BEAM_ROUTING = {"num_experts": 8, "n_group": 4, "topk_group": 2, "mlp_layer_types": ["dense"] + ["sparse"] * 3}
ALL_BLOCKS = {"sparse_topk_blocks": 5, "sparse_block_size": 8}  # just enough for the prompt
SLIDING_LATENT = {"swa_num_attention_heads": 4, "swa_qk_nope_head_dim": 24, "swa_head_dim": 32, "swa_v_head_dim": 16}
SLIDING_LATENT |= {"swa_kv_lora_rank": 48}
SLIDING_MATRICES = {"kv_a_proj_with_mqa.weight": (56, 64), "kv_a_layernorm.weight": (48,)}
SLIDING_MATRICES |= {"kv_b_proj.weight": (160, 48), "q_b_proj.weight": (128, 96)}
WIDER = {"hidden_size": 96, "num_attention_heads": 6, "num_key_value_heads": 3, "num_hidden_layers": 3}

_AS_THEY_ARE = """
    llama mixtral llama-fused smollm3 arcee llava mistral3 ministral3 qwen2 qwen2_moe qwen3 qwen3_vl qwen3_moe
    qwen3_next qwen3_5_text qwen3_5_moe_text qwen3_5 qwen3_5-fused qwen3_5_moe-fused gemma deepseek_v3
    deepseek_v3-mtp glm4_moe_lite mistral3-mistral4 phi phi3 granitemoe granitemoeshared
    olmo2 olmoe cohere gpt2 bloom falcon gpt_neox gpt_bigcode lfm2 lfm2_moe mamba falcon_mamba mamba2 jamba
    jais2 stablelm nemotron seed_oss apertus ernie4_5 paddleocr_vl exaone4 dbrx dots1 glm glm4 glm4v
    glm4_moe glm4_moe-mtp hunyuan_v1_dense hy_v3 minimax_m2 falcon_h1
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
    "granitemoehybrid": DESIGNS["granitemoehybrid"],
    "mamba2": having("mamba2", n_groups=1),
    "olmo": having("olmo", clip_qkv=0.5),
    "olmo3": having("olmo3", **WINDOW),
    "cohere2": having("cohere2", **WINDOW),
    "bloom-wider": having("bloom", hidden_size=96, n_head=6),
    "falcon-7b": having("falcon", new_decoder_architecture=False, multi_query=True, num_kv_heads=1),
    "gpt_neox-sequential": having("gpt_neox", use_parallel_residual=False),
    "starcoder2": having("starcoder2", sliding_window=None),
    "youtu": having("youtu", pad_token_id=None),
    "internlm3": Design(tokenizer="spm"),
    "iquestcoder": Design(),
    "exaone": Design(),
    "sarvam_mla": Design(named="DeepseekV3ForCausalLM", published=SIGMOID),
    "ernie4_5_moe": having("ernie4_5_moe", intermediate_size=64),  # the converter sizes the shared expert by it
    "deepseek_v32": having("deepseek_v32", index_head_dim=64),
    "glm_moe_dsa": having("glm_moe_dsa", index_head_dim=64),
    "solar_open": variant("solar_open", published={"partial_rotary_factor": 1.0}),
    "nemotron_h-moe": variant("nemotron_h-moe", changed={"latent_proj|experts": lambda weights: 3 * weights}),
    "cohere2_moe-dense": having("cohere2_moe", **WINDOW, num_shared_experts=1, first_k_dense_replace=1),
    "falcon_h1-tied": having(
        "falcon_h1", tie_word_embeddings=True, lm_head_multiplier=5.6, mamba_rms_norm=True, mamba_norm_before_gate=False
    ),
    "mellum": having("mellum", **WINDOW, **WINDOWS),
    "laguna": having("laguna", **WINDOW, **THREE_OF_FOUR, num_attention_heads_per_layer=[4, 6, 6, 6]),
    "flint": having("flint", **WINDOW, layer_types=["sliding_attention"] * 3 + ["full_attention"]),
    "nemotron_h": variant(
        "nemotron_h",
        without=("num_experts_per_tok", "n_routed_experts", "n_group", "topk_group", "layers_block_type"),
        published={"hybrid_override_pattern": "M-*-", "num_hidden_layers": 4},
    ),
    "gemma4_unified_text": replace(having("gemma4_text", **WINDOW), named="Gemma4ForCausalLM"),
    "glm4v_moe": variant("glm4v", fields={"n_group": 1}),
    "glm_ocr": variant("qwen2_vl", published={"partial_rotary_factor": 1.0}),
    "minicpm3": having("minicpm3", scale_emb=12, scale_depth=1.4, dim_model_base=256),
    "stablelm-parallel": having("stablelm", use_parallel_residual=True, use_qkv_bias=True),
    "hunyuan_v1_moe": Design(tokenizer="", published=HUNYUAN_LISTS, is_raw=True),
    "mimo_v2_flash": variant("mimo_v2_flash", fields=WINDOW | {"head_dim": 24}, published={"swa_head_dim": 24}),
    "step3p7": variant("step3p7", fields=WINDOW | HALF_IN_FULL | LIMITS, published={"norm_expert_weight": True}),
    "beam": having("beam", **WINDOW, **WINDOWS, **BEAM_ROUTING, final_logit_softcapping=1.0),
    "muse_glimmer": having("muse_glimmer", **WINDOW, final_logit_softcapping=0.1, qk_scale_factor=2.0),
    "minimax_m3_vl": variant(
        "minimax_m3_vl",
        fields=rope("default", partial_rotary_factor=0.5) | {"shared_intermediate_size": 96},
        published={
            "rotary_dim": 8,
            "sparse_attention_config": DESIGNS["minimax_m3_vl"].published["sparse_attention_config"] | ALL_BLOCKS,
        },
    ),
}
_WITH_WINDOWS = "granite_swa granitemoe_swa cohere2_moe lfm3 exaone_moe afmoe kolibri1"
TRACED |= {name: having(name, **WINDOW) for name in _WITH_WINDOWS.split()}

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
    "mpt": replace(ADAPTED["mpt"], published={}, tokenizer="bpe"),
    "bamba": DESIGNS["bamba"],
    "hunyuan_vl": having("hunyuan_vl", **rope("default", mrope_section=[2, 2, 2, 2])),
    "ministral": Design(WINDOW, "spm", named="MistralForCausalLM"),
    "qwen2_vl": DESIGNS["qwen2_vl"],
    "qwen2_5_vl": DESIGNS["qwen2_vl"],
    "phimoe": having("phimoe", attention_bias=True, lm_head_bias=True, router_jitter_noise=0.2),
    # Its variance is over n - 1 in llama.cpp. Small outputs keep the rounding of llama.cpp's GELU from growing.
    "gemma3n_text": variant(
        "gemma3n_text", fields=WINDOW | GEMMA3N, added=UNUSED_KV, changed={r"post_\w+norm": lambda weights: weights / 4}
    ),
    "youtu-padded": having("youtu", pad_token_id=5),
    "starcoder2-window": having("starcoder2", **WINDOW),
}
# Those that transformers has no class for.
_ADAPTED = """
    arctic bailingmoe bailingmoe2 codeshell deci deepseek domynedge internlm2 jais maincoder maple minicpm
    nanbeige openelm orion pangu-embedded plm qwen refact sensenova_u1 smallthinker spark2_5 xverse
"""
GGUF_ONLY = {name: ADAPTED[name] for name in _ADAPTED.split()}
GGUF_ONLY |= {
    "exaone-remote": ADAPTED["exaone"],
    "deepseek2-ocr": ADAPTED["deepseek2-ocr"],
    "baichuan": adapted("llama", "XverseForCausalLM", fields=MHA | {"num_hidden_layers": 32}),
    "baichuan-13b": adapted("llama", "XverseForCausalLM", fields=MHA | {"num_hidden_layers": 40}),
    "bailingmoe2": amended(
        "bailingmoe2",
        published={"score_function": "sigmoid"},
        fields={"use_qk_norm": True},
        renamed={"self_attn.q_norm": "attention.query_layernorm", "self_attn.k_norm": "attention.key_layernorm"},
    ),
    "codeshell": amended("codeshell", fields={"tie_word_embeddings": False}),
    "deci-searched": adapted(
        "llama",
        "DeciLMForCausalLM",
        {"block_configs": [block(None, 1.5, linear=True), block(None, 1.5), block(None, None), block(2, 1.5)]},
        {"intermediate_size": 256},
        renamed={
            r"0\.self_attn\.[qkv]|[12]\.(self_attn|input)|2\.(mlp|post)": None,
            "0.self_attn.o_proj": "0.self_attn.linear_attn",
        },
    ),
    "jais": amended("jais", changed={r"ln_\w\.weight": lambda weights: 4 * weights}),  # or the scores hardly count
    "openelm": amended(
        "openelm",
        added=inside("transformer.layers.*.attn.", {"out_proj.weight": (64, 64), "q_norm.weight k_norm.weight": (16,)}),
        changed=AROUND_ONE,
    ),
    "plamo": adapted("llama", "LlamaForCausalLM", renamed={"post_attention": None}),
    "plamo3": amended("plamo3", published={"window_size": 7, "sliding_window": 7, "sliding_window_pattern": 2}),
    "qwen": amended(
        "qwen",
        fields={"multi_query": False, "tie_word_embeddings": False},
        published={"rms_norm_eps": 1e-6, "intermediate_size": 512, "num_key_value_heads": 4},
    ),
    "smallthinker": amended(
        "smallthinker", published={"moe_ffn_hidden_size": 96, "moe_primary_router_apply_softmax": False}
    ),
    "maple": amended(
        "maple", published=WINDOW, changed={r"experts.*(gate|up)": lambda weights: 20 * weights}
    ),  # up to its clamp
    "spark2_5": amended("spark2_5", published=WINDOW),
    "domynedge": amended("domynedge", published=WINDOW),
    "bitnet-converted": DESIGNS["bitnet"],
    "cogvlm": adapted(
        "llama",
        "CogVLMForCausalLM",
        fields=MHA,
        renamed={r"\.[qkv]_proj": None},
        # The converter drops the matrices for images under their own names, though llama.cpp requires them.
        added=inside("blk.*.", {"attn_qkv.weight vis_attn_qkv.weight": (192, 64), "vis_attn_output.weight": (64, 64)})
        | inside("blk.*.", {"vis_gate.weight vis_up.weight": (96, 64), "vis_down.weight": (64, 96)}),
    ),
    "grok": amended(
        "grok", published={"attn_logit_softcapping": 0.5, "attn_output_multiplier": 0.6}, changed=AROUND_ONE_AFTER
    ),
    "grok-dense": amended(
        "grok",
        published={"final_logit_softcapping": 1.0, "rope_type": "yarn", "scaling_factor": 16.0}
        | {
            "original_max_position_embeddings": 32,
            "extrapolation_factor": 1.0,
            "attn_factor": 1.0,
            "beta_fast": 8,
            "beta_slow": 1,
        },
        added=inside(f"{L}mlp.", {"gate_proj.weight up_proj.weight": (96, 64), "down_proj.weight": (64, 96)}),
        changed=AROUND_ONE_AFTER,
    ),
    "k2-horizon": adapted(
        "qwen3_moe",
        "K2HorizonForCausalLM",
        {
            "num_experts": 4,
            "router_score_func": "sigmoid",
            "layernorm_num_groups": 2,
            "attention_gate_func": "softplus",
        },
        added={f"{L}mlp.gate.bias": (4,), f"{L}self_attn.attn_gate_proj.weight": (64, 64)}
        | inside(f"{L}self_attn.", {"q_norm.weight": (64,), "k_norm.weight": (32,)}),
        changed={r"[qk]_norm": lambda weights: weights + 1},
    ),
    "talkie": amended("talkie", changed={"_g$": lambda gains: 1 + 4 * gains}),
    "ricursive": amended(
        "ricursive",
        published=WINDOW | {"ffn_clamp_threshold": 0.2, "embed_scale": 8.0},
        changed={"lambda": lambda share: share + 1},
    ),
    "dots3note": replace(
        amended(
            "dots3note",
            fields={"index_head_dim": 64},
            published=SLIDING_LATENT | {"sliding_window_size": 7, "swa_rope_theta": 300.0},
            renamed={r"[02]\.self_attn\.indexer": None},
            changed={"rope_only|kv_a_layernorm": lambda weights: weights + 1},
        ),
        copied={},
        added=inside(f"{L}self_attn.", {"g_proj.weight": (4, 64), "k_rope_only_layernorm.weight": (8,)})
        | inside("model.layers.0.self_attn.", SLIDING_MATRICES)
        | inside("model.layers.2.self_attn.", SLIDING_MATRICES),
    ),
}

# The converter fails on the first and takes only one size of the second, so a relative's conversion gets their name.
RELABELLED = ("baichuan", "plamo")

# Those that the converter does not take.
CHECKPOINT_ONLY = {
    "stablelm-norms": having("stablelm", qk_layernorm=True),
    "gemma3-capped": having("gemma3", final_logit_softcapping=1.0),
    "gemma4": Design(DESIGNS["gemma4_text"].fields | {"final_logit_softcapping": 1.0}),
    "llama-partial": having("llama", **rope("default", partial_rotary_factor=0.5)),
    "olmo3-bases": having("olmo3", **WINDOW, **HALF_IN_FULL),
    "qwen2_moe-window": variant("qwen2_moe", fields=OWN_WINDOW | NORMALISED, without=("layer_types",)),
    "smollm3-window": variant("smollm3", fields=WINDOW | {"use_sliding_window": True}, without=("layer_types",)),
    "cohere2_moe-shared": variant(
        "cohere2_moe", fields=WINDOW | {"num_shared_experts": 1, "rms_norm_eps": 1e-3}, without=("layer_types",)
    ),
    "deepseek_v2-unshared": having("deepseek_v2", n_shared_experts=0, **NORMALISED),
    "gpt2-scales": having("gpt2", scale_attn_weights=False, scale_attn_by_inverse_layer_idx=True),
    "gpt_oss-clamp": having("gpt_oss", swiglu_alpha=1.0, swiglu_limit=0.5),
    "lfm2_moe-scaled": having("lfm2_moe", routed_scaling_factor=2.0),
    "phimoe-longrope": having(
        "phimoe",
        rope_parameters=LONG["rope_parameters"]
        | {"original_max_position_embeddings": 32, "short_mscale": 1.2, "long_mscale": 1.2},
    ),
    "llama-older": variant(
        "llama",
        published={"rope_theta": 300.0, "rope_scaling": {"type": "linear", "factor": 3.0}},
        without=("rope_parameters",),
    ),
    "bitnet": Design(),
    "sarvam_moe": Design(),
    "param2moe": Design(),
    "kimi_k25": Design(published={"model_type": "kimi_k2"}),
}

TRACED |= UNLIKE | GGUF_ONLY | CHECKPOINT_ONLY
TRACED = {name: replace(design, dtype="float32") for name, design in TRACED.items()}
