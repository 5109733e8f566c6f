"""Small healthy checkpoints and adapters, as JSON files by name and stored tensors."""

import json
from pathlib import Path

import numpy as np

from tests.support.tiny_models import (
    TEMPLATE,
    TURN_END,
    TURN_START,
    TYPE_F16,
    VOCAB,
    items,
    tiny_bpe_llama,
    weights,
    write_safetensors,
)

HIDDEN, FFN, HEAD, RANK = 64, 128, 16, 4
Stored = dict[str, tuple[str, list[int], bytes]]


def stored(shapes: dict[str, list[int]]) -> Stored:
    return {name: ("F16", shape, weights(name, tuple(shape), TYPE_F16).data) for name, shape in shapes.items()}


def attention(heads: int = 4) -> dict[str, list[int]]:
    rows = {"q": heads * HEAD, "k": 2 * HEAD, "v": 2 * HEAD, "o": HIDDEN}
    return {f"self_attn.{x}_proj.weight": [count, HIDDEN] for x, count in rows.items()}


def mlp(prefix: str = "mlp") -> dict[str, list[int]]:
    shapes = {"gate": [FFN, HIDDEN], "up": [FFN, HIDDEN], "down": [HIDDEN, FFN]}
    return {f"{prefix}.{x}_proj.weight": shape for x, shape in shapes.items()}


def stack(*layers: dict[str, list[int]]) -> Stored:
    shapes = {"model.embed_tokens.weight": [VOCAB, HIDDEN]}
    norms = {"input_layernorm.weight": [HIDDEN], "post_attention_layernorm.weight": [HIDDEN]}
    for i, layer in enumerate(layers):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in (norms | layer).items()}
    return stored(shapes | {"model.norm.weight": [HIDDEN], "lm_head.weight": [VOCAB, HIDDEN]})


def tiny_checkpoint() -> tuple[dict[str, dict], Stored]:
    """A healthy two-layer llama checkpoint: its JSON files by name, and its tensors."""
    metadata, _ = tiny_bpe_llama()
    tokens = items(metadata, "tokenizer.ggml.tokens")
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    files = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "hidden_size": HIDDEN,
            "intermediate_size": FFN,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": HEAD,
            "vocab_size": VOCAB,
            "max_position_embeddings": 8192,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000.0,
            "tie_word_embeddings": False,
            "bos_token_id": 1,
            "eos_token_id": TURN_END,
            "dtype": "float16",
        },
        "generation_config.json": {"bos_token_id": 1, "eos_token_id": [TURN_END, 2]},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": "<s>",
            "eos_token": "<|im_end|>",
            "chat_template": TEMPLATE,
        },
        "tokenizer.json": {
            "version": "1.0",
            "truncation": None,
            "padding": None,
            "added_tokens": [dict(id=i, content=tokens[i], **flags) for i in (0, 1, 2, TURN_START, TURN_END)],
            "normalizer": None,
            "pre_tokenizer": byte_level,
            "post_processor": None,
            "decoder": byte_level,
            "model": {
                "type": "BPE",
                "vocab": {token: i for i, token in enumerate(tokens)},
                "merges": items(metadata, "tokenizer.ggml.merges"),
            },
        },
    }
    return files, stack(*[attention() | mlp()] * 2)


def save(folder: Path, files: dict[str, dict], tensors: Stored, shards: int = 1, stem: str = "model") -> None:
    folder.mkdir(exist_ok=True)
    if shards == 1:
        write_safetensors(folder / f"{stem}.safetensors", tensors)
    else:
        index = index_of(tensors, shards)
        files = {f"{stem}.safetensors.index.json": index} | files
        for shard in set(index["weight_map"].values()):
            write_safetensors(folder / shard, {n: t for n, t in tensors.items() if index["weight_map"][n] == shard})
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))


def index_of(tensors: Stored, shards: int) -> dict:
    places = {n: f"model-{i * shards // len(tensors) + 1:05}-of-{shards:05}.safetensors" for i, n in enumerate(tensors)}
    return {"metadata": {"total_size": sum(len(t[2]) for t in tensors.values())}, "weight_map": places}


def tiny_adapter() -> tuple[dict[str, dict], Stored]:
    """A healthy PEFT LoRA for the tiny checkpoint."""
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "r": RANK,
        "lora_alpha": 8,
        "target_modules": ["q_proj", "v_proj"],
    }
    shapes = {}
    for i in range(2):
        for target, rows in (("q_proj", HIDDEN), ("v_proj", 2 * HEAD)):
            module = f"base_model.model.model.layers.{i}.self_attn.{target}"
            shapes |= {f"{module}.lora_A.weight": [RANK, HIDDEN], f"{module}.lora_B.weight": [rows, RANK]}
    return {"adapter_config.json": config}, stored(shapes)


def as_float8(tensors: Stored) -> Stored:
    """Every projection as E4M3 numbers that fill the type's range, with the scale that brings them back."""
    codes = np.arange(127)
    exponent, fraction = codes >> 3, (codes & 7) / 8
    levels = np.where(exponent, 2.0 ** (exponent - 7) * (1 + fraction), 2.0**-6 * fraction)
    result = {}
    for name, (dtype, shape, data) in tensors.items():
        result[name] = (dtype, shape, data)
        if name.endswith("_proj.weight"):
            values = np.frombuffer(data, "<f2").astype("<f4")
            scale = np.abs(values).max() / np.float32(448)
            nearest = np.abs(np.abs(values / scale)[:, None] - levels).argmin(axis=1)
            result[name] = ("F8_E4M3", shape, (nearest | (values < 0) << 7).astype("u1").tobytes())
            result[f"{name}_scale_inv"] = ("F32", [1, 1], scale.tobytes())
    return result


FLOAT8 = {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def tiny_qwen35() -> tuple[dict[str, dict], Stored]:
    """A healthy Qwen3.5 checkpoint with one layer for multi-token prediction."""
    files, _ = tiny_checkpoint()
    del files["config.json"]["rope_theta"]
    files["config.json"] |= {
        "architectures": ["Qwen3_5ForCausalLM"],
        "model_type": "qwen3_5_text",
        "num_hidden_layers": 4,
        "full_attention_interval": 4,
        "layer_types": ["linear_attention"] * 3 + ["full_attention"],
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": HEAD,
        "linear_value_head_dim": HEAD,
        "linear_num_key_heads": 4,
        "linear_num_value_heads": 4,
        "mtp_num_hidden_layers": 1,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.5,
            "mrope_section": [2, 1, 1],
        },
    }
    rows = {"in_proj_qkv": 3 * HIDDEN, "in_proj_z": HIDDEN, "in_proj_a": 4, "in_proj_b": 4, "out_proj": HIDDEN}
    linear = {f"{name}.weight": [count, HIDDEN] for name, count in rows.items()}
    linear |= {"A_log": [4], "dt_bias": [4], "conv1d.weight": [3 * HIDDEN, 1, 4], "norm.weight": [HEAD]}
    linear = {f"linear_attn.{name}": shape for name, shape in linear.items()} | mlp()
    full = attention(heads=8) | mlp() | {f"self_attn.{x}_norm.weight": [HEAD] for x in "qk"}
    extra = {f"mtp.layers.0.{name}": shape for name, shape in full.items()} | {"mtp.fc.weight": [HIDDEN, 2 * HIDDEN]}
    norms = "norm pre_fc_norm_embedding pre_fc_norm_hidden layers.0.input_layernorm layers.0.post_attention_layernorm"
    extra |= {f"mtp.{name}.weight": [HIDDEN] for name in norms.split()}
    return files, stack(linear, linear, linear, full) | stored(extra)


GROUP = 32


def tiny_mlx() -> tuple[dict[str, dict], Stored]:
    """The tiny checkpoint as MLX stores it in 4 bits: eight weights in a U32, with a scale and a bias per group."""
    files, tensors = tiny_checkpoint()
    files["config.json"]["quantization"] = {"bits": 4, "group_size": GROUP}
    for name, (_, shape, data) in list(tensors.items()):
        if len(shape) == 2:
            groups = np.frombuffer(data, "<f2").astype("<f4").reshape(-1, GROUP)
            low, step = groups.min(axis=1, keepdims=True), np.ptp(groups, axis=1, keepdims=True) / 15
            codes = np.round((groups - low) / step).astype("u1")
            rows, columns = shape
            tensors[name] = ("U32", [rows, columns // 8], (codes[:, ::2] | codes[:, 1::2] << 4).tobytes())
            for part, values in (("scales", step), ("biases", low)):
                half = values.astype("<f2").tobytes()
                tensors[name.replace("weight", part)] = ("F16", [rows, columns // GROUP], half)
    return files, tensors
