"""Tiny checkpoints that transformers writes, each whole and with faults, and its loading report on each.

Run by TORCH_PYTHON, with the folder to write, a seed, the number of faulty tensors for each, and the model types. A
type may be followed by a colon and the end of a class's name. `reports.json` then has, by folder, what was changed and
what transformers found missing, misshapen or unexpected; for a whole one, nothing.
"""

import copy
import json
import random
import sys
import warnings
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import AutoConfig
from transformers.models.auto import modeling_auto as auto

LAYERS = 4
# For whichever of these fields a configuration has. No two sizes are alike, so that none can stand in for another.
SIZES = {
    "vocab_size": 101,
    "vocab_size_per_layer_input": 97,
    "hidden_size n_embd d_model dim": 48,
    "num_hidden_layers n_layer n_layers num_layers": LAYERS,
    "num_decoder_layers": 3,
    "num_attention_heads n_head n_heads num_heads": 6,
    "num_key_value_heads num_kv_heads": 2,
    "head_dim d_kv": 10,
    "intermediate_size n_inner d_ff hidden_dim ffn_hidden_size": 56,
    "intermediate_size_mlp prefix_dense_intermediate_size dense_intermediate_size": 44,
    "max_position_embeddings n_positions": 37,
    "type_vocab_size altup_num_inputs": 3,
    "relative_attention_num_buckets laurel_rank": 11,
    "num_experts num_local_experts n_routed_experts moe_num_experts": 5,
    "num_experts_per_tok top_k_experts moe_k n_group num_expert_group topk_group": 1,
    "num_dense_layers first_k_dense_replace": 1,
    "n_shared_experts num_shared_experts moe_num_shared_experts": 3,
    "moe_intermediate_size": 14,
    "shared_expert_intermediate_size shared_intermediate_size moe_shared_expert_intermediate_size": 22,
    "moe_latent_size hidden_size_per_layer_input": 18,
    "decoder_sparse_step interleave_moe_layer_step attn_layer_period": 2,
    "share_expert_dim moe_hidden_size router_hidden_size": 17,
    "q_lora_rank": 26,
    "kv_lora_rank": 19,
    "qk_nope_head_dim linear_key_head_dim": 7,
    "qk_rope_head_dim": 4,
    "v_head_dim linear_value_head_dim": 9,
    "linear_head_dim": 11,
    "linear_num_heads": 8,
    "index_head_dim state_size mamba_d_state ssm_state_size": 13,
    "index_n_heads linear_num_key_heads conv_kernel mamba_d_conv": 3,
    "linear_num_value_heads mamba_n_heads mamba_num_heads": 12,
    "linear_conv_kernel_dim conv_L_cache mamba_head_dim": 5,
    "n_groups mamba_n_groups": 2,
    "mamba_d_ssm": 84,
    "block_multiple_of": 16,
    "num_kv_shared_layers attn_layer_offset": 1,
    "num_nextn_predict_layers pad_token_id": 0,
    "bos_token_id eos_token_id": 2,
}
_MIXED = {"layer_types": ["linear_attention", "full_attention"] * 2}
_WINDOWS = {"layer_types": ["sliding_attention", "full_attention"] * 2}
_GEMMA4 = _WINDOWS | {"global_head_dim": 12, "num_global_key_value_heads": 1}
_CONVOLUTIONS = {"layer_types": ["conv", "full_attention"] * 2}
OWN = {
    "gemma3n_text": _WINDOWS | {"intermediate_size": [56, 52, 56, 58]},
    "gemma4_text": _GEMMA4,
    "gemma4_unified_text": _GEMMA4,
    "granitemoehybrid": _MIXED,
    "lfm2": _CONVOLUTIONS,
    "lfm2_moe": _CONVOLUTIONS,
    "bamba": {"attn_layer_indices": [2]},
    "mamba2": {"head_dim": 16},
    "glm_moe_dsa": {"index_topk_freq": 2},
    "laguna": {"num_attention_heads_per_layer": [6, 4, 6, 8]},
    "qwen3_moe": {"mlp_only_layers": [3], "head_dim": 10},
    "kimi_linear": _MIXED,
    "glm5_next_text": {"qk_rope_head_dim": 0},
    "lfm3": {"layer_types": ["conv", "full_attention", "conv", "sliding_attention"]},
    "mimo_v2_flash": _WINDOWS,
    "step3p5": _WINDOWS | {"num_sliding_attention_heads": 8},
    "chameleon": {"vocabulary_map": {"<image>": 3}, "vq_config": {"base_channels": 32, "channel_multiplier": [1]}},
    "minimax_m3_vl_text": {
        "mlp_layer_types": ["dense", "sparse"] * 2,
        "layer_types": ["full_attention", "minimax_m3_sparse"] * 2,
    },
    "dbrx": {
        "tie_word_embeddings": False,
        "attn_config": {"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 1e4},
        "ffn_config": {"ffn_hidden_size": 56, "moe_num_experts": 5},
    },
    "qwen2": {"head_dim": 10},
    "nemotron_h": {"layers_block_type": ["linear_attention", "moe", "full_attention", "mlp"]},
}
TOWER = {"hidden_size": 16, "embed_dim": 16, "intermediate_size": 20, "num_hidden_layers": 1, "depth": 1}
TOWER |= {"num_attention_heads": 2, "num_heads": 2, "out_hidden_size": 48, "deepstack_visual_indexes": []}
TOWER |= {"layer_types": ["full_attention"]}
SOUND = {"patch_sizes": [4], "hidden_sizes": [8], "depths": [1], "num_hidden_layers": 1, "out_hidden_size": 48}
TOWER_NAMES = ("vis", "vit.", "modal", "connector", "projector", "mlp_AR", "merge", "vqmodel", "audio")
SWITCHES = """
    tie_word_embeddings attention_bias attention_out_bias mlp_bias use_bias bias qkv_bias use_qkv_bias lm_head_bias
    use_conv_bias mamba_conv_bias mamba_proj_bias projectors_bias conv_bias norm_bias decoder_bias classifier_bias
    use_expert_bias use_qk_norm qk_layernorm use_parallel_residual multi_query new_decoder_architecture parallel_attn
    mamba_rms_norm attention_k_eq_v enable_moe_block use_double_wide_mlp block_auto_adjust_ff_dim
    use_sandwich_norm use_attention_gate
"""
LEFT_OUT = """
    head_dim num_key_value_heads n_inner intermediate_size moe_intermediate_size q_lora_rank n_shared_experts
    layer_types mlp_layer_types indexer_types mlp_only_layers first_k_dense_replace decoder_sparse_step moe_layers
    time_step_rank mamba_dt_rank num_decoder_layers type_vocab_size per_layer_config num_kv_shared_layers
"""
CLASSES = (
    auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_MAPPING_NAMES,
)


def tiny_fields(name, rng):
    """With each switch set at random."""
    usual = AutoConfig.for_model(name).to_dict()
    if "text_config" in usual:
        inner = tiny_fields(usual["text_config"]["model_type"], rng)
        tower = usual["vision_config"] and usual["vision_config"] | {
            field: size for field, size in TOWER.items() if field in usual["vision_config"]
        }
        tied = {"tie_word_embeddings": inner.get("tie_word_embeddings", False)}
        audio = {"audio_config": SOUND if name == "muse_spark" else None}  # which cannot do without
        return {"model_type": name, "text_config": inner, "vision_config": tower} | audio | tied
    fields = {field: size for names, size in SIZES.items() for field in names.split() if field in usual}
    if "kv_lora_rank" in usual:
        fields |= {"num_key_value_heads": 6}
        fields.pop("head_dim", None)
    switches = {field: rng.random() < 0.5 for field in SWITCHES.split() if field in usual}
    return {"model_type": name} | fields | switches | copy.deepcopy(OWN.get(name, {}))


def class_of(name, head):
    if head:
        return getattr(transformers, type(AutoConfig.for_model(name)).__name__.removesuffix("Config") + head)
    return getattr(transformers, next(classes[name] for classes in CLASSES if name in classes))


def report(kind, folder):
    try:
        _, info = kind.from_pretrained(folder, output_loading_info=True, ignore_mismatched_sizes=True)
    except Exception as error:  # as when experts cannot be stacked, or the configuration contradicts itself
        return {"faults": [str(error)[:200]], "unexpected": []}
    faults = [*info["missing_keys"], *(each[0] for each in info["mismatched_keys"])]
    return {"faults": sorted(faults), "unexpected": sorted(info["unexpected_keys"])}


def with_field_left_out(config, rng):
    """So that transformers takes its default. Those of the sizes that all tensors share would take too much memory."""
    text = (config := copy.deepcopy(config)).get("text_config", config)
    optional = {*SWITCHES.split(), *LEFT_OUT.split()}
    del text[name := rng.choice(sorted(optional & text.keys()))]
    return f"without {name} in config.json", config


def with_fault(tensors, rng):
    """Only in the text model, and as likely in a rare role as in a common one."""
    names = [name for name in sorted(tensors) if not any(part in name for part in TOWER_NAMES)]
    names = [name for name in names if ".experts." not in name or rng.random() < 0.2]
    name = rng.choice(names)
    shape, rest = list(tensors[name].shape), {own: tensor for own, tensor in tensors.items() if own != name}
    if rng.random() < 0.5 or not shape:
        return f"without {name}", rest
    axis = rng.randrange(len(shape))
    sized = [[*shape[:axis], size, *shape[axis + 1 :]] for size in (shape[axis] + 1, shape[axis] // 2, 2 * shape[axis])]
    other = rng.choice([each for each in (*sized, shape[::-1], [*shape, 1]) if each != shape and all(each)])
    return f"{name} as {other}", rest | {name: torch.zeros(other)}


def write(folder, design, rng, faults):
    name, _, head = design.partition(":")
    kind, fields = class_of(name, head), tiny_fields(name, rng)
    labels = {"num_labels": 7} if "Classification" in head else {}
    model = kind(AutoConfig.for_model(**fields, **labels))
    # As published, and as transformers holds it: with the experts fused, and some names changed.
    forms = {folder / f"{design.replace(':', '-')}-{form}": form == "original" for form in ("original", "held")}
    for whole, is_original in forms.items():
        model.save_pretrained(whole, save_original_format=is_original)
        yield whole, {}
    whole = rng.choice(list(forms))
    tensors, config = load_file(whole / "model.safetensors"), json.loads((whole / "config.json").read_text())
    changes = [(*with_fault(tensors, rng), config) for _ in range(faults)]
    shortened = (with_field_left_out(config, rng) for _ in range(faults // 2))
    changes += [(change, tensors, own) for change, own in shortened]
    for number, (change, own_tensors, own_config) in enumerate(changes):
        (own := whole.with_name(f"{whole.name}.{number}")).mkdir()
        (own / "config.json").write_text(json.dumps(own_config))
        save_file(own_tensors, own / "model.safetensors", {"format": "pt"})
        yield own, {"change": change} | report(kind, own)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    out, seed, count, *designs = sys.argv[1:]
    made = (each for own in designs for each in write(Path(out), own, random.Random(seed + own), int(count)))
    reports = {path.name: found for path, found in made}
    (Path(out) / "reports.json").write_text(json.dumps(reports))
