"""Which of a checkpoint's tensors hold several weights in each stored number, and which only keep their scales."""

import re
from collections.abc import Callable

from ggufscope.model import Model, Tensor

_BITS_KEYS = (
    "quantization.bits",  # MLX
    "quantization_config.bits",  # GPTQ, AWQ
    "quantization_config.w_bit",
    "quantization_config.config_groups.group_0.weights.num_bits",  # compressed-tensors
)
_PACKED_ENDING = re.compile(
    r"(\.qweight|\.weight_packed|(?<=_proj)_blocks)$"
)  # GPTQ and AWQ, compressed-tensors, gpt-oss
_WEIGHT_ENDINGS = (".weight", ".qweight", ".weight_packed", "_blocks", "")
_NARROW_TYPES = ("F4", "F6", "F8", "I8", "U8")
# What a quantizer keeps beside a module's weight.
_BESIDE = re.compile(
    r"(\.(qzeros|scales|biases|g_idx|weight_(?!packed)\w+|weight\.[\w.]+|q?scale_\w+|\w+_scale|input_zero_point)"
    r"|_scales|_scale_inv)$"
)


def stated_bits(model: Model) -> int | None:
    if (
        model.get("config.quantization_config.load_in_4bit")
        or model.get("config.quantization_config.quant_method") == "mxfp4"
    ):
        return 4
    values = (model.get(f"config.{key}") for key in _BITS_KEYS)
    return next((bits for bits in values if type(bits) is int and 0 < bits <= 8), None)


def is_packed(model: Model, tensor: Tensor) -> bool:
    name = tensor.name
    if model.format != "safetensors" or not name.endswith(("weight", "_packed", "_blocks")):
        return False
    if not name.endswith(".weight"):
        return bool(_PACKED_ENDING.search(name))
    if tensor.type == "U32" or f"{name}.absmax" in model.tensors:  # MLX, bitsandbytes
        return True
    return tensor.type in ("U8", "I32") and (f"{name}_scale_2" in model.tensors or (stated_bits(model) or 8) < 8)


def unpacked_name(name: str) -> str:
    return _PACKED_ENDING.sub(".weight", name)


def is_quantized(model: Model, tensor: Tensor) -> bool:
    return is_packed(model, tensor) or (tensor.type.startswith(_NARROW_TYPES) and len(tensor.shape) in (2, 3))


def module_served(name: str) -> str | None:
    """For a name like that of a scale or a zero point, the module whose weight it would belong to."""
    return module if (module := _BESIDE.sub("", name)) != name else None


def weight_counter(model: Model) -> Callable[[Tensor], int]:
    """Scales and zero points count as no weights, as they do in a GGUF's blocks."""
    bits = stated_bits(model)
    if not bits:
        return lambda tensor: tensor.size

    def count(tensor: Tensor) -> int:
        if is_packed(model, tensor):
            return 8 * tensor.bytes // bits
        module = module_served(tensor.name)
        owners = (model.tensors.get(module + ending) for ending in _WEIGHT_ENDINGS) if module else ()
        return 0 if any(owner and is_quantized(model, owner) for owner in owners) else tensor.size

    return count
