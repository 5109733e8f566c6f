"""Each kernel in numpy: what runs natively, and the reference for `simd`."""

import struct
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_WORTH_PAIRING = 2**12  # indices. A look-up costs the same for two of them as for one
_GUESSED_BYTES, _FEWEST_GUESSED, _WALKED = 2**19, 1024, 4096
_LOW_NIBBLES = np.uint64(0x0F0F0F0F0F0F0F0F)


class Sums(NamedTuple):
    """In float64, but for the ends. Each but the last has one number for each row."""

    total: Array
    squares: Array
    least: Array
    greatest: Array
    nonzero: Array
    column_squares: Array


class Distances(NamedTuple):
    """In float64, with one number for each row."""

    xx: Array
    yy: Array
    xy: Array
    squares: Array  # of y − x
    largest: Array
    differing: Array


@lru_cache(8)
def _pairs(table: bytes) -> Array:
    """Two items of four bytes for each two indices of one."""
    items, both = np.resize(np.frombuffer(table, np.uint32), 256), np.empty((256, 256, 2), np.uint32)
    both[..., 0], both[..., 1] = items, items[:, None]
    return both.view(np.uint64).reshape(-1)


def _dots(x: Array, y: Array) -> Array:
    dots: Array = np.einsum("ij,ij->i", x, y)
    return dots


class Plain:
    name = "numpy"
    chunk = 2**18  # numbers to work on at once, so that the temporaries stay in the processor's cache

    def scaled(
        self, codes: Array, signs: Array | None, scale: Array, offset: Array | None, addend: Array | None, out: Array
    ) -> None:
        """out = scale × (codes × signs + offset) + addend, rounded to float32 at each step.

        `codes`, `signs` and `out` are (groups, size). The others have a float32 for each group, or one for all.
        """
        if signs is not None or offset is not None or codes.dtype != np.float32:
            out[...] = codes if signs is None else codes * signs
            codes = out if offset is None else np.add(out, offset[:, None], out=out)
        np.multiply(codes, scale[:, None], out=out)
        if addend is not None:
            out += addend[:, None]

    def rows(self, field: Array) -> Array:
        """A contiguous (n, k) array. Moving each row as one item is up to ten times as fast as numpy's own way."""
        if field.flags.c_contiguous or field.strides[1] != field.itemsize:
            return np.ascontiguousarray(field)
        return np.ascontiguousarray(field.view(f"V{field.shape[1] * field.itemsize}")).view(field.dtype)

    def planes(self, packed: Array, width: int, run: int) -> Array:
        """Unpack `width`-bit codes stored in planes: each `run` bytes give their lowest codes first, then the next.

        (n, bytes) uint8 to (n, codes) int8. `run` is a multiple of 8, so that eight bytes shift as one word.
        """
        words, whole_run = self.rows(packed).reshape(-1).view(np.uint64), np.dtype(f"V{run}")
        mask = np.uint64(0x0101010101010101 * ((1 << width) - 1))
        codes = np.empty((len(words) * 8 // run, 8 // width), whole_run)
        for plane in range(8 // width):
            codes[:, plane] = ((words >> np.uint64(plane * width) if plane else words) & mask).view(whole_run)
        return codes.view(np.int8).reshape(len(packed), packed.shape[1] * 8 // width)

    def fields(self, packed: Array, width: int, count: int) -> Array:
        """Each integer as its lowest `count` fields of `width` bits, low one first: (n, k) to (n, k × count)."""
        packed, shape = self.rows(packed), (len(packed), packed.shape[1] * count)
        if (packed.dtype.char, width, count) == ("B", 1, 8):
            return np.unpackbits(packed, bitorder="little").reshape(shape)
        if (packed.dtype.char, width, count) == ("B", 4, 2):  # each byte is widened, and eight codes move as one word
            words = np.zeros(-(-packed.size // 4), "<u8")
            words.view("<u2")[: packed.size] = packed.reshape(-1)
            words |= words << np.uint64(4)
            words &= _LOW_NIBBLES
            return words.view(np.uint8)[: 2 * packed.size].reshape(shape)
        parts = np.empty((*packed.shape, count), packed.dtype)
        for i in range(count):
            parts[..., i] = (packed >> i * width) & ((1 << width) - 1)
        return parts.reshape(shape)

    def looked_up(self, table: Array, index: Array) -> Array:
        """The table's length is a power of two, at which an index wraps."""
        if index.itemsize == table.itemsize == 1:
            found = index.tobytes().translate(np.resize(table, 256).tobytes())
            return np.frombuffer(found, table.dtype).reshape(index.shape)
        if (index.itemsize, table.itemsize) == (1, 4) and index.size >= _WORTH_PAIRING and index.size % 2 == 0:
            two = np.ascontiguousarray(index).reshape(-1).view("<u2")
            return _pairs(table.tobytes()).take(two, mode="wrap").view(table.dtype).reshape(index.shape)
        items: Array = table.take((index.view(f"u{index.itemsize}") & np.uint32(len(table) - 1)), mode="wrap")
        return items

    def columns(self, values: Array, index: Array) -> Array:
        """These columns of each row."""
        picked: Array = values.take(index.astype(np.intp, copy=False), axis=1, mode="wrap")
        return picked

    def floats(self, halves: Array, *, is_brain: bool = False) -> Array:
        """The float32 for each float16, or each bfloat16, that these 16 bits hold."""
        out = np.empty(halves.shape, np.float32)
        if is_brain:
            np.left_shift(halves.view(np.uint16), 16, dtype=np.uint32, out=out.view(np.uint32))
        else:
            out[...] = halves.view(np.float16)
        return out

    def record_starts(self, data: bytes | bytearray, first: int, prefix: int, most: int) -> Array:
        """Of records that each begin with their length, in `prefix` little-endian bytes; then the end of the last.

        It gives at most `most` whole ones, and at least one if there is any.
        """
        # A short length ends in a zero, and text seldom holds one. So guess from the zeros, and keep what adds up.
        window = bytes(data[first : first + _GUESSED_BYTES]) if most >= _FEWEST_GUESSED else b""
        if len(window) >= 2 * prefix:
            zero = np.frombuffer(window, np.uint8) == 0
            guessed = np.flatnonzero(zero[prefix - 1 : -1] > zero[prefix:])[: most + 1]
            lengths = np.ndarray(len(window) - prefix + 1, f"<u{prefix}", window, strides=(1,))[guessed[:-1]]
            sure = int(np.append(np.diff(guessed) - prefix == lengths.astype(np.int64), False).argmin())
            if sure >= _FEWEST_GUESSED and guessed[0] == 0:
                return (guessed[: sure + 1] + first).astype(np.uint32)
        starts, unpack = [first], struct.Struct("<Q" if prefix == 8 else "<I").unpack_from
        for _ in range(min(most, _WALKED)):
            if first + prefix > len(data) or (first := first + prefix + unpack(data, first)[0]) > len(data):
                break
            starts.append(first)
        return np.array(starts, np.uint32)

    def largest(self, values: Array, row_step: int, col_step: int) -> Array:
        """By magnitude, in each cell of float32: NaN above infinity, and of equals the positive one."""
        bits, ends = values.view(np.int32), []
        whole, starts = len(bits) // row_step * row_step, np.arange(0, bits.shape[1], min(col_step, bits.shape[1]))
        # As int32 the greatest is the largest positive value; as uint32, the largest negative one if there is any.
        for each in (bits, bits.view(np.uint32)):
            if row_step > 1:
                rest = [each[whole:].max(axis=0, keepdims=True)] if whole < len(each) else []
                each = np.concatenate([each[:whole].reshape(-1, row_step, each.shape[1]).max(axis=1), *rest])
            ends.append((np.maximum.reduceat(each, starts, axis=1) if col_step > 1 else each).view(np.uint32))
        positive, negative = ends
        return np.where(negative << 1 > positive << 1, negative, positive).view(np.float32)

    def sums(self, values: Array) -> Sums:
        """Of (rows, cols) real numbers."""
        wide = values.astype(np.float64)
        total, squares = wide.sum(axis=1), np.square(wide, out=wide)
        ends, nonzero = (values.min(axis=1), values.max(axis=1)), (values != 0).sum(axis=1, dtype=np.int32)
        return Sums(total, squares.sum(axis=1), *ends, nonzero, squares.sum(axis=0))

    def distances(self, x: Array, y: Array) -> Distances:
        """Of two (rows, cols) arrays of real numbers."""
        x, y = x.astype(np.float64), y.astype(np.float64)
        xx, yy, xy = _dots(x, x), _dots(y, y), _dots(x, y)
        sizes = np.abs(np.subtract(y, x, out=y), out=y)
        return Distances(xx, yy, xy, _dots(sizes, sizes), sizes.max(axis=1), (sizes != 0).sum(axis=1, dtype=np.int32))

    def count_bytes(self, codes: Array) -> Array:
        """How many there are of each of the 256."""
        return np.bincount(codes.view(np.uint8).reshape(-1), minlength=256).astype(np.int64, copy=False)

    def count_floats(self, values: Array, counts: Array) -> None:
        """Counts float32 under their top 16 bits, less one first if negative: a bucket holds its lower edge."""
        bits = values.view(np.int32)
        keys = (bits + (bits >> 31)).view(np.uint32) >> 16
        counts += np.bincount(keys.view(np.int32).reshape(-1), minlength=2**16)

    def product(self, x: Array, weights: Array) -> Array:
        """(m, k) and (n, k) to (m, n), in float32."""
        out: Array = x.astype(np.float32, copy=False) @ weights.astype(np.float32, copy=False).T
        return out
