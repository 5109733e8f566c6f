"""The formula and the bits of single weights, held against ggml's decoder."""

import asyncio

import numpy as np
import pytest

import ggufscope
from ggufscope.quants.registry import DECLARED
from ggufscope.weights.explain import explain
from ggufscope.weights.matrix import Stored
from ggufscope.weights.region import Weights
from tests.support import ggml
from tests.support.command import run, run_json
from tests.support.gguf_bytes import Tensor, write
from tests.support.inner import model_of
from tests.support.tiny_models import write_safetensors

BLOCKS = 40


def reference(name, blocks):
    """ggml's decoder where the build has one; otherwise ours, which test_decode.py holds against other sources."""
    kind = DECLARED[name]
    if name in ggml.decodable_types() or name == "Q8_K":
        return ggml.dequantize(blocks, kind.id)
    return ggufscope.decode(blocks, name).reshape(len(blocks), -1)


@pytest.mark.parametrize("name", DECLARED)
def test_the_formula_gives_the_value_and_only_the_listed_bits_matter(llama_cpp, tmp_path, name):
    kind, rng = DECLARED[name], np.random.default_rng(list(name.encode()))
    blocks = rng.integers(0, 256, (BLOCKS, kind.block_bytes), np.uint8)
    blocks[0] = 1  # a subnormal float
    if kind.id is None:
        write_safetensors(tmp_path / "m", {"t": (name, [BLOCKS, kind.weights], blocks.tobytes())})
    else:
        write(tmp_path / "m", {}, [Tensor("t", (kind.weights, BLOCKS), kind.id, blocks.tobytes())])
    model = model_of(tmp_path / "m")
    weights, expected = Weights(model, model.tensors["t"]), reference(name, blocks)
    flips = np.packbits(np.eye(8 * kind.block_bytes, dtype=np.uint8), axis=1, bitorder="little")

    for row, col in enumerate(rng.integers(kind.weights, size=BLOCKS).tolist()):
        anatomy, value = asyncio.run(explain(Stored(weights), row, col)), expected[row, col]
        assert bytes.fromhex(anatomy.block_hex) == blocks[row].tobytes()
        np.testing.assert_equal(anatomy.value, value.item())
        if np.isfinite(value):
            terms = {term.name: term.value for term in anatomy.terms}
            # Rounding is relative to the size of the parts, which is larger than the result where they cancel.
            parts = eval(anatomy.formula.replace("- dmin", "+ dmin"), {}, {k: abs(v) for k, v in terms.items()})
            for computed in (eval(anatomy.formula, {}, terms), eval(anatomy.filled, {"true": True, "false": False})):
                assert computed == value or abs(computed - value.item()) <= 3e-7 * max(abs(parts), abs(value)) + 2e-45

        bits = {term.name: term.bits for term in anatomy.terms}
        assert bits.get("v", bits.get("q")) == bits.get("q")
        listed = {bit for term in anatomy.terms for bit in term.bits}
        flipped = np.ascontiguousarray(reference(name, flips ^ blocks[row])[:, col])
        with np.errstate(invalid="ignore"):
            changed = (flipped != value) & ~(np.isnan(flipped) & np.isnan(value))
        assert set(np.flatnonzero(changed).tolist()) <= listed
        assert len(listed) <= max(80, 8 * kind.block_bytes // kind.weights)  # and not simply all of them


def test_the_command_gives_the_bytes_and_bits_of_a_real_weight(real):
    path = real / "smol-Q4_K_M.gguf"
    result = run_json("explain", path, "blk.4.ffn_down.weight", "212,1078")
    block = np.fromfile(path, np.uint8, 144, offset=result["block"]["offset"])
    assert (result["block"]["index"], result["block"]["hex"]) == (212 * 6 + 4, block.tobytes().hex())
    assert result["value"] == ggml.dequantize(block[None], 12)[0, 1078 % 256]
    assert eval(result["formula"], {}, result["terms"]) == pytest.approx(result["value"], rel=1e-6)
    # Weight 54 of the block is in sub-block 1: the high nibble of qs[22], which follows 16 bytes of scales.
    assert result["bits"]["q"] == [8 * 38 + bit for bit in (4, 5, 6, 7)]
    assert "byte 38 bits 4–7" in run("explain", path, "blk.4.ffn_down.weight", "[212, 1078]").stdout


def test_a_big_endian_scale_has_its_bytes_where_the_file_has_them(cases):
    little, big = (
        run_json("explain", cases / f"{name}.gguf", "output.weight", "-1,5") for name in ("healthy", "big_endian")
    )
    assert (big["value"], big["index"]) == (little["value"], [299, 5])
    assert (little["bits"]["sign"], big["bits"]["sign"]) == ([15], [7])


def test_an_index_is_one_number_for_each_axis_or_a_row_and_column(tmp_path):
    write(tmp_path / "m", {}, [Tensor("t", (4, 3, 2), 0, np.arange(24, dtype=np.float32).tobytes())])
    assert [run_json("explain", tmp_path / "m", "t", index)["value"] for index in ("1,2,3", "5,3")] == [23, 23]
    for index, cause in (("2,0,0", "is outside"), ("1", "needs 3 indices"), ("a", "not an index")):
        assert cause in run("explain", tmp_path / "m", "t", index, status=2).stderr
