"""`diff` of packed matrices: with each other, with stacked experts, GGUFs and arrays, and in samples."""

import shutil

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.checks.test_values_packed import in_layers, made, planted
from tests.support import random_schemes
from tests.support.command import run, run_json
from tests.support.conversions import diff, normal, write_checkpoint, write_gguf
from tests.support.random_schemes import WEIGHT
from tests.weights.test_schemes import DOWN, relative_error

L = "model.layers.0."
GATE, UP, BACK = normal(3, 24, 32), normal(3, 24, 32), normal(3, 32, 24)
PARTS = {"gate": GATE, "up": UP, "down": BACK}
FORMS = {
    "one by one": {f"{L}mlp.experts.{i}.{part}_proj.weight": w[i] for part, w in PARTS.items() for i in range(3)},
    "Mixtral's": {
        f"{L}block_sparse_moe.experts.{i}.w{number}.weight": w[i]
        for number, w in ((1, GATE), (3, UP), (2, BACK))
        for i in range(3)
    },
    "MLX's": {f"{L}mlp.switch_mlp.{part}_proj.weight": w for part, w in PARTS.items()},
    "fused": {f"{L}mlp.experts.gate_up_proj": np.hstack([GATE, UP]), f"{L}mlp.experts.down_proj": BACK},
}


def differing(found):
    return {pair["a"] for pair in found["tensors"] if not pair["identical"]}


def assert_same_tensors(found, count):
    assert ([pair["identical"] for pair in found["tensors"]], found["only_in_a"], found["only_in_b"]) == (
        [True] * count,
        [],
        [],
    )


@pytest.mark.parametrize("flip", [1, -1])
def test_mlx_stacks_the_experts_of_its_source(packed_checkpoints, flip):
    paths = packed_checkpoints / "source-experts", packed_checkpoints / "mlx-experts"
    source, decoded = load_file(paths[0] / "model.safetensors"), np.load(paths[1] / "decoded.npz")
    pairs = {pair["b" if flip == 1 else "a"]: pair for pair in diff(*paths[::flip])["tensors"]}
    for own, theirs in {"gate": "w1", "down": "w2", "up": "w3"}.items():
        name = f"{L}block_sparse_moe.switch_mlp.{own}_proj.weight"
        parts = [f"{L}block_sparse_moe.experts.{i}.{theirs}.weight" for i in range(3)]
        expected = relative_error(decoded[name], np.stack([source[part] for part in parts]))
        assert (pairs[name]["parts"], pairs[name]["relative_error"]) == (parts, pytest.approx(expected, 1e-4))
    found = diff(*(packed_checkpoints / "modelopt-experts.gguf", paths[1])[::flip])
    assert (found["only_in_a"], found["only_in_b"]) == ([], [])
    assert max(pair["relative_error"] for pair in found["tensors"]) < 0.15


@pytest.mark.parametrize(
    ("a", "b"), [("one by one", "MLX's"), ("one by one", "fused"), ("fused", "Mixtral's"), ("MLX's", "fused")]
)
def test_experts_pair_however_they_are_kept(tmp_path, a, b):
    found = diff(write_checkpoint(tmp_path / "a", FORMS[a]), write_checkpoint(tmp_path / "b", FORMS[b]))
    assert_same_tensors(found, 2 if "fused" in (a, b) else 3)
    assert not found["differs"]


def test_gpt_oss_pairs_with_mlxs_layout_and_with_a_gguf(packed_checkpoints, tmp_path):
    decoded, name = np.load(packed_checkpoints / "gpt-oss" / "decoded.npz"), f"{L}mlp.experts."
    both = decoded[f"{name}gate_up_proj"].swapaxes(1, 2)
    parts = {"gate": both[:, ::2], "up": both[:, 1::2], "down": decoded[f"{name}down_proj"].swapaxes(1, 2)}
    mlx = write_checkpoint(tmp_path / "mlx", {f"{name}{part}_proj.weight": w for part, w in parts.items()})
    tensors = {f"blk.0.ffn_{part}_exps.weight": w for part, w in parts.items()}
    converted = write_gguf(tmp_path / "m.gguf", "gpt-oss", tensors, kind=gguf.GGMLQuantizationType.MXFP4)
    for a, b, count in (
        (packed_checkpoints / "gpt-oss", mlx, 2),
        (converted, packed_checkpoints / "gpt-oss", 3),
        (converted, mlx, 3),
    ):
        assert [pair["identical"] for pair in diff(a, b)["tensors"]] == [True] * count


def test_a_copy_is_identical_until_one_member_changes(packed_checkpoints, tmp_path):
    source = packed_checkpoints / "modelopt"
    assert run_json("diff", source, planted(source, tmp_path / "copy", lambda stored: None))["complete"]
    for member, name in {"input_scale": "input_scale", "weight_scale": "weight", "weight_scale_2": "weight"}.items():

        def change(stored, member=member):
            stored[f"{DOWN}.{member}"][0] ^= 1

        assert differing(diff(source, planted(source, tmp_path / member, change))) == {f"{DOWN}.{name}"}


def test_two_schemes_are_held_together_by_their_weights(packed_checkpoints):
    paths = packed_checkpoints / "gptq-3-desc-act", packed_checkpoints / "ct-FP8"
    coarse, fine = (np.load(path / "decoded.npz")[f"{DOWN}.weight"] for path in paths)
    found = diff(*paths, pattern=f"{DOWN}.*")
    assert [pair["relative_error"] for pair in found["tensors"]] == [pytest.approx(relative_error(coarse, fine), 0.01)]
    assert [each["name"] for each in found["set_aside"]] == [f"{DOWN}.input_scale"]
    assert differing(diff(packed_checkpoints / "gptq-4", packed_checkpoints / "awq-4")) == set()


def test_the_quantizers_settings_are_no_surprise_beside_the_source(packed_checkpoints):
    found = run_json("diff", packed_checkpoints / "source", packed_checkpoints / "ct-W4A16", "--headers-only", status=1)
    assert "Only B is quantized, as its config.json says." in found["summary"]
    assert "quantization_config" not in " ".join(found["summary"])
    assert "config.quantization_config.quant_method" in found["metadata"]


def test_an_nvfp4_gguf_is_its_checkpoint_until_a_scale_changes(packed_checkpoints, tmp_path):
    path = shutil.copyfile(packed_checkpoints / "modelopt.gguf", tmp_path / "m.gguf")
    assert "No difference was found." in run("diff", packed_checkpoints / "modelopt", path).stdout
    [scale] = (each for each in gguf.GGUFReader(path, "r+").tensors if each.name == "blk.1.ffn_up.scale")
    for factor in (1.001, np.inf):
        scale.data[:] *= factor
        assert differing(diff(path, packed_checkpoints / "modelopt")) == {"blk.1.ffn_up.weight"}


def test_gemma_4s_trained_scales_are_tensors_of_their_own(tmp_path):
    router, by_input, by_expert = normal(3, 32), normal(32), normal(3)
    theirs = {"router.proj.weight": router, "router.scale": by_input, "router.per_expert_scale": by_expert}
    own = {"ffn_gate_inp.weight": router, "ffn_gate_inp.scale": by_input, "ffn_down_exps.scale": by_expert}
    theirs["experts.down_proj"] = own["ffn_down_exps.weight"] = BACK
    checkpoint = write_checkpoint(tmp_path / "c", {L + name: each for name, each in theirs.items()})
    converted = write_gguf(tmp_path / "m.gguf", "gemma4", {f"blk.0.{name}": each for name, each in own.items()})
    assert_same_tensors(diff(converted, checkpoint), 4)


def test_an_array_a_rule_and_an_imatrix_go_by_the_name_before_packing(packed_checkpoints, tmp_path):
    folder, name = packed_checkpoints / "modelopt", f"{DOWN}.weight"
    decoded, importance = np.load(folder / "decoded.npz")[name], np.abs(normal(1, 512))
    np.save(tmp_path / f"{name}.npy", decoded)
    [pair] = diff(folder, tmp_path / f"{name}.npy")["tensors"]
    assert (pair["a"], pair["relative_error"] < 1e-6, pair["first_block"]) == (name, True, None)
    [pair] = diff(write_checkpoint(tmp_path / "mine", {"w": decoded}), folder, f"w={name}")["tensors"]
    assert (pair["paired_by"], pair["relative_error"] < 1e-6) == ("rule", True)
    own = "blk.1.ffn_down.weight"
    entries = {f"{own}.in_sum2": importance, f"{own}.counts": np.ones((1, 1), np.float32)}
    imatrix = write_gguf(tmp_path / "imatrix.gguf", "", entries, {"general.type": "imatrix"})
    source = load_file(packed_checkpoints / "source" / "model.safetensors")[name].astype(np.float32)
    [pair] = diff(packed_checkpoints / "source", f"{folder}.gguf", pattern=own, imatrix=imatrix)["tensors"]
    expected = relative_error(decoded * np.sqrt(importance), source * np.sqrt(importance))
    assert pair["weighted_error"] == pytest.approx(expected, 1e-4)


def test_what_cannot_be_unpacked_has_no_figures_and_is_identical_only_in_all_its_bytes(tmp_path):
    settings, members = made("GPTQ, 4 bits")
    known = random_schemes.save(tmp_path / "known", settings, members)
    novel = random_schemes.save(tmp_path / "novel", settings | {"quant_method": "novel"}, members)
    assert run_json("diff", novel, shutil.copytree(novel, tmp_path / "copy"))["complete"]
    assert "Not comparable" in " ".join(run_json("diff", novel, tmp_path / "copy", "--budget=1K", status=2)["summary"])
    members["scales"][0, 0] *= 2
    scaled = random_schemes.save(tmp_path / "scaled", settings | {"quant_method": "novel"}, members)
    members["g_idx"][0] = 99
    wrong = random_schemes.save(tmp_path / "wrong", settings, members)
    for a, b, identical in ((novel, scaled, False), (known, novel, None), (known, wrong, False)):
        found = diff(a, b)
        [pair] = found["tensors"]
        assert (pair["a"], pair["rmse"], found["complete"]) == (WEIGHT, None, False)
        assert pair["identical"] is identical


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("GPTQ, 4 bits", "AWQ"),
        ("GPTQ, desc_act", "MLX, 4 bits"),
        ("ModelOpt", "bitsandbytes, NF4 doubly"),
        ("FP8 by block", "GPTQ, 3 bits"),
    ],
)
def test_a_sample_of_the_hub_stays_within_its_budget(hub, tmp_path, a, b):
    for repo, name in {"o/a": a, "o/b": b}.items():
        hub.add(repo, *in_layers(tmp_path / repo, name, 3, 2048, 4096).iterdir())
    run("diff", "o/a", "o/b", "--headers-only", status=1)
    headers = hub.bytes_sent()
    found = run_json("diff", "o/a", "o/b", "--budget=4M", status=1)
    assert [pair["sampled"] and pair["rmse"] > 0 for pair in found["tensors"]] == [True] * 3
    assert hub.bytes_sent() - 2 * headers <= 4 * 2**20
