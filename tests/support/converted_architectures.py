"""A tiny checkpoint of each model type that both transformers and llama.cpp's converter know, and its conversion.

Run by TORCH_PYTHON, with the folder to write, llama.cpp's source, and optionally the names to make. Writes NAME/, with
random BF16 weights, and NAME.f16.gguf. A name is a model type, or one followed by a dash and a variant's name.
held/NAME/ is the same checkpoint as transformers holds it, where that differs. adapted/ has the architectures that
transformers lacks, which are made from their relatives, and lora/ has adapters.
"""

import copy
import io
import json
import logging
import re
import runpy
import sys
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import sentencepiece
import tokenizers
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers import AutoConfig
from transformers.models.auto import modeling_auto as auto

sys.path.insert(0, str(Path(__file__).parent))
from adapted_designs import ADAPTED
from architecture_designs import DESIGNS, LAYERS, SIZES, TOWER, VOCAB

CLASSES = (
    auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    auto.MODEL_MAPPING_NAMES,
)
TEXT = [
    "The quick brown fox jumps over the lazy dog, and then it sleeps in the warm sun.",
    "Pack my box with five dozen liquor jugs: 0 1 2 3 4 5 6 7 8 9!",
    "A model file holds the weights of a network, with the words that it knows.",
]
SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
# Tokens that one converter class or another looks up by name.
NAMED = ["<|endoftext|>", "<|user|>", "<|observation|>", "[gMASK]", "<|im_end|>", "<|startoftext|>", "yes", "no"]


def byte_pairs(*, adds_bos=False):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    special = [*SPECIAL.values(), *NAMED]
    tokenizer.train_from_iterator(TEXT, VOCAB, min_frequency=1, special_tokens=special, show_progress=False)
    if adds_bos:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": adds_bos} | SPECIAL
    return {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": json.dumps(config).encode()}


def word_pieces():
    tokenizer = tokenizers.BertWordPieceTokenizer()
    tokenizer.train_from_iterator(TEXT, VOCAB, min_frequency=1, show_progress=False)
    config = {"tokenizer_class": "BertTokenizer"}
    return {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": json.dumps(config).encode()}


def sentence_pieces(file, **settings):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_writer=(model := io.BytesIO()),
        **{"vocab_size": VOCAB, "hard_vocab_limit": False, "minloglevel": 2, "num_threads": 1} | settings,
    )
    return {file: model.getvalue()}


def as_json(files):
    """transformers' own rendering of a SentencePiece model, with a token for every row of the embedding."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        tokenizer.add_tokens([f"<unused{number}>" for number in range(VOCAB - len(tokenizer))])
        tokenizer.save_pretrained(folder)
        return {name: Path(folder, name).read_bytes() for name in ("tokenizer.json", "tokenizer_config.json")}


def make_tokenizers():
    """The files of each kind of tokenizer."""
    ids = {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3}
    like_llama = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
    pieces = sentence_pieces("tokenizer.model", **like_llama, **ids, remove_extra_whitespaces=False)
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True} | SPECIAL
    pieces["tokenizer_config.json"] = json.dumps(config).encode()
    return {
        "bpe": byte_pairs(),
        "bpe with bos": byte_pairs(adds_bos=True),
        "wordpiece": word_pieces(),
        "spm": pieces,
        "spm as json": as_json(pieces),
        "unigram": sentence_pieces("spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1),
    }


def tiny_fields(model_type, own):
    usual = AutoConfig.for_model(model_type).to_dict()
    if "text_config" in usual:
        text = tiny_fields(usual["text_config"]["model_type"], own)
        towers = {
            name: tower | {field: size for field, size in TOWER.items() if field in tower}
            for name in ("vision_config", "audio_config")
            if (tower := usual.get(name))
        }
        return {"model_type": model_type, "text_config": text} | towers
    fields = {field: size for names, size in SIZES.items() for field in names.split() if field in usual}
    if "kv_lora_rank" in usual:
        fields["num_key_value_heads"] = fields["num_attention_heads"]
        fields.pop("head_dim", None)
    return {"model_type": model_type} | fields | copy.deepcopy(own)


def random_model(model_type, design):
    torch.manual_seed(0)
    config = AutoConfig.for_model(**tiny_fields(model_type, design.fields) | copy.deepcopy(design.outer))
    name = design.head or next(classes[model_type] for classes in CLASSES if model_type in classes)
    model = getattr(transformers, name)(config)
    with torch.no_grad():
        for own, weight in [*model.named_parameters(), *model.named_buffers()]:
            if weight.is_floating_point() and "inv_freq" not in own:
                weight += 0.05 * torch.randn_like(weight)  # so that no two norms are alike
    return model.to(getattr(torch, design.dtype))


def amend_config(folder, design):
    config = json.loads((folder / "config.json").read_text())
    text = config.get("text_config", config)
    text.update(design.published)
    for name in design.without:
        text.pop(name)
    config["architectures"] = [design.named] if design.named else config["architectures"]
    (folder / "config.json").write_text(json.dumps(config))


def amend_tensors(folder, design):
    tensors = load_file(folder / "model.safetensors")
    shapes = {
        re.sub(pattern, new, name): tensor.shape
        for pattern, new in design.copied.items()
        for name, tensor in tensors.items()
        if re.search(pattern, name)
    }
    for pattern, new in design.renamed.items():
        kept = (name for name in tensors if new is not None or not re.search(pattern, name))
        tensors = {re.sub(pattern, new or "", name): tensors[name] for name in kept}
    shapes |= {name.replace("*", str(layer)): shape for name, shape in design.added.items() for layer in range(LAYERS)}
    tensors |= {name: (0.05 * torch.randn(shape)).to(getattr(torch, design.dtype)) for name, shape in shapes.items()}
    for pattern, change in design.changed.items():
        tensors |= {name: change(tensors[name]).contiguous() for name in tensors if re.search(pattern, name)}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    if design.is_indexed:
        index = {"metadata": {}, "weight_map": dict.fromkeys(tensors, "model.safetensors")}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def convert(checkpoint, out, design):
    import conversion
    import convert_hf_to_gguf
    import gguf

    config = json.loads((checkpoint / "config.json").read_text())
    kind = conversion.get_model_class(conversion.get_model_architecture(config, conversion.ModelType.TEXT))
    with ExitStack() as stack:
        # The converter knows a pre-tokenizer by a hash of what the published tokenizer makes of a text.
        for own in (kind, conversion.TextModel):
            stack.enter_context(patch.object(own, "get_vocab_base_pre", lambda *_: "gpt-2"))
        for state in ("no_mtp", "mtp_only"):  # which the flags leave set on the class
            stack.enter_context(patch.object(kind, state, getattr(kind, state)))
        stack.enter_context(patch.dict(gguf.TensorNameMap.block_mappings_cfg))  # which some architectures write into
        stack.enter_context(patch.object(kind, "lerp_weights", {}, create=True))  # which RWKV's classes share
        if not design.tokenizer:
            stack.enter_context(patch.object(kind, "set_vocab", lambda model: model._set_vocab_none()))
        if design.is_raw:
            stack.enter_context(patch.object(conversion.base, "AutoConfig", None))
        if design.tokenizer == "bpe with bos":  # transformers 5 does not read this from the files
            stack.enter_context(patch.object(transformers.TokenizersBackend, "add_bos_token", True))
        flags = [flag.format(corpus=out.parent.parent) for flag in design.flags]
        arguments = ["convert", str(checkpoint), "--outfile", str(out), "--outtype", "f16", "--no-lazy", *flags]
        stack.enter_context(patch("sys.argv", arguments))
        stack.enter_context(patch("sys.stderr", io.StringIO()))
        convert_hf_to_gguf.main()


def save_held(model, folder, original):
    with safe_open(original / "model.safetensors", "pt") as saved:
        if set(saved.keys()) - model.state_dict().keys():
            model.save_pretrained(folder, save_original_format=False)


def make_adapter(out, base, source):
    """With PEFT's names, for the attention and the embedding."""
    (folder := out / "lora" / base).mkdir(parents=True, exist_ok=True)
    tensors = {"model.embed_tokens.lora_embedding_A": (4, VOCAB), "model.embed_tokens.lora_embedding_B": (64, 4)}
    for part, rows in {"q": 64, "k": 32, "v": 32, "o": 64}.items():
        module = f"model.layers.1.self_attn.{part}_proj"
        tensors |= {f"{module}.lora_A.weight": (4, 64), f"{module}.lora_B.weight": (rows, 4)}
    tensors = {f"base_model.model.{name}": torch.randn(shape) for name, shape in tensors.items()}
    save_file(tensors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 4, "lora_alpha": 8}))
    arguments = ["convert", str(folder), "--base", str(out / base), "--outfile", f"{folder}.f16.gguf"]
    with patch("sys.argv", [*arguments, "--outtype", "f16"]), patch("sys.stderr", io.StringIO()):
        runpy.run_path(f"{source}/convert_lora_to_gguf.py", run_name="__main__")


def make(out, name, tokenizer_files):
    design, out = (DESIGNS[name], out) if name in DESIGNS else (ADAPTED[name], out / "adapted")
    model, folder = random_model(design.like or name.partition("-")[0], design), out / name
    model.save_pretrained(folder)
    if name in DESIGNS and not (design.copied or design.added or design.changed):
        save_held(model, out / "held" / name, folder)
    amend_config(folder, design)
    amend_tensors(folder, design)
    for file, content in tokenizer_files.get(design.tokenizer, {}).items():
        (folder / file).write_bytes(content)
    convert(folder, out / f"{name}.f16.gguf", design)
    for adapter in out.glob(f"lora-*-{name}.f16.gguf"):  # which Jina's class writes beside its model
        adapter.unlink()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(1)
    out, source, *names = sys.argv[1:]
    sys.path[:0] = [source, f"{source}/gguf-py"]
    files = make_tokenizers()
    for name in names or [*DESIGNS, *ADAPTED]:
        make(Path(out), name, files)
    for base in () if names else ("llama", "qwen2"):
        make_adapter(Path(out), base, source)
