"""How much of a packed matrix's file is read, and that the order of reading changes no answer."""

import asyncio
import io
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from ggufscope.compare import measures
from ggufscope.native.opening import open_on
from ggufscope.quants.block import BlockType
from ggufscope.quants.registry import DECLARED
from ggufscope.sources.cache import PAGE
from ggufscope.sources.native import NativeHost
from ggufscope.weights import pictures, views
from ggufscope.weights.explain import explain
from ggufscope.weights.parameters import matrix_of
from ggufscope.weights.selection import select_values
from ggufscope.weights.statistics import statistics
from tests.support import random_schemes
from tests.support.inner import model_of
from tests.support.random_schemes import MODULE, WEIGHT

ROWS, COLS = 1024, 4096
LAYOUTS = list(random_schemes.layouts(128, 128))
TURNED = ["GPTQ, 3 bits", "GPTQ, 4 bits", "GPTQ, desc_act", "AWQ", "gpt-oss"]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    root = tmp_path_factory.mktemp("layouts")
    return lambda name: (
        root / name if (root / name).exists() else random_schemes.checkpoint(root / name, name, ROWS, COLS)
    )


def the_matrix(model):
    [tensor] = model.unpacked.tensors.values()
    return matrix_of(model, tensor)


def from_the_hub(hub, folder, work):
    """Each call starts with an empty cache."""

    async def run():
        host = NativeHost()
        try:
            model = await open_on(host, "hf://own/packed")
            hub.seen.clear()
            return await work(the_matrix(model))
        finally:
            await host.close()

    hub.add("own/packed", *folder.iterdir())
    return asyncio.run(run())


def at_once(matrix):
    """Without bands or pieces. The schemes' own tests hold that to each library's decoding."""
    return asyncio.run(matrix.values(range(matrix.rows), range(matrix.cols)))


def passes(matrix, work):
    source = matrix.leaves[0].source
    before, result = source.bytes_read, asyncio.run(work)
    return result, (source.bytes_read - before) / source.size


@pytest.mark.parametrize("name", LAYOUTS)
def test_one_weight_downloads_only_the_pages_that_hold_its_terms(hub, folder_of, name):
    anatomy = from_the_hub(hub, folder_of(name), lambda matrix: explain(matrix, 701, 3001))
    members = [member for term in anatomy.terms for member in term.members]
    holding = {(member.offset + at) // PAGE for member in members for at in range(len(member.hex) // 2)}
    for tensor in model_of(folder_of(name)).tensors.values():
        if tensor.name.endswith(("g_idx", "quant_map")):  # these are read whole
            holding |= {tensor.offset // PAGE, (tensor.offset + tensor.bytes - 1) // PAGE}
    if name == "GPTQ, 3 bits":  # the three words that 32 codes share are read from the first
        holding |= {(member.offset - 2 * 4 * ROWS) // PAGE for member in anatomy.terms[-1].members}
    fetched = {at // PAGE for request in hub.seen for at in (request.span or ())[::PAGE]}
    assert fetched
    assert fetched <= holding


@pytest.mark.parametrize("name", LAYOUTS)
def test_cost_bounds_what_a_rectangle_downloads(hub, folder_of, name):
    chance, local = random.Random(name), the_matrix(model_of(folder_of(name)))
    for height, width in ((16, 16), (300, 700)):
        top, left = chance.randrange(ROWS - height), chance.randrange(COLS - width)
        rows, cols = range(top, top + height), range(left, left + width)

        async def read(matrix, rows=rows, cols=cols):
            cost, chosen = matrix.cost(rows, cols), (slice(span.start, span.stop) for span in (rows, cols))
            return cost, await select_values(matrix, *chosen).array(), matrix.cost(rows, cols)

        cost, values, again = from_the_hub(hub, folder_of(name), read)
        assert 0 < hub.bytes_sent() <= cost
        assert again == 0
        assert np.array_equal(values, asyncio.run(local.values(rows, cols)))
        assert height > 16 or hub.bytes_sent() <= 16 * PAGE + ("desc_act" in name) * 6 * PAGE


def test_cost_bounds_a_column_of_many_long_rows_whose_first_is_cached(hub, tmp_path):
    rows, cols = 4100, 10 * PAGE
    header = f'{{"w":{{"dtype":"U8","shape":[{rows},{cols}],"data_offsets":[0,{rows * cols}]}}}}'.encode()
    with (tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + rows * cols)

    async def cost(matrix):
        return matrix.cost(range(rows), range(1))

    assert (rows - 1) * PAGE <= from_the_hub(hub, tmp_path, cost) <= 2 * rows * PAGE


@pytest.mark.parametrize("name", TURNED)
def test_a_transposed_matrix_is_passed_over_once_unless_rows_must_come_in_order(folder_of, name, monkeypatch):
    monkeypatch.setattr(views, "_TURNED_BYTES", 2**19)  # a quarter of it
    matrix = the_matrix(model_of(folder_of(name)))
    expected = at_once(matrix)
    once = 2 if "desc_act" in name else 1.01  # there, each strip has columns of every group

    found, read = passes(matrix, statistics(matrix, range(ROWS)))
    assert read <= once
    assert found.finite.deviation == pytest.approx(expected.astype(np.float64).std())
    for end, first in ((found.finite.least, expected.argmin()), (found.finite.greatest, expected.argmax())):
        assert (end.row, end.col) == divmod(first, COLS)

    picture, read = passes(matrix, pictures.exact(matrix, range(ROWS), range(COLS), 8, 1024))
    assert read <= once
    assert np.array_equal(np.abs(picture.cells), np.abs(expected).reshape(-1, 8, 4, 1024).max(axis=(1, 3)).ravel())

    values, read = passes(matrix, select_values(matrix, None, None).array())
    assert read <= 4
    assert np.array_equal(values.reshape(ROWS, COLS), expected)


@pytest.mark.parametrize("name", TURNED)
def test_a_sample_of_a_transposed_matrix_is_of_columns(folder_of, name):
    matrix = the_matrix(model_of(folder_of(name)))
    picture, read = passes(matrix, pictures.sampled(matrix, range(ROWS), range(COLS), 300, 512))
    assert (picture.cols_read, picture.col_step, picture.row_step, picture.exact) == (8, 512, 4, False)
    expected = np.abs(at_once(matrix)[:, ::512]).reshape(-1, 4, 8).max(axis=1)
    assert np.array_equal(np.abs(picture.cells), expected.ravel())
    assert read < 0.06


def test_a_diff_finds_the_first_and_largest_change_in_any_order_of_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_TURNED_BYTES", 2**19)
    settings, make = random_schemes.layouts(ROWS, COLS)["AWQ"]
    members = make() | {"scales": np.ones((COLS // 128, ROWS), np.float16)}
    changed = members["qweight"].copy()
    changed[[5, 4000], [100, 2]] ^= 1  # rows 800 and 16, each by one step
    a = random_schemes.save(tmp_path / "a", settings, members)
    b = random_schemes.save(tmp_path / "b", settings, members | {"qweight": changed})
    plain = tmp_path / "plain.safetensors"
    save_file({WEIGHT: at_once(the_matrix(model_of(a)))}, plain)
    for other in (a, plain):
        sides = (the_matrix(model_of(each)) for each in (other, b))
        aligned = SimpleNamespace(own=next(sides), other=next(sides), rounds=False)
        errors = asyncio.run(measures.measure(aligned, measures.whole(aligned)))
        assert (errors.differing, errors.first, errors.largest_at) == (2, (16, 4000), (16, 4000))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_packed_matrix_crosses_to_a_worker_before_and_after_it_is_read(folder_of, name):
    """As the page's workers do, types go by name."""
    matrix, rows, cols = the_matrix(model_of(folder_of(name))), range(3, 40), range(100, 300)
    copies = []
    for _ in range(2):
        by_name = {"persistent_id": lambda _, value: value.name if isinstance(value, BlockType) else None}
        type("Writer", (pickle.Pickler,), by_name)(file := io.BytesIO()).dump(matrix)
        reader = type("Reader", (pickle.Unpickler,), {"persistent_load": DECLARED.__getitem__})
        copies.append(reader(io.BytesIO(file.getvalue())).load())
        expected = asyncio.run(matrix.values(rows, cols))
    assert all(np.array_equal(asyncio.run(each.values(rows, cols)), expected) for each in copies)


@pytest.mark.parametrize(("name", "more"), [("GPTQ, desc_act", 0), ("FP8 by block", 0), ("bitsandbytes, NF4", 1)])
def test_opening_reads_beyond_the_header_only_a_stated_shape_once_for_all_layers(hub, tmp_path, name, more):
    settings, make = random_schemes.layouts(512, 512)[name]
    folder = random_schemes.save(tmp_path / "layers", settings, make())
    tensors = {f"{MODULE.replace('0', str(layer))}.{own}": each for layer in range(8) for own, each in make().items()}
    save_file(tensors, folder / "model.safetensors")
    hub.add("own/layers", *folder.iterdir())
    assert len(model_of("hf://own/layers").packed) == 8
    beyond = [request.span for request in hub.seen if request.span and request.span.start]
    assert [len(span) <= 2 * PAGE for span in beyond] == [True] * more
