import numpy as np
import pytest

from tests.support.command import run, run_json
from tests.support.reference import assert_same_bits, ggml_values, gguf_values, stored

NAME = "blk.0.ffn_up.weight"


def test_a_tensor_is_written_whole_with_the_values_of_gguf_and_ggml(synthetic, has_llama_cpp, tmp_path):
    tensor = synthetic / "m-Q4_K_M.gguf", "blk.4.ffn_down.weight"
    run("values", *tensor, "--out", tmp_path / "t.npy")
    assert_same_bits(np.load(tmp_path / "t.npy"), gguf_values(*tensor))
    if has_llama_cpp:
        assert_same_bits(np.load(tmp_path / "t.npy"), ggml_values(*tensor))


@pytest.mark.parametrize(
    ("flags", "part"),
    [
        ([], np.s_[:8, :8]),
        (["--rows", "3:5"], np.s_[3:5]),
        (["--rows", "-2:", "--cols", "30:40"], np.s_[-2:, 30:40]),
        (["--rows", "-1", "--cols", "7"], np.s_[-1:, 7:8]),
    ],
)
def test_json_holds_a_corner_or_the_selection(tiny, flags, part):
    result, expected = run_json("values", tiny, NAME, *flags), gguf_values(tiny, NAME)[part]
    assert (result["shape"], result["values"]) == (list(expected.shape), expected.tolist())
    assert result["tensor_shape"] == [512, 256]


def test_text_reads_back_exactly(tiny):
    lines = run("values", tiny, NAME, "--rows", "4:6").stdout.splitlines()
    assert lines[1].split() == list("01234567")
    assert_same_bits(np.array([line.split()[1:] for line in lines[2:]], np.float32), gguf_values(tiny, NAME)[4:6, :8])


def test_raw_gives_the_blocks_that_cover_the_selection(tiny, tmp_path):
    run("values", tiny, NAME, "--raw", "--rows", "2:9", "--cols", "40:70", "--out", tmp_path / "b.npy")
    assert_same_bits(np.load(tmp_path / "b.npy"), np.array(stored(tiny, NAME).data[2:9, 34:102]))


def test_raw_also_serves_an_unknown_type(cases, tmp_path):
    run("values", cases / "fork_tensor_type.gguf", NAME, "--raw", "--out", tmp_path / "b.npy")
    assert_same_bits(np.load(tmp_path / "b.npy"), np.random.default_rng(0).integers(1, 32, 512 * 140, np.uint8))


def test_scalars_empty_tensors_and_nan(cases):
    assert run_json("values", cases / "scalar_and_empty.safetensors", "logit_scale")["values"] == 2.5
    assert run_json("values", cases / "scalar_and_empty.safetensors", "marker")["shape"] == [0]
    assert "2.5" in run("values", cases / "scalar_and_empty.safetensors", "logit_scale").stdout
    row = run_json("values", cases / "nan_scale.gguf", "blk.0.ffn_down.weight", "--rows", "48")["values"][0]
    assert [i for i, value in enumerate(row) if value == "NaN"] == list(range(288, 320))  # block 777, 16 to a row


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nope"], "has no tensor nope"),
        ([NAME, "--rows", "1-4"], "takes A:B"),
        ([NAME, "--rows", "600:700"], "none of the 512 rows"),
        (["output_norm.weight", "--rows", "3:9"], "A vector is one row"),
    ],
)
def test_a_bad_selection_is_named(tiny, arguments, cause):
    assert cause in run("values", tiny, *arguments, status=2).stderr


def test_a_failed_export_leaves_the_earlier_file(cases, tmp_path):
    (tmp_path / "t.npy").write_text("earlier")
    run("values", cases / "truncated.gguf", "blk.1.ffn_up.weight", "--out", tmp_path / "t.npy", status=2)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.npy", "earlier")]
