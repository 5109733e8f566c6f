"""Writing Llama models as GGUF, for the real files and the synthetic ones."""

import json
import random

import gguf
import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
import numpy as np
from safetensors.numpy import load_file

from tests.support import gguf_bytes as raw


def as_bf16(_name, matrix):
    return matrix.view(np.uint8), gguf.GGMLQuantizationType.BF16


def convert(source, target, title, file_type=gguf.LlamaFileType.MOSTLY_BF16, store=as_bf16, **splitting):
    """A Llama checkpoint as GGUF, with the Q/K row order that llama.cpp's RoPE expects.

    `store(name, matrix)` gives its bytes and their type.
    """
    config = json.loads((source / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama", **splitting)
    writer.add_name(title)
    writer.add_file_type(file_type)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])

    tokenizer = json.loads((source / "tokenizer.json").read_text())
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(ids))])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        if count := heads.get(name.split(".")[-2]):
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        name = names.get_name(name, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(name, weights.astype(np.float32))
        else:
            data, kind = store(name, weights)
            writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def large_model(path, q4_k_data, words, filled):
    """A sparse 41 GB file shaped like a 70B Llama, with a 20 MB header.

    Matrices whose names start with `filled` hold blocks drawn from `q4_k_data`. The rest are holes.
    """
    width, ffn, layers, vocab, q4_k = 8192, 28672, 80, 262144, 12
    rng = random.Random(0)
    pieces = words + [rng.choice(words)[:5] + rng.choice(words)[:4] for _ in range(400_000)]
    tokens = list(dict.fromkeys(pieces))[:vocab]
    merges = [f"{rng.choice(tokens)} {rng.choice(words)}" for _ in range(515_000)]
    blocks = q4_k_data.reshape(-1, 144)

    def matrix(name: str, cols: int, rows: int) -> raw.Tensor:
        count = cols * rows // 256
        if name.startswith(filled):
            chosen = np.random.default_rng(0).integers(len(blocks), size=count)
            return raw.Tensor(name, (cols, rows), q4_k, blocks[chosen].tobytes())
        return raw.Tensor(name, (cols, rows), q4_k, count * 144)

    def norm(name: str) -> raw.Tensor:
        return raw.Tensor(name, (width,), 0, np.ones(width, np.float32).tobytes())

    shapes = {
        "attn_q": (width, width), "attn_k": (width, 1024), "attn_v": (width, 1024), "attn_output": (width, width),
        "ffn_gate": (width, ffn), "ffn_up": (width, ffn), "ffn_down": (ffn, width),
    }  # fmt: skip
    tensors = [
        matrix("token_embd.weight", width, vocab),
        matrix("output.weight", width, vocab),
        norm("output_norm.weight"),
    ]
    for i in range(layers):
        tensors += [norm(f"blk.{i}.attn_norm.weight"), norm(f"blk.{i}.ffn_norm.weight")]
        tensors += [matrix(f"blk.{i}.{name}.weight", *shape) for name, shape in shapes.items()]
    sizes = {
        "block_count": layers, "context_length": 131072, "embedding_length": width, "feed_forward_length": ffn,
        "attention.head_count": 64, "attention.head_count_kv": 8,
    }  # fmt: skip
    metadata = {
        "general.architecture": (raw.STR, "llama"),
        **{f"llama.{key}": (raw.U32, value) for key, value in sizes.items()},
        "llama.attention.layer_norm_rms_epsilon": (raw.F32, 1e-5),
        "tokenizer.ggml.model": (raw.STR, "gpt2"),
        "tokenizer.ggml.pre": (raw.STR, "smollm"),
        "tokenizer.ggml.tokens": (raw.ARR, (raw.STR, tokens)),
        "tokenizer.ggml.token_type": (raw.ARR, (raw.I32, [1] * vocab)),
        "tokenizer.ggml.merges": (raw.ARR, (raw.STR, merges)),
    }
    raw.write(path, metadata, tensors)
