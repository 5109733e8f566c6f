"""ggml's own C quantizer and decoder through ctypes: the reference for every block type."""

import ctypes
import os
import re
from functools import cache
from pathlib import Path

import numpy as np

_pointer, _int64 = ctypes.c_void_p, ctypes.c_int64
_ToFloat = ctypes.CFUNCTYPE(None, _pointer, _pointer, _int64)
_Q8_K = 15


class Traits(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("block_size", ctypes.c_int64),
        ("interleave", ctypes.c_int64),
        ("block_bytes", ctypes.c_size_t),
        ("is_quantized", ctypes.c_bool),
        ("to_float", ctypes.c_void_p),
        ("from_float", ctypes.c_void_p),
    ]


def prefix():
    """The folder that .ci/build-llama-cpp made, with bin/ and source/."""
    folder = os.environ.get("LLAMA_CPP")
    return Path(folder) if folder and any(Path(folder).glob("bin/libggml-base.*")) else None


@cache
def _library():
    library = ctypes.CDLL(str(min(prefix().glob("bin/libggml-base.*"))))
    library.ggml_get_type_traits.restype = ctypes.POINTER(Traits)
    library.ggml_quantize_chunk.argtypes = [ctypes.c_int, _pointer, _pointer, _int64, _int64, _int64, _pointer]
    return library


def traits(type_id):
    return _library().ggml_get_type_traits(type_id).contents


@cache
def _type_count():
    """ggml aborts on an id past it."""
    return int(re.search(r"GGML_TYPE_COUNT\s*=\s*(\d+)", (prefix() / "source/ggml/include/ggml.h").read_text())[1])


def types():
    """Name to id, for every type that has not been retired."""
    return {traits(i).name.decode().upper(): i for i in range(_type_count()) if traits(i).block_size}


def decodable_types():
    return {name: i for name, i in types().items() if traits(i).to_float}


def quantize(values, type_id, importance=1):
    """Quantize a (rows, cols) matrix into (rows, bytes per row), with each column's importance, or None."""
    values = np.ascontiguousarray(values, np.float32)
    rows, cols = values.shape
    kind = traits(type_id)
    raw = np.zeros((rows, cols // kind.block_size * kind.block_bytes), np.uint8)
    weights = np.full(cols, 1 if importance is None else importance, np.float32)
    imatrix = None if importance is None else weights.ctypes.data
    _library().ggml_quantize_chunk(type_id, values.ctypes.data, raw.ctypes.data, 0, rows, cols, imatrix)
    return raw


def dequantize(raw, type_id):
    """Decode (rows, bytes per row) into (rows, cols) float32."""
    raw = np.ascontiguousarray(raw, np.uint8)
    kind = traits(type_id)
    values = np.empty((len(raw), raw.shape[1] // kind.block_bytes * kind.block_size), np.float32)
    decode = _ToFloat(("dequantize_row_q8_K", _library())) if type_id == _Q8_K else _ToFloat(kind.to_float)
    decode(raw.ctypes.data, values.ctypes.data, values.size)
    return values
