"""Files like the real ones, of random weights, that need only gguf, safetensors and tokenizers.

checkpoint/                            BF16 safetensors, config, and a BPE tokenizer with a ChatML template
m-BF16.gguf, m-Q8_0.gguf, m-Q4_0.gguf  its conversions
m-Q4_K_M.gguf, split/                  a mix in which only ffn_down is wide enough for Q4_K; whole, and in 4 shards
imatrix.gguf, imatrix.dat, control-vector.gguf
all-types.gguf                         a matrix of each type that gguf decodes, named by its type
"""

import json
import struct
from functools import partial
from pydoc_data.topics import topics

import gguf
import ml_dtypes
import numpy as np
import tokenizers
from gguf import GGMLQuantizationType as Type
from safetensors.numpy import save_file
from tokenizers import pre_tokenizers

from tests.support import gguf_bytes as raw
from tests.support.llama_files import convert, large_model
from tests.support.tiny_models import TEMPLATE

LAYERS, WIDTH, FFN, HEADS, KV_HEADS, VOCAB = 30, 288, 768, 9, 3, 4096
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<repo_name>", "<file_sep>"]
_KV = WIDTH // HEADS * KV_HEADS
_MATRICES = {
    ("self_attn.q_proj", "attn_q"): (WIDTH, WIDTH),
    ("self_attn.k_proj", "attn_k"): (_KV, WIDTH),
    ("self_attn.v_proj", "attn_v"): (_KV, WIDTH),
    ("self_attn.o_proj", "attn_output"): (WIDTH, WIDTH),
    ("mlp.gate_proj", "ffn_gate"): (FFN, WIDTH),
    ("mlp.up_proj", "ffn_up"): (FFN, WIDTH),
    ("mlp.down_proj", "ffn_down"): (WIDTH, FFN),
}


def _can_decode(kind):
    try:
        gguf.dequantize(np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), kind)
    except NotImplementedError:
        return False
    return True


GGUF_DECODES = [kind for kind in Type if _can_decode(kind)]


def random_blocks(kind, rows, cols):
    """(rows, bytes per row) of random bits, from the blocks that decode to moderate numbers."""
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count = rows * cols // weights
    blocks = np.random.default_rng(kind.value).integers(0, 256, (4 * count + 64, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.dequantize(blocks, kind)).max(axis=1)
    return blocks[largest < 1e6][:count].reshape(rows, -1)


def quantize(matrix, kind):
    """As gguf does. It has no quantizer for Q4_K, so that one rounds to the nearest code."""
    if kind != Type.Q4_K:
        return gguf.quantize(matrix.astype(np.float32), kind)
    groups = matrix.astype(np.float32).reshape(-1, 8, 32)
    lows = -np.minimum(groups.min(axis=2), 0)
    steps = (groups.max(axis=2) + lows) / 15
    d, dmin = (np.maximum(each.max(axis=1, keepdims=True) / 63, 1e-7).astype("<f2") for each in (steps, lows))
    sc, m = (np.clip(np.rint(each / unit), 1, 63).astype(np.uint8) for each, unit in ((steps, d), (lows, dmin)))
    q = np.clip(np.rint((groups + (dmin * m)[..., None]) / (d * sc)[..., None]), 0, 15).astype(np.uint8)
    scales = [sc[:, :4] | sc[:, 4:] >> 4 << 6, m[:, :4] | m[:, 4:] >> 4 << 6, sc[:, 4:] & 15 | m[:, 4:] << 4]
    codes = (q[:, 0::2] | q[:, 1::2] << 4).reshape(-1, 128)
    return np.hstack([d.view(np.uint8), dmin.view(np.uint8), *scales, codes]).reshape(len(matrix), -1)


def _tokenizer():
    """Cut as SmolLM2's is, and trained on Python's own help texts."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), tokenizers.decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCAB, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([*topics.values(), " world é, it's kindness and darkness" * 200], trainer)
    return tokenizer


def _write_checkpoint(folder, rng):
    def values(mean, *shape):
        return (mean + 0.1 * rng.standard_normal(shape, np.float32)).astype(ml_dtypes.bfloat16)

    tensors = {"model.embed_tokens.weight": values(0, VOCAB, WIDTH), "model.norm.weight": values(1, WIDTH)}
    for layer in range(LAYERS):
        tensors |= {f"model.layers.{layer}.{name}.weight": values(0, *shape) for (name, _), shape in _MATRICES.items()}
        for name in ("input", "post_attention"):
            tensors[f"model.layers.{layer}.{name}_layernorm.weight"] = values(1, WIDTH)
    config = {
        "architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH, "intermediate_size": FFN, "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS,
        "vocab_size": VOCAB, "max_position_embeddings": 8192, "rope_theta": 1e5, "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True, "bos_token_id": 1, "eos_token_id": 2,
    }  # fmt: skip
    roles = dict(zip(("unk_token", "bos_token", "eos_token"), SPECIAL, strict=False))
    roles |= {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps(roles))
    tokenizer = _tokenizer()
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.model.save(str(folder))  # vocab.json and merges.txt


def _write_conversions(out):
    kept = {}

    def store(label, name, matrix):
        kind = Type.Q4_K if "ffn_down" in name else Type.Q5_0  # to which Q4_K falls back
        if label != "Q4_K_M":
            kind = Type[label]
        elif name.startswith(("token_embd", "blk.0.ffn_down")) or "attn_v" in name:
            kind = Type.Q8_0
        if (name, kind) not in kept:
            kept[name, kind] = quantize(matrix, kind)
        return kept[name, kind], kind

    def write(path, label, **splitting):
        file_type = gguf.LlamaFileType[f"MOSTLY_{label}"]
        convert(out / "checkpoint", path, "Synthetic", file_type, partial(store, label), **splitting)

    convert(out / "checkpoint", out / "m-BF16.gguf", "Synthetic")
    for label in ("Q8_0", "Q4_0", "Q4_K_M"):
        write(out / f"m-{label}.gguf", label)
    (out / "split").mkdir()
    write(out / "split" / "m-Q4_K_M.gguf", "Q4_K_M", split_max_tensors=100, small_first_shard=True)


def _floats(name, values):
    return raw.Tensor(name, values.shape[::-1], Type.F32, values.astype("<f4").tobytes())


def _write_imatrices(out, rng):
    chunks, size, dataset = 2, 512, b"README.md"
    means = {
        f"blk.{layer}.{name}.weight": rng.lognormal(0, 1, (1, cols)).astype("<f4")
        for layer in range(LAYERS)
        for (_, name), (_, cols) in _MATRICES.items()
    }
    metadata = {"general.type": (raw.STR, "imatrix"), "imatrix.datasets": (raw.ARR, (raw.STR, [dataset]))}
    metadata |= {"imatrix.chunk_count": (raw.U32, chunks), "imatrix.chunk_size": (raw.U32, size)}
    tensors, old = [], [struct.pack("<i", len(means))]
    for name, mean in means.items():
        count = np.full((1, 1), chunks * size)
        tensors += [_floats(f"{name}.in_sum2", mean * count), _floats(f"{name}.counts", count)]
        old += [struct.pack(f"<i{len(name)}s2i", len(name), name.encode(), chunks, mean.size), mean * chunks]
    raw.write(out / "imatrix.gguf", metadata, tensors)
    (out / "imatrix.dat").write_bytes(b"".join([*old, struct.pack("<2i", chunks, len(dataset)), dataset]))


def make(out):
    rng = np.random.default_rng(0)
    _write_checkpoint(out / "checkpoint", rng)
    _write_conversions(out)
    _write_imatrices(out, rng)
    directions = [_floats(f"direction.{layer}", rng.normal(size=WIDTH)) for layer in range(1, LAYERS)]
    metadata = {"general.architecture": (raw.STR, "controlvector"), "controlvector.model_hint": (raw.STR, "llama")}
    raw.write(out / "control-vector.gguf", metadata, directions)
    matrices = [raw.Tensor(kind.name, (512, 32), kind, random_blocks(kind, 32, 512).tobytes()) for kind in GGUF_DECODES]
    raw.write(out / "all-types.gguf", {"general.name": (raw.STR, "all types")}, matrices)


def make_large(out):
    """Its last tensor, of 235M weights, is the one that holds data."""
    blocks = quantize(np.random.default_rng(0).normal(0, 0.1, (WIDTH, FFN)), Type.Q4_K)
    vocabulary = _tokenizer().get_vocab()
    large_model(out / "large-sparse.gguf", blocks, sorted(vocabulary, key=vocabulary.get), "blk.79.ffn_down")
