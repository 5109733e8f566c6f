"""Runs in Pyodide: each SIMD kernel against numpy, and each type against what ggml or gguf made of the same bytes."""

import itertools
import json
import random

import numpy as np

import ggufscope
from ggufscope.kernels import kernels as simd
from ggufscope.kernels.plain import Plain

SIZES = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 67)
SHAPES = list(itertools.product((1, 2, 5), SIZES[1:]))
ODD = np.array([np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1e-45, -1e-45, 1e-39, 3.4e38, -3.4e38, 1, -1], "f4")
plain, rng = Plain(), random.Random(0)


def integers(dtype, *shape):
    return np.frombuffer(rng.randbytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def floats(*shape, odd=0):
    """`odd` is the share, of 256, of special values."""
    usual = integers("i2", *shape).astype("f4") / np.float32(777)
    return np.where(integers("u1", *shape).astype(int) < odd, ODD[integers("u1", *shape) % len(ODD)], usual)


def views(array):
    """As it is; with gaps between its rows, at an odd address; and with neither axis contiguous."""
    wide = np.zeros(len(array) * (array.shape[1] + 3) * array.itemsize + 1, np.uint8)[1:].view(array.dtype)
    spaced = wide.reshape(len(array), array.shape[1] + 3)[:, : array.shape[1]]
    spaced[...] = array
    return array, spaced, np.asfortranarray(array[::-1])[::-1]


def cases():
    for (rows, cols), odd in itertools.product(SHAPES, (0, 12, 256)):
        for values in views(floats(rows, cols, odd=odd)):
            yield "sums", (values,)
            yield "distances", (values, np.where(integers("u1", rows, cols) < 99, values, floats(rows, cols, odd=odd)))
            yield from (("largest", (values, *steps)) for steps in ((1, 1), (2, 4), (4, 32), (1, 2**40)))
            yield "product", (values, floats(cols % 7 + 1, cols, odd=odd // 4))
        for codes in (integers("i1", rows, cols), integers("u1", rows, cols), floats(rows, cols, odd=odd)):
            signs = [None, integers("i1", rows, cols)] if codes.dtype == np.int8 else [None]
            for sign, count, view in itertools.product(signs, (0, 1, rows), views(codes)[:2]):
                terms = [floats(count, odd=odd) if count else None for _ in range(2)]
                yield "scaled", (view, sign, floats(count or rows, odd=odd), *terms)
        yield "count_floats", (floats(rows, cols, odd=odd),)
    for rows, cols in [*SHAPES, (0, 8)]:
        for dtype, forms in {
            "u1": ((1, 8), (2, 4), (4, 2), (3, 2), (8, 1)),
            "u2": ((3, 4), (2, 8)),
            "u4": ((7, 4),),
        }.items():
            for packed in views(integers(dtype, rows, cols)):
                yield from (("fields", (packed, *form)) for form in forms)
                yield "rows", (packed,)
                yield "columns", (packed, integers("u1", 2 * cols + 1) % cols)
                for item, length in (("i1", 16), ("u1", 256), ("f4", 2), ("f4", 256), ("u8", 2048)):
                    yield "looked_up", (integers(item, length), packed)
        for run, width in itertools.product((8, 16, 24, 64), (1, 2, 4)):
            yield from (
                ("planes", (packed, width, run)) for packed in views(integers("u1", rows, run * (cols % 3 + 1)))
            )
        yield "count_bytes", (integers("i1", rows, cols),)
        yield from (("floats", (halves,)) for halves in views(integers("u2", rows, cols)))
    yield "floats", (np.arange(2**16, dtype="u2"),)
    for prefix in (4, 8):
        data = b"".join(size.to_bytes(prefix, "little") + bytes(size) for size in SIZES) + b"\xff" * 9
        for end, most in itertools.product(range(0, len(data) + 1, 3), (1, 99)):
            yield "record_starts", (data[:end], 0, prefix, most)


def results(kernels, name, arguments):
    if name == "scaled":
        kernels.scaled(*arguments, out := np.empty(arguments[0].shape, "f4"))
        return [out]
    if name == "count_floats":
        kernels.count_floats(*arguments, counts := np.ones(2**16, np.int64))
        return [counts]
    if name == "floats":
        return [kernels.floats(*arguments, is_brain=is_brain) for is_brain in (False, True)]
    found = getattr(kernels, name)(*arguments)
    return list(found) if isinstance(found, tuple) else [found]


def same_bits(ours, theirs):
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return False
    bits = f"u{ours.itemsize}"
    return bool(((ours.view(bits) == theirs.view(bits)) | ((ours != ours) & (theirs != theirs))).all())


def agrees(name, arguments):
    ours, theirs = (results(kernels, name, arguments) for kernels in (simd, plain))
    if name not in ("sums", "distances", "product"):
        return all(map(same_bits, ours, theirs))
    # The order of a sum is free, so its rounding goes by the size of its terms, and so does an overflow.
    sizes = results(plain, name, [np.abs(each) for each in arguments])
    rounding = 1e-5 if name == "product" else 1e-13
    for own, other, size in zip(ours, theirs, sizes, strict=True):
        slack = rounding * np.maximum(size.astype("f8"), np.abs(other)) + 1e-43 * (name == "product")
        is_near = (np.abs(own - other) <= slack) | (own == other) | (np.isnan(own) & np.isnan(other))
        if own.shape != other.shape or not (is_near | (np.isinf(size) & (name == "product"))).all():
            return False
    return True


def refuses(name, *arguments):
    try:
        getattr(simd, name)(*arguments)
    except ValueError:
        return True
    return False


def wrong_sizes():
    codes, scale, out = integers("i1", 4, 8), floats(4), np.empty((4, 8), "f4")
    frozen = np.frombuffer(bytes(128), "f4").reshape(4, 8)
    return {
        "short output": ("scaled", codes, None, scale, None, None, out[:3]),
        "spaced output": ("scaled", codes, None, scale, None, None, np.empty((4, 16), "f4")[:, ::2]),
        "read-only output": ("scaled", codes, None, scale, None, None, frozen),
        "short signs": ("scaled", codes, codes[:3], scale, None, None, out),
        "short scales": ("scaled", codes, None, scale[:3], None, None, out),
        "short addends": ("scaled", codes, None, scale, None, scale[:3], out),
        "ragged runs": ("planes", codes, 4, 16),
        "narrow halves": ("floats", codes),
        "few counts": ("count_floats", out, np.zeros(256, np.int64)),
        "other width": ("product", out, floats(4, 9)),
        "past the end": ("record_starts", b"abc", 4, 8, 1),
    }


def run():
    """JSON: what ran, and what went wrong."""
    ran, wrong = set(), []
    with np.errstate(all="ignore"):
        for name, arguments in cases():
            ran.add(name)
            if not agrees(name, arguments):
                wrong.append(f"{name} {[getattr(each, 'shape', each) for each in arguments]}")
    wrong += [f"{case} is taken" for case, call in wrong_sizes().items() if not refuses(*call)]

    import pyodide_js

    before, blocks = pyodide_js._module.HEAPU8.length, np.load("/blocks.npz")
    ballast = np.ones(before + 2**20, np.uint8)  # so that the memory grows, and the next arrays lie in its new part
    names = [name for name in blocks if f"{name} values" in blocks]
    wrong += [name for name in names if not same_bits(ggufscope.decode(blocks[name], name), blocks[f"{name} values"])]
    grew = pyodide_js._module.HEAPU8.length > before and bool(ballast.all())
    return json.dumps({"kernels": simd.name, "ran": sorted(ran), "types": names, "grew": grew, "wrong": wrong[:20]})
