import asyncio
import os

import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ggufscope
from ggufscope.quants import registry
from tests.support.gguf_bytes import Tensor, write
from tests.support.reference import assert_same_bits, gguf_values
from tests.support.tiny_models import weights

# Several chunks of short rows; rows too far apart for one read; rows longer than a chunk.
SHAPES = {"stack": (3, 700, 96), "wide": (5, 70_016), "long": (2, 1_200_000)}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    path = tmp_path_factory.mktemp("shapes") / "m.gguf"
    write(path, {}, [weights(name, shape[::-1]) for name, shape in SHAPES.items()])
    with ggufscope.open(path) as model:
        yield model, {name: gguf_values(path, name) for name in SHAPES}


@given(name=st.sampled_from(list(SHAPES)), data=st.data())
def test_any_rectangle_equals_that_part_of_the_whole(shapes, name, data):
    model, expected = shapes
    matrix = expected[name].reshape(-1, SHAPES[name][-1])
    rows, cols = (slice(*(data.draw(st.none() | st.integers(-n, n + 5)) for _ in "ab")) for n in matrix.shape)
    assert_same_bits(model.values(name, rows, cols), matrix[rows, cols])


def test_a_tensor_keeps_its_shape_unless_rows_are_chosen(shapes):
    model, expected = shapes
    assert_same_bits(model.values("stack"), expected["stack"])
    assert_same_bits(model.values("stack", cols=slice(3, 9)), expected["stack"][..., 3:9])


def test_it_blocks_inside_a_running_loop(tiny):
    async def notebook_cell():
        with ggufscope.open(tiny) as model:
            return model.metadata["general.architecture"], model.values("blk.0.attn_q.weight", rows=slice(0, 4)).shape

    assert asyncio.run(notebook_cell()) == ("llama", (4, 256))


def test_mistakes_are_named(tiny):
    with ggufscope.open(tiny) as model:
        with pytest.raises(ggufscope.Error, match=r"Did you mean blk\.0\.attn_q\.weight"):
            model.values("blk.0.attn_q")
        with pytest.raises(ggufscope.Error, match="without a step"):
            model.values("output.weight", slice(0, 4, 2))
    with pytest.raises(ggufscope.Error, match="closed"):
        model.values("output.weight")


@pytest.mark.parametrize("change", ["overwritten", "replaced", "deleted"])
def test_old_and_new_bytes_are_never_mixed(tiny, change):
    with ggufscope.open(tiny) as model:
        data, before = tiny.read_bytes(), tiny.stat()
        if change == "overwritten":
            tiny.write_bytes(data[::-1])
            os.utime(tiny, ns=(0, before.st_mtime_ns + 10**9))
        elif change == "replaced":
            tiny.with_name("new").write_bytes(data[::-1])
            os.utime(tiny.with_name("new").replace(tiny), ns=(0, before.st_mtime_ns))
        else:
            tiny.unlink()
        with pytest.raises(ggufscope.Error, match="has changed or gone"):
            model.values("output.weight")


def test_a_type_that_only_gguf_knows_is_decoded_by_gguf(tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
    blocks = gguf.quants.quantize(values, gguf.GGMLQuantizationType.Q5_1)
    write(tmp_path / "m", {}, [Tensor("t", (64, 4), 7, blocks.tobytes())])
    monkeypatch.delitem(registry.DECLARED, "Q5_1")
    monkeypatch.delitem(registry._NAMES, 7)
    monkeypatch.setattr(registry, "from_gguf", registry.from_gguf.__wrapped__)
    with ggufscope.open(tmp_path / "m") as model:
        assert (model.tensors["t"].type, model.findings) == ("Q5_1", [])
        assert_same_bits(model.values("t"), gguf_values(tmp_path / "m", "t"))


@given(name=st.sampled_from(list(SHAPES)), data=st.data())
def test_indices_and_lists_choose_as_in_numpy(shapes, name, data):
    model, expected = shapes
    matrix = expected[name].reshape(-1, SHAPES[name][-1])
    indices = [st.integers(-n, n - 1) for n in matrix.shape]
    rows, cols = (data.draw(i | st.lists(i, max_size=6) | st.builds(slice, i, i)) for i in indices)
    assert_same_bits(model.values(name, rows, cols), np.asarray(matrix[rows][..., cols]))


def test_arrays_ranges_and_masks_choose_too(shapes):
    model, expected = shapes
    wide = expected["wide"]
    for rows in (np.int64(4), np.array([4, 0, 4], np.uint8), range(0, 5, 2), wide[:, 0] > 0):
        assert_same_bits(model.values("wide", rows), wide[rows])
    assert_same_bits(model.values("stack", cols=[7, 2]), expected["stack"][..., [7, 2]])
    for wrong, complaint in ((5, "no 5"), ([0, -6], "no -6"), (1.5, "must be"), ([[1]], "must be"), ("1:3", "must be")):
        with pytest.raises(ggufscope.Error, match=complaint):
            model.values("wide", wrong)


def test_far_rows_of_a_remote_tensor_come_without_those_between(hub, synthetic):
    hub.add("o/r", synthetic / "m-BF16.gguf")
    with ggufscope.open("o/r") as model:
        name, before = "token_embd.weight", hub.bytes_sent()
        assert_same_bits(model.values(name, [-1, 1]), gguf_values(synthetic / "m-BF16.gguf", name)[[-1, 1]])
        assert hub.bytes_sent() - before < model.tensors[name].bytes / 4
