import asyncio
import io
import pickle

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from ggufscope.opening import open_model
from ggufscope.sources.local import LocalFolder
from ggufscope.weights.explain import explain
from ggufscope.weights.exports import write_npy
from ggufscope.weights.parameters import parameter
from ggufscope.weights.selection import select_values
from ggufscope.weights.statistics import statistics
from ggufscope.weights.views import Transposed
from tests.support.gguf_bytes import Tensor, write


def saved(folder, tensors, config="{}"):
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(config)
    return asyncio.run(open_model(LocalFolder(folder), "model.safetensors"))


class ByName(pickle.Pickler):
    """As the page's workers do, it leaves out the types, which each side has itself."""

    def persistent_id(self, value):
        return self.kept.append(value) or len(self.kept) - 1 if type(value).__name__ == "BlockType" else None


def test_scaled_weights_are_measured_explained_and_exported_after_crossing_to_a_worker(tmp_path):
    rng = np.random.default_rng(0)
    codes, scales = rng.normal(size=(256, 384)).astype(ml_dtypes.float8_e4m3fn), rng.random((2, 3), np.float32)
    model = saved(tmp_path, {"w.weight": codes, "w.weight_scale_inv": scales})
    expected = (codes.astype(np.float32) * np.kron(scales, np.ones((128, 128), np.float32))).T

    writer = ByName(file := io.BytesIO())
    writer.kept = []
    writer.dump(Transposed(parameter(model, "w.weight").matrix))
    reader = type("Reader", (pickle.Unpickler,), {"persistent_load": writer.kept.__getitem__})
    matrix = reader(io.BytesIO(file.getvalue())).load()

    found = asyncio.run(statistics(matrix, range(matrix.rows)))
    assert (found.finite.greatest.value, found.codes) == (expected.max(), None)
    assert found.finite.deviation == pytest.approx(expected.astype(np.float64).std())
    asyncio.run(write_npy(select_values(matrix, slice(100, 300), slice(7, 200)), file := io.BytesIO()))
    assert np.array_equal(np.load(io.BytesIO(file.getvalue())), expected[100:300, 7:200])
    anatomy = asyncio.run(explain(matrix, 300, 5))
    assert (anatomy.tensor, anatomy.index, anatomy.value) == ("w.weight", [5, 300], expected[300, 5])


@pytest.mark.parametrize(("shape", "scales"), [((4, 8), [0.25]), ((3, 4, 8), [0.5, 2, 8])])
def test_a_ggufs_fp8_matrix_is_scaled_as_a_whole_or_by_expert(tmp_path, shape, scales):
    codes, scales = np.random.default_rng(0).normal(size=shape).astype(ml_dtypes.float8_e4m3fn), np.float32(scales)
    tensors = [
        Tensor("w.weight", shape[::-1], 43, codes.tobytes()),
        Tensor("w.scale", scales.shape, 0, scales.tobytes()),
    ]
    write(tmp_path / "m.gguf", {}, tensors)
    with ggufscope.open(tmp_path / "m.gguf") as model:
        assert model.stats("w.weight").mean == pytest.approx((codes.astype(np.float32).T * scales).mean())
