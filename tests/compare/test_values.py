"""Error figures against numpy's, arrays, samples and cancelling."""

import asyncio
import math
import tracemalloc

import gguf
import numpy as np
import pytest

import ggufscope
from ggufscope import jobs
from ggufscope.compare.comparison import Comparison
from tests.support.conversions import diff, normal, opened, write_checkpoint, write_gguf
from tests.support.gguf_bytes import Tensor, write
from tests.support.reference import gguf_values

Q8_0 = gguf.GGMLQuantizationType.Q8_0


@pytest.mark.parametrize(
    ("samples", "a", "b"),
    [
        ("synthetic", "BF16", "Q4_K_M"),
        ("synthetic", "Q4_0", "Q8_0"),
        ("real", "BF16", "Q4_K_M"),
        ("real", "IQ3_M", "Q8_0"),
    ],
    indirect=["samples"],
)
def test_the_figures_of_quants_are_numpys(samples, a, b):
    paths, imatrix = [samples.gguf(label) for label in (a, b)], samples.side_file("imatrix.gguf")
    pairs = diff(*paths, pattern="blk.[2-5].*", imatrix=imatrix)["tensors"]
    assert len(pairs) == 4 * 9
    for pair in pairs:
        x, y = (gguf_values(path, pair["a"]).astype(float) for path in paths)
        error, finer = x - y, x if a == "BF16" else y
        assert pair["identical"] == np.array_equal(x, y)
        assert pair["rmse"] == pytest.approx(np.sqrt(np.mean(error**2)), 1e-9)
        assert pair["max_abs"] == np.abs(error).max()
        assert pair["cosine"] == pytest.approx((x * y).sum() / np.linalg.norm(x) / np.linalg.norm(y), 1e-9)
        assert pair["relative_error"] == pytest.approx(np.linalg.norm(error) / np.linalg.norm(finer), 1e-9)
        if not pair["identical"]:
            weights = gguf_values(imatrix, f"{pair['a']}.in_sum2")
            assert pair["max_at"] == list(np.unravel_index(np.abs(error).argmax(), x.shape))
            assert pair["weighted_error"] == pytest.approx(
                math.sqrt((weights * error**2).sum() / (weights * finer**2).sum())
            )


def test_235_million_weights_are_compared_in_bounded_memory(large, tmp_path):
    name = "blk.79.ffn_down.weight"
    write(tmp_path / "zeros.gguf", {}, [Tensor(name, (28672, 8192), 1, 2 * 28672 * 8192)])
    with ggufscope.open(large) as model:
        raw = np.memmap(large, mode="r", offset=model.tensors[name].offset, shape=(8192, 112 * 144))
    bands = (
        gguf.dequantize(np.array(raw[top : top + 32]), gguf.GGMLQuantizationType.Q4_K) for top in range(0, 8192, 32)
    )
    squares, largest = np.array([((band.astype(float) ** 2).sum(), np.abs(band).max()) for band in bands]).T

    comparison = asyncio.run(Comparison.of(*opened(large, tmp_path / "zeros.gguf"), pattern=name))
    tracemalloc.start()
    asyncio.run(comparison.run())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    errors = comparison.results[0].errors
    assert (errors.rmse, errors.largest) == (
        pytest.approx(math.sqrt(squares.sum() / 28672 / 8192), 1e-9),
        largest.max(),
    )
    assert peak < 64 * 2**20  # one side alone is 896 MiB as float32


@pytest.mark.parametrize(
    ("a", "b", "identical", "max_abs"),
    [
        (np.float32([1, np.nan, np.inf, 0]), np.float64([1, np.nan, np.inf, -0.0]), True, 0),
        (np.float32([1, np.nan, 3]), np.float32([1, np.nan, 5]), False, 2),
        (np.float32([1, 2, 3]), np.float32([9, np.nan, 3]), False, "NaN"),
        (np.float32([3e38]), np.float32([-3e38]), False, 2 * float(np.float32(3e38))),
        (np.int64([2**60]), np.int64([2**60 + 1]), False, 0),
        (np.complex64([1j]), np.complex64([3 + 5j]), False, 5),
        (np.array([True, False]), np.array([True, True]), False, 1),
        (np.zeros((0, 4), np.float32), np.zeros((0, 4), np.float16), True, 0),
        (np.zeros((2, 3), np.float32), np.zeros((3, 4), np.float32), False, None),
    ],
)
def test_odd_values_are_compared_exactly(tmp_path, a, b, identical, max_abs):
    (pair,) = diff(write_checkpoint(tmp_path / "a", {"w": a}), write_checkpoint(tmp_path / "b", {"w": b}))["tensors"]
    assert (pair["identical"], pair["max_abs"]) == (identical, max_abs)


def test_a_type_without_a_decoder_is_identical_by_its_bytes_or_else_not_compared(tmp_path):
    for name, byte in (("a", b"a"), ("b", b"a"), ("c", b"c")):
        write(tmp_path / name, {}, [Tensor("w", (256,), 140, 128 * byte)])
    assert diff(tmp_path / "a", tmp_path / "b")["tensors"][0]["identical"]
    found = diff(tmp_path / "a", tmp_path / "c")
    assert found["differs"]
    assert "decodes" in found["tensors"][0]["note"]


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.asfortranarray,
        np.ravel,
        lambda x: x.astype(">f8"),
        lambda x: x[:9],
        lambda x: x.ravel()[: 576 - 8],
    ],
    ids=["as it is", "Fortran order", "flat", "big-endian doubles", "first rows", "first weights"],
)
def test_a_decoders_output_is_held_against_ours_down_to_the_block(tmp_path, form):
    values = {name: normal(16, 96) for name in ("first", "second", "third")}
    path = write_gguf(tmp_path / "m.gguf", "llama", values, kind=Q8_0)
    theirs = gguf.dequantize(gguf.quantize(values["second"], Q8_0), Q8_0)
    pattern = None if form(theirs).size == theirs.size else "second"
    np.save(tmp_path / "mine.npy", form(theirs))
    found = diff(path, tmp_path / "mine.npy", pattern=pattern)
    assert ([(pair["a"], pair["identical"]) for pair in found["tensors"]], found["differs"]) == (
        [("second", True)],
        False,
    )
    theirs[5, 70:] *= 1.5
    np.save(tmp_path / "mine.npy", form(theirs))
    (pair,) = diff(tmp_path / "mine.npy", path, pattern=pattern)["tensors"]
    assert (pair["first_at"], pair["first_block"]) == ([5, 70], 5 * 3 + 2)


def test_an_array_is_not_paired_by_part_of_a_word_nor_excused_for_being_transposed(tmp_path):
    values = {"output.weight": normal(8, 8), "blk.0.attn_output.weight": normal(8, 8)}
    path, array = write_gguf(tmp_path / "m.gguf", "llama", values), tmp_path / "attn_output.weight.npy"
    np.save(array, values["blk.0.attn_output.weight"])
    assert [(pair["a"], pair["identical"]) for pair in diff(path, array)["tensors"]] == [
        ("blk.0.attn_output.weight", True)
    ]
    np.save(array, values["blk.0.attn_output.weight"].T.copy())
    (pair,) = diff(path, array, pattern="blk.0.")["tensors"]
    assert (pair["identical"], "transposed" in pair["cause"]) == (False, True)


def test_a_remote_sample_keeps_to_its_budget_and_claims_no_identity(hub, tmp_path, short_start):
    values = {f"blk.{i}.ffn_up.weight": normal(512, 1024) for i in range(6)}
    local = write_gguf(tmp_path / "local.gguf", "llama", values)
    hub.add("o/r", write_gguf(tmp_path / "remote.gguf", "llama", values | {"blk.3.ffn_up.weight": normal(512, 1024)}))
    found = diff(local, "o/r", budget="1M")
    assert [(pair["identical"], pair["sampled"]) for pair in found["tensors"]] == [
        (False if i == 3 else None, True) for i in range(6)
    ]
    assert not found["complete"]
    assert "Comparing all downloads 12.0 MiB" in " ".join(found["summary"])
    assert 2**19 < hub.bytes_sent() < 1.5 * 2**20


def test_what_was_measured_before_a_cancellation_is_kept_and_not_measured_again(tmp_path, monkeypatch):
    values = {f"w{i}": normal(64, 64) for i in range(4)}
    a, b = opened(*(write_gguf(tmp_path / f"{kind}", "llama", values, kind=kind) for kind in (None, Q8_0)))
    monkeypatch.setattr(jobs, "_SLICE_SECONDS", 0)

    async def work():
        comparison = await Comparison.of(a, b)
        task = asyncio.create_task(comparison.run())
        while not comparison.results[1].errors:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        kept = [result.errors for result in comparison.results]
        await comparison.run()
        return kept, [result.errors for result in comparison.results]

    kept, final = asyncio.run(work())
    assert (kept[3], kept[0] is final[0], all(final)) == (None, True, True)
