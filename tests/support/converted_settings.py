"""The keys that llama.cpp's converter writes for each class that it takes, from a made-up config.json alone.

Run by TORCH_PYTHON, with the folder to write and llama.cpp's source. Writes CLASS-SCALING/ and its .gguf, which
holds the keys and RoPE's tensors. A configuration starts with the usual sizes and gains each field that the class asks
for, with a value that no other field has. Classes that need their weights or further files are left out.
"""

import itertools
import json
import logging
import re
import shutil
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import transformers
from safetensors.numpy import save_file

LAYERS = 4
START = {"hidden_size": 96, "num_hidden_layers": LAYERS, "num_attention_heads": 6, "num_key_value_heads": 2}
START |= {"intermediate_size": 384, "max_position_embeddings": 32768, "rope_theta": 50000.0, "vocab_size": 300}
EPSILONS = {"rms_norm_eps": 3e-6, "layer_norm_eps": 3e-6}
ALTERNATING = ["sliding_attention", "full_attention"] * 2
KDA = {
    "full_attn_layers": [2, 4],
    "short_conv_kernel_size": 3,
    "head_dim": 24,
    "num_heads": 6,
    "gate_lower_bound": -4.0,
}
# For the fields that cannot be just any whole number.
FIELDS = {
    **dict.fromkeys(["n_embd", "d_model", "dim", "model_dim"], 96),
    **dict.fromkeys(["n_head", "n_heads", "num_heads", "swa_num_attention_heads"], 6),
    **dict.fromkeys(["head_dim", "swa_head_dim", "v_head_dim", "swa_v_head_dim", "d_kv", "hidden_size_per_head"], 16),
    **dict.fromkeys(["qk_rope_head_dim", "rotary_dim", "swa_qk_rope_head_dim"], 16),
    **dict.fromkeys(["layer_norm_epsilon", "norm_eps"], 3e-6),
    **dict.fromkeys(["n_positions", "n_ctx", "max_seq_len", "max_context_length"], 32768),
    **dict.fromkeys(["norm_topk_prob", "moe_renormalize", "wkv_has_gate"], True),
    **dict.fromkeys(["partial_rotary_factor", "rotary_pct"], 1.0),
    "ffn_multipliers": [0.5, 1.0, 2.5, 4.0],
    **dict.fromkeys(["num_kv_heads", "num_query_groups", "num_attention_groups"], 2),
    "n_inner": 384,
    "layer_types": ALTERNATING,
    "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
    "mlp_only_layers": [0],
    "no_rope_layer_indices": [1, 3],
    "hybrid_layer_pattern": [0, 1, 1, 0],
    "linear_attn_config": KDA,
    "original_max_position_embeddings": 4096,
    "hidden_act": "silu",
    "activation_function": "silu",
    "topk_method": "noaux_tc",
    "position_layers": ["rope", "nope"] * 2,
    "head_sizes": [16, 32] * 2,
    "attention_layer_indices": [1],
    "compress_ratios": [0, 4, 128, 4],
    "kv_source_layer_ids": [1],
    "index_source_layer_ids": [1, 2],
    "posnet": {"n_embd": 32, "n_layer": 2},
    "convnext": {"n_embd": 48, "n_layer": 3},
    "wkv_version": 7,
    "layer_group_size": 2,
    "attn_layer_period": 2,
    "attn_layer_offset": 1,
    "first_k_dense_replace": 1,
}
ROUTED = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
BY_SIGMOID = ROUTED | {"scoring_func": "sigmoid", "num_shared_experts": 1}
KIMI = BY_SIGMOID | {"mla_use_nope": True, "hidden_act": "situ", "moe_router_activation_func": "sigmoid"}
DELTA = {"layer_types": ["linear_attention"] * 3 + ["full_attention"]}
# What a class takes as optional and its published models have, or what it insists on.
OWN = {
    "CodeShell|.*StableLM|NeoBERT|Orion|PlamoF|RW[F]|ChatGLM": {"rope_theta": None},
    "JAISLM|RW[F]|T5|MPT|PlamoF": {"num_key_value_heads": None},
    "T5|WavTok|LLaDAModel": {"intermediate_size": None},
    "MiMo|NeoBERT|MPT": dict.fromkeys(EPSILONS) | {"layernorm_epsilon": 1e-5},
    "NeoBERT": {"layernorm_epsilon": None},
    "RW[F]": {"multi_query": True},
    "T5": {"tie_word_embeddings": False},
    "PlamoF": {"num_attention_heads": 40, "hidden_size": 640},
    "LLaDAModel": {"d_model": 96, "mlp_hidden_size": 200},
    "MiMo": {"swa_rope_theta": 20000.0},
    "Qwen2_5Omni": {"rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 3]}},
    "Step3p5": {"layer_types": ALTERNATING, "partial_rotary_factors": [1.0, 0.5] * 2, "norm_expert_weight": True}
    | {"rope_theta": [5e6, 1e4] * 2, "attention_other_setting": {"num_attention_heads": 12}}
    | {"swiglu_limits": [0.0, 0.0, 7.0, 7.0], "moe_layers_enum": "1,2,3"},
    "Ricursive": {
        "use_gated_attention": False,
        "embed_scale": 3.0,
        "ffn_clamp_threshold": 9.0,
        "layer_types": ALTERNATING,
    },
    "Arctic": ROUTED,
    "BailingMoeF": ROUTED,
    "BailingMoeV2|Sarvam": BY_SIGMOID | {"partial_rotary_factor": 0.5},
    "Sarvam": {"head_dim": 16, "model_type": "sarvam_moe"},
    "BailingMoeV3": BY_SIGMOID
    | {"no_kda_lora": True, "kda_safe_gate": True, "gated_attention_proj_granularity_type": "head_wise"}
    | {"expert_swiglu_limit_list": [None, 4.0, 5.0, None]},
    "ChatGLM": {"rope_ratio": 5, "layernorm_epsilon": 3e-6, "multi_query_group_num": 2},
    "Clover": ROUTED | DELTA | {"shared_expert_intermediate_size": 48},
    "DeciLM": {
        "block_configs": [
            {"attention": {"n_heads_in_group": group, "replace_with_linear": linear}, "ffn": {"ffn_mult": times}}
            for group, linear, times in [(3, False, 5.25), (None, True, 1.5), (None, False, None), (6, False, 9.0)]
        ]
    },
    "DeepseekF|DeepseekOCR": {"n_routed_experts": 8, "num_experts_per_tok": 2},
    "DeepseekV4|Xing|Youtu|Kimi(VL|K25)": {
        "kv_lora_rank": 40,
        "n_routed_experts": 8,
        "num_experts_per_tok": 2,
        "head_dim": 32,
        "q_lora_rank": 24,
    },
    "DeepseekV4": {"swiglu_limit": 10.0, "scoring_func": "sqrtsoftplus", "num_key_value_heads": 1},
    "DFlash|DSpark|.*DSpark": {"target_layer_ids": [1, 5]},
    "Domyn": {"window_sizes": [[127, 0], [-1, 0]] * 2},
    "Grok": ROUTED | {"final_logit_softcapping": 50.0, "attn_temperature_len": 1024, "hidden_act": "gelu_new"},
    "Grove|LLaDAMoE|RND1|Maple|Metis": ROUTED,
    "LLaDAMoE": {"moe_intermediate_size": None, "expert_intermediate_size": 32},
    "HunYuanMoE": {
        "num_experts": 8,
        "moe_intermediate_size": [32] * 4,
        "moe_topk": [2] * 4,
        "num_shared_expert": [1] * 4,
    },
    "JAISLM": {"activation_function": "swiglu", "position_embedding_type": "alibi", "embeddings_scale": 14.6}
    | {"width_scale": 0.1},
    "K2Horizon": BY_SIGMOID | {"layernorm_num_groups": 2, "mova_num_experts": 4, "mova_num_experts_per_tok": 2},
    "KimiK3": KIMI
    | {"dsa_config": {"dsa_layers": [2, 4], "index_num_heads": 3, "index_head_dim": 8, "index_topk": 99}},
    "Maple": {"nope_on_global_attention": True},
    "MPT": {"attn_config": {"clip_qkv": 6.0, "alibi": True, "alibi_bias_max": 16}},
    "OpenELM": {
        "num_kv_heads": [1, 2, 2, 3],
        "num_query_heads": [4, 4, 6, 6],
        "rope_theta": None,
        "ffn_dim_divisor": 64,
    }
    | {"num_transformer_layers": LAYERS, "num_key_value_heads": None},
    "Plamo3|PLaMo3": {"window_size": 128, "sliding_window_pattern": 2, "rope_local_theta": 20000.0},
    "SmallThinker": {"moe_num_primary_experts": 8, "moe_num_active_primary_experts": 2, "moe_ffn_hidden_size": 32}
    | {"sliding_window_layout": [0, 1, 1, 1], "rope_layout": [0, 1, 1, 1], "sliding_window_size": 4096},
    "Spark2": {"gate_attn_act_mode": "sigmoid", "headwise_attn_output_gate": True, "hidden_act": "gelu"}
    | {
        "rope_parameters": {
            "full_attention": {"rope_theta": 5e6, "partial_rotary_factor": 0.25},
            "sliding_attention": {"rope_theta": 1e4, "partial_rotary_factor": 1.0},
        }
    },
}
ORIGINAL = {"original_max_position_embeddings": 4096}
SCALINGS = {
    "none": None,
    "linear": {"type": "linear", "factor": 4.0},
    "yarn": {"rope_type": "yarn", "factor": 8.0} | ORIGINAL,
    "llama3": {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0} | ORIGINAL,
    "longrope": {"type": "longrope", "long_factor": [*range(2, 10)], "short_factor": [1.5] * 8} | ORIGINAL,
}
SCALED = {
    "LlamaForCausalLM": ["linear", "yarn", "llama3"],
    "Phi3ForCausalLM": ["longrope"],
    "Qwen2ForCausalLM": ["yarn"],
    "DeciLMForCausalLM": ["llama3"],
}


UNCONVERTED = ("DeepseekV4ForCausalLM", "HunYuanMoEV1ForCausalLM")


# These need an optional field, a tensor or a target model for a key that llama.cpp cannot do without.
INCOMPLETE = re.compile("Eagle3|.*Eagle3|ExaoneMoE|JAISLM|Lfm3Omni|Talkie|D1Model|OpenJev")


def write_keys(kind, folder, config):
    import gguf

    (folder / "config.json").write_text(json.dumps(config))
    model = kind(folder, gguf.LlamaFileType.ALL_F32, folder.with_suffix(".gguf"))
    model.set_gguf_parameters()
    writer = getattr(model, "impl", model).gguf_writer
    if not folder.name.endswith("none"):
        for name, tensor in model.generate_extra_tensors():
            writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file(folder.with_suffix(".gguf"))
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(kind, name, folder, scaling):
    """Says why it failed, if it did."""
    config = {"architectures": [name], **START, **EPSILONS} | ({"rope_scaling": scaling} if scaling else {})
    for pattern, own in OWN.items():
        config |= own if re.match(pattern, name) else {}
    config = {field: value for field, value in config.items() if value is not None}
    folder.mkdir()
    save_file({"model.norm.weight": np.ones(1, np.float32)}, folder / "model.safetensors")
    for number in itertools.count(5):
        try:
            with patch.object(kind, "no_mtp", True):
                return write_keys(kind, folder, config)
        except Exception as error:
            field = re.search(r"'(\w+)'", str(error)) if isinstance(error, KeyError) else None
            if not field or field[1] in config:
                shutil.rmtree(folder)
                return repr(error)
            config[field[1]] = FIELDS.get(field[1], number)


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)
    out, source = Path(sys.argv[1]), sys.argv[2]
    sys.path[:0] = [source, f"{source}/gguf-py"]
    import conversion

    conversion.base.AutoConfig = None  # so that it reads config.json as it is
    left_out = {}
    known = {*dir(transformers)} - {*SCALED, *UNCONVERTED}  # converted_architectures.py has those
    for name in (name for name in conversion.TEXT_MODEL_MAP if name not in known):
        if "." in name or INCOMPLETE.match(name):
            continue
        for scaled in SCALED.get(name, ["none"]):
            if why := convert(conversion.get_model_class(name), name, out / f"{name}-{scaled}", SCALINGS[scaled]):
                left_out[f"{name}-{scaled}"] = why
    (out / "left_out.json").write_text(json.dumps(left_out, indent=1))
