"""What cannot be unpacked is said to be so, and is never shown as weights. Layouts that no library here can make."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from tests.support import random_schemes
from tests.support.command import run, run_json
from tests.support.gguf_bytes import Tensor, write
from tests.support.random_schemes import MODULE, WEIGHT

ROWS, COLS = 256, 512
STATE = "weight.quant_state.bitsandbytes__nf4"
FP4 = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def text(content):
    return np.frombuffer(content if isinstance(content, bytes) else json.dumps(content).encode(), np.uint8)


def changed(folder, layout, settings=(), **members):
    """`settings` of None leaves out the whole section."""
    stated, make = random_schemes.layouts(ROWS, COLS)[layout]
    stated = None if settings is None else (stated or {}) | dict(settings)
    return random_schemes.save(folder, stated, (made := make()) | members), made


def in_group(**weights):
    return {"config_groups": {"group_0": {"targets": ["Linear"], "weights": {"num_bits": 4} | weights}}}


ONES = np.ones((ROWS, 1), np.float32)
REFUSED = {
    "bits": ("GPTQ, 4 bits", {"bits": 8}, {}, "scales is 4 × 256, where 8 bits in groups of 128 would make it 2 × 256"),
    "group": ("AWQ", {"group_size": 64}, {}, "where 4 bits in groups of 64 would make it 8 × 256"),
    "planar-bits": ("GPTQ, 4 bits", {"bits": 5}, {}, "5 bits"),
    "no-group": ("GPTQ, 4 bits", {"group_size": None}, {}, "does not give its bits and group size"),
    "no-config": ("GPTQ, 4 bits", None, {}, "looks like GPTQ"),
    "marlin": ("GPTQ, 4 bits", {"checkpoint_format": "marlin"}, {}, "gptq marlin"),
    "gemv": ("AWQ", {"version": "GEMV"}, {}, "awq gemv"),
    "awq-called-gptq": ("AWQ", {"quant_method": "gptq"}, {}, "would make it"),
    "no-zeros": ("AWQ", {}, {"qzeros": None}, "no qzeros"),
    "float-codes": ("AWQ", {}, {"qzeros": np.ones((4, 32), np.float32)}, "integer type"),
    "mlx-without-config": ("MLX, 4 bits", None, {}, "looks like MLX"),
    "mlx-bits": ("MLX, 4 bits", {"bits": 2}, {}, "would make it"),
    "mlx-mode": ("MLX, mxfp4", {"bits": 8, "group_size": 16}, {}, "mxfp4, nvfp4 or mxfp8"),
    "asymmetric": ("compressed-tensors, 4 bits", in_group(group_size=128, symmetric=False), {}, "no weight_zero_point"),
    "shape": ("compressed-tensors, 4 bits", {}, {"weight_shape": np.int64([ROWS, 1024])}, "would make it"),
    "negative-shape": ("compressed-tensors, 4 bits", {}, {"weight_shape": np.int64([-1, -1])}, "-1"),
    "fp6": ("compressed-tensors, MXFP4", in_group(num_bits=6, group_size=32), {}, "6 bits"),
    "block": ("FP8 by block", {"weight_block_size": [64, 64]}, {}, "in blocks of 64 × 64"),
    "uneven-blocks": ("FP8 by tensor", {}, {"scale_weight": np.ones((3, 4), np.float32)}, "does not say what each"),
    "two-scales": ("FP8 by tensor", {}, {"weight_scale": ONES}, "both"),
    "smoothed": ("ModelOpt", {}, {"pre_quant_scale": np.ones(COLS, np.float32)}, "does not have pre_quant_scale"),
    "comfy-nvfp4": ("ModelOpt", {}, {"comfy_quant": text({"format": "nvfp4"})}, "comfyui"),
    "unknown-method": ("FP8 by tensor", {"quant_method": "Quark\x1b"}, {}, "quark\\x1b"),
    "bitnet": ("ModelOpt", {"quant_method": "bitnet"}, {"weight_scale_2": None}, "bitnet"),
    "no-state": ("bitsandbytes, NF4", {}, {STATE: None}, f"no {STATE}"),
    "state-not-json": ("bitsandbytes, NF4", {}, {STATE: text(b"{\xff")}, "quant_state"),
    "deep-state": ("bitsandbytes, NF4", {}, {STATE: text(b"[" * 4000)}, "quant_state"),
    "state-shape": ("bitsandbytes, NF4", {}, {STATE: text({"shape": [2**70, 2], "blocksize": 64})}, "would make it"),
    "state-block": (
        "bitsandbytes, NF4",
        {},
        {STATE: text({"shape": [ROWS, COLS], "blocksize": 32})},
        "calls for 4,096",
    ),
    "int8-of-floats": ("bitsandbytes, int8", {}, {"weight": np.ones((ROWS, COLS), np.uint8)}, "U8"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unknown_or_contradicted_scheme_gives_a_finding_and_labelled_stored_numbers(tmp_path, case):
    layout, settings, members, cause = REFUSED[case]
    folder, made = changed(tmp_path, layout, settings, **members)
    with ggufscope.open(folder) as model:
        [finding] = model.findings
        assert (finding.code, cause in finding.message) == ("packed-weights", True), finding.message
        with pytest.raises(ggufscope.Error, match="cannot be unpacked"):
            model.stats(WEIGHT)
    done, codes = run("values", folder, WEIGHT), (made | members)[finding.tensor.rpartition(".")[2]]
    assert ("stored numbers, not weights" in done.stdout, cause in done.stderr) == (True, True)
    assert run_json("values", folder, WEIGHT, "--rows", "0")["values"] == codes[:1].astype(np.float64).tolist()


@pytest.mark.parametrize(
    ("layout", "members", "cause"),
    [
        ("GPTQ, 4 bits", {"g_idx": np.arange(COLS, dtype=np.int32)}, "names groups from 0 to 511, of 4"),
        ("GPTQ, 4 bits", {"g_idx": np.full(COLS, -1, np.int32)}, "names groups from -1"),
        ("bitsandbytes, int8", {"weight_format": np.array(3, np.uint8)}, "weight_format"),
        ("bitsandbytes, NF4 doubly", {STATE: text({"shape": [ROWS, COLS], "blocksize": 64})}, "double quantization"),
    ],
)
def test_a_member_that_turns_out_wrong_when_it_is_read_gives_no_weights(tmp_path, layout, members, cause):
    folder, _ = changed(tmp_path, layout, **members)
    assert cause in run("values", folder, WEIGHT, status=2).stderr
    assert cause in run_json("stats", folder, status=2)["tensors"][0]["error"]


@pytest.mark.parametrize("layout", random_schemes.layouts(128, 128))
def test_a_file_that_is_cut_anywhere_opens_and_gives_no_weights(tmp_path, layout):
    path = random_schemes.checkpoint(tmp_path, layout, 128, 128) / "model.safetensors"
    whole = path.read_bytes()
    for size in [*range(len(whole) - 1, 8, -len(whole) // 5), 200]:
        path.write_bytes(whole[:size])
        with ggufscope.open(tmp_path) as model:
            assert model.findings[0].severity == "error"
            assert [row.name for row in model.stats() if "scale" not in row.name and not row.error] == []


def test_gptq_version_1_stores_a_zero_point_of_0_by_borrowing_from_the_next(tmp_path):
    zeros = np.tile(np.uint32([0, 5, 0, 0, 15, 1, 8, 0]), (COLS // 128, ROWS // 8))
    words = (zeros.reshape(-1, ROWS // 8, 8) << np.arange(0, 32, 4, np.uint32)).sum(2, np.uint32) - np.uint32(
        0x11111111
    )
    folder, made = changed(tmp_path, "GPTQ, 4 bits", qzeros=words.view(np.int32))
    with ggufscope.open(folder) as model:
        first = (made["qweight"][0] & 15) - zeros[0].astype(np.float32)
        assert np.array_equal(model.values(WEIGHT, cols=0), first * made["scales"][0])


def test_compressed_tensors_of_earlier_versions_order_their_groups_and_keep_zero_points_whole(tmp_path):
    groups, zeros = np.arange(COLS, dtype=np.int32) % 4, np.resize(np.int8([-8, 3, 7]), (ROWS, 4))
    folder, made = changed(tmp_path, "compressed-tensors, 4 bits", weight_g_idx=groups, weight_zero_point=zeros)
    codes = (made["weight_packed"][..., None] >> np.arange(0, 32, 4) & 15).reshape(ROWS, COLS) - 8
    with ggufscope.open(folder) as model:
        assert np.array_equal(
            model.values(WEIGHT), (codes - zeros[:, groups]) * made["weight_scale"].astype("f4")[:, groups]
        )


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("scale_weight", np.float32(1e-4)),
        ("weight_scale", np.float32([1e-4])),
        ("qscale_weight", np.float32([[1e-4]])),
        ("weight_scale", np.full(ROWS, 1e-4, np.float32)),
        ("weight_scale", np.full((2, 1, 4, 1), 1e-4, np.float32)),
    ],
)
def test_an_fp8_weight_of_448_is_its_scale_times_that_without_any_config(tmp_path, name, scale):
    weight = np.full((ROWS, COLS), 448, ml_dtypes.float8_e4m3fn)
    save_file({WEIGHT: weight, f"{MODULE}.{name}": np.asarray(scale)}, path := tmp_path / "flux.safetensors")
    assert run_json("values", path, WEIGHT, "--rows", "-1", "--cols", "-1")["values"] == [[pytest.approx(0.0448)]]
    assert run_json("values", path, WEIGHT, "--rows", "-1", "--cols", "-1", "--stored")["values"] == [[448]]


def test_comfyuis_marked_fp8_is_scaled(tmp_path):
    folder, made = changed(tmp_path, "FP8 by tensor", comfy_quant=text({"format": "float8_e4m3fn"}))
    with ggufscope.open(folder) as model:
        assert np.array_equal(model.values(WEIGHT), made["weight"].astype(np.float32) * made["scale_weight"])


@pytest.mark.parametrize(
    ("name", "codes", "scales", "shape", "settings"),
    [
        ("block.0.mlp.mlp1_weight", ".blocks", ".scales", (2, 4, 2, 16), {}),
        ("experts.0.w1.weight", "", "_scale_inv", (8, 32), {"quant_method": "fp8", "weight_block_size": [128, 128]}),
    ],
)
def test_mxfp4_as_openai_and_deepseek_name_it(tmp_path, name, codes, scales, shape, settings):
    rng = np.random.default_rng(0)
    pairs, powers = rng.integers(0, 256, shape, np.uint8), rng.integers(120, 130, (8, 2), np.uint8)
    stored = {name + codes: pairs if codes else pairs.view(np.int8)}
    stored[name + scales] = powers.reshape(shape[:-1]) if codes else powers
    save_file(stored, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"quantization_config": settings}))
    expected = FP4[np.stack([pairs & 15, pairs >> 4], -1)].reshape(8, 2, 32) * np.exp2(powers - 127.0)[..., None]
    with ggufscope.open(tmp_path) as model:
        assert np.array_equal(model.values(name, rows=slice(None)), expected.reshape(8, 64))


def test_plain_tensors_beside_integer_ones_are_not_taken_for_packed(tmp_path):
    tensors = {
        "a.weight": np.ones((4, 4), ml_dtypes.float8_e4m3fn),
        "b.weight": np.ones((4, 4), np.float32),
        "b.scale": np.ones(4, np.float32),
        "c.position_ids": np.ones((1, 4), np.int64),
        "d.codes": np.ones((4, 4), np.int64),
        "d.mask": np.ones((4, 4), bool),
    }
    save_file(tensors, path := tmp_path / "model.safetensors")
    with ggufscope.open(path) as model:
        assert (dict(model.weights), model.findings) == (dict(model.tensors), [])


def test_gemma_4s_trained_scales_are_not_multiplied_in(tmp_path):
    def ones(name, *ne):
        return Tensor(f"blk.0.{name}", ne, 0, np.full(ne, 2, np.float32).tobytes())

    tensors = [ones("ffn_gate_inp.weight", 4, 3), ones("ffn_gate_inp.scale", 4), ones("ffn_down_exps.weight", 8, 4, 3)]
    tensors += [ones("ffn_down_exps.scale", 3), ones("attn_q.weight", 4, 4), ones("attn_q.scale", 1)]
    write(path := tmp_path / "m.gguf", {}, tensors)
    with ggufscope.open(path) as model:
        scaled = [name for name in model.weights if model.values(name).max() == 4]
        assert (scaled, len(model.weights)) == (["blk.0.attn_q.weight"], 5)
