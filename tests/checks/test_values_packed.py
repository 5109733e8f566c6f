"""Scans of packed matrices. Faults are planted in the members, and sought in the real weights."""

import asyncio
import hashlib
import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import ggufscope
from tests.checks import scanning
from tests.support import random_schemes
from tests.support.command import run, run_json
from tests.support.random_schemes import MODULE, WEIGHT
from tests.weights.test_schemes import NAMES

pytestmark = pytest.mark.usefixtures("render_once")

OF_VALUES = ("non-finite", "zero-", "outlying", "packed-values", "values-", "unused-tensors")
FAMILIES = {  # the members with its codes and its scales
    "GPTQ, 3 bits": ("qweight", "scales"),
    "GPTQ, desc_act": ("qweight", "scales"),
    "AWQ": ("qweight", "scales"),
    "compressed-tensors, 4 bits": ("weight_packed", "weight_scale"),
    "compressed-tensors, NVFP4": ("weight_packed", "weight_scale"),
    "FP8 by block": ("weight", "weight_scale_inv"),
    "ModelOpt": ("weight", "weight_scale"),
    "gpt-oss": ("_blocks", "_scales"),
    "MLX, 5 bits": ("weight", "scales"),
    "MLX, mxfp4": ("weight", "scales"),
    "bitsandbytes, NF4": ("weight", "weight.absmax"),
    "bitsandbytes, NF4 doubly": ("weight", "weight.nested_absmax"),
    "bitsandbytes, int8": ("weight", "SCB"),
}


def made(name, rows=256, cols=512):
    settings, members = random_schemes.layouts(rows, cols)[name]
    return settings, {key: each.copy() for key, each in members().items()}


def scanned(path, *options, status=0):
    found = run_json("check", path, *options or ["--deep"], status=status)
    return [each for each in found["findings"] if each["code"].startswith(OF_VALUES)]


def weights_of(folder):
    with ggufscope.open(folder) as model:
        [name] = model.weights
        values = model.values(name)
    return name, values.reshape(-1, values.shape[-1])


def planted(source, target, change):
    """A copy of a checkpoint, with the bytes of its tensors changed in place."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.npz"))
    path = target / "model.safetensors" if target.is_dir() else target
    with ggufscope.open(path) as model:
        places = {name: (each.offset, each.bytes) for name, each in model.tensors.items()}
    data = np.fromfile(path, np.uint8)
    change({name: data[offset : offset + size] for name, (offset, size) in places.items()})
    data.tofile(path)
    return target


@pytest.mark.parametrize("name", NAMES)
def test_a_sound_checkpoint_has_its_librarys_statistics_and_the_hashes_of_its_files(packed_checkpoints, name):
    folder = packed_checkpoints / name
    assert {each["code"] for each in scanned(folder)} <= {"unused-tensors"}
    found, data = run_json("check", folder, "--full"), (folder / "model.safetensors").read_bytes()
    assert [
        each for each in found["findings"] if each["severity"] != "info" and each["code"].startswith(OF_VALUES)
    ] == []
    assert found["examined"]["weights"]["state"] == "checked"
    assert found["files"] == [{"name": "model.safetensors", "sha256": hashlib.sha256(data).hexdigest()}]
    listed, decoded = {each["name"]: each for each in found["tensors"]}, dict(np.load(folder / "decoded.npz"))
    close = 1e-5 + float(decoded.pop("epsilon"))
    for key in decoded.keys() - {"source"}:
        theirs = np.sqrt(np.square(decoded[key], dtype=np.float64).mean()), np.abs(decoded[key]).max()
        assert (listed[key]["rms"], listed[key]["max_abs"]) == pytest.approx(theirs, close)
    with ggufscope.open(folder) as model:
        for key, each in model.tensors.items():
            assert listed[key]["sha256"] == hashlib.sha256(data[each.offset : each.offset + each.bytes]).hexdigest()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_scale_that_is_not_finite_is_found_at_its_first_weight(tmp_path, name):
    settings, members = made(name, 1024, 2048)
    scales = members[FAMILIES[name][1]].reshape(-1)
    scales[-len(scales) // 3] = 255 if scales.dtype == np.uint8 else np.nan
    weight, values = weights_of(random_schemes.save(tmp_path, settings, members))
    [found] = scanned(tmp_path, status=1)
    assert (found["code"], found["tensor"]) == ("non-finite-values", weight)
    assert found["at"] == np.argwhere(~np.isfinite(values))[0].tolist()
    assert f"{np.isnan(values).sum():,} NaN" in found["message"]
    assert FAMILIES[name][1] in found["message"].partition("whose")[2]


@pytest.mark.parametrize(
    ("name", "member", "at", "number", "said"),
    [
        ("FP8 by block", "weight", (200, 300), np.nan, f"column 300, whose stored number is nan in {WEIGHT}."),
        ("FP8 by block", "weight_scale_inv", (1, 2), 1e38, "weight_scale_inv, which overflows."),
        ("compressed-tensors, NVFP4", "weight_global_scale", 0, 0, f"is 0 in {MODULE}.weight_global_scale."),
        ("MLX, 4 bits", "biases", (7, 1), np.inf, f"row 7, column 64, whose bias is inf in {MODULE}.biases."),
        ("MLX, mxfp8", "weight", (700, 9), 0x7F00, "row 700, column 37, whose stored number is nan"),
        ("MLX, mxfp4", "scales", (9, 0), 254, "scales, which overflows."),
    ],
)
def test_the_member_at_fault_is_named(tmp_path, name, member, at, number, said):
    settings, members = made(name, 1024, 2048)
    members[member][at] = number
    found = scanned(random_schemes.save(tmp_path, settings, members), status=1)[0]
    assert (found["code"], found["tensor"]) == ("non-finite-values", WEIGHT)
    assert said in found["message"]


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("fault", ["a hole in the codes", "no scales", "half the scales"])
def test_zeros_in_codes_or_scales_are_one_warning_that_names_the_member(tmp_path, name, fault):
    settings, members = made(name)
    member = FAMILIES[name][fault != "a hole in the codes"]
    stored = members[member].reshape(-1).view(np.uint8)
    spans = {"a hole in the codes": (20_100, 30_100), "no scales": (0, None), "half the scales": (0, len(stored) // 2)}
    stored[slice(*spans[fault])] = 0
    weight, _ = weights_of(random_schemes.save(tmp_path, settings, members))
    [found] = scanned(tmp_path)
    code = "zero-tensor" if fault == "no scales" else "zero-stretch"
    assert (found["severity"], found["code"], found["tensor"]) == ("warning", code, weight)
    assert member in found["message"]


@pytest.mark.parametrize("name", ["GPTQ, 8 bits", "AWQ", "compressed-tensors, 4 bits"])
def test_whole_lines_of_zero_codes_are_a_hole_where_their_weights_are_not_zeros(tmp_path, name):
    settings, members = made(name, 1024, 2048)
    members["qweight" if "qweight" in members else "weight_packed"][16:48] = 0
    assert [each["code"] for each in scanned(random_schemes.save(tmp_path, settings, members))] == ["zero-stretch"]


def test_one_zeroed_block_is_placed(tmp_path):
    settings, members = made("FP8 by block")
    members["weight_scale_inv"][1, 2] = 0
    [found] = scanned(random_schemes.save(tmp_path, settings, members))
    assert (found["at"], "the scales of rows 128–255" in found["message"]) == ([128, 256], True)


def test_weights_that_are_zeros_are_found_though_no_byte_is(tmp_path):
    settings, members = made("compressed-tensors, 4 bits", 256, 4096)
    members["weight_packed"].view(np.uint8)[64:192] = 0x88  # codes are stored as 8 more
    [found] = scanned(random_schemes.save(tmp_path, settings, members))
    assert (found["code"], found["at"], "rows 64–191" in found["message"]) == ("zero-stretch", [64, 0], True)
    members["weight_packed"].view(np.uint8)[:] = 0x88
    [found] = scanned(random_schemes.save(tmp_path, settings, members))
    assert (found["code"], found["tensor"]) == ("zero-tensor", WEIGHT)


@pytest.mark.parametrize("name", FAMILIES)
def test_dead_rows_and_members_that_may_be_zeros_raise_no_alarm(tmp_path, name):
    settings, members = made(name, 1024, 2048)
    for key in members.keys() & {"qzeros", "g_idx", "biases"}:
        members[key][...] = 0
    codes, scales = (members[key] for key in FAMILIES[name])
    if "qzeros" in members:
        scales[:, 100:120] = 0
    elif name not in ("gpt-oss", "FP8 by block", "bitsandbytes, NF4 doubly"):
        codes.reshape(1024, -1)[100:120] = scales.reshape(1024, -1)[100:120] = 0
    assert scanned(random_schemes.save(tmp_path, settings, members)) == []


def test_a_zeroed_expert_is_named(packed_checkpoints, tmp_path):
    def in_mlx(stored):
        stored["model.layers.1.block_sparse_moe.switch_mlp.up_proj.scales"].reshape(3, -1)[1] = 0

    def in_gpt_oss(stored):
        stored["model.layers.1.mlp.experts.down_proj_blocks"].reshape(3, -1)[1] = 0

    for name, change in {"mlx-experts": in_mlx, "gpt-oss": in_gpt_oss}.items():
        found = scanned(planted(packed_checkpoints / name, tmp_path / name, change))[0]
        assert (found["code"], "(expert 1)" in found["message"]) == ("zero-stretch", True)


@pytest.mark.parametrize(("number", "code"), [(0, "zero-stretch"), (np.nan, "non-finite-values")])
def test_a_ggufs_scale_is_judged_with_its_matrix(packed_checkpoints, tmp_path, number, code):
    def faults(path):
        with ggufscope.open(path) as model:
            return [each for each in model.check(deep=True) if each.code.startswith(OF_VALUES)]

    path = shutil.copyfile(packed_checkpoints / "modelopt-experts.gguf", tmp_path / "m.gguf")
    assert faults(path) == []
    with ggufscope.open(path) as model:
        offset = model.tensors["blk.1.ffn_up_exps.scale"].offset
    with path.open("r+b") as file:
        file.seek(offset + 4)
        file.write(np.float32(number).tobytes())
    [found] = faults(path)
    assert (found.code, found.tensor, found.at) == (code, "blk.1.ffn_up_exps.weight", [192, 0])
    assert "expert 1" in found.message and "ffn_up_exps.scale" in found.message


def test_token_rows_are_those_of_the_real_weights(packed_checkpoints, tmp_path):
    def change(stored):
        for member in ("scales", "biases"):
            stored[f"model.embed_tokens.{member}"].reshape(512, -1)[40] = 0
            stored[f"lm_head.{member}"].view(ml_dtypes.bfloat16).reshape(512, -1)[77] *= 32

    found = scanned(planted(packed_checkpoints / "mlx-4", tmp_path / "m", change))
    assert [(each["code"], each["tensor"], each["at"]) for each in found] == [
        ("outlying-output-rows", "lm_head.weight", [77, 0]),
        ("zero-token-rows", "model.embed_tokens.weight", [40, 0]),
    ]


def in_layers(folder, name, count, rows=256, cols=512, change=lambda layer, members: None, module=MODULE):
    stored = {}
    for layer in range(count):
        settings, members = made(name, rows, cols)
        change(layer, members)
        own = module.replace(".0.", f".{layer}.")
        stored |= {own + "." * (key[0] != "_") + key: each for key, each in members.items()}
    random_schemes.save(folder, settings, {})
    save_file(stored, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_the_rows_of_an_output_that_is_stored_by_columns_add_up(tmp_path):
    def change(layer, members):
        members["scales"][:, 77] *= 32

    [found] = scanned(in_layers(tmp_path, "GPTQ, 4 bits", 1, 4096, 2048, change, "lm_head"))
    assert (found["code"], found["at"]) == ("outlying-output-rows", [77, 0])


@pytest.mark.parametrize("name", ["GPTQ, 4 bits", "FP8 by block", "bitsandbytes, NF4"])
def test_a_layer_with_wrong_scales_is_an_outlier(tmp_path, name):
    def change(layer, members):
        members[FAMILIES.get(name, FAMILIES["AWQ"])[1]] *= 64 if layer == 2 else 1

    folder = in_layers(tmp_path, name, 5, 1024, 1024, change)
    config = json.loads((folder / "config.json").read_text()) | {
        "model_type": "new",
        "architectures": ["NewForCausalLM"],
    }
    (folder / "config.json").write_text(json.dumps(config))
    [found] = scanned(folder)
    assert (found["severity"], found["tensor"]) == ("warning", WEIGHT.replace(".0.", ".2."))
    assert "64 times larger" in found["message"]


@pytest.mark.parametrize("name", ["GPTQ, desc_act", "bitsandbytes, NF4"])
def test_a_member_that_turns_out_wrong_is_an_error_and_its_matrix_is_not_examined(tmp_path, name):
    def change(layer, members):
        if layer and "g_idx" in members:
            members["g_idx"][5] = 99
        elif layer:
            members["weight.quant_state.bitsandbytes__nf4"][:] = 0

    found = run_json("check", in_layers(tmp_path, name, 2, change=change), "--full", status=1)
    [error] = [each for each in found["findings"] if each["code"] == "packed-values"]
    assert (error["severity"], error["tensor"]) == ("error", WEIGHT.replace(".0.", ".1."))
    assert (found["complete"], found["examined"]["weights"]["state"], len(found["files"])) == (False, "partial", 1)


def test_a_matrix_that_cannot_be_unpacked_is_no_pass_and_no_alarm(packed_checkpoints, tmp_path):
    settings, members = made("GPTQ, 4 bits")
    random_schemes.save(tmp_path, settings | {"quant_method": "novel"}, members)
    assert [each["code"] for each in scanned(tmp_path, status=2)] == ["values-not-read"]
    found = run_json("check", tmp_path, "--full", status=2)
    assert (found["complete"], found["examined"]["weights"]["tensors_read"]) == (False, 0)
    assert {each["stored_for"] for each in found["tensors"]} == {WEIGHT}
    assert "sha256 " in run("check", tmp_path, "--full", status=2).stdout
    cut = shutil.copytree(packed_checkpoints / "bnb-nf4-ragged", tmp_path / "cut") / "model.safetensors"
    cut.write_bytes(cut.read_bytes()[:-9000])
    assert [each["code"] for each in scanned(cut, status=1)] == ["values-not-read"]


@pytest.mark.parametrize("pattern", ["*.1.mlp.down_proj.weight", "1.mlp.down_proj.qzeros"])
def test_a_pattern_takes_a_matrix_with_all_its_members(packed_checkpoints, pattern):
    found = run_json("check", packed_checkpoints / "gptq-4", "--full", "--tensors", pattern)
    assert {each["name"].rpartition(".")[2]: "stored_for" in each for each in found["tensors"]} == {
        "weight": False,
        **dict.fromkeys(["qweight", "qzeros", "scales", "g_idx"], True),
    }


@pytest.mark.parametrize("name", FAMILIES)
def test_a_sample_stays_within_its_budget_and_a_whole_scan_fetches_each_byte_once(hub, tmp_path, name):
    def change(layer, members):
        members[FAMILIES[name][1]][...] = 255 if members[FAMILIES[name][1]].dtype == np.uint8 else np.inf

    folder = in_layers(tmp_path / "m", name, 2, 1024, 4096, change)
    size, sent = (folder / "model.safetensors").stat().st_size, {}
    hub.add("o/r", *folder.iterdir())
    for option in ("--base=o/r", "--budget=1M", "--budget=all"):
        hub.seen.clear()
        found = scanned("o/r", option, status=int("budget" in option))
        assert ("non-finite-values" in {each["code"] for each in found}) == ("budget" in option)
        sent[option] = hub.bytes_sent()
    assert sent["--budget=1M"] - sent["--base=o/r"] <= 2**20
    assert sent["--budget=all"] < 1.02 * size


@pytest.mark.parametrize("full", [False, True])
def test_a_local_scan_reads_each_byte_once(tmp_path, full):
    async def work():
        examination = await scanning.examination_of(in_layers(tmp_path, "ModelOpt", 2, 1024, 4096))
        [part] = examination.model.parts
        await scanning.scan(examination, full=full)
        return part.source.bytes_read / part.source.size

    assert 1 <= asyncio.run(work()) < 1.02
