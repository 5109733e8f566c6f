"""Taking packed integers apart. Every array here has the blocks on its first axis."""

import numpy as np

from ggufscope.quants.block import Array


def scale(field: Array, axes: int) -> Array:
    """One float per block as float32, shaped to broadcast over `axes` further axes."""
    return field.astype(np.float32).reshape(-1, *[1] * axes)


def contiguous(field: Array) -> Array:
    """A copy of an (n, k) field. Moving each block's part as one item is up to ten times as fast as numpy's own way."""
    return np.ascontiguousarray(field.view(f"V{field.shape[1] * field.itemsize}")).view(field.dtype)


def planes(packed: Array, width: int, run: int) -> Array:
    """Unpack `width`-bit codes stored in planes: each `run` bytes give their lowest codes first, then the next.

    (n, bytes) uint8 to (n, codes) int8. `run` is a multiple of 8, so that eight bytes shift as one word.
    """
    words, whole_run = contiguous(packed).view(np.uint64).reshape(-1), np.dtype(f"V{run}")
    mask = np.uint64(0x0101010101010101 * ((1 << width) - 1))
    codes = np.empty((len(words) * 8 // run, 8 // width), whole_run)
    for plane in range(8 // width):
        codes[:, plane] = ((words >> np.uint64(plane * width) if plane else words) & mask).view(whole_run)
    return codes.view(np.int8).reshape(len(packed), -1)


def fields(packed: Array, width: int, count: int) -> Array:
    """Split each integer into its lowest `count` fields of `width` bits, low field first: (n, k) to (n, k * count)."""
    packed, parts = contiguous(packed), np.empty((*packed.shape, count), packed.dtype)
    for i in range(count):
        parts[..., i] = (packed >> i * width) & ((1 << width) - 1)
    return parts.reshape(len(packed), -1)


def bits(packed: Array) -> Array:
    """(n, bytes) uint8 to (n, 8 * bytes) int8, low bit first."""
    return np.unpackbits(contiguous(packed), bitorder="little").view(np.int8).reshape(len(packed), -1)


def join(low: Array, high: Array, shift: int) -> Array:
    """`low | high << shift` for contiguous int8 codes, eight at a time."""
    return (low.view(np.uint64) | (high.view(np.uint64) << np.uint64(shift))).view(np.int8)
