"""What llama.cpp's converters make of the packed checkpoints, and of variants of them. packed_checkpoints.py runs it.

The variants, dequantized checkpoints and adapters go to FOLDER/conversions. So does NAME.gguf for each that converts,
and outcomes.json, with the error for each that does not.
"""

import json
import runpy
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock, patch

import packed_checkpoints as packed
import peft
import torch
import transformers
from safetensors.torch import load_file, save_file

DEQUANTIZERS = runpy.run_path(Path(__file__).parents[2] / "pyapp/ggufscope/memory/dequantizers.py")["DEQUANTIZERS"]
DEQUANTIZED = {
    "bitsandbytes": ["bnb-nf4-double", "bnb-int8"],
    "compressed-tensors": ["ct-MXFP4A16", "ct-MXFP8", "ct-3-by-row", "ct-mixed"],
    "mlx": ["mlx-by-layer", "mlx-nvfp4", "mlx-experts"],
    "awq": ["awq-4"],
}
ADAPTERS = {
    "lora": {},
    "lora-dora": {"use_dora": True},
    "lora-with-head": {"modules_to_save": ["lm_head"]},
    "lora-rslora": {"use_rslora": True},
    "lora-alpha-pattern": {"alpha_pattern": {"v_proj": 64}},
}


def edited(source, target, config=None, settings=None, tensors=dict, files=None):
    """A field that is None is removed. `tensors` takes the stored ones to the new ones."""
    target.mkdir()
    save_file(tensors(load_file(source / "model.safetensors")), target / "model.safetensors", {"format": "pt"})
    stated = json.loads((source / "config.json").read_text())
    if settings:
        stated["quantization_config"] = without_none(stated.get("quantization_config", {}) | settings)
    for name, content in {"config.json": without_none(stated | (config or {})), **(files or {})}.items():
        (target / name).write_text(json.dumps(content))


def without_none(fields):
    return {name: value for name, value in fields.items() if value is not None}


def dropping(ending):
    return lambda stored: {name: each for name, each in stored.items() if not name.endswith(ending)}


def renaming(old, new):
    return lambda stored: {name.replace(old, new): each for name, each in stored.items()}


def cache_scales(stored):
    return stored | {f"model.layers.{i}.self_attn.{own}_scale": torch.tensor(0.5) for i in (0, 1) for own in "kv"}


def input_scales(stored):
    return stored | {name.replace("weight_", "input_"): torch.tensor(0.5) for name in stored if "_scale" in name}


def bitnet(source, target, linear_class):
    from transformers.integrations.bitnet import pack_weights

    def pack(weight):
        mean = weight.abs().mean().reshape(1)
        codes = pack_weights((weight / mean).round().clamp(-1, 1).to(torch.int8))
        return {"weight": codes, "weight_scale": mean if linear_class == "autobitlinear" else 1 / mean}

    packed.repacked(source, target, {"quant_method": "bitnet", "linear_class": linear_class}, pack)


def ct(**weights):
    return partial(packed.compressed_tensors, group_0=(weights, "Linear"))


def mixed(attention, mlp):
    return partial(packed.compressed_tensors, group_0=(attention, "re:.*attn.*proj"), group_1=(mlp, "re:.*mlp.*proj"))


UNDECLARED = {"quantization_config": None}
OLMO = {"architectures": ["OlmoForCausalLM"], "model_type": "olmo"}
MODELOPT = {"hf_quant_config.json": {"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "NVFP4"}}}
VARIANTS = {  # by what they are made from
    "source": {
        "no-class": partial(edited, config={"architectures": None}),
        "other-class": partial(edited, config={"architectures": ["LlamaForSequenceClassification"]}),
        "stale-settings": partial(edited, settings={"quant_method": "hqq"}),
        "ct-2": ct(num_bits=2, strategy="group", group_size=32),
        "ct-6": ct(num_bits=6, strategy="group", group_size=32),
        "ct-NVFP4-and-FP8": mixed("FP8_DYNAMIC", "NVFP4"),
        "ct-NVFP4-and-INT4": mixed("W4A16", "NVFP4"),
        "bitnet": partial(bitnet, linear_class="bitlinear"),
        "bitnet-auto": partial(bitnet, linear_class="autobitlinear"),
    },
    "source-ragged": {"ct-NVFP4-ragged": partial(packed.compressed_tensors, group_0=("NVFP4A16", "Linear"))},
    "gptq-4": {
        "gptq-no-g-idx": partial(edited, tensors=dropping("g_idx")),
        "gptq-undeclared": partial(edited, config=UNDECLARED),
        "gptq-by-layer": partial(edited, settings={"bits": 8, "dynamic": {"+:.*proj": {"bits": 4}}}),
        "gptq-olmo": partial(edited, config=OLMO, tensors=dropping("norm.weight")),
    },
    "gptq-8-v2": {"gptq-v2-as-format": partial(edited, settings={"checkpoint_format": None, "format": "gptq_v2"})},
    "ct-W8A8": {"ct-static-inputs": partial(edited, tensors=input_scales)},
    "ct-W4A16": {"ct-INT4-cache": partial(edited, tensors=cache_scales)},
    "ct-FP8": {
        "ct-FP8-cache": partial(edited, tensors=cache_scales),
        "fp8-undeclared": partial(edited, config=UNDECLARED),
        "fp8-by-tensor": partial(edited, config={"quantization_config": {"quant_method": "fp8"}}),
        "fp8-unscaled": partial(edited, config=UNDECLARED, tensors=dropping("_scale")),
    },
    "ct-FP8_DYNAMIC": {
        "fbgemm": partial(edited, config={"quantization_config": {"quant_method": "fbgemm_fp8"}}),
        "fp8-by-row": partial(edited, config={"quantization_config": {"quant_method": "fp8"}}),
        "modelopt-FP8": partial(
            edited, config={"quantization_config": {"quant_method": "modelopt", "quant_algo": "FP8"}}
        ),
    },
    "ct-MXFP8": {
        "mxfp8": partial(
            edited,
            config={"quantization_config": {"quant_method": "mxfp8", "weight_block_size": [1, 32]}},
            tensors=renaming("_scale", "_scale_inv"),
        ),
        "modelopt-MXFP8": partial(
            edited, config={"quantization_config": {"quant_method": "modelopt", "quant_algo": "MXFP8"}}
        ),
    },
    "ct-FP8_BLOCK": {
        "fp8-no-block-size": partial(
            edited, config={"quantization_config": {"quant_method": "fp8"}}, tensors=renaming("_scale", "_scale_inv")
        )
    },
    "modelopt": {
        "modelopt-older": partial(edited, config=UNDECLARED, files=MODELOPT),
        "modelopt-undeclared": partial(edited, config=UNDECLARED),
        "modelopt-olmo": partial(edited, config=OLMO, tensors=dropping("norm.weight")),
    },
    "gpt-oss": {"gpt-oss-undeclared": partial(edited, config=UNDECLARED)},
}


def dequantize(source, target, method):
    """By the program that `fit` gives. These checkpoints have no tokenizer."""
    with (
        patch("sys.argv", ["-c", str(source), str(target)]),
        patch("transformers.AutoTokenizer.from_pretrained"),
        patch("mlx_lm.utils.load_tokenizer", MagicMock()),
    ):
        exec(DEQUANTIZERS[method][1], {})


def convert_adapter(base, adapter, out):
    script = Path(import_module("convert_hf_to_gguf").__file__).with_name("convert_lora_to_gguf.py")
    with patch("sys.argv", ["convert", str(adapter), "--base", str(base), "--outfile", str(out)]):
        runpy.run_path(script, run_name="__main__")


def error_of(convert, source, folder):
    out = folder / f"{source.name}.gguf"
    try:
        convert(source, out, *["--no-lazy"] * source.name.startswith("bitnet"))
    except (Exception, SystemExit) as error:
        out.unlink(missing_ok=True)
        return repr(error)
    return None


def main(folder):
    checkpoints, out = [path for path in sorted(folder.iterdir()) if path.is_dir()], folder / "conversions"
    out.mkdir()
    for source, variants in VARIANTS.items():
        for name, make in variants.items():
            make(folder / source, out / name)
    for method, names in DEQUANTIZED.items():
        for name in names:
            dequantize(folder / name, out / f"{name}-dequantized", method)
    outcomes = {path.name: error_of(packed.convert, path, out) for path in [*checkpoints, *sorted(out.iterdir())]}
    for name, settings in ADAPTERS.items():
        config = peft.LoraConfig(r=4, lora_alpha=8, target_modules=["q_proj", "v_proj"], **settings)
        torch.manual_seed(0)
        model = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(folder / "source"), config)
        model.save_pretrained(out / name)
        outcomes[name] = error_of(partial(convert_adapter, folder / "source"), out / name, out)
    (out / "outcomes.json").write_text(json.dumps(outcomes, indent=1))
