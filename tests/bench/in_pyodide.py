"""What `peers` runs inside a stock Pyodide. Each function returns seconds, as JSON."""

import json
import time
from pathlib import Path

import gguf
import numpy as np

ROW, ROWS = 4096, 1024


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def by_gguf(rows, kind):
    return seconds(lambda: gguf.quants.dequantize(rows, kind))


def each_type(path):
    """By type: ours and gguf's, the best of three turns each."""
    import ggufscope

    found = {}
    for name, blocks in np.load(path).items():
        kind = gguf.GGMLQuantizationType[name]
        weights, size = gguf.GGML_QUANT_SIZES[kind]
        rows = np.resize(blocks, (ROWS, ROW // weights * size))
        turns = [(seconds(lambda: ggufscope.decode(rows, name)), by_gguf(rows, kind)) for _ in range(3)]  # noqa: B023
        found[name] = np.min(turns, axis=0).tolist()
    return json.dumps(found)


def beside_numpy():
    """Ours and numpy's in ms, the best of five turns: F16 to float32, and 32 rows by a matrix of 4,096 × 4,096."""
    import ggufscope
    from ggufscope.kernels import kernels

    weights = np.resize(np.random.default_rng(0).normal(0, 0.02, 2**18).astype(np.float32), (ROW, ROW))
    halves, x = weights[:ROWS].astype(np.float16), weights[:32].copy()
    pairs = [
        (lambda: ggufscope.decode(halves, "F16"), lambda: halves.astype(np.float32)),
        (lambda: kernels.product(x, weights), lambda: np.einsum("ik,jk->ij", x, weights)),
    ]
    return json.dumps(
        [np.min([[1000 * seconds(work) for work in pair] for _ in range(5)], axis=0).tolist() for pair in pairs]
    )


def large_tensor():
    """Its bytes are in memory beforehand, and the values are thrown away."""
    rows = np.frombuffer(Path("/large.bin").read_bytes(), np.uint8).reshape(8192, -1)
    return json.dumps(sum(by_gguf(band, gguf.GGMLQuantizationType.Q4_K) for band in np.split(rows, 512)))
