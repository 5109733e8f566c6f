"""Files that nobody here wrote: llama.cpp's converter makes each GGUF, of a checkpoint that mostly transformers made.

Run it with TORCH_PYTHON: converter_outputs.py FOLDER LLAMA_CPP_SOURCE
It writes a projector for each design and listing, an FP8 checkpoint with its GGUF, and the architecture of each class.
"""

import copy
import json
import re
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import torch
import transformers
from safetensors.torch import load_file, save_file

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.support.projector_designs import LOADED, OTHERS, RENAMED, SIDE_FILES, TEXT  # noqa: E402
from tests.support.projector_listings import AUDIO_TOKENIZER, LISTED, PROCESSORS  # noqa: E402


def convert(checkpoint, *flags):
    with patch("sys.argv", ["convert", str(checkpoint), "--outfile", f"{checkpoint}.gguf", *flags]):
        import_module("convert_hf_to_gguf").main()


def shaken(tensors, dtype):
    """So that no two norms or biases are alike. A variance stays positive, and a limit finite."""
    for key, each in tensors.items():
        if each.is_floating_point():
            noisy = each.float().nan_to_num(posinf=9, neginf=-9).clamp(-9, 9) + 0.05 * torch.randn(each.shape)
            tensors[key] = (noisy.abs() if key.endswith("_var") else noisy).to(dtype)
    return tensors


def write_projector(checkpoint, tensors, files, dtype):
    save_file(shaken(tensors, dtype), checkpoint / "model.safetensors")
    for file, content in (SIDE_FILES | files).items():
        (checkpoint / file).write_text(json.dumps(content))
    convert(checkpoint, "--mmproj", "--outtype", "f16")


def projector(name, design, checkpoint):
    design, model = copy.deepcopy(design), name.partition("-")[0]
    kind = getattr(transformers, f"{model}ForConditionalGeneration")
    files, dtype = design.pop("files", {}), getattr(torch, design.pop("stored", "bfloat16"))
    published = design.pop("published", {})
    config = design if "thinker_config" in design else {"text_config": dict(TEXT)} | design
    kind(config := kind.config_class(**config)).save_pretrained(checkpoint)
    sections = {key: each for key, each in vars(config).items() if isinstance(each, transformers.PreTrainedConfig)}
    files["defaults.json"] = {key: type(each)().to_dict() for key, each in sections.items() if key != "text_config"}
    tensors = {key: each.clone() for key, each in load_file(checkpoint / "model.safetensors").items()}
    files["config.json"] = json.loads((checkpoint / "config.json").read_text()) | published
    for old, new in RENAMED.get(model, {}).items():
        tensors = {re.sub(old, new, key): each for key, each in tensors.items()}
    write_projector(checkpoint, tensors, files, dtype)


def listed_projector(config, listing, checkpoint):
    """With four layers, where a name has a # for their number."""
    checkpoint.mkdir(parents=True)
    entries = (entry.replace("#", layer).split() for entry in listing.split(",") for layer in "0123")
    tensors = {key: torch.zeros([int(size) for size in shape]) for key, *shape in entries}
    counts = {key: torch.tensor(7) for key in tensors if key.endswith("num_batches_tracked")}
    files = {"config.json": config, "processor_config.json": PROCESSORS.get(checkpoint.name.partition("-")[0], {})}
    if inner := {key.split("/")[1]: tensors.pop(key) for key in list(tensors) if "/" in key}:
        (checkpoint / "audio_tokenizer").mkdir()
        save_file(inner, checkpoint / "audio_tokenizer" / "model.safetensors")
        files["audio_tokenizer/config.json"] = AUDIO_TOKENIZER
    write_projector(checkpoint, tensors | counts, files, torch.bfloat16)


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
    sys.path[:0] = [sys.argv[2], f"{sys.argv[2]}/gguf-py"]
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    for name, config in LOADED.items():
        projector(name, config, folder / "projectors" / name)
    for name, config in OTHERS.items():
        projector(name, config, folder / "more-projectors" / name)
    for name, (config, listing) in LISTED.items():
        listed_projector(config, listing, folder / "more-projectors" / name)
    float8(folder / "float8")
    (folder / "architectures.json").write_text(json.dumps(architectures()))
