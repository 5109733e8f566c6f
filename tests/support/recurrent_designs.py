"""Those of adapted_designs.py that have layers with a state."""

from architecture_designs import DESIGNS, KDA, MIXED, NEXTN, QWEN35, QWEN_MTP, VOCAB, L, adapted, inside, mtp, variant

_NO_LAYERS = {r"\.layers\.": None}
_KIMI_NAMES = DESIGNS["kimi_linear"].renamed
_K3_FIELDS = DESIGNS["kimi_linear"].published | {"mla_use_nope": True, "moe_router_activation_func": "sigmoid"}
_K3_FIELDS |= {"hidden_act": "situ", "activation_situ_beta": 4.0, "activation_situ_linear_beta": 25.0}
_K3_FIELDS |= {"attn_res_block_size": 2, "linear_attn_config": KDA | {"full_attn_layers": [2, 4]}}
_RESIDUALS = (f"{L}self_attention_res", f"{L}mlp_res", "model.output_attn_res")
_K3_TENSORS = {
    f"{name}_{part}.weight": shape for name in _RESIDUALS for part, shape in (("norm", (64,)), ("proj", (1, 64)))
}
_K3_TENSORS |= {f"{L}self_attn.g_proj.weight": (64, 64), "model.layers.0.self_attn.A_log": (16,)}
_PLAMO = "model.layers.layers.*."
_PLAMO_LAYER = inside(
    _PLAMO,
    {"pre_mixer_norm.weight post_mixer_norm.weight pre_mlp_norm.weight post_mlp_norm.weight": (64,)}
    | {"mlp.gate_up_proj.weight": (192, 64), "mlp.down_proj.weight": (64, 96)}
    | {"mixer.qkv_proj.weight": (128, 64), "mixer.o_proj.weight": (64, 64)},
)
_V6_MIXES = {"time_maa_x time_maa_w time_maa_k time_maa_v time_maa_r time_maa_g time_decay": (1, 1, 64)}
_V6_MIXES |= {"time_maa_w1": (64, 160), "time_maa_w2": (5, 32, 64), "time_decay_w1": (64, 32)}
_V6_MIXES |= {"time_decay_w2": (32, 64), "gate.weight": (64, 64)}
_V7_MIXES = {"x_r x_w x_k x_v x_a x_g k_k k_a": (1, 1, 64), "r_k": (4, 16)}
_V7_FIELDS = {"head_size": 16, "layer_norm_epsilon": 1e-5, "wkv_has_gate": True, "wkv_version": 7}
_V7_FIELDS |= dict.fromkeys(f"lora_rank_{name}" for name in ("decay", "iclr", "value_residual_mix", "gate"))
_METIS_FIELDS = {"num_passes": 2, "attention_layer_indices": [1], "route_feature_dim": 8, "n_streams": 2}
_METIS_FIELDS |= {"mhc_sinkhorn_iterations": 2, "num_experts_per_tok": 2, "max_routed_k": 4, "n_routed_experts": 4}
_METIS_FIELDS |= dict.fromkeys(("expert_intermediate_size", "shared_expert_intermediate_size", "latent_dim"), 32)
_METIS_FIELDS |= {"mamba_expand": 2, "mamba_d_conv": 4, "mamba_d_state": 16, "mamba_head_dim": 16, "memory_dim": 16}
_METIS_FIELDS |= {"mamba_n_groups": 2, "mamba_norm_eps": 1e-5, "continuation_logit_limit": 8.0}
_METIS_TENSORS = {
    **{"embedding.weight": (VOCAB, 64), "pass_embeddings": (2, 8), "stream_embeddings": (2, 64)},
    **inside("depth_memory.", {"metadata_write.weight": (16, 11), "state_write.bias metadata_write.bias": (16,)}),
    **inside("depth_memory.", {"pass_embeddings anchor_embeddings": (2, 16), "route_projection.weight": (8, 200)}),
    **inside("depth_memory.", {"stream_gate": (2, 64), "stream_gate_bias": (2,), "route_projection.bias": (8,)}),
    **inside("continuation.", {"hidden.weight": (8, 200), "hidden.bias": (8,), "output.weight": (1, 8)}),
    **inside(
        "layers.*.mixer.impl.mixer.", {"A_log D dt_bias": (8,), "conv1d.weight": (192, 1, 4), "norm.weight": (128,)}
    ),
    **inside("layers.*.", {"moe.shared_expert.gate_up.weight": (64, 32), "moe.selection_bias mixer.pass_gates": (4,)}),
    **inside("layers.*.", {"moe.local_experts.gate_up.weight": (4, 64, 32), "mixer.qkv.weight": (128, 64)}),
}
for _connection in ("layers.*.mixer_connection.", "layers.*.moe_connection."):
    _METIS_TENSORS |= inside(_connection, {"controller.weight": (8, 8), "controller.bias": (8,), "mix_logits": (2, 2)})
    _METIS_TENSORS |= inside(_connection, {"read_logits write_logits": (2,), "norm.weight": (64,)})

RECURRENT = {
    "bailingmoe3": adapted(
        "kimi_linear",
        "BailingMoeV3ForCausalLM",
        {"layer_group_size": 2, "no_kda_lora": True, "kda_safe_gate": True, "short_conv_kernel_size": 4}
        | {"gated_attention_proj_granularity_type": "head_wise", "kda_lower_bound": -5.0, "norm_topk_prob": True}
        | {"moe_shared_expert_intermediate_size": 32, "first_k_dense_replace": 1},
        MIXED,
        renamed={r"\.[fg]_b_proj|g_a_proj": None, "f_a_proj": "f_proj", "self_attn": "attention"}
        | {"block_sparse_moe": "mlp", "w1": "gate_proj", "w2": "down_proj", "w3": "up_proj"}
        | {"e_score_correction_bias": "expert_bias"},
        added={f"{L}attention.g_proj.weight": (4, 64)},
    ),
    "clover_moe": adapted(
        "qwen3_5_moe_text",
        "CloverMoeModelLM",
        fields=QWEN35,
        added={f"{L}linear_attn.conv_right_weight": (4,)},
        dtype="float16",
    ),
    "kimi-k3": adapted(
        "kimi_linear",
        "KimiK3ForConditionalGeneration",
        _K3_FIELDS,
        MIXED,
        renamed=_KIMI_NAMES | {"g_[ab]_proj": None},
        added=_K3_TENSORS,
        changed={"A_log": lambda logs: logs.flatten()},
    ),
    "kimi-k31": adapted(
        "kimi_linear",
        "KimiK31ForConditionalGeneration",
        _K3_FIELDS
        | {"dsa_config": {"dsa_layers": [2, 4], "index_num_heads": 2, "index_head_dim": 32, "index_topk": 64}},
        MIXED,
        renamed=_KIMI_NAMES | {"g_[ab]_proj": None},
        added=_K3_TENSORS | inside("model.layers.1.self_attn.indexer.", {"wk.weight weights_proj.weight": (32, 64)}),
        changed={"A_log": lambda logs: logs.flatten()},
    ),
    "metis16": adapted(
        "llama",
        "Metis16ForCausalLM",
        _METIS_FIELDS | {"attention_pass_lora_rank": 4},
        {"tie_word_embeddings": True},
        renamed={".": None},
        added=_METIS_TENSORS,
    ),
    "nemotron_h-mtp": variant(
        "nemotron_h-moe",
        like="nemotron_h",
        published=NEXTN["published"],
        copied={r"^\w+\.layers\.2\.": "mtp.layers.0.", r"^\w+\.layers\.3\.": "mtp.layers.1."},
        added=inside("mtp.layers.", {"0.enorm.weight 0.hnorm.weight 1.final_layernorm.weight": (64,)})
        | {"mtp.layers.0.eh_proj.weight": (64, 128)},
    ),
    "plamo2": adapted(
        "llama",
        "Plamo2ForCausalLM",
        renamed=_NO_LAYERS,
        added=_PLAMO_LAYER
        | inside(f"{_PLAMO}mixer.", {"A_log D dt_bias": (8,), "dt_norm_weight B_norm_weight C_norm_weight": (16,)})
        | inside(f"{_PLAMO}mixer.", {"q_weight k_weight": (4, 16), "conv1d.weight": (128, 1, 4)}),
    ),
    "plamo3": adapted(
        "llama",
        "Plamo3ForCausalLM",
        renamed=_NO_LAYERS,
        added=_PLAMO_LAYER | inside(f"{_PLAMO}mixer.", {"q_norm.weight k_norm.weight": (16,)}),
        dtype="float16",
    ),
    "qwen4exp-mtp": variant(
        "qwen4_exp_text",
        like="qwen4_exp_text",
        published=QWEN_MTP["published"],
        copied=mtp(3) | {r"^model\.hyper_connection_mixer": "mtp.hyper_connection_mixer"},
        added=inside("mtp.", {"fc_embedding.weight fc_hidden.weight": (64, 64), "pre_fc_norm_hidden.weight": (256,)}),
        flags=(),
    ),
    "rwkv6": adapted(
        "llama",
        "Rwkv6ForCausalLM",
        {"head_size": 16, "layer_norm_epsilon": 1e-5, "rescale_every": 2},
        renamed={".": None},
        added=inside("rwkv.blocks.*.attention.", _V6_MIXES | {"output.weight": (64, 64), "time_faaaa": (4, 16)})
        | inside("rwkv.blocks.*.feed_forward.", {"time_maa_k time_maa_r": (1, 1, 64), "value.weight": (64, 96)})
        | inside("rwkv.", {"embeddings.weight": (VOCAB, 64), "blocks.0.pre_ln.weight blocks.*.ln2.bias": (64,)}),
    ),
    "rwkv6qwen2": adapted("qwen2", "RWKV6Qwen2ForCausalLM", added=inside(f"{L}self_attn.", _V6_MIXES)),
    "rwkv7": adapted(
        "llama",
        "RWKV7ForCausalLM",
        _V7_FIELDS,
        renamed=_NO_LAYERS | {"embed_tokens": "embeddings"},
        added=inside(f"{L}attn.", _V7_MIXES | {"r_proj.weight v_proj.weight o_proj.weight": (64, 64)})
        | {f"{L}attn.{own}_lora.lora.0.weight": (32, 64) for own in "wavg"}
        | {f"{L}attn.{own}_lora.lora.2.weight": (64, 32) for own in "wavg"}
        | inside(f"{L}attn.", {"a_lora.lora.2.bias v_lora.lora.2.bias g_norm.weight": (64,)})
        | inside(L, {"attn_norm.weight ffn_norm.weight ffn.x_k": (64,), "ffn.key.weight": (96, 64)}),
    ),
    "arwkv7": adapted(
        "qwen2",
        "RwkvHybridForCausalLM",
        _V7_FIELDS,
        renamed={"self_attn": None},
        added=inside(f"{L}self_attn.time_mixer.", _V7_MIXES | {"w1 a1 v1 g1": (64, 32), "w2 a2 v2 g2": (32, 64)})
        | inside(f"{L}self_attn.time_mixer.", {"w0 a0 v0": (1, 1, 64), "value.weight output.weight": (64, 64)}),
    ),
}
