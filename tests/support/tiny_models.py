"""Small healthy models to build test files from."""

import json
import struct
from functools import cache
from pathlib import Path

import numpy as np

from tests.support.gguf_bytes import ARR, BOOL, F32, I32, STR, U16, U32, Tensor, Value, write

Metadata = dict[str, Value]

TYPE_F32, TYPE_F16, TYPE_Q8_0, TYPE_Q4_K = 0, 1, 8, 12
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6
WIDTH, HEAD_SIZE, VOCAB = 256, 64, 300
TURN_START, TURN_END = VOCAB - 2, VOCAB - 1
Q8_0_BLOCK = np.dtype([("scale", "<f2"), ("quants", "i1", 32)])
TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


@cache
def _random_data(name: str, count: int, type_id: int) -> bytes:
    values = np.random.default_rng(list(name.encode())).normal(1 if "norm" in name else 0, 0.02, count)
    if type_id != TYPE_Q8_0:
        return values.astype("<f4" if type_id == TYPE_F32 else "<f2").tobytes()
    rows = values.reshape(-1, 32)
    scales = np.abs(rows).max(axis=1) / 127
    blocks = np.empty(len(rows), Q8_0_BLOCK)
    blocks["scale"], blocks["quants"] = scales, np.round(rows / scales[:, None])
    return blocks.tobytes()


def weights(name: str, ne: tuple[int, ...], type_id: int = TYPE_Q8_0) -> Tensor:
    """Random F32, F16 or Q8_0 values seeded by the name: near 1 for norms, otherwise near 0."""
    return Tensor(name, ne, type_id, _random_data(name, int(np.prod(ne)), type_id))


def tiny_llama(ffn: int = 512) -> tuple[Metadata, list[Tensor]]:
    """A healthy two-layer llama with a 300-token SentencePiece vocabulary and a ChatML template."""
    pieces = [
        *"▁abcdefghijklmnopqrstuvwxyz",
        *["▁t", "he", "▁the", "in", "▁a", "er", "on", "re", "▁s", "at", "en", "is"],
    ]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256)), *pieces]
    tokens += ["<|im_start|>", "<|im_end|>"]
    types = [UNKNOWN, CONTROL, CONTROL, *[BYTE] * 256, *[NORMAL] * len(pieces), CONTROL, CONTROL]
    metadata: Metadata = {
        "general.architecture": (STR, "llama"),
        "general.type": (STR, "model"),
        "general.name": (STR, "Tiny Llama"),
        "general.file_type": (U32, 7),
        "general.quantization_version": (U32, 2),
        "llama.block_count": (U32, 2),
        "llama.context_length": (U32, 2048),
        "llama.embedding_length": (U32, WIDTH),
        "llama.feed_forward_length": (U32, ffn),
        "llama.attention.head_count": (U32, 4),
        "llama.attention.head_count_kv": (U32, 2),
        "llama.attention.layer_norm_rms_epsilon": (F32, 1e-5),
        "llama.rope.dimension_count": (U32, HEAD_SIZE),
        "llama.rope.freq_base": (F32, 10000.0),
        "tokenizer.ggml.model": (STR, "llama"),
        "tokenizer.ggml.pre": (STR, "default"),
        "tokenizer.ggml.tokens": (ARR, (STR, tokens)),
        "tokenizer.ggml.scores": (ARR, (F32, [-i if t == NORMAL else 0 for i, t in enumerate(types)])),
        "tokenizer.ggml.token_type": (ARR, (I32, types)),
        "tokenizer.ggml.unknown_token_id": (U32, 0),
        "tokenizer.ggml.bos_token_id": (U32, 1),
        "tokenizer.ggml.eos_token_id": (U32, 2),
        "tokenizer.ggml.eot_token_id": (U32, TURN_END),
        "tokenizer.ggml.add_bos_token": (BOOL, True),
        "tokenizer.chat_template": (STR, TEMPLATE),
    }
    layer = {
        "attn_norm": (WIDTH,),
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (WIDTH, 2 * HEAD_SIZE),
        "attn_v": (WIDTH, 2 * HEAD_SIZE),
        "attn_output": (WIDTH, WIDTH),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (WIDTH, ffn),
        "ffn_up": (WIDTH, ffn),
        "ffn_down": (ffn, WIDTH),
    }
    return metadata, [
        weights("token_embd.weight", (WIDTH, VOCAB), TYPE_F16),
        *(
            weights(f"blk.{i}.{name}.weight", ne, TYPE_F32 if len(ne) == 1 else TYPE_Q8_0)
            for i in range(2)
            for name, ne in layer.items()
        ),
        weights("output_norm.weight", (WIDTH,), TYPE_F32),
        weights("output.weight", (WIDTH, VOCAB), TYPE_F16),
    ]


def tiny_bpe_llama() -> tuple[Metadata, list[Tensor]]:
    """The same healthy model with a byte-level BPE vocabulary."""
    metadata, tensors = tiny_llama()
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    alphabet = [chr(code) for code in [*printable, *range(256, 512 - len(printable))]]
    merges = [f"Ġ {letter}" for letter in "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLM"]
    tokens = items(metadata, "tokenizer.ggml.tokens")
    tokens[3:TURN_START] = alphabet + [merge.replace(" ", "") for merge in merges]
    items(metadata, "tokenizer.ggml.token_type")[3:TURN_START] = [NORMAL] * (TURN_START - 3)
    del metadata["tokenizer.ggml.scores"]
    metadata["tokenizer.ggml.model"] = (STR, "gpt2")
    metadata["tokenizer.ggml.pre"] = (STR, "gpt-2")
    metadata["tokenizer.ggml.merges"] = (ARR, (STR, merges))
    return metadata, tensors


def items(metadata: Metadata, key: str) -> list:
    """An array value's own list, to change in place."""
    return metadata[key][1][1]


def named(tensors: list[Tensor], name: str) -> Tensor:
    return next(t for t in tensors if t.name == name)


def swapped(tensors: list[Tensor], *replacements: Tensor) -> list[Tensor]:
    by_name = {t.name: t for t in replacements}
    return [by_name.get(t.name, t) for t in tensors]


def opaque(name: str, ne: tuple[int, int], type_id: int, size: int) -> Tensor:
    """A tensor whose bytes do not matter, except that any float scale in them is finite."""
    return Tensor(name, ne, type_id, np.random.default_rng(0).integers(1, 32, size, np.uint8).tobytes())


def write_shards(first: Path, count: int) -> list[Path]:
    """Split the healthy model the way llama-gguf-split does, and return the paths."""
    metadata, tensors = tiny_llama()
    step = -(-len(tensors) // count)
    paths = [first.with_name(first.name.replace("00001-of", f"{i + 1:05}-of")) for i in range(count)]
    for i, path in enumerate(paths):
        split = {"split.no": (U16, i), "split.count": (U16, count), "split.tensors.count": (I32, len(tensors))}
        write(path, split if i else metadata | split, tensors[i * step : (i + 1) * step])
    return paths


def write_safetensors(path: Path, tensors: dict[str, tuple[str, list[int], bytes]]) -> None:
    """Each tensor is (dtype, shape, data)."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    body = bytearray()
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(body), len(body) + len(data)]}
        body += data
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def write_many_tensors(path: Path, count: int) -> None:
    """Layers of 5,000 experts, each holding its own number."""
    names = (f"model.layers.{i // 5000}.mlp.experts.{i % 5000}.weight" for i in range(count))
    write_safetensors(path, {name: ("F32", [1, 1], struct.pack("<f", i)) for i, name in enumerate(names)})
