"""Files that nobody here wrote: transformers makes each tiny checkpoint, and llama.cpp's converter each GGUF.

Run it with TORCH_PYTHON: converter_outputs.py FOLDER LLAMA_CPP_SOURCE
It writes a projector for each of MODELS, an FP8 checkpoint with its GGUF, and the architecture of each class.
"""

import json
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from safetensors.torch import load_file, save_file

WIDTH = 256  # of each text model
TEXT = {"hidden_size": WIDTH, "intermediate_size": 32, "num_hidden_layers": 1, "vocab_size": 64, "pad_token_id": 0}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 128, "vocab_size_per_layer_input": 64}
SIZES = {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 4, "num_attention_heads": 2}
VIT = SIZES | {"image_size": 64, "patch_size": 4, "vision_use_head": False}
QWEN = {"hidden_size": 64, "intermediate_size": 80, "depth": 4, "num_heads": 2, "out_hidden_size": WIDTH}
WHISPER = {"d_model": 64, "encoder_ffn_dim": 80, "encoder_layers": 4, "encoder_attention_heads": 2}
CONFORMER = {"hidden_dim": 64, "num_layers": 2, "num_heads": 2, "dim_head": 32}
QUERY_FORMER = SIZES | {"num_hidden_layers": 2, "encoder_hidden_size": 64, "cross_attention_frequency": 1}

# Configurations by class, without its ForConditionalGeneration.
MODELS = {
    "Gemma3": {"vision_config": VIT, "mm_tokens_per_image": 16},
    "Gemma4": {"vision_config": SIZES | {"num_key_value_heads": 2, "head_dim": 32}, "audio_config": SIZES},
    "Gemma4Unified": {"vision_config": {"mm_embed_dim": 64, "output_proj_dims": 64}, "audio_config": {}},
    "Idefics3": {"vision_config": VIT, "scale_factor": 2},
    "Qwen2VL": {"vision_config": {"embed_dim": 64, "hidden_size": WIDTH, "depth": 4, "num_heads": 2}},
    "Qwen2_5_VL": {"vision_config": QWEN | {"fullatt_block_indexes": [1, 3]}},
    "Qwen3VL": {"vision_config": QWEN | {"deepstack_visual_indexes": [1], "out_hidden_size": WIDTH // 2}},
    "Glm4v": {"vision_config": QWEN},
    "Mistral3": {"vision_config": VIT | {"model_type": "pixtral", "head_dim": 32, "hidden_act": "silu"}},
    "Lfm2Vl": {"vision_config": SIZES | {"vision_use_head": False}, "projector_hidden_size": 48},
    "Cohere2Vision": {"vision_config": VIT, "alignment_intermediate_size": 48},
    "MiniCPMV4_6": {"vision_config": VIT, "insert_layer_id": 0},
    "Qwen2Audio": {"audio_config": WHISPER},
    "Voxtral": {"audio_config": SIZES | {"intermediate_size": 256}},
    "VoxtralRealtime": {"audio_config": SIZES | {"head_dim": 16}},
    "AudioFlamingo3": {"audio_config": SIZES},
    "GraniteSpeech": {"encoder_config": CONFORMER, "projector_config": QUERY_FORMER, "has_lora_adapter": False},
}
SIDE_FILES = {
    "preprocessor_config.json": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "max_patches": 4}
    | {"size": {"longest_edge": 64, "shortest_edge": 64}, "min_pixels": 64**2, "max_pixels": 256**2},
    "tokenizer_config.json": {"added_tokens_decoder": {"9": {"content": "[IMG_BREAK]"}}},
}
# transformers 5 saves SigLIP's tensors without a level that the published checkpoints have, and the converter expects.
OLDER_SIGLIP = ("Gemma3", "Lfm2Vl", "Cohere2Vision")


def convert(checkpoint, *flags):
    with patch("sys.argv", ["convert", str(checkpoint), "--outfile", f"{checkpoint}.gguf", *flags]):
        import_module("convert_hf_to_gguf").main()


def projector(name, config, checkpoint):
    kind = getattr(transformers, f"{name}ForConditionalGeneration")
    kind(kind.config_class(text_config=dict(TEXT), **config)).save_pretrained(checkpoint)
    if name in OLDER_SIGLIP:
        tensors = load_file(weights := checkpoint / "model.safetensors")
        level = r"(?<=vision_tower\.)(?!vision_model)"
        save_file({re.sub(level, "vision_model.", key): each.clone() for key, each in tensors.items()}, weights)
    for file, content in SIDE_FILES.items():
        (checkpoint / file).write_text(json.dumps(content))
    convert(checkpoint, "--mmproj", "--outtype", "f16")


def float8(checkpoint):
    """With one scale for each matrix, which is the form that the converter keeps. It has no tokenizer."""
    config = transformers.LlamaConfig(**TEXT | {"num_hidden_layers": 2})
    transformers.LlamaForCausalLM(config).save_pretrained(checkpoint)
    weights = checkpoint / "model.safetensors"
    tensors = {key: each.clone() for key, each in load_file(weights).items()}
    for key in [key for key in tensors if key.endswith("_proj.weight")]:
        scale = tensors[f"{key}_scale_inv"] = tensors[key].abs().max() / 448
        tensors[key] = (tensors[key] / scale).to(torch.float8_e4m3fn)
    save_file(tensors, weights, {"format": "pt"})
    stated = json.loads((checkpoint / "config.json").read_text())
    stated["quantization_config"] = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": None}
    (checkpoint / "config.json").write_text(json.dumps(stated))
    with patch("conversion.llama.LlamaModel.set_vocab", lambda model: model._set_vocab_none()):
        convert(checkpoint)


def architectures():
    conversion, names = import_module("conversion"), import_module("gguf").MODEL_ARCH_NAMES
    conversion.load_all_models()
    classes = conversion.ModelBase._model_classes[conversion.ModelType.TEXT]
    return {name: names[each.model_arch] for name, each in classes.items()}


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    sys.path[:0] = [sys.argv[2], f"{sys.argv[2]}/gguf-py"]
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    for name, config in MODELS.items():
        projector(name, config, folder / "projectors" / name)
    float8(folder / "float8")
    (folder / "architectures.json").write_text(json.dumps(architectures()))
