"""Writes adapters with PEFT, each with PEFT's own account of it. Run it with TORCH_PYTHON: peft_adapters.py FOLDER

An adapter's folder also gets deltas.npz, with `get_delta_weight` of each layer after loading it again, and
merged.json, which says whether merging it does exactly that and no more to the base model.
"""

import copy
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from peft.tuners.lora import LoraLayer
from torch import nn

SIZES = {
    "vocab_size": 40, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 4, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0,
}  # fmt: skip
QV = ["q_proj", "v_proj"]
EXPERTS = {"target_modules": ["q_proj"], "target_parameters": ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]}


def causal(kind, **config):
    return transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **SIZES | config))


def lora(**options):
    return peft.LoraConfig(**{"r": 4, "lora_alpha": 12, "target_modules": QV} | options)


def cases():
    llama, biased = causal("llama"), causal("llama", attention_bias=True, mlp_bias=True)
    gpt2, mixtral = causal("gpt2", n_inner=24), causal("mixtral", num_local_experts=3)
    gpt_oss = causal("gpt_oss", num_local_experts=3, num_experts_per_tok=2)
    layers = {"one": nn.Conv1d(3, 5, 3), "two": nn.Conv2d(3, 5, (3, 2)), "point": nn.Conv2d(3, 5, 1)}
    other = nn.ModuleDict(layers | {"three": nn.Conv3d(3, 5, 2), "attention": nn.MultiheadAttention(8, 2)})
    patterns = {
        "rank_pattern": {"layers.1.self_attn.q_proj": 2, "(gate|up)_proj": 6},
        "alpha_pattern": {
            "proj": 99,  # matches nothing: a pattern starts after a dot
            "^layers.0.mlp.up_proj": 98,  # nor this: the path starts with "model"
            r"^model\.layers\.0\.self_attn\.[qk]_proj": 32,
            "q_proj": 5,
            r"layers\.1\..*": 0.5,
            "v_proj": 0,
        },
    }
    return {
        "plain": (llama, lora()),
        "bfloat16": (llama, lora()),
        "patterns": (llama, lora(target_modules="all-linear", **patterns)),
        "rslora": (llama, lora(target_modules="all-linear", use_rslora=True, **patterns)),
        "embedding": (llama, lora(target_modules=["embed_tokens", "lm_head", *QV])),
        "embedding_only": (llama, lora(target_modules=["embed_tokens"])),
        "fan_in_fan_out": (gpt2, lora(target_modules=["c_attn", "c_proj", "wte"])),
        "convolutions": (other, lora(target_modules=list(other), alpha_pattern={"attention": 3})),
        "experts": (mixtral, lora(**EXPERTS)),
        "fused_experts": (mixtral, lora(target_modules=["q_proj", "gate", "w1", "w2", "w3"])),
        "transposed_experts": (gpt_oss, lora(**EXPERTS)),
        "adalora": (llama, peft.AdaLoraConfig(init_r=6, target_r=3, lora_alpha=12, total_step=9, target_modules=QV)),
        "dora": (llama, lora(use_dora=True)),
        "saved_modules": (llama, lora(modules_to_save=["lm_head"])),
        "trained_tokens": (llama, lora(trainable_token_indices=[3, 5])),
        "biases": (biased, lora(bias="all")),
        "lora_bias": (biased, lora(lora_bias=True)),
        "pissa": (llama, lora(init_lora_weights="pissa")),
    }


def train(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.normal_(0, 0.3)
    if isinstance(model.active_peft_config, peft.AdaLoraConfig):  # prune, as its training does
        kept = [True, False, True, True, False, False]
        pattern = {name: kept for name, _ in model.base_model.model.named_parameters() if "lora_E" in name}
        model.active_peft_config.rank_pattern = pattern


def write(folder, base, config):
    model = peft.get_peft_model(copy.deepcopy(base), config)
    train(model)
    model.to(torch.bfloat16 if folder.name == "bfloat16" else torch.float32).save_pretrained(folder)
    loaded = peft.PeftModel.from_pretrained(copy.deepcopy(base), folder)
    layers = {name: layer for name, layer in loaded.named_modules() if isinstance(layer, LoraLayer)}
    deltas = {name: layer.get_delta_weight("default").detach() for name, layer in layers.items()}
    np.savez(folder / "deltas.npz", **deltas)
    before, after = base.state_dict(), loaded.merge_and_unload().state_dict()
    changes = [after[name] - before[name] for name in before if not after[name].equal(before[name])]
    is_delta = all(
        any(change.shape == delta.shape and change.allclose(delta, atol=1e-5) for delta in deltas.values())
        for change in changes
    )
    (folder / "merged.json").write_text(json.dumps(is_delta))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    for name, case in cases().items():
        write(Path(sys.argv[1]) / name, *case)
