"""Expected values from code that we did not write, and comparing with them."""

from functools import cache
from unittest import mock

import gguf
import numpy as np

from tests.support import ggml


def plain_reader(path):
    """gguf's reader slices its memory map for every string, which is much quicker on a plain view of it."""
    with mock.patch("numpy.memmap", return_value=np.asarray(np.memmap(path, mode="r"))):
        return gguf.GGUFReader(path)


def assert_same_bits(actual, expected):
    """Equal bit for bit, so that -0 differs from 0, with any NaN equal to any other."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    actual, expected = np.atleast_1d(actual, expected)
    bits = f"u{actual.itemsize}"
    same = (actual.view(bits) == expected.view(bits)) | (np.isnan(actual) & np.isnan(expected))
    assert same.all(), f"{(~same).sum()} differ, first at {np.argwhere(~same)[0]}"


@cache
def reader(path):
    return plain_reader(path)


def stored(path, name):
    return next(tensor for tensor in reader(path).tensors if tensor.name == name)


def ggml_values(path, name):
    """A matrix as gguf finds it and ggml's C code decodes it."""
    tensor = stored(path, name)
    if tensor.tensor_type == gguf.GGMLQuantizationType.F32:
        return np.array(tensor.data)
    return ggml.dequantize(tensor.data.view(np.uint8), int(tensor.tensor_type))


def gguf_values(path, name):
    """The same through gguf's numpy decoder, for tests that should run without llama.cpp."""
    tensor = stored(path, name)
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)
