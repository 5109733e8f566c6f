"""Writes adapters with PEFT, spoils some, and records what PEFT makes of each. Run it with TORCH_PYTHON: FILE FOLDER

verdicts.json lists each adapter with its base and a verdict. "error": PEFT raises, or fills a matrix at random.
"warning": it finds tensors missing or unexpected. "none": it loads them all.
"""

import copy
import json
import runpy
import sys
import warnings
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

own = runpy.run_path(str(Path(__file__).with_name("peft_adapters.py")))
causal, lora, train, SIZES, QV = (own[name] for name in ("causal", "lora", "train", "SIZES", "QV"))
ALL = [*QV, "k_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
Q = "base_model.model.model.layers.1.self_attn.q_proj"


def renamed(old, new):
    return lambda tensors, _: {name.replace(old, new, 1): tensor for name, tensor in tensors.items()}


def without(part):
    return lambda tensors, _: {name: tensor for name, tensor in tensors.items() if part not in name}


def reshaped(part, change):
    return lambda tensors, _: {name: change(each).clone() if part in name else each for name, each in tensors.items()}


def configured(**settings):
    return lambda tensors, config: config.update(settings) or tensors


# The sound adapter that each is made from, and how. Those of ALONE show without a base.
ALONE = {
    "no_a": ("plain", without(f"{Q}.lora_A")),
    "no_b": ("plain", without(f"{Q}.lora_B")),
    "no_embedding_a": ("embedding", without("lora_embedding_A")),
    "no_embedding_b": ("embedding", without("lora_embedding_B")),
    "no_tensors": ("plain", without("")),
    "no_target": ("plain", without("v_proj")),
    "no_named_target": ("patterns", without(Q)),
    "no_saved_module": ("causal_saved", without("lm_head")),
    "no_magnitudes": ("dora", without("magnitude")),
    "ungathered": ("plain", reshaped("", lambda tensor: tensor.flatten()[:0])),
    "one_ungathered": ("plain", reshaped(f"{Q}.lora_B", lambda tensor: tensor.flatten()[:0])),
    "head_ungathered": ("saved_modules", reshaped("lm_head", lambda tensor: tensor.flatten()[:0])),
    "flattened": ("plain", reshaped("", torch.flatten)),
    "two_ranks": ("plain", reshaped(f"{Q}.lora_B", lambda tensor: tensor[:, :2])),
    "other_rank": ("plain", configured(r=8)),
    "rank_of_experts": ("experts", configured(rank_pattern={"down_proj": 5})),
    "pattern_lost": ("patterns", configured(rank_pattern={})),
    "pattern_added": ("plain", configured(rank_pattern={r"layers\.1\..*": 2})),
    "no_pattern": ("plain", configured(target_modules="(q_proj")),
    "fewer_targets": ("plain", configured(target_modules=["q_proj"])),
    "fewer_layers_stated": ("plain", configured(layers_to_transform=[0])),
    "excluded": ("plain", configured(exclude_modules=r".*\.1\..*")),
    "dora_off": ("dora", configured(use_dora=False)),
    "compiled": ("plain", renamed("", "_orig_mod.")),
    "compiled_inside": ("plain", renamed("base_model.model.", "base_model.model._orig_mod.")),
    "parallel": ("plain", renamed("", "module.")),
    "checkpointed": ("plain", renamed(".self_attn", "._checkpoint_wrapped_module.self_attn")),
    "wrapped_twice": ("plain", renamed("", "base_model.model.")),
    "no_prefix": ("plain", renamed("base_model.model.", "")),
    "named_default": ("plain", renamed(".weight", ".default.weight")),
    "named_otherwise": ("plain", renamed(".weight", ".chat.weight")),
}
WITH_BASE = {
    "of_backbone": ("plain", renamed(".model.layers", ".layers")),
    "of_a_wrapper": ("plain", renamed(".model.layers", ".model.model.layers")),
    "of_a_vision_model": ("plain", renamed(".model.layers", ".model.language_model.layers")),
    "no_layer": ("plain", without(".1.")),
    "further_target": ("plain", configured(target_modules=[*QV, "down_proj"])),
    "transposed": ("plain", reshaped("v_proj.lora_B", lambda tensor: tensor.repeat(2, 1))),
}


def bases():
    text = SIZES | {"model_type": "llama"}
    vision = {"model_type": "clip_vision_model", "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
    llava = transformers.LlavaConfig(text_config=text, vision_config=vision, image_token_index=3)
    return {
        "wider": causal("llama", hidden_size=32),
        "more_heads": causal("llama", num_key_value_heads=4),
        "deeper": causal("llama", num_hidden_layers=3),
        "shallower": causal("llama", num_hidden_layers=1),
        "fewer_tokens": causal("llama", vocab_size=5),
        "tied": causal("llama", tie_word_embeddings=True),
        "phi3": causal("phi3"),
        "wider_experts": causal("mixtral", num_local_experts=3, intermediate_size=20),
        "llava": transformers.LlavaForConditionalGeneration(llava),
    }


def sound(others):
    cases = {name: case for name, case in own["cases"]().items() if name != "convolutions"}  # which has no checkpoint
    llama, config = cases["plain"][0], cases["plain"][0].config
    classifier = transformers.AutoModelForSequenceClassification.from_config(config)
    return cases | {
        "causal_saved": (llama, lora(modules_to_save=["lm_head"], task_type="CAUSAL_LM")),
        "one_layer": (llama, lora(layers_to_transform=[1], layers_pattern="layers")),
        "by_pattern": (llama, lora(target_modules=r".*\.1\..*_proj", exclude_modules=["o_proj"])),
        "generous_list": (others["phi3"], lora(target_modules=ALL)),
        "tied_tables": (others["tied"], lora(target_modules=["embed_tokens", *QV], ensure_weight_tying=True)),
        "tied_head": (others["tied"], lora(target_modules=["lm_head", *QV])),
        "replicated": (llama, lora(layer_replication=[(0, 2), (1, 2)])),
        "backbone": (llama.model, lora(task_type="FEATURE_EXTRACTION")),
        "classifier": (classifier, lora(task_type="SEQ_CLS")),
        "two_towers": (others["llava"], lora()),
        "ia3": (llama, peft.IA3Config()),
        "prompt": (llama, peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)),
    }


CROSSED = [
    *(("plain", base) for base in ("wider", "more_heads", "deeper", "shallower", "fewer_tokens", "phi3")),
    *((adapter, "fewer_tokens") for adapter in ("embedding", "saved_modules", "trained_tokens")),
    ("plain", "fan_in_fan_out"),
    ("fan_in_fan_out", "plain"),
    ("experts", "wider_experts"),
    ("two_towers", "plain"),
]


def verdict(base, folder):
    def loaded(seed):
        torch.manual_seed(seed)
        return peft.PeftModel.from_pretrained(copy.deepcopy(base), folder)

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            models = loaded(1), loaded(2)
        except Exception:
            return "error"
    if not any("adapter keys" in str(each.message) for each in said):
        return "none"
    first, second = (next(iter(model(input_ids=torch.tensor([[1, 3, 4]])).values())) for model in models)
    return "warning" if first.equal(second) else "error"


def main(out):
    models, held = bases(), []
    for name, (base, config) in sound(models).items():
        train(model := peft.get_peft_model(copy.deepcopy(models.setdefault(name, base)), config))
        model.save_pretrained(out / name)
        held.append((name, name, True))
    for name, (source, change) in (ALONE | WITH_BASE).items():
        config = json.loads((out / source / "adapter_config.json").read_text())
        (out / name).mkdir()
        save_file(
            change(load_file(out / source / "adapter_model.safetensors"), config),
            out / name / "adapter_model.safetensors",
        )
        (out / name / "adapter_config.json").write_text(json.dumps(config))
        held.append((name, source, name in ALONE))
    for name, base in models.items():
        stored = models["plain"] if name in ("backbone", "classifier") else base  # which both are loaded from
        stored.save_pretrained(out / "bases" / name)
    held += [(adapter, base, False) for adapter, base in CROSSED]
    verdicts = [[adapter, base, alone, verdict(models[base].eval(), out / adapter)] for adapter, base, alone in held]
    (out / "verdicts.json").write_text(json.dumps(verdicts))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    main(Path(sys.argv[1]))
