"""What a LoRA changes, against PEFT's `get_delta_weight` and llama.cpp's own merge."""

import asyncio
import json
import shutil

import gguf
import numpy as np
import pytest

from ggufscope import deadline
from ggufscope.adapters.adapter import adapter_of, with_own_alpha
from ggufscope.arch.kinds import kind_of
from ggufscope.native.opening import open_on
from ggufscope.sources.native import NativeHost
from tests.support import real_files
from tests.support.conversions import normal, opened, write_checkpoint, write_gguf
from tests.support.gguf_bytes import F32, STR, Tensor, write

A, B = normal(4, 20), normal(10, 4)
Q = "base_model.model.layers.0.q_proj"


def adapter(path):
    return asyncio.run(adapter_of(*opened(path)))


def drawn(target):
    matrix = target.change.matrix
    return asyncio.run(matrix.values(range(matrix.rows), range(matrix.cols))).reshape(matrix.shape)


def only_target(path):
    (target,) = adapter(path).targets.values()
    return target


@pytest.mark.parametrize(
    ("case", "caveat"),
    [
        *((case, None) for case in ("plain", "bfloat16", "patterns", "rslora", "fan_in_fan_out", "convolutions")),
        ("embedding", "saved modules: lm_head.base_layer.weight, embed_tokens.base_layer.weight."),
        ("experts", "gets the transpose"),
        ("fused_experts", "gets the transpose"),
        ("transposed_experts", "gets the transpose"),
        ("embedding_only", "saved modules"),
        ("adalora", "diagonal"),
        ("dora", "This is DoRA"),
        ("saved_modules", "saved modules: lm_head.weight."),
        ("trained_tokens", "rows of some tokens"),
        ("biases", "replaces biases"),
        ("lora_bias", "B has a bias"),
        ("pissa", "a base that pissa had altered"),
    ],
)
def test_each_change_is_pefts_delta_weight_and_the_rest_is_said(peft_adapters, case, caveat):
    found, deltas = adapter(peft_adapters / case), np.load(peft_adapters / case / "deltas.npz")
    assert kind_of(*opened(peft_adapters / case)) == "adapter"
    assert sorted(found.targets) == sorted(deltas)
    for name, target in found.targets.items():
        matrix, delta = target.change.matrix, deltas[name]
        if case == "transposed_experts" and delta.ndim == 3:
            delta = delta.swapaxes(1, 2)
        if "kernel" in target.change.axes:
            delta = delta.reshape(len(delta), -1)
        np.testing.assert_allclose(drawn(target), delta, atol=1e-5, err_msg=name)
        part = asyncio.run(matrix.values(range(1, matrix.rows - 1), range(1, 3)))
        np.testing.assert_allclose(part, delta.reshape(-1, matrix.cols)[1:-1, 1:3], atol=1e-5, err_msg=name)
    assert [caveat in each for each in found.caveats] == ([True] if caveat else [])
    assert caveat or json.loads((peft_adapters / case / "merged.json").read_text())


def test_without_its_configuration_no_scale_is_claimed(peft_adapters, tmp_path):
    shutil.copy(peft_adapters / "experts" / "adapter_model.safetensors", tmp_path)
    deltas, targets = np.load(peft_adapters / "experts" / "deltas.npz"), adapter(tmp_path).targets
    assert len(targets) == 6
    for name, target in targets.items():
        assert target.scaling.scale is None and "adapter_config.json" in target.scaling.caveat
        if "experts" in name:
            assert target.problem
        else:
            np.testing.assert_allclose(12 / 4 * drawn(target), deltas[name], atol=1e-5)


@pytest.mark.parametrize(
    ("config", "caveat", "is_drawn"),
    [
        ({"r": 8}, "another rank", True),
        ({"lora_alpha": "8"}, "not a usable number", True),
        ({"alpha_pattern": {"q_(": 1}}, "not a regular expression", True),
        ({"alpha_pattern": {"(.*.*.*.*)*x": 1}}, "too long", True),
        ({"peft_type": "XLORA"}, "not LoRA", True),
        ({"use_qalora": True}, "QALoRA", False),
        ({"use_bdlora": {"nblocks": 2}}, "BD-LoRA", False),
        ({"target_parameters": ["q_proj.weight"], "r": 3}, "do not fit", False),
        ({"target_parameters": ["q_proj.x", "q_proj.y"], "alpha_pattern": {"x": 1}}, "only the base model", True),
    ],
)
def test_a_configuration_that_gives_no_scale_says_why(tmp_path, monkeypatch, config, caveat, is_drawn):
    if caveat == "too long":
        monkeypatch.setattr(deadline, "PATTERN_SECONDS", 0.05)
    write_checkpoint(tmp_path, {f"{Q}.lora_A.weight": A, f"{Q}.lora_B.weight": B})
    (tmp_path / "adapter_config.json").write_text(json.dumps({"r": 4} | config))
    target = only_target(tmp_path)
    assert (target.scaling.scale, not target.problem) == (None, is_drawn)
    assert caveat in target.scaling.caveat


@pytest.mark.parametrize("alpha", [6, 0, None])
def test_a_gguf_change_is_what_llama_cpp_merges(llama_cpp, tmp_path, alpha):
    shapes = {"blk.0.attn_q.weight": ((4, 20), (10, 4)), "token_embd.weight": ((12, 2), (20, 2))}
    base = {"blk.0.attn_q.weight": normal(10, 20), "token_embd.weight": normal(12, 20)}
    keys = {"general.architecture": (STR, "llama"), "general.type": (STR, "adapter"), "adapter.type": (STR, "lora")}
    halves = [
        Tensor(f"{name}.lora_{half}", shape[::-1], 0, normal(*shape).tobytes())
        for name, pair in shapes.items()
        for half, shape in zip("ab", pair, strict=True)
    ]
    write(tmp_path / "lora", keys | ({} if alpha is None else {"adapter.lora.alpha": (F32, alpha)}), halves)
    write_gguf(tmp_path / "base", "llama", base)
    real_files.llama("export-lora", "-m", tmp_path / "base", "--lora", tmp_path / "lora", "-o", tmp_path / "merged")
    merged = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "merged").tensors}
    targets = adapter(tmp_path / "lora").targets
    for name, weights in base.items():
        np.testing.assert_allclose(weights + drawn(targets[name]), merged[name], atol=5e-4)  # it writes F16


def test_other_layouts_are_multiplied_in_their_own_way(tmp_path):
    a, b, keys = normal(3, 4, 20), normal(3, 10, 4), {"adapter.lora.alpha": 8.0}
    image = {"x.lora_down.weight": A.reshape(4, 5, 2, 2), "x.lora_up.weight": B[..., None, None]}
    stabilized = keys | {"adapter.lora.use_rslora": True}
    cases = {
        write_gguf(tmp_path / "experts", "llama", {"w.lora_a": a, "w.lora_b": b}, keys): (2, 2 * b @ a),
        write_gguf(tmp_path / "rs", "llama", {"w.lora_a": A, "w.lora_b": B}, stabilized): (4, 4 * B @ A),
        write_checkpoint(tmp_path / "image", image | {"x.alpha": np.float32([8])}): (2, 2 * B @ A),
        write_checkpoint(tmp_path / "no alpha", image): (1, B @ A),
        write_checkpoint(tmp_path / "mlx", {"w.lora_a": A.T, "w.lora_b": A}): (None, A.T @ A),
    }
    for path, (scale, change) in cases.items():
        target = only_target(path)
        assert (target.scaling.rank, target.scaling.scale) == (4, scale), path.name
        np.testing.assert_allclose(drawn(target), change, atol=1e-6, err_msg=path.name)


def test_a_pair_that_is_cut_or_does_not_fit_is_listed_with_the_reason(tmp_path):
    tensors = {"alone.lora_b": B, "output_norm.weight": A[0], "odd.lora_a": A[:3], "odd.lora_b": B}
    path = write_gguf(tmp_path / "lora", "llama", tensors | {"cut.lora_a": A, "cut.lora_b": B})
    path.write_bytes(path.read_bytes()[:-8])
    found = adapter(path)
    assert "is incomplete" in found.targets["cut"].problem
    assert "10 × 4 and 3 × 20" in found.targets["odd"].problem
    assert found.caveats == ["Half a pair: alone.lora_b.", "llama.cpp ignores the norms: output_norm.weight."]


def test_the_many_alphas_of_a_remote_file_are_read_when_their_targets_are_drawn(hub, tmp_path):
    parts = {"lora_down.weight": A, "lora_up.weight": B}
    tensors = {f"x{n}.{end}": each for n in range(20) for end, each in (parts | {"alpha": np.float32([n])}).items()}
    hub.add("o/lora", write_checkpoint(tmp_path / "image", tensors) / "model.safetensors")

    async def scales():
        host = NativeHost()
        model = await open_on(host, "o/lora")
        listed = (await adapter_of(model)).targets["x12"]
        chosen = await with_own_alpha(model, listed)
        await host.close()
        return listed.scaling.scale, chosen.scaling.scale

    assert asyncio.run(scales()) == (None, 12 / 4)
