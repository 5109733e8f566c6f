"""ggml rounds what it multiplies a matrix by, to suit the matrix's type. That is part of what a quant costs."""

import numpy as np

from ggufscope.forward.ops.products import Linear
from ggufscope.forward.plan import Op
from ggufscope.quants import registry
from ggufscope.quants.block import Array

_Q8_0_BLOCK, _Q8_K_BLOCK = 32, 256


def _to_8_bits(x: Array, block: int) -> Array:
    blocks = x.reshape(-1, block)
    step = np.abs(blocks).max(1, keepdims=True) / 127
    stored = step if block == _Q8_K_BLOCK else step.astype(np.float16)
    return np.asarray(np.rint(blocks / np.where(step, step, 1)) * stored).reshape(x.shape)


def _to_bf16(x: Array) -> Array:
    bits = np.ascontiguousarray(x).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def q8_block(op: Op) -> int:
    """How many of its inputs share a scale, if they are rounded to 8 bits; or else 0."""
    kind = registry.by_name(op.weight.stored.tensor.type) if isinstance(op, Linear) else None
    if not (isinstance(op, Linear) and kind and kind.weights > 1 and op.weight.matrix.cols % kind.weights == 0):
        return 0
    return _Q8_K_BLOCK if kind.weights == _Q8_K_BLOCK else _Q8_0_BLOCK


def rounded_inputs(op: Op, inputs: list[Array]) -> list[Array]:
    (x, *rest), kind = inputs, op.weight.stored.tensor.type if isinstance(op, Linear) else None
    with np.errstate(all="ignore"):
        if block := q8_block(op):
            x = _to_8_bits(x, block)
        elif kind in ("BF16", "F16"):
            x = _to_bf16(x) if kind == "BF16" else x.astype(np.float16).astype(np.float32)
    return [x, *rest]
