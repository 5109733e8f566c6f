"""The kernels in WebAssembly (web/kernels/), on Pyodide's own memory. No other module takes an array's address.

A kernel checks nothing, and a wrong size would overwrite Python's heap. So each array goes through `_address`, which
holds it to the type and size that the call states. The instance shares the memory itself and no view of it, so
it is unharmed when that grows.
"""

import pkgutil
from typing import Any

import numpy as np

from ggufscope.kernels.plain import Array, Distances, Plain, Sums

_KINDS = {np.dtype(np.int8): 0, np.dtype(np.uint8): 1, np.dtype(np.float32): 2}
_NOTHING = np.array([-0.0], np.float32)  # adding it changes no number, not even a zero's sign


def _address(array: Array, size: int, itemsize: int) -> int:
    if array.size != size or array.itemsize != itemsize or not (array.flags.c_contiguous and array.dtype.isnative):
        raise ValueError(
            f"A kernel needs {size} contiguous items of {itemsize} bytes, not {array.shape} {array.dtype}."
        )
    address: int = array.__array_interface__["data"][0]
    return address


def _target(array: Array, size: int, dtype: type) -> int:
    if array.dtype != dtype or not array.flags.writeable:
        raise ValueError(f"A kernel cannot write {dtype.__name__} to this array of {array.dtype}.")
    return _address(array, size, array.itemsize)


def _in_rows(array: Array) -> tuple[Array, int, int]:
    """An array whose rows are each contiguous, to hold on to; its address; and the bytes from row to row."""
    if array.ndim != 2 or not array.dtype.isnative:
        raise ValueError(f"A kernel needs rows and columns, not {array.shape} {array.dtype}.")
    if array.strides[0] < 0 or (array.shape[1] > 1 and array.strides[1] != array.itemsize):
        array = np.ascontiguousarray(array)
    return array, array.__array_interface__["data"][0], array.strides[0]


class Simd(Plain):
    """What has no kernel, such as a type or an empty array, is left to numpy."""

    name = "SIMD"
    chunk = 2**20  # Python's share of each call outweighs the cache here

    def __init__(self, exports: Any) -> None:
        self._call: dict[str, Any] = dict(exports.object_entries())

    def scaled(
        self, codes: Array, signs: Array | None, scale: Array, offset: Array | None, addend: Array | None, out: Array
    ) -> None:
        kind, (groups, size) = _KINDS.get(codes.dtype), codes.shape
        if kind is None or (signs is not None and (kind or signs.dtype != np.int8)):
            return super().scaled(codes, signs, scale, offset, addend, out)
        codes, signs = self.rows(codes), None if signs is None else self.rows(signs)
        scale = np.ascontiguousarray(scale if len(scale) == groups else np.broadcast_to(scale, groups), np.float32)
        terms = [np.ascontiguousarray(_NOTHING if each is None else each, np.float32) for each in (offset, addend)]
        self._call["scaled"](
            kind,
            _target(out, codes.size, np.float32),
            _address(codes, groups * size, codes.itemsize),
            0 if signs is None else _address(signs, codes.size, 1),
            groups,
            size,
            _address(scale, groups, 4),
            *(n for t in terms for n in ((_address(t, 1, 4), 0) if t.size == 1 else (_address(t, groups, 4), 4))),
        )

    def rows(self, field: Array) -> Array:
        if field.flags.c_contiguous:
            return field
        field, address, stride = _in_rows(field)
        out, length = np.empty(field.shape, field.dtype), field.shape[1] * field.itemsize
        self._call["rows"](_address(out, field.size, field.itemsize), address, len(field), length, stride)
        return out

    def planes(self, packed: Array, width: int, run: int) -> Array:
        packed, address, stride = _in_rows(packed)
        count, length = packed.shape
        if packed.itemsize != 1 or width not in (1, 2, 4) or run <= 0 or run % 8 or length % run:
            raise ValueError(f"Rows of {length} {packed.dtype} are no runs of {run} bytes with codes of {width} bits.")
        out = np.empty((count, length * 8 // width), np.int8)
        self._call["planes"](_address(out, out.size, 1), address, count, length, stride, width, run)
        return out

    def fields(self, packed: Array, width: int, count: int) -> Array:
        if packed.itemsize > 4 or not 0 < width * count <= 8 * packed.itemsize:
            return super().fields(packed, width, count)
        packed, size = self.rows(packed), packed.itemsize
        out = np.empty((len(packed), packed.shape[1] * count), packed.dtype)
        places = _address(out, packed.size * count, size), _address(packed, packed.size, size)
        self._call["fields"](*places, packed.size, size, width, count)
        return out

    def looked_up(self, table: Array, index: Array) -> Array:
        if table.itemsize not in (1, 4, 8) or index.itemsize > 4 or len(table).bit_count() != 1:
            return super().looked_up(table, index)
        table, out = np.ascontiguousarray(table), np.empty(index.shape, table.dtype)
        index = self.rows(index) if index.ndim == 2 else np.ascontiguousarray(index)
        self._call["looked_up"](
            _address(out, index.size, table.itemsize),
            _address(table, len(table), table.itemsize),
            table.itemsize,
            len(table) - 1,
            _address(index, index.size, index.itemsize),
            index.itemsize,
            index.size,
        )
        return out

    def columns(self, values: Array, index: Array) -> Array:
        if values.itemsize not in (1, 2, 4) or not (index.size and 0 <= index.min() <= index.max() < values.shape[1]):
            return super().columns(values, index)
        (values, address, stride), index = _in_rows(values), np.ascontiguousarray(index, np.uint32)
        out, size = np.empty((len(values), len(index)), values.dtype), values.itemsize
        places = _address(out, len(values) * len(index), size), address, _address(index, len(index), 4)
        self._call["columns"](*places, len(values), len(index), stride, size)
        return out

    def floats(self, halves: Array, *, is_brain: bool = False) -> Array:
        out = np.empty(halves.shape, np.float32)
        halves = np.ascontiguousarray(halves)
        self._call["floats"](_address(out, halves.size, 4), _address(halves, out.size, 2), out.size, is_brain)
        return out

    def record_starts(self, data: bytes | bytearray, first: int, prefix: int, most: int) -> Array:
        if prefix not in (4, 8) or not 0 <= first <= len(data):
            raise ValueError(f"There are no records with {prefix} bytes of length at {first} of {len(data)} bytes.")
        most = max(min(most, (len(data) - first) // prefix), 0)
        starts, view = np.empty(most + 1, np.uint32), np.frombuffer(data, np.uint8)
        places = _address(starts, most + 1, 4), _address(view, len(data), 1)
        return starts[: self._call["record_starts"](*places, len(data), first, prefix, most) + 1]

    def largest(self, values: Array, row_step: int, col_step: int) -> Array:
        if values.dtype != np.float32 or min(row_step, col_step, values.size) < 1:
            return super().largest(values, row_step, col_step)
        values, address, stride = _in_rows(values)
        (rows, cols), steps = values.shape, (min(row_step, len(values)), min(col_step, values.shape[1]))
        out, ranks = np.empty((-(-rows // steps[0]), -(-cols // steps[1])), np.float32), np.zeros(cols, np.uint32)
        self._call["largest"](_address(out, out.size, 4), address, rows, cols, stride, *steps, _address(ranks, cols, 4))
        return out

    def sums(self, values: Array) -> Sums:
        if values.dtype != np.float32 or not values.size:
            return super().sums(values)
        values, address, stride = _in_rows(values)
        (rows, cols), even = values.shape, values.shape[1] + values.shape[1] % 2
        out, by_column = np.empty((rows, 5)), np.zeros(even)
        self._call["sums"](_address(out, 5 * rows, 8), _address(by_column, even, 8), address, rows, cols, stride)
        total, squares, least, greatest, nonzero = out.T
        return Sums(total, squares, least.astype(np.float32), greatest.astype(np.float32), nonzero, by_column[:cols])

    def distances(self, x: Array, y: Array) -> Distances:
        if not (x.dtype == y.dtype == np.float32 and x.size and x.shape == y.shape):
            return super().distances(x, y)
        x, y, (rows, cols) = self.rows(x), self.rows(y), x.shape
        out = np.empty((rows, 6))
        places = _address(out, 6 * rows, 8), _address(x, rows * cols, 4), _address(y, rows * cols, 4)
        self._call["distances"](*places, rows, cols)
        return Distances(*out.T)

    def count_bytes(self, codes: Array) -> Array:
        counts, codes = np.zeros(256, np.int64), np.ascontiguousarray(codes)
        self._call["count_bytes"](_address(counts, 256, 8), _address(codes, codes.size, 1), codes.size)
        return counts

    def count_floats(self, values: Array, counts: Array) -> None:
        values = np.ascontiguousarray(values)
        self._call["count_floats"](_target(counts, 2**16, np.int64), _address(values, values.size, 4), values.size)

    def product(self, x: Array, weights: Array) -> Array:
        x, weights = np.ascontiguousarray(x, np.float32), np.ascontiguousarray(weights, np.float32)
        (rows, cols), count = x.shape, len(weights)
        if weights.shape != (count, cols):
            raise ValueError(f"Rows of {cols} cannot be multiplied by weights of shape {weights.shape}.")
        out = np.empty((rows, count), np.float32)
        places = _address(out, rows * count, 4), _address(x, rows * cols, 4), _address(weights, count * cols, 4)
        self._call["product"](*places, rows, count, cols)
        return out


def load() -> Simd | None:
    """None in a browser without SIMD, in a Pyodide that hides its memory, and in a checkout that was never built."""
    import js
    import pyodide_js
    from pyodide.ffi import to_js

    try:
        code, memory = to_js(pkgutil.get_data(__name__, "kernels.wasm")), pyodide_js._module.memory
    except (OSError, AttributeError):
        return None
    if not js.WebAssembly.validate(code):
        return None
    imports = to_js({"env": {"memory": memory}}, dict_converter=js.Object.fromEntries)
    return Simd(js.WebAssembly.Instance.new(js.WebAssembly.Module.new(code), imports).exports)
