"""A checkpoint and its GGUF, written by `safetensors` and `gguf`, and comparing them."""

import json

import gguf
import numpy as np
from safetensors.numpy import save_file

import ggufscope
from ggufscope.reports.strict_json import strict
from tests.support.inner import model_of

HIDDEN, HEADS, KV_HEADS, HEAD = 32, 4, 2, 8
CONFIG = {"hidden_size": HIDDEN, "num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS}
_random = np.random.default_rng(0)


def reseed():
    _random.bit_generator.state = np.random.default_rng(0).bit_generator.state


def normal(*shape):
    return _random.normal(0, 0.1, shape).astype(np.float32)


def reordered(rows, heads):
    """For llama.cpp's RoPE: within a head, row i and row i + half become neighbours."""
    size = len(rows) // heads
    return rows[
        [start + i + half for start in range(0, len(rows), size) for i in range(size // 2) for half in (0, size // 2)]
    ]


def write_checkpoint(folder, tensors, config=()):
    folder.mkdir(exist_ok=True)
    save_file({name: np.ascontiguousarray(each) for name, each in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | dict(config)))
    return folder


def write_gguf(path, architecture, tensors, keys=(), kind=None):
    """With a `kind`, matrices are quantized to it."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in dict(keys).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        if kind and values.ndim > 1:
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, np.ascontiguousarray(values))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def opened(*paths):
    return [model_of(path) for path in paths]


def diff(a, b, *rules, pattern=None, budget=None, imatrix=None):
    """What `ggufscope diff --json` prints."""
    return strict(ggufscope.diff(a, b, pair=rules, tensors=pattern, budget=budget, imatrix=imatrix))
