import asyncio

import numpy as np
import pytest

from ggufscope.native.opening import open_on
from ggufscope.sources.cache import PAGE, RangeCache
from ggufscope.sources.native import NativeHost
from ggufscope.weights import statistics as module
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights
from tests.support.inner import model_of
from tests.support.reference import ggml_values, stored
from tests.support.tiny_models import write_safetensors


def measure(path, name, rows=None):
    model = model_of(path)
    tensor = model.tensors[name]
    return asyncio.run(module.statistics(Stored(Weights(model, tensor)), rows or range(tensor.rows)))


def assert_equals_numpy(result, matrix):
    wide = matrix.astype(np.float64)
    good = np.isfinite(wide)
    finite, zeroed = wide[good], np.where(good, wide, 0)
    counts = matrix.size, (matrix == 0).sum(), np.isnan(wide).sum(), np.isinf(wide).sum()
    assert (result.count, result.zeros, result.nan, result.infinite) == counts
    first = result.first_non_finite
    assert ([[first.row, first.col]] if first else []) == np.argwhere(~good)[:1].tolist()
    np.testing.assert_allclose(result.rows.rms, np.sqrt(np.square(zeroed).mean(axis=1)), rtol=1e-6, atol=1e-45)
    np.testing.assert_allclose(result.cols.rms, np.sqrt(np.square(zeroed).mean(axis=0)), rtol=1e-6, atol=1e-45)
    if not finite.size:
        assert result.finite is None
        return
    found = result.finite
    assert (found.least.value, found.greatest.value) == (matrix[good].min(), matrix[good].max())
    assert (found.largest.row, found.largest.col) == np.unravel_index(np.abs(zeroed).argmax(), matrix.shape)
    assert found.mean == pytest.approx(finite.mean(), rel=1e-9, abs=1e-15)
    assert found.deviation == pytest.approx(finite.std(), rel=1e-9, abs=1e-15)
    histogram = found.histogram
    edges = histogram.start + histogram.width * np.arange(len(histogram.counts) + 1)
    expected = np.histogram(finite, [-np.inf, *edges, np.inf])[0]
    assert [histogram.below, *histogram.counts, histogram.above] == expected.tolist()
    assert histogram.below + histogram.above <= 2e-5 * finite.size
    assert len(histogram.counts) > 20 or len(np.unique(finite)) < 20


def test_a_tensor_of_every_type_equals_numpy_on_ggmls_values(real):
    for name, matrix in np.load(real / "all-types.npz").items():
        assert_equals_numpy(measure(real / "all-types.gguf", name), matrix)


def test_the_real_embedding_and_its_codes_equal_numpy(real):
    path, name = real / "smol-Q8_0.gguf", "token_embd.weight"
    result = measure(path, name)
    assert_equals_numpy(result, ggml_values(path, name))
    codes = stored(path, name).data.reshape(-1, 34)[:, 2:].view(np.int8).astype(int)
    assert (result.codes.first, result.codes.counts.tolist()) == (-128, np.bincount(codes.reshape(-1) + 128).tolist())


def damaged(rng):
    matrix = rng.normal(size=(700, 500)).astype(np.float32)
    matrix[300:600] = np.nan  # whole chunks
    matrix[[20, 20, 650, 651, 9], [400, 7, 3, 3, 9]] = [np.inf, np.nan, -np.inf, 1e6, -0.0]
    return matrix


MATRICES = {
    "damaged": damaged,
    "on the edges of bins": lambda rng: (rng.integers(-40, 40, (600, 300)) / 8).astype(np.float32),
    "crowded far from zero": lambda rng: rng.normal(1000, 0.01, (600, 300)).astype(np.float32),
    "subnormal": lambda rng: (rng.normal(size=(50, 50)) * 1e-37).astype(np.float32),
    "constant": lambda rng: np.full((3, 5), -1, np.float32),
    "zeros": lambda rng: np.zeros((3, 5), np.float32),
    "all NaN": lambda rng: np.full((3, 5), np.nan, np.float32),
    "long rows": lambda rng: rng.normal(size=(2, 200_000)).astype(np.float32),
    "float64": lambda rng: rng.normal(size=(60, 30)),
    "float64 below float32": lambda rng: rng.normal(size=(30, 30)) * 1e-60,
    "one among zeros": lambda rng: np.pad(np.full((1, 1), 0.01, np.float32), 500),
    "int64": lambda rng: rng.integers(-(2**62), 2**62, (60, 30)),
    "int8": lambda rng: rng.integers(-128, 128, (60, 30), np.int8),
    "bool": lambda rng: rng.random((60, 30)) < 0.3,
}


def write_matrix(path, matrix):
    dtype = "BOOL" if matrix.dtype == bool else f"{matrix.dtype.kind.upper()}{8 * matrix.itemsize}"
    write_safetensors(path, {"t": (dtype, list(matrix.shape), matrix.tobytes())})


@pytest.mark.parametrize("name", MATRICES)
def test_odd_distributions_equal_numpy(tmp_path, name):
    matrix = MATRICES[name](np.random.default_rng(0))
    write_matrix(tmp_path / "m", matrix)
    assert_equals_numpy(measure(tmp_path / "m", "t"), matrix)


def test_along_a_very_long_axis_neighbours_share_a_magnitude(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_MOST_MAGNITUDES", 100)
    matrix = np.random.default_rng(0).normal(size=(800, 400)).astype(np.float32)
    write_matrix(tmp_path / "m", matrix)
    rows = measure(tmp_path / "m", "t", range(101, 800)).rows
    assert (rows.start, rows.step) == (101, 7)
    np.testing.assert_allclose(
        rows.rms, [np.sqrt(np.square(matrix[i : i + 7]).mean()) for i in range(101, 800, 7)], 1e-5
    )


@pytest.mark.parametrize("name", ["crowded far from zero", "float64"])
def test_measuring_downloads_no_more_than_its_stated_cost(tmp_path, hub, monkeypatch, name):
    monkeypatch.setattr(module, "CAPACITY", 100_000)
    monkeypatch.setattr(RangeCache.__init__, "__defaults__", (100_000,))
    write_matrix(tmp_path / "m.safetensors", np.tile(MATRICES[name](np.random.default_rng(0)), (4, 8)))
    hub.add("o/r", tmp_path / "m.safetensors")

    async def measure_remote():
        model = await open_on(host := NativeHost(), "o/r")
        weights, before = Weights(model, model.tensors["t"]), hub.bytes_sent()
        stated = module.cost(Stored(weights), range(weights.rows))
        await module.statistics(Stored(weights), range(weights.rows))
        await host.close()
        return stated, hub.bytes_sent() - before

    stated, sent = asyncio.run(measure_remote())
    assert 0.7 * stated < sent < stated + 2 * PAGE
