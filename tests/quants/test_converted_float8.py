"""An FP8 checkpoint, and the GGUF that llama.cpp's converter makes of it."""

import ml_dtypes
import numpy as np

import ggufscope
from tests.support.command import run_json
from tests.support.reference import assert_same_bits

UP, THEIR_UP = "blk.1.ffn_up.weight", "model.layers.1.mlp.up_proj.weight"


def test_it_is_sound_and_labelled_and_keeps_the_checkpoints_numbers(converter_outputs):
    path = converter_outputs / "float8.gguf"
    with ggufscope.open(path) as model, ggufscope.open(path.with_suffix("")) as checkpoint:
        assert [found for found in model.check(deep=True) if found.severity != "info"] == []
        tensor = model.tensors[UP]
        stored = np.fromfile(path, ml_dtypes.float8_e4m3fn, tensor.bytes, offset=tensor.offset).astype(np.float32)
        assert_same_bits(model.values(UP, stored=True).reshape(-1), stored)
        assert model.explain(UP, (0, 5), stored=True).value == stored[5]
        assert model.stats(UP).rms == checkpoint.stats(THEIR_UP).rms < 0.1
    assert run_json("report", path)["metadata"]["general.file_type"]["name"] == tensor.type == "F8_E4M3"


def test_with_their_scales_its_matrices_are_the_checkpoints(converter_outputs):
    found = run_json("diff", converter_outputs / "float8", converter_outputs / "float8.gguf", status=1)
    differing = {pair["b"] for pair in found["tensors"] if not pair["identical"]}
    assert (len(found["tensors"]), found["only_in_a"], found["only_in_b"]) == (21, [], [])
    assert differing == {"token_embd.weight", "output.weight"}  # rounded to F16
