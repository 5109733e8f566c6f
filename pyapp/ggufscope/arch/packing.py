"""How many weights a checkpoint's tensor holds, where a quantizer has packed several into each stored number."""

import re
from collections.abc import Callable

from ggufscope.model import Model, Tensor

_BITS_KEYS = (
    "quantization.bits",  # MLX
    "quantization_config.bits",  # GPTQ, AWQ
    "quantization_config.w_bit",
    "quantization_config.config_groups.group_0.weights.num_bits",  # compressed-tensors
)
_CONTAINERS = {"I32": 32, "U32": 32, "U8": 8}
_PACKED = (".qweight", ".weight_packed", ".weight")
_BOOKKEEPING = re.compile(r"(\.(qzeros|scales|biases|g_idx|weight_\w+|weight\.[\w.]+)|_proj_scales)$")


def stated_bits(model: Model) -> int | None:
    if (
        model.get("config.quantization_config.load_in_4bit")
        or model.get("config.quantization_config.quant_method") == "mxfp4"
    ):
        return 4
    values = (model.get(f"config.{key}") for key in _BITS_KEYS)
    return next((bits for bits in values if type(bits) is int and 0 < bits <= 8), None)


def weight_counter(model: Model) -> Callable[[Tensor], int]:
    """Scales and zero points count as no weights, as they do in a GGUF's blocks."""
    bits = stated_bits(model)
    if not bits:
        return lambda tensor: tensor.size

    def count(tensor: Tensor) -> int:
        if tensor.type in _CONTAINERS and tensor.name.endswith((*_PACKED, "_proj_blocks")):
            return tensor.size * _CONTAINERS[tensor.type] // bits
        return 0 if _BOOKKEEPING.search(tensor.name) and not tensor.name.endswith(_PACKED) else tensor.size

    return count
