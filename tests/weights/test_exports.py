import asyncio
import io

import numpy as np
import pytest

from ggufscope.quants.registry import DECLARED
from ggufscope.weights import exports
from ggufscope.weights.matrix import Stored
from ggufscope.weights.modes import modes_of
from ggufscope.weights.region import Weights
from ggufscope.weights.selection import select_values
from tests.support.gguf_bytes import Tensor, write
from tests.support.inner import model_of


@pytest.mark.parametrize("kind", [kind for kind in DECLARED.values() if kind.id is not None], ids=lambda k: k.name)
def test_each_mode_of_a_region_reads_back_from_npy_and_csv(kind, tmp_path):
    raw = np.random.default_rng(0).integers(1, 32, 4 * 512 // kind.weights * kind.block_bytes, np.uint8)
    write(tmp_path / "m", {}, [Tensor("t", (512, 4), kind.id, raw.tobytes())])
    model = model_of(tmp_path / "m")

    def exported(write_form, mode):
        weights = Weights(model, model.tensors["t"])
        selection = select_values(Stored(weights, modes_of(weights.kind)[mode].show), slice(1, 3), slice(250, 300))
        asyncio.run(write_form(selection, file := io.BytesIO()))
        return io.BytesIO(file.getvalue())

    for name, mode in modes_of(kind).items():
        whole = mode.show(kind, raw).reshape(4, 512)
        assert np.array_equal(np.load(exported(exports.write_npy, name)), whole[1:3, 250:300])
        from_csv = np.loadtxt(exported(exports.write_csv, name), whole.dtype, delimiter=",")
        assert np.array_equal(from_csv, whole[1:3, 250:300])
