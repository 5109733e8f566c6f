"""Tiny checkpoints of the architectures that transformers lacks, each made from a relative's.

They have the names and settings that llama.cpp's converter asks for, mostly no tokenizer, and need not run.
"""

from architecture_designs import (
    GEMMA4,
    NEXTN,
    QWEN_MTP,
    SHARED_MTP,
    VOCAB,
    WINDOWS,
    Design,
    L,
    adapted,
    inside,
    mtp,
    variant,
)
from recurrent_designs import RECURRENT


def each_expert(name, count=4, gated="gate_proj up_proj", down="down_proj"):
    shapes = {f"{own}.weight": (32, 64) for own in gated.split()} | {f"{down}.weight": (64, 32)}
    return {f"{name}.{number}.{own}": shape for number in range(count) for own, shape in shapes.items()}


def _as_fp4(weights):
    return (1000 * weights[:, ::2]).char()


def _as_e8m0(weights):
    import torch  # the tests read the designs without it

    return (120 + 40 * weights[:, ::32]).to(torch.uint8).view(torch.float8_e8m0fnu)


_MHA = {"num_key_value_heads": 4}
_NO_QKV = {r"\.[qkv]_proj\.": None}
_GPT2 = {"n_inner": None}
_MOE = {"moe_intermediate_size": 32, "num_shared_experts": 1, "first_k_dense_replace": 1, "num_experts": 4}
_BAILING = {
    "renamed": _NO_QKV
    | {"self_attn.o_proj": "attention.dense", "embed_tokens": "word_embeddings"}
    | {"e_score_correction_bias": "expert_bias"},
    "added": {f"{L}attention.query_key_value.weight": (128, 64)},
}
_BAILING_V1 = _BAILING | {"renamed": _BAILING["renamed"] | {"expert_bias": None}}
_STREAMS = inside(L, {f"{b}_hc.hc_{own}": shape for b in ("attn", "ffn") for own, shape in
                      (("fn", (24, 256)), ("base", (24,)), ("scale", (3,)))})  # fmt: skip
_DRAFT = {"flags": ("--target-model-dir", "{corpus}/llama")}
_D2T = {"^d2t$": lambda offsets: (offsets > 0).cumsum(0), "^t2d$": lambda known: known > 0}
_DFLASH = {"fc.weight": (64, 128), "hidden_norm.weight": (64,)}
_LIMITE_FIELDS = {"pos_mode": "rope", "qk_norm": "rms_pre_rope", "rope_style": "interleaved_pairs_odd_lane_sign_flip"}
_LIMITE_FIELDS |= {"rope_per_layer": False, "rms_norm_has_weight": False, "rms_norm_eps_mode": "torch_finfo_default"}
_LIMITE_FIELDS |= {"mlp_type": "swiglu", "attn_gate_applied": "per_head_before_o_proj", "global_nope": True}
_LIMITE_FIELDS |= {"ve_head_slice": "first_num_key_value_heads", "ve_applied_before_qk_norm": True}
_LIMITE_FIELDS |= {"global_window": -1, "mudd_r_site": "resid", "final_softcap": 0.0, "rope_n_pairs": 4}
_LIMITE_FIELDS |= {"softcap_logits": {"kind": "sigmoid", "a": 23.0, "b": 5.0, "c": 7.5}, "global_layers": [3]}
_LIMITE_FIELDS |= {"mudd": True, "mudd_mlp": True, "mudd_tap_idx": {"2": [0, 1]}, "mudd_taps": 2, "mudd_inter": 32}
_LIMITE_FIELDS |= {"ve_dim": 8, "ve_gate_scale": 1.7, "attn_gate_scale": 2.3, "xsa": True, "xsa_layers": [1, 3]}
_LIMITE_FIELDS |= {"attention_softmax_scale": 0.1, "xsa_normalize_eps": 1e-4, "rope_base_local": 1024}
_V4_NAMES = {r"^model\.hc_head\.hc_": "hc_head_", r"^model\.": "", "embed_tokens": "embed", "^head$": "head.weight"}

ADAPTED = RECURRENT | {
    "arctic": adapted(
        "mixtral",
        "ArcticForCausalLM",
        added=inside(L, {"residual_layernorm.weight": (64,)})
        | inside(f"{L}residual_mlp.", {"w1.weight w2.weight w3.weight": (64, 64)}),
    ),
    "bailingmoe": adapted(
        "glm4_moe",
        "BailingMoeForCausalLM",
        _MOE | {"norm_head": True, "first_k_dense_replace": 0},
        {"first_k_dense_replace": 0},
        **_BAILING_V1,
    ),
    "bailingmoe2": adapted("glm4_moe", "BailingMoeV2ForCausalLM", _MOE, **_BAILING),
    "sarvam": adapted("glm4_moe", "SarvamMoEForCausalLM", _MOE, **_BAILING),
    "sarvam-f32": adapted("glm4_moe", "SarvamMoEForCausalLM", _MOE, **_BAILING, dtype="float32"),
    "codeshell": adapted("gpt_bigcode", "CodeShellForCausalLM", {"num_query_groups": 1}, _GPT2, renamed={"wpe": None}),
    "deci": adapted(
        "llama",
        "DeciLMForCausalLM",
        {"num_key_value_heads": 4, "num_key_value_heads_per_layer": [2, 2, 1, 2]},
        changed={r"2\.self_attn\.[kv]_proj": lambda rows: rows[:16]},
    ),
    "deepseek": adapted("glm4_moe", "DeepseekForCausalLM", renamed={"e_score": None}),
    "deepseek2-ocr": adapted(
        "glm4_moe", "DeepseekOCRForCausalLM", {"qk_rope_head_dim": 0}, _MHA, added={"model.sam_model.neck.weight": (4,)}
    ),
    "deepseek4": adapted(
        "deepseek_v4",
        "DeepseekV4ForCausalLM",
        {"num_hash_layers": 3, "compress_ratios": [128, 128, 128, 4], "quantization_config": {"quant_method": "fp8"}},
        {"o_groups": 2, "o_lora_rank": 32},
        renamed=_V4_NAMES | {r"attn\.norm": "attn.kv_norm"},
        copied={r"^model\.(.*experts\.\d\.w\d)\.weight": r"\1.scale"},
        added={"layers.0.ffn.gate.bias": (4,), "mtp.0.norm.weight": (64,)},
        changed={r"experts\.\d\.w\d\.weight": _as_fp4, r"experts\.\d\.w\d\.scale": _as_e8m0},
    ),
    "dflash": adapted(
        "qwen3",
        "DFlashDraftModel",
        {"rope_is_neox_style": False, "dflash_config": {"target_layer_ids": [1, 2]}},
        renamed={"embed_tokens|lm_head": None, r"^model\.": ""},
        added=_DFLASH,
    ),
    "dspark": adapted(
        "qwen3",
        "Qwen3DSparkModel",
        {"target_layer_ids": [1, 2]},
        renamed={r"^model\.": ""},
        added=_DFLASH | inside("markov_head.", {"markov_w1.weight markov_w2.weight": (VOCAB, 32)}),
    ),
    "domynedge": adapted(
        "gemma2",
        "DomynEdgeForCausalLM",
        {"position_layers": ["rope", "nope"] * 2, "head_sizes": [16] * 4},
        renamed={"input_layernorm": "pre_attention_norm", "layernorm": "norm", "self_attn": "attention"}
        | {"mlp": "feedforward"},
        added={f"{L}attention.k_norm.weight": (16,)},
    ),
    "dots3note": adapted(
        "deepseek_v32",
        "Dots3NoteForCausalLM",
        WINDOWS
        | {"scoring_func": "sigmoid", "apply_mla_qkv_lora_rescale": True, "sliding_window_size": 64}
        | {"swa_qk_nope_head_dim": 32, "swa_qk_rope_head_dim": 8, "swa_head_dim": 40, "swa_v_head_dim": 32}
        | {"swa_num_attention_heads": 2, "swa_kv_lora_rank": 32, "swa_q_lora_rank": 96},
        copied=mtp(0, "model.layers.4."),
        added=inside(f"{L}self_attn.", {"g_proj.weight": (4, 64), "k_rope_only_layernorm.weight": (8,)})
        | {"model.mtp.embed_tokens.weight": (VOCAB, 64), "model.layers.4.eh_proj.weight": (64, 128)},
    ),
    "dream": adapted("qwen2", "DreamModel"),
    "eagle3": adapted(
        "llama",
        "LlamaForCausalLMEagle3",
        {"draft_vocab_size": 96, "eagle_aux_hidden_state_layer_ids": [0, 1, 2]},
        {"num_hidden_layers": 1},
        renamed={r"model\.layers\.0": "midlayer", r"^model\.": ""},
        added={"fc.weight": (64, 192), "midlayer.hidden_norm.weight": (64,), "d2t": (96,), "t2d": (VOCAB,)},
        changed=_D2T,
        **_DRAFT,
    ),
    "exaone": adapted(
        "llama",
        "ExaoneForCausalLM",
        {"activation_function": "silu"},
        renamed={"model.layers": "transformer.h", "model.embed_tokens": "transformer.wte"}
        | {"model.norm": "transformer.ln_f", "input_layernorm": "ln_1", "post_attention_layernorm": "ln_2"}
        | {"self_attn": "attn.attention", "o_proj": "out_proj", "gate_proj": "c_fc_0", "up_proj": "c_fc_1"}
        | {"down_proj": "c_proj"},
    ),
    "exaone-moe-mtp": variant(
        "exaone_moe", like="exaone_moe", copied=mtp(0), added=SHARED_MTP, published=NEXTN["published"], is_raw=True
    ),
    "fish": adapted(
        "qwen3",
        "fish_qwen3_omni",
        {
            "text_config": {"dim": 64, "n_layer": 4, "n_head": 4, "n_local_heads": 2, "head_dim": 16, "norm_eps": 1e-6}
            | {"intermediate_size": 96, "rope_base": 1e6, "max_seq_len": 512, "vocab_size": VOCAB}
            | {"tie_word_embeddings": True}
        },
        {"tie_word_embeddings": True},
        renamed=_NO_QKV | {r"self_attn\.(._norm)": r"attention.\1", r"^model\.": "text_model.model."},
        added={"text_model.model.layers.*.attention.wqkv.weight": (128, 64)},
    ),
    "gemma4-assistant": adapted(
        "gemma4_text",
        "Gemma4AssistantForCausalLM",
        {"backbone_hidden_size": 96},
        GEMMA4 | {"hidden_size_per_layer_input": 0},
        tokenizer="spm as json",
        renamed={r"\.[kv]_(proj|norm)": None},
        added={"pre_projection.weight": (64, 192), "post_projection.weight": (96, 64)}
        | {"masked_embedding.centroids.weight": (8, 64)},
    ),
    "graniteswitch": adapted(
        "granite",
        "GraniteSwitchForCausalLM",
        {"num_adapters": 2, "max_lora_rank": 4, "shared_intermediate_size": 96}
        | {"adapter_token_ids": [5, 6], "adapter_substitute_token_ids": [7, 8]},
        {"tie_word_embeddings": True},
        renamed=_NO_QKV
        | {"(gate|up)_proj": None, "o_proj": "o_proj.base_layer"}
        | {"mlp.down_proj": "shared_mlp.output_linear.base_layer"},
        added=inside(f"{L}self_attn.qkv_proj.", {"base_layer.weight": (128, 64), "lora_B_slices.0": (2, 1, 64, 4)})
        | inside(f"{L}self_attn.qkv_proj.", {"lora_A_slices.0": (2, 1, 4, 64), "lora_B_slices.1": (2, 1, 32, 4)})
        | inside(f"{L}shared_mlp.input_linear.", {"base_layer.weight": (192, 64), "lora_B_slices.1": (2, 1, 96, 4)})
        | {f"{L}self_attn.o_proj.lora_A": (2, 1, 4, 64), "model.adapter_token_ids": (2,)},
    ),
    "grok": adapted(
        "mixtral",
        "Grok1ForCausalLM",
        {"embedding_multiplier_scale": 78.0, "output_multiplier_scale": 0.5},
        renamed={"input_layernorm": "pre_attn_norm", "post_attention_layernorm": "pre_moe_norm"},
        added=inside(L, {"post_attn_norm.weight post_moe_norm.weight": (64,)}),
    ),
    "grovemoe": adapted(
        "qwen3_moe",
        "GroveMoeForCausalLM",
        added=each_expert(f"{L}mlp.chunk_experts", 2) | {f"{L}mlp.expert_bias": (4,)},
    ),
    "hunyuan-moe": adapted(
        "hunyuan_v1_moe",
        "HunYuanMoEV1ForCausalLM",
        {"moe_intermediate_size": [96] * 4, "moe_topk": [2] * 4, "num_shared_expert": [1] * 4},
    ),
    "inkling2-static": variant(
        "inkling2_text",
        like="inkling2_text",
        renamed={r"attn_sconv\.weight": "attn_sconv.static_w"},
        changed={"static_w": lambda kernels: kernels[:, 0].T},
    ),
    "internlm2": adapted(
        "llama",
        "InternLM2ForCausalLM",
        renamed=_NO_QKV
        | {"embed_tokens": "tok_embeddings", "lm_head": "output", "self_attn.o_proj": "attention.wo"}
        | {"mlp.gate_proj": "feed_forward.w1", "mlp.down_proj": "feed_forward.w2", "mlp.up_proj": "feed_forward.w3"}
        | {"input_layernorm": "attention_norm", "post_attention_layernorm": "ffn_norm"},
        added={f"{L}attention.wqkv.weight": (128, 64)},
    ),
    "jais": adapted(
        "gpt2",
        "JAISLMHeadModel",
        {"activation_function": "swiglu", "position_embedding_type": "alibi", "mup_embeddings_scale": 14.6}
        | {"mup_output_alpha": 2.22, "mup_width_scale": 0.11},
        {"tie_word_embeddings": False},
        copied={"c_fc": "c_fc2"},
        renamed={"wpe": None},
        added={"transformer.relative_pe.slopes": (4,)},
        changed={"slopes": lambda slopes: slopes.new_tensor([2**-2, 2**-4, 2**-6, 2**-8])},
    ),
    "jina-bert-v2": adapted(
        "bert",
        "JinaBertModel",
        head="BertModel",
        renamed={"position_embeddings": None, "intermediate.dense": "mlp.gated_layers"}
        | {r"(\d)\.output\.dense": r"\1.mlp.wo", r"(\d)\.output\.LayerNorm": r"\1.mlp.layernorm"},
    ),
    "jina-bert-v3": adapted(
        "jina_embeddings_v3",
        "XLMRobertaModel",
        {"lora_adaptations": ["retrieval"]},
        head="JinaEmbeddingsV3Model",
        renamed={r"(fc1|Wqkv)\.weight": r"\1.parametrizations.weight.original"},
        added=inside(
            "encoder.layers.*.mlp.fc1.parametrizations.weight.0.", {"lora_A": (1, 4, 64), "lora_B": (1, 96, 4)}
        ),
    ),
    "k2-horizon": adapted(
        "qwen3_moe",
        "K2HorizonForCausalLM",
        {"num_experts": 4, "mova_num_experts": 2, "mova_num_experts_per_tok": 1, "router_score_func": "sigmoid"},
        renamed={"v_proj": None},
        added=inside(f"{L}self_attn.", {"v_experts.0.weight v_experts.1.weight": (32, 64), "v_router.weight": (2, 64)})
        | {f"{L}mlp.gate.bias": (4,), f"{L}self_attn.attn_gate_proj.weight": (64, 64)},
    ),
    "limite": adapted(
        "llama",
        "LimiteForCausalLM",
        _LIMITE_FIELDS | {"sliding_window": 64},
        {"tie_word_embeddings": True},
        renamed={"norm": None},
        added=inside(f"{L}self_attn.", {"qkv_scale o_scale": (), "attn_gate ve_gate": (4, 12), "xsa_alpha": (4,)})
        | inside(L, {"post_lambda_attn post_lambda_mlp resid_lambda_attn resid_lambda_mlp": ()})
        | inside("model.mudd.", {"dense1": (32, 64), "dense2 dense2_mlp": (4, 3, 32), "bias bias_mlp": (4, 3)})
        | {"model.value_embeds.weight": (VOCAB, 32)},
    ),
    "llada": adapted("llama", "LLaDAModelLM"),
    "llada-moe": adapted("qwen3_moe", "LLaDAMoEModel"),
    "llama-embed": adapted("llama", "LlamaBidirectionalModel", head="LlamaModel"),
    "maincoder": adapted("qwen3", "MaincoderForCausalLM"),
    "maple": adapted(
        "qwen3_moe",
        "MapleForCausalLM",
        WINDOWS | {"num_experts": 4, "nope_on_global_attention": True, "sliding_window": 64, "norm_topk_prob": True},
    ),
    "mellum-mtp": variant("mellum", like="mellum", **QWEN_MTP | {"published": NEXTN["published"]}, is_raw=True),
    "mimo2-mtp": variant(
        "mimo_v2_flash",
        like="mimo_v2_flash",
        copied=mtp(0, "model.mtp.layers.1."),
        added=inside("model.mtp.layers.1.", {"eh_proj.weight": (64, 128), "final_layernorm.weight": (64,)}),
        flags=(),
    ),
    "minicpm": adapted("llama", "MiniCPMForCausalLM", {"scale_emb": 12, "scale_depth": 1.4, "dim_model_base": 16}),
    "mpt": adapted("mpt", "MPTForCausalLM", {"max_seq_len": 512}),
    "nanbeige": adapted("llama", "NanbeigeForCausalLM"),
    "neo-bert": adapted(
        "llama",
        "NeoBERTLMHead",
        renamed={".": None},
        added=inside("model.transformer_encoder.*.", {"qkv.weight ffn.w12.weight": (192, 64), "wo.weight": (64, 64)})
        | inside("model.transformer_encoder.*.", {"attention_norm.weight ffn_norm.weight": (64,)})
        | {"model.encoder.weight": (VOCAB, 64), "model.layer_norm.weight": (64,), "decoder.weight": (VOCAB, 64)},
    ),
    "nomic-bert-moe": variant(
        "nomic_bert",
        like="nomic_bert",
        published={"moe_every_n_layers": 1, "moe_top_k": 2, "num_experts": 4, "n_inner": 96, "n_embd": 64}
        | {"activation_function": "gelu"}
        | dict.fromkeys(("qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"), True),
        renamed={r"mlp\.fc": None},
        added=inside("encoder.layers.*.mlp.", {"experts.mlp.w1 experts.mlp.w2": (384, 64), "experts.bias": (64,)})
        | {"encoder.layers.*.mlp.router.layer.weight": (4, 64)},
        is_raw=True,
    ),
    "openelm": adapted(
        "llama",
        "OpenELMForCausalLM",
        {"ffn_multipliers": [1.5] * 4, "ffn_dim_divisor": 32, "model_dim": 64, "num_transformer_layers": 4}
        | {"num_kv_heads": [2] * 4, "num_query_heads": [4] * 4, "max_context_length": 512, "rope_freq_constant": 1e4},
        renamed={".": None},
        added=inside("transformer.layers.*.", {"attn.qkv_proj.weight": (128, 64), "ffn.proj_1.weight": (192, 64)})
        | inside("transformer.layers.*.", {"ffn.proj_2.weight": (64, 96), "attn_norm.weight ffn_norm.weight": (64,)})
        | inside("transformer.", {"token_embeddings.weight": (VOCAB, 64), "norm.weight": (64,)}),
    ),
    "orion": adapted("llama", "OrionForCausalLM", copied={r"norm\.weight": "norm.bias"}),
    "pangu-embedded": adapted("llama", "PanguEmbeddedForCausalLM", fields={"attention_bias": True}),
    "plm": adapted("youtu", "PLMForCausalLM", fields={"q_lora_rank": None}, renamed={"gate_proj": None}),
    "qwen": adapted(
        "gpt_bigcode",
        "QWenLMHeadModel",
        fields=_GPT2,
        copied={"c_fc.weight": "w1.weight"},
        renamed={"wpe|ln_..bias|c_fc.bias|c_proj.bias": None, "c_fc": "w2"},
    ),
    "qwen3-reranker": Design(like="qwen3", tokenizer="bpe", fields={"tie_word_embeddings": True}),
    "qwen3-reranker-untied": Design(like="qwen3", tokenizer="bpe"),
    "refact": adapted(
        "gpt_bigcode",
        "GPTRefactForCausalLM",
        fields=_GPT2,
        renamed={"wpe|bias|c_attn|c_fc": None},
        added=inside("transformer.h.*.", {"attn.q.weight": (64, 64), "attn.kv.weight": (32, 64)})
        | {"transformer.h.*.mlp.gate_up_proj.weight": (512, 64)},
    ),
    "ricursive": adapted(
        "gemma3_text",
        "RicursiveForCausalLM",
        WINDOWS | {"use_valres": True},
        added=inside(f"{L}self_attn.", {"g_proj.weight": (64, 64), "value_res_lambda": (1,)}),
    ),
    "rnd1": adapted("qwen3_moe", "RND1"),
    "sensenova_u1": adapted(
        "qwen3",
        "NEOChatModel",
        {"rope_theta_hw": 1e4},
        renamed={"^": "language_model."},
        added=inside(f"language_model.{L}", {"self_attn.q_norm_hw.weight self_attn.k_norm_hw.weight": (8,)})
        | {f"language_model.{L}mlp_mot_gen.up_proj.weight": (96, 64), "fm_modules.head.weight": (4,)},
        changed={r"[qk]_norm\.": lambda norm: norm[:8]},
    ),
    "smallthinker": adapted(
        "mixtral",
        "SmallThinkerForCausalLM",
        renamed={"moe.gate": "moe.primary_router", "w1": "gate", "w2": "down", "w3": "up"},
    ),
    "spark2_5": adapted(
        "llama",
        "Spark2_5ForCausalLM",
        WINDOWS
        | {"gate_attn_act_mode": "sigmoid", "headwise_attn_output_gate": True, "hidden_act": "gelu"}
        | {"rope_parameters": {kind: {"partial_rotary_factor": 1.0} for kind in WINDOWS["layer_types"]}}
        | {"sliding_window": 64},
        renamed=_NO_QKV | {"embed_tokens": "embedding"},
        added=inside(f"{L}self_attn.", {"q_k_v_proj.weight": (128, 64), "g_proj.weight": (4, 64)}),
    ),
    "step35-mtp": variant(
        "step3p7",
        like="step3p7",
        published=NEXTN["published"],
        copied=mtp(0, "model.layers.4."),
        added=inside("model.layers.4.", {"enorm.weight transformer.shared_head.norm.weight": (64,)})
        | {"model.layers.4.transformer.shared_head.output.weight": (VOCAB, 64)},
    ),
    "talkie": adapted(
        "llama",
        "TalkieForCausalLM",
        renamed={"norm": None, "layers": "blocks", "embed_tokens": "embed", r"lm_head\.weight": "lm_head"}
        | {f"self_attn.{own[0]}_proj": f"attn.attn_{own}" for own in ("query", "key", "value")}
        | {"self_attn.o_proj": "attn.attn_resid", "gate_proj": "mlp_gate", "up_proj": "mlp_linear"}
        | {"down_proj": "mlp_resid"},
        added=inside("model.blocks.*.", {"attn_gain.a_g mlp_gain.a_g embed_skip.a_g": (1,)})
        | {"model.blocks.*.attn.head_gain.head_g": (4,), "lm_head_gain.w_g": (1,)},
    ),
    "xing4_0": adapted("deepseek_v3", "Xing4_0ForCausalLM", {"hc_mult": 4}, added=_STREAMS),
    "xverse": adapted("llama", "XverseForCausalLM", fields=_MHA),
}
