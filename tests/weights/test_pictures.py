import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ggufscope.weights import pictures
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights
from tests.support import ggml
from tests.support.gguf_bytes import Tensor, write
from tests.support.inner import model_of
from tests.support.reference import assert_same_bits

SHAPES = {"square": (900, 700), "long": (3, 300_001)}


@pytest.fixture(scope="module")
def matrices(tmp_path_factory):
    rng = np.random.default_rng(0)
    values = {name: rng.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}
    for matrix in values.values():
        matrix.flat[rng.integers(matrix.size, size=4)] = [np.nan, -np.nan, np.inf, -np.inf]
    path = tmp_path_factory.mktemp("pictures") / "m"
    write(path, {}, [Tensor(name, matrix.shape[::-1], 0, matrix.tobytes()) for name, matrix in values.items()])
    model = model_of(path)
    return {name: (Weights(model, model.tensors[name]), matrix) for name, matrix in values.items()}


def largest_in_cells(matrix, row_step, col_step):
    row_step, col_step = min(row_step, matrix.shape[0]), min(col_step, matrix.shape[1])
    padded = np.pad(matrix, [(0, -matrix.shape[0] % row_step), (0, -matrix.shape[1] % col_step)])
    cells = (
        padded.reshape(len(padded) // row_step, row_step, -1, col_step).swapaxes(1, 2).reshape(-1, row_step * col_step)
    )
    return cells[np.arange(len(cells)), np.abs(cells).argmax(axis=1)]  # argmax takes NaN as the greatest


@settings(max_examples=60)
@given(name=st.sampled_from(list(SHAPES)), data=st.data(), powers=st.tuples(st.integers(0, 11), st.integers(0, 19)))
def test_a_cell_shows_its_value_of_largest_magnitude(matrices, name, data, powers):
    weights, matrix = matrices[name]
    rows, cols = (range(data.draw(st.integers(0, n // 3)), n - data.draw(st.integers(0, n // 3))) for n in matrix.shape)
    steps = [2**power for power in powers]
    picture = asyncio.run(pictures.exact(Stored(weights), rows, cols, *steps))
    expected = largest_in_cells(matrix[rows.start : rows.stop, cols.start : cols.stop], *steps)
    infinite = np.isinf(expected)  # either sign may win among equals
    assert_same_bits(
        np.where(infinite, np.abs(picture.cells), picture.cells), np.where(infinite, np.abs(expected), expected)
    )


def test_a_sample_holds_evenly_spread_rows_and_reads_only_those(matrices):
    weights, matrix = matrices["square"]
    picture = asyncio.run(pictures.sampled(Stored(weights), range(900), range(700), 9, 4))
    assert (picture.exact, picture.rows_read, picture.row_step) == (False, 9, 100)
    assert_same_bits(picture.cells, largest_in_cells(matrix[::100], 1, 4))
    before = weights.source.bytes_read
    asyncio.run(pictures.sampled(Stored(weights), range(900), range(700), 9, 4))
    assert weights.source.bytes_read - before == 9 * 700 * 4


@pytest.mark.parametrize("scales", ["sound", "any bits"])
def test_zoomed_out_cells_of_every_block_type_hold_ggmls_largest_value(llama_cpp, tmp_path, scales):
    rng = np.random.default_rng(0)
    for name, type_id in ggml.decodable_types().items():
        raw = ggml.quantize(rng.standard_t(3, (70, 512)), type_id)
        raw = raw if scales == "sound" else rng.integers(256, size=raw.shape, dtype=np.uint8)
        write(tmp_path / "m", {}, [Tensor("w", (512, 70), type_id, raw.tobytes())])
        model = model_of(tmp_path / "m")
        for rows, steps in (
            (range(64), (16, 32)),
            (range(70), (16, 128)),
            (range(3, 9), (8, 256)),
            (range(70), (1, 64)),
        ):
            cells = asyncio.run(
                pictures.exact(Stored(Weights(model, model.tensors["w"])), rows, range(512), *steps)
            ).cells
            values = ggml.dequantize(raw, type_id)[rows]
            np.testing.assert_array_equal(np.abs(cells), np.abs(largest_in_cells(values, *steps)), name)
            assert np.isin(cells[~np.isnan(cells)], values).all(), name
