"""Taking packed integers apart. Every array here has the blocks on its first axis."""

import numpy as np

from ggufscope.kernels import kernels
from ggufscope.quants.block import Array

contiguous, planes, fields = kernels.rows, kernels.planes, kernels.fields


def scale(field: Array, axes: int) -> Array:
    """One float per block as float32, shaped to broadcast over `axes` further axes."""
    return (kernels.floats(field) if field.itemsize == 2 else field.astype(np.float32)).reshape(-1, *[1] * axes)


def bits(packed: Array) -> Array:
    """(n, bytes) uint8 to (n, 8 * bytes) int8, low bit first."""
    return fields(packed, 1, 8).view(np.int8)


def join(low: Array, high: Array, shift: int) -> Array:
    """`low | high << shift` for fresh, contiguous int8 codes, eight at a time and in place."""
    words, above = low.view(np.uint64), high.view(np.uint64)
    words |= np.left_shift(above, np.uint64(shift), out=above)
    return low
