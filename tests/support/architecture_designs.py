"""The sizes and settings of the tiny checkpoints that converted_architectures.py makes."""

from dataclasses import dataclass, field, replace

VOCAB, LAYERS = 384, 4
# For whichever of these fields a configuration has. Rows are multiples of 32, so that they can be quantized.
SIZES = {
    "vocab_size unpadded_vocab_size vocab_size_per_layer_input": VOCAB,
    "hidden_size n_embd d_model dim": 64,
    "num_hidden_layers n_layer n_layers num_layers num_decoder_layers": LAYERS,
    "num_attention_heads swa_num_attention_heads n_head n_heads num_heads": 4,
    "num_key_value_heads swa_num_key_value_heads num_kv_heads": 2,
    "head_dim swa_head_dim d_kv": 16,
    "intermediate_size n_inner d_ff hidden_dim ffn_hidden_size": 96,
    "intermediate_size_mlp prefix_dense_intermediate_size dense_intermediate_size": 160,
    "max_position_embeddings n_positions": 512,
    "num_experts num_local_experts n_routed_experts moe_num_experts": 4,
    "num_experts_per_tok num_experts_per_token top_k_experts moe_k": 2,
    "n_group num_expert_group topk_group num_dense_layers first_k_dense_replace": 1,
    "n_shared_experts num_shared_experts moe_num_shared_experts": 1,
    "moe_intermediate_size moe_latent_size hidden_size_per_layer_input laurel_rank": 32,
    "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size": 32,
    "share_expert_dim shared_experts_intermediate_size moe_hidden_size router_hidden_size": 32,
    "attn_layer_period": 2,
    "q_lora_rank": 96,
    "kv_lora_rank": 32,
    "qk_nope_head_dim v_head_dim linear_key_head_dim linear_value_head_dim linear_head_dim": 16,
    "qk_rope_head_dim": 8,
    "index_head_dim": 32,
    "state_size mamba_d_state ssm_state_size mamba_head_dim": 16,
    "index_n_heads linear_num_key_heads n_groups mamba_n_groups": 2,
    "linear_num_value_heads linear_num_heads": 4,
    "mamba_n_heads mamba_num_heads": 8,
    "mamba_d_ssm": 128,
    "block_multiple_of": 32,
    "attn_layer_offset bos_token_id": 1,
    "num_nextn_predict_layers num_kv_shared_layers pad_token_id": 0,
    "eos_token_id": 2,
}
TOWER = {"hidden_size": 16, "embed_dim": 16, "d_model": 16, "intermediate_size": 20, "encoder_ffn_dim": 20}
TOWER |= {"num_hidden_layers": 1, "depth": 1, "encoder_layers": 1, "layer_types": ["full_attention"]}
TOWER |= {"num_attention_heads": 2, "num_heads": 2, "encoder_attention_heads": 2}
TOWER |= {"out_hidden_size": 64, "deepstack_visual_indexes": [], "mlp_layer_types": ["dense"], "per_layer_config": {}}
TOWER |= {"patch_sizes": [4], "hidden_sizes": [8], "depths": [1], "adapter_in_dim": 16, "adapter_out_dim": 64}
TOWER |= {"projection_intermediate_size": 16}


@dataclass(frozen=True)
class Design:
    fields: dict = field(default_factory=dict)  # of the text model's configuration
    tokenizer: str = "bpe"  # none if it is empty
    head: str = ""  # transformers' class, where it is not the usual one
    outer: dict = field(default_factory=dict)  # of a multimodal configuration
    published: dict = field(default_factory=dict)  # fields that the converter needs and transformers does not write
    named: str = ""  # the class that the published config.json names
    without: tuple = ()  # fields that transformers writes, and the published config.json lacks
    is_raw: bool = False  # the converter reads config.json itself, as for a type that its transformers lacks
    like: str = ""  # the model type to start from, where the name does not say
    # Changes to the tensors that transformers writes, in this order
    copied: dict = field(default_factory=dict)  # by a pattern: the names of further tensors with those shapes
    renamed: dict = field(default_factory=dict)  # by a pattern: the new spelling, or None to leave them out
    added: dict = field(default_factory=dict)  # by a name, with * for each layer: the shape
    changed: dict = field(default_factory=dict)  # by a pattern: a function of the tensor
    is_indexed: bool = False
    flags: tuple = ()
    dtype: str = "bfloat16"


def _mrope(*sections, **more):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections)} | more}


MIXED = {"layer_types": ["linear_attention", "full_attention"] * 2}
WINDOWS = {"layer_types": ["sliding_attention", "full_attention"] * 2}
CONVOLUTIONS = {"layer_types": ["conv", "full_attention"] * 2}
GEMMA3 = {"num_hidden_layers": 6, "query_pre_attn_scalar": 16}
GEMMA4 = WINDOWS | {"global_head_dim": 32, "num_global_key_value_heads": 1, "final_logit_softcapping": 30.0}
NORMALISED = {"norm_topk_prob": True}  # as llama.cpp does whatever this says
QWEN35 = {"head_dim": 32} | _mrope(2, 1, 1, partial_rotary_factor=0.25, mrope_interleaved=True)
KDA = {"num_heads": 4, "head_dim": 16, "short_conv_kernel_size": 4}
NO_MTP = ("--no-mtp",)

_PLAIN = """
    afmoe laguna apertus arcee qwen2 beam bloom cohere2_moe cohere deepseek_v2 deepseek_v3 glm4_moe_lite youtu dots1
    exaone4 exaone_moe glm4 glm4_moe solar_open glm glm_moe_dsa gpt_oss granite granitemoe
    granitemoeshared granite_swa granitemoe_swa hunyuan_v1_dense hrm_text hy_v3 jais2 llama kolibri1 mellum ministral3
    olmo olmo2 olmo3 olmoe phi qwen2_moe qwen3 seed_oss smollm3 stablelm starcoder2 llama4_text mistral3 llava
"""
_SENTENCEPIECE = "ernie4_5 ernie4_5_moe gemma gemma2 jamba mistral mixtral minicpm3 nemotron phi3"
DESIGNS = {name: Design() for name in _PLAIN.split()}
DESIGNS |= {name: Design(tokenizer="spm") for name in _SENTENCEPIECE.split()}
DESIGNS |= {
    "bamba": Design({"attn_layer_indices": [2]}),
    "bert": Design(tokenizer="wordpiece"),
    "distilbert": Design(tokenizer="wordpiece"),
    "roberta": Design(head="RobertaModel"),
    "chameleon": Design(
        {"vocabulary_map": {"<image>": 3}, "vq_config": {"base_channels": 32, "channel_multiplier": [1]}}
        | {"num_key_value_heads": 4},
        changed={r"[qk]_norm\.": lambda norms: norms[:1].expand_as(norms)},
    ),
    "dbrx": Design(
        {
            "tie_word_embeddings": False,
            "attn_config": {"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 1e4},
            "ffn_config": {"ffn_hidden_size": 96, "moe_num_experts": 4, "moe_top_k": 2},
        }
    ),
    "gemma3_text": Design(GEMMA3, "spm"),
    "gemma3_text-embedding": Design(GEMMA3, "spm", head="Gemma3TextModel"),
    "gemma3": Design(GEMMA3, "spm"),
    "gemma3n_text": Design(WINDOWS | {"intermediate_size": [96] * 4}, "spm"),
    "granitemoehybrid": Design(MIXED, published={"layer_types": ["mamba", "attention"] * 2}, is_raw=True),
    "lfm2": Design(CONVOLUTIONS),
    "lfm2_moe": Design(CONVOLUTIONS),
    "lfm3": Design({"layer_types": ["conv", "full_attention", "conv", "sliding_attention"]}),
    "mamba2": Design({"num_heads": 8}),
    "nemotron_h": Design(
        {"layers_block_type": ["linear_attention", "mlp", "full_attention", "mlp"]},
        without=("num_experts_per_tok",),
        is_raw=True,
    ),
    "nemotron_h-moe": Design({"layers_block_type": ["linear_attention", "moe", "full_attention", "moe"]}),
    "qwen2_vl": Design(_mrope(2, 3, 3)),
    "qwen3_vl": Design(_mrope(4, 2, 2)),
    "qwen3_vl_moe": Design(_mrope(4, 2, 2), changed={r"experts\.": lambda experts: experts.transpose(1, 2)}),
    "qwen3_moe": Design(NORMALISED),
    "qwen3_next": Design(NORMALISED, flags=NO_MTP),
    "qwen3_5_text": Design(QWEN35, flags=NO_MTP),
    "qwen3_5_moe_text": Design(QWEN35, flags=NO_MTP),
    "paddleocr_vl": Design(_mrope(2, 3, 3), "spm"),
    "hunyuan_vl": Design(),
    "t5-encoder": Design(tokenizer="unigram", head="T5EncoderModel"),
    "umt5": Design(tokenizer="unigram"),
    "t5": Design({"decoder_start_token_id": 0}, "unigram"),
    "flint": Design(published={"no_rope_layer_indices": [3]}),
    "bitnet": Design(
        {"tie_word_embeddings": True},
        "spm",
        renamed={"ffn_sub_norm": "ffn_layernorm", "attn_sub_norm": "inner_attn_ln"},
    ),
    "cohere2": Design(published={"rotary_pct": 1.0}),
    "deepseek_v32": Design(tokenizer="bpe with bos"),
    "eurobert": Design({"classifier_pooling": "mean"}, head="EuroBertModel"),
    "falcon": Design({"new_decoder_architecture": True}),
    "falcon_h1": Design(
        {"mlp_multipliers": [0.7, 0.3], "ssm_multipliers": [0.3, 0.7, 0.9, 1.1, 1.3], "key_multiplier": 0.39}
        | {"attention_in_multiplier": 1.3, "attention_out_multiplier": 0.9, "embedding_multiplier": 5.6}
        | {"ssm_in_multiplier": 1.2, "ssm_out_multiplier": 0.23, "lm_head_multiplier": 0.04},
        published={"head_dim": 16},
    ),
    "falcon_mamba": Design({"intermediate_size": 128}),
    "mamba": Design({"intermediate_size": 128}),
    "gpt2": Design({"n_inner": None}, published={"n_ctx": 512}),
    "gpt_bigcode": Design({"n_inner": None}),
    "gpt_neox": Design(published={"rotary_pct": 0.25}, is_raw=True),
    "hy_v4": Design(
        renamed={
            r"hc_pre\.hc_head": "hc_head",
            r"hc_pre\.(hc_\w+_layer)": r"\1.hc_pre",
            r"(mlp|experts)\.linear_gate": r"\1.gate_proj",
        }
    ),
    "inkling2_text": Design({"n_layers_per_attn_res_block": 2}),
    "inkling2_loop_text": Design(
        {"n_layers_per_attn_res_block": 1, "loop_layer_index_start": 1, "loop_layer_index_end": 3},
        published={
            "loop_config": {"core_start": 1, "core_end": 3, "num_passes": 3, "gate_rank": 64, "is_varloop": False}
        },
    ),
    "minimax_m2": Design(published={"rotary_dim": 16}),
    "modernbert": Design(head="ModernBertModel"),
    "zaya": Design({"num_experts_per_tok": 1}, "spm as json"),
    "muse_glimmer": Design(outer={"projector_hidden_size": 16, "out_hidden_size": 64}),
    "muse_spark": Design(outer={"projector_hidden_size": 16, "out_hidden_size": 64}),
    "qwen4_exp_text": Design(
        QWEN35
        | {"indexer_n_heads": 2, "indexer_kv_heads": 1, "indexer_head_dim": 32, "indexer_budget": 64}
        | {"indexer_compress_ratio": 4, "hc_lowrank": 32, "ple_layer_ids": [2], "ple_embed_dim": 128}
        | {"heads_per_ngram": 2, "ngram_vocab_size_base": 50, "split_ngram_parts": 2},
        flags=NO_MTP,
    ),
    "nomic_bert": Design(
        tokenizer="wordpiece",
        head="NomicBertModel",
        published={"n_positions": 8192, "activation_function": "swiglu", "rotary_emb_fraction": 1.0}
        | dict.fromkeys(("causal", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias", "prenorm"), False)
        | {"rotary_emb_interleaved": False, "rotary_emb_scale_base": None},
    ),
    "gemma4_text": Design(GEMMA4, "spm as json"),
    "gemma4_text-moe": Design(GEMMA4 | {"enable_moe_block": True}, "spm as json"),
    "embedding_gemma2": Design(GEMMA4, "spm as json", head="EmbeddingGemma2Model"),
    "glm5_next": Design(
        {"qk_rope_head_dim": 0},
        published={"linear_attn_config": KDA, "mla_use_nope": True, "first_k_dense_replace": 3},
    ),
    "kimi_linear": Design(
        MIXED,
        published={"linear_attn_config": KDA | {"full_attn_layers": [2, 4]}, "first_k_dense_replace": 1},
        renamed={r"block_sparse_moe\.(\w+_proj)": r"mlp.\1"},
    ),
    "mimo_v2_flash": Design(
        WINDOWS,
        published={"swa_head_dim": 16, "swa_v_head_dim": 16, "swa_num_attention_heads": 4, "topk_method": "noaux_tc"}
        | {"swa_num_key_value_heads": 4, "hybrid_layer_pattern": [1, 0, 1, 0], "partial_rotary_factor": 0.334}
        | {"rope_theta": 5e6, "swa_rope_theta": 1e4},
        without=("rope_parameters",),
        is_raw=True,
        flags=NO_MTP,
    ),
    "minimax_m3_vl": Design(
        {"mlp_layer_types": ["dense"] + ["sparse"] * 3, "layer_types": ["full_attention", "minimax_m3_sparse"] * 2},
        outer={"projector_hidden_size": 16},
        published={"n_shared_experts": 1, "moe_layer_freq": [0, 1, 1, 1], "rotary_dim": 16}
        | {
            "sparse_attention_config": {"sparse_num_index_heads": 2, "sparse_index_dim": 32, "sparse_topk_blocks": 16}
            | {"sparse_block_size": 128, "sparse_local_block": 1, "sparse_attention_freq": [0, 1, 0, 1]}
        },
    ),
    "phimoe": Design(tokenizer="spm", named="PhiMoEForCausalLM", published={"original_max_position_embeddings": 512}),
    "minimax": Design(
        MIXED,
        named="MiniMaxText01ForCausalLM",
        published={"rotary_dim": 16}
        | {
            f"layernorm_{part}_{end}": 1
            for part in ("full_attention", "linear_attention", "mlp")
            for end in ("alpha", "beta")
        },
        renamed={"_decay$|slope_rate": None},
        is_indexed=True,
    ),
    "step3p7": Design(
        WINDOWS | {"sliding_window": 64},
        published={"num_attention_groups": 2, "partial_rotary_factors": [1.0, 0.5] * 2, "moe_num_experts": 4}
        | {"moe_top_k": 2, "moe_layers_enum": "3"},
        is_raw=True,
    ),
}


def mtp(layer, start="mtp.layers.0."):
    """For `copied`: a layer that predicts a further token is like another."""
    return {rf"^model\.(language_model\.)?layers\.{layer}\.": start}


def variant(name, **changes):
    design = DESIGNS[name]
    merged = {own: getattr(design, own) | new if isinstance(new, dict) else new for own, new in changes.items()}
    return replace(design, **merged)


_MTP_NORMS = {f"mtp.{name}.weight": (64,) for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
SHARED_MTP = _MTP_NORMS | {"mtp.fc.weight": (64, 128)}
_NEXTN = {f"model.layers.4.{name}.weight": (64,) for name in ("enorm", "hnorm", "shared_head.norm")}
_NEXTN |= {"model.layers.4.eh_proj.weight": (64, 128)}
_NEXTN |= {f"model.layers.4.{name}.weight": (VOCAB, 64) for name in ("embed_tokens", "shared_head.head")}
QWEN_MTP = {"copied": mtp(3), "added": SHARED_MTP, "published": {"mtp_num_hidden_layers": 1}, "flags": ()}
NEXTN = {"copied": mtp(3, "model.layers.4."), "added": _NEXTN, "published": {"num_nextn_predict_layers": 1}}
FUSE_QKV, FUSE_EXPERTS = ("--fuse-qkv",), ("--fuse-gate-up-exps",)

# Without these, which the published models have, llama.cpp refuses a conversion or computes something else.
_SIGMOID = "deepseek_v3 deepseek_v32 dots1 exaone_moe flint glm4_moe_lite kimi_linear minimax_m2 minimax_m3_vl"
DESIGNS |= {name: variant(name, published={"scoring_func": "sigmoid"}) for name in _SIGMOID.split()}
DESIGNS |= {
    "afmoe": variant("afmoe", fields={"mup_enabled": True}, published={"route_norm": True}),
    "dots1": variant("dots1", fields={"num_key_value_heads": 4}),
    "exaone4": variant("exaone4", fields={"sliding_window": None, "layer_types": ["full_attention"] * LAYERS}),
    "falcon": variant("falcon", fields={"ffn_hidden_size": 256}),
    "gemma2": variant("gemma2", fields={"query_pre_attn_scalar": 16}),
    "gemma3_text-embedding": variant("gemma3_text-embedding", fields={"use_bidirectional_attention": True}),
    "glm": variant("glm", fields={"rms_norm_eps": 1e-5}),
    "glm4_moe_lite": variant("glm4_moe_lite", published={"first_k_dense_replace": 1}),
    "olmoe": variant("olmoe", fields={"num_key_value_heads": 4}),
    "phi": variant("phi", fields={"intermediate_size": 256, "num_key_value_heads": 4}),
    "t5": variant("t5", fields={"tie_word_embeddings": False}),
}
DESIGNS["qwen3_5"] = Design(QWEN35, **QWEN_MTP)
DESIGNS["qwen3_5_moe"] = Design(QWEN35, **QWEN_MTP)
DESIGNS |= {
    "qwen3_5-no-mtp": variant("qwen3_5", flags=NO_MTP),
    "qwen3_5-only-mtp": variant("qwen3_5", flags=("--mtp",)),
    "qwen3_5-fused": variant("qwen3_5", flags=FUSE_QKV),
    "qwen3_5-f16": variant("qwen3_5", dtype="float16"),
    "qwen3_5_moe-fused": variant("qwen3_5_moe", flags=FUSE_EXPERTS),
    "qwen3_next-mtp": variant("qwen3_next", **QWEN_MTP),
    "glm4_moe-mtp": variant("glm4_moe", **NEXTN),
    "glm4_moe-no-mtp": variant("glm4_moe", **NEXTN, flags=NO_MTP),
    "glm_moe_dsa-mtp": variant("glm_moe_dsa", **NEXTN),
    "deepseek_v3-mtp": variant("deepseek_v3", **NEXTN),
    "llama-fused": Design({"attention_bias": True}, flags=FUSE_QKV),
    "falcon_h1-f16": variant("falcon_h1", dtype="float16"),
    "falcon_h1-fused": variant("falcon_h1", flags=FUSE_QKV),
    "gemma2-f16": variant("gemma2", dtype="float16"),
    "gemma2-f32": variant("gemma2", dtype="float32"),
    "glm4v": Design(_mrope(2, 1, 1, partial_rotary_factor=0.5)),
    "bert-classifier": Design({"num_labels": 3}, "wordpiece", head="BertForSequenceClassification"),
    "modernbert-classifier": Design({"num_labels": 3}, head="ModernBertForSequenceClassification"),
    "mistral3-mistral4": Design(like="mistral4", named="Mistral3ForConditionalGeneration"),
}


L = "model.layers.*."


def adapted(like, named, published=(), fields=(), **more):
    config = {"model_type": named.lower().removesuffix("forcausallm")} | dict(published)
    return Design(dict(fields), **{"tokenizer": "", "is_raw": True} | more, like=like, named=named, published=config)


def inside(prefix, shapes):
    """A name may be several, with spaces between them."""
    return {prefix + name: shape for names, shape in shapes.items() for name in names.split()}
