"""One matrix of random codes in each scheme's layout, of any size. It needs no quantizer."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from tests.support.gguf_bytes import Tensor, write

MODULE = "model.layers.0.mlp.down_proj"
WEIGHT = f"{MODULE}.weight"


def layouts(rows, cols):
    """By name: the quantization_config, and a function that makes the members."""
    rng = np.random.default_rng(0)

    def codes(dtype, *shape):
        return np.frombuffer(rng.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)

    def scales(dtype, *shape):
        return np.asarray(rng.uniform(0.02, 0.04, shape)).astype(dtype)

    def powers(*shape):
        return rng.integers(118, 122, shape, np.uint8)

    def fp8():
        return (codes("u1", rows, cols) & 0xF7).view(ml_dtypes.float8_e4m3fn)

    def gptq(bits, desc_act=False):
        order = rng.permutation(cols) if desc_act else np.arange(cols)
        return {"quant_method": "gptq", "bits": bits, "group_size": 128, "desc_act": desc_act}, lambda: {
            "qweight": codes("i4", cols * bits // 32, rows),
            "qzeros": codes("i4", cols // 128, rows * bits // 32),
            "scales": scales("f2", cols // 128, rows),
            "g_idx": (order // 128).astype("i4"),
        }

    def awq():
        zeros, shared = codes("i4", cols // 128, rows // 8), scales("f2", cols // 128, rows)
        return {"qweight": codes("i4", cols, rows // 8), "qzeros": zeros, "scales": shared}

    def compressed(members, **weights):
        group = {"targets": ["Linear"], "weights": weights}
        stated = {"quant_method": "compressed-tensors", "quantization_status": "compressed"}
        return stated | {"config_groups": {"group_0": group}}, members

    def packed(dtype, count, group, scale, **more):
        return lambda: {"weight_packed": codes(dtype, rows, cols // count), "weight_scale": scale(cols // group)} | more

    def mlx(bits, group, scale, is_affine=False):
        words = (0xF7F7F7F7 if bits == 8 and not is_affine else 0xFFFFFFFF,)
        return {"bits": bits, "group_size": group}, lambda: {
            "weight": codes("u4", rows, cols * bits // 32) & np.uint32(words),
            "scales": scale(cols // group),
            **({"biases": -scale(cols // group)} if is_affine else {}),
        }

    def nf4(is_nested):
        blocks, state = rows * cols // 64, {"quant_type": "nf4", "blocksize": 64, "shape": [rows, cols]}
        state |= {"nested_blocksize": 256, "nested_offset": 0.05} if is_nested else {}
        nested = {"weight.nested_absmax": scales("f4", -(-blocks // 256)), "weight.nested_quant_map": scales("f4", 256)}
        return {"quant_method": "bitsandbytes", "load_in_4bit": True}, lambda: {
            "weight": codes("u1", rows * cols // 2, 1),
            "weight.absmax": codes("u1", blocks) if is_nested else scales("f4", blocks),
            "weight.quant_map": scales("f4", 16),
            "weight.quant_state.bitsandbytes__nf4": np.frombuffer(json.dumps(state).encode(), "u1"),
            **(nested if is_nested else {}),
        }

    def bf16(count):
        return scales(ml_dtypes.bfloat16, rows, count)

    def e4m3(count):
        return scales(ml_dtypes.float8_e4m3fn, rows, count)

    def e8m0(count):
        return powers(rows, count)

    whole = scales("f4", 1)
    return {
        **{f"GPTQ, {bits} bits": gptq(bits) for bits in (2, 3, 4, 8)},
        "GPTQ, desc_act": gptq(4, desc_act=True),
        "AWQ": ({"quant_method": "awq", "bits": 4, "group_size": 128}, awq),
        "compressed-tensors, 4 bits": compressed(packed("i4", 8, 128, bf16), num_bits=4, group_size=128),
        "compressed-tensors, INT8": compressed(
            lambda: {"weight": codes("i1", rows, cols), "weight_scale": bf16(1)}, num_bits=8, strategy="channel"
        ),
        "compressed-tensors, NVFP4": compressed(
            packed("u1", 2, 16, e4m3, weight_global_scale=whole), num_bits=4, group_size=16
        ),
        "compressed-tensors, MXFP4": compressed(packed("u1", 2, 32, e8m0), num_bits=4, group_size=32),
        "FP8 by tensor": (None, lambda: {"weight": fp8(), "scale_weight": whole}),
        "FP8 by block": (
            {"quant_method": "fp8", "weight_block_size": [128, 128]},
            lambda: {"weight": fp8(), "weight_scale_inv": scales("f4", rows // 128, cols // 128)},
        ),
        "ModelOpt": (
            None,
            lambda: {"weight": codes("u1", rows, cols // 2), "weight_scale": e4m3(cols // 16), "weight_scale_2": whole},
        ),
        "gpt-oss": (
            {"quant_method": "mxfp4"},
            lambda: {"_blocks": codes("u1", 1, cols, rows // 32, 16), "_scales": powers(1, cols, rows // 32)},
        ),
        **{f"MLX, {bits} bits": mlx(bits, 64, bf16, is_affine=True) for bits in (2, 3, 4, 5, 6, 8)},
        "MLX, mxfp4": mlx(4, 32, e8m0),
        "MLX, nvfp4": mlx(4, 16, lambda count: e4m3(count).view("u1")),
        "MLX, mxfp8": mlx(8, 32, e8m0),
        "bitsandbytes, NF4": nf4(is_nested=False),
        "bitsandbytes, NF4 doubly": nf4(is_nested=True),
        "bitsandbytes, int8": (
            {"quant_method": "bitsandbytes", "load_in_8bit": True},
            lambda: {"weight": codes("i1", rows, cols), "SCB": scales("f4", rows)},
        ),
    }


def save(folder, settings, members):
    """A member that is None is left out."""
    folder.mkdir(parents=True, exist_ok=True)
    named = {MODULE + "." * (name[0] != "_") + name: each for name, each in members.items() if each is not None}
    save_file(named, folder / "model.safetensors", {"format": "pt"})
    section = "quantization_config" if "quant_method" in (settings or ()) else "quantization"
    (folder / "config.json").write_text(json.dumps({section: settings} if settings else {}))
    return folder


def checkpoint(folder, name, rows=256, cols=512):
    settings, members = layouts(rows, cols)[name]
    return save(folder, settings, members())


def gguf(path, type_id, blocks, rows, cols, scale=None):
    scales = [Tensor("w.scale", (1,), 0, np.float32(scale).tobytes())] if scale else []
    write(path, {}, [Tensor("w.weight", (cols, rows), type_id, blocks.tobytes()), *scales])
