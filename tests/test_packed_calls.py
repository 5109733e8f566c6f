"""What the page is told of packed matrices. The weights themselves are held against each library in test_schemes."""

import asyncio
import io
import json
import os
from collections import Counter

import gguf
import numpy as np
import pytest

from ggufscope.browser.calls import function_of
from ggufscope.browser.engine import Engine
from tests.support import random_schemes
from tests.support.inner import model_of
from tests.support.random_schemes import MODULE, WEIGHT, checkpoint, layouts, save

ROWS, COLS = 128, 256
LAYOUTS = layouts(ROWS, COLS)


class Page:
    def __init__(self, path):
        self.engine = Engine(None)
        self.model = self.engine.models[1] = model_of(path)
        self.name = next(iter(self.model.packed))

    def call(self, name, *args):
        return asyncio.run(function_of(name)(self.engine, *args))

    def about(self, call, *args, tensor=None, stored=False):
        return self.call(call, {"model": 1, "tensor": tensor or self.name, "stored": stored}, *args)

    def numbers(self, mode, rows=(0, ROWS), cols=(0, COLS), **which):
        return np.load(io.BytesIO(self.about("export_region", mode, rows, cols, "npy", **which)))

    def tree(self, query=""):
        how = {"group": "none", "sort": "size", "query": query, "toggled": []}
        return self.call("tree_rows", 1, how, 0, 99).rows


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_modes_give_the_weights_by_the_formula_and_the_codes_are_counted(tmp_path, layout):
    page = Page(checkpoint(tmp_path, layout, ROWS, COLS))
    info = page.about("tensor_info", "value")
    assert (info.rows, info.cols, info.matrix.unit, info.matrix.fits_float32) == (ROWS, COLS, "weight", True)
    shown = {mode.name: page.numbers(mode.name) for mode in info.modes}
    for mode, numbers in shown.items():
        assert np.array_equal(page.numbers(mode, (3, 70), (37, 131)), numbers[3:70, 37:131])
        anatomy = page.call("matrix_value", page.about("tensor_info", mode).matrix.key, 69, 130).stored
        assert anatomy.value == shown["value"][69, 130]
    terms = {name: numbers.astype("f4") for name, numbers in shown.items()}
    assert np.array_equal(eval(anatomy.formula, {}, terms), shown["value"])

    codes = shown["q"] if "q" in shown else 128 * shown["sign"] + 8 * shown["exponent"] + shown["mantissa"]
    use = page.about("measure", (0, ROWS)).codes
    assert {code: n for code, n in enumerate(use.counts, use.first) if n} == Counter(codes.reshape(-1).tolist())

    lines = page.about("byte_lines", (60, 70), (120, 131), (69, 130), 2**20, 0, 1).rows
    assert len(" ".join(run.hex for run in lines[0].runs if run.pinned).split()) in (1, 2)


@pytest.mark.parametrize(
    ("layout", "group"),
    [
        ("GPTQ, 4 bits", (1, 128)),
        ("GPTQ, desc_act", (1, 1)),
        ("bitsandbytes, NF4 doubly", (1, 64)),
        ("bitsandbytes, int8", (1, 1)),
        ("FP8 by block", (128, 128)),
        ("gpt-oss", (32, 1)),
        ("ModelOpt", (1, 16)),
    ],
)
def test_only_neighbours_that_share_a_scale_are_outlined(tmp_path, layout, group):
    matrix = Page(checkpoint(tmp_path, layout)).about("tensor_info", "value").matrix
    assert (matrix.block_rows, matrix.block) == group


def test_entropy_and_extremes_are_those_of_a_group(tmp_path):
    page = Page(checkpoint(tmp_path, "MLX, 3 bits", ROWS, COLS))
    uses = Counter(page.numbers("q")[5, 64:128].tolist())
    assert page.numbers("entropy")[5, 64:128] == pytest.approx(-sum(n / 64 * np.log2(n / 64) for n in uses.values()))
    assert page.numbers("extremes")[5, 64:128] == pytest.approx((uses[0] + uses[7]) / 64)


def test_a_scaled_gguf_keeps_its_block_modes_and_its_stored_numbers(tmp_path):
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quants.quantize(np.random.default_rng(0).normal(size=(ROWS, COLS)).astype("f4"), kind)
    random_schemes.gguf(tmp_path / "m.gguf", kind, blocks, ROWS, COLS, scale=0.3)
    page, unscaled = Page(tmp_path / "m.gguf"), gguf.quants.dequantize(blocks, kind)
    assert np.array_equal(page.numbers("value"), unscaled * np.float32(0.3))
    assert np.array_equal(page.numbers("value", stored=True), unscaled)
    assert np.array_equal(page.numbers("d") * (page.numbers("q").astype("f4") - 8), unscaled)
    matrix = page.about("tensor_info", "entropy").matrix
    assert (matrix.block, page.call("matrix_value", matrix.key, 2, 3).stored.value) == (32, page.numbers("value")[2, 3])
    assert page.about("measure", (0, ROWS)).codes.counts.sum() == ROWS * COLS
    assert page.about("tensor_info", "value", stored=True).matrix.unit == "stored number"


def unknown(folder):
    save(folder, {"quant_method": "novel"}, LAYOUTS["GPTQ, 4 bits"][1]())


def wrong_groups(folder):
    settings, members = LAYOUTS["GPTQ, desc_act"]
    save(folder, settings, members() | {"g_idx": np.full(COLS, 7, "i4")})


def wrong_state(folder):
    settings, members = LAYOUTS["bitsandbytes, NF4 doubly"]
    state = np.frombuffer(json.dumps({"blocksize": 64, "shape": [ROWS, COLS]}).encode(), "u1")
    save(folder, settings, members() | {"weight.quant_state.bitsandbytes__nf4": state})


def cut_off(folder):
    path = checkpoint(folder, "AWQ", ROWS, COLS) / "model.safetensors"
    os.truncate(path, path.stat().st_size - 10)


@pytest.mark.parametrize(
    ("make", "reason"),
    [(unknown, "novel"), (wrong_groups, "groups from 7"), (wrong_state, "disagree"), (cut_off, "is incomplete")],
)
def test_what_cannot_be_unpacked_is_shown_as_stored_numbers_with_the_reason(tmp_path, make, reason):
    make(tmp_path)
    page = Page(tmp_path)
    info, codes = page.about("tensor_info", "value"), page.model.stored(WEIGHT)
    assert reason in info.packed.problem
    assert (info.packed.shown, info.matrix.unit, info.matrix.problem) == (codes.name, "stored number", None)
    assert (info.rows, info.cols) == codes.shape


def test_members_stand_beneath_their_matrix_and_a_filter_finds_either(tmp_path):
    page = Page(checkpoint(tmp_path, "MLX, 4 bits", ROWS, COLS))
    assert [(row.label, row.level, row.shape, row.hidden) for row in page.tree("mlx4")] == [
        (WEIGHT, 1, "128 × 256", False),
        ("weight", 2, "128 × 32", True),
        ("biases", 2, "128 × 4", False),
        ("scales", 2, "128 × 4", False),
    ]
    assert [row.tensor for row in page.tree("biases")] == [WEIGHT, f"{MODULE}.biases"]
    drawn = page.call("file_map", 1, "bits")
    assert sorted(page.tree()[0].in_file) == sorted(drawn.tensors[drawn.tensors >= 0])
    assert [key.label for key in drawn.legend] == ["header", "4.5 bits"]  # 4, and two BF16 numbers for each 64
