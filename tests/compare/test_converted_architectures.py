"""What llama.cpp's converter made of tiny checkpoints, held against what the records say that it does."""

import asyncio
import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from ggufscope.arch.registry import ARCHITECTURE_BY_CLASS, ARCHITECTURES, architecture_name
from ggufscope.arch.tensor_names import role_of
from ggufscope.compare.pairing import pair_up
from ggufscope.weights.parameters import named_parameters
from tests.support.inner import model_of

PARTLY_CHECKED = {"metis16"}


def run(work):
    """asyncio.run would take the repr of each result, which holds both models."""
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(work)


def paired(gguf, checkpoint):
    return run(pair_up(gguf, checkpoint, [], lambda _: True))


def values_of(matrix):
    return run(matrix.values(range(matrix.rows), range(matrix.cols)))


def is_rounded_source(pair):
    if not (aligned := pair.aligned):
        return False
    own, source = values_of(aligned.own), values_of(aligned.other)
    stored = np.float16 if pair.own.tensor.type == "F16" else own.dtype
    if not aligned.rounds:
        return np.array_equal(own, source.astype(stored))
    low, high = ((source + sign * 2**-21 * np.abs(source)).astype(stored) for sign in (-1, 1))
    return bool(((low <= own) & (own <= high)).all())


def faults(gguf, checkpoint):
    pairing, may_skip = paired(gguf, checkpoint), architecture_name(gguf) in PARTLY_CHECKED
    lone = [each.key for each in pairing.unpaired if each.why is None and not (may_skip and each.unchecked)]
    return lone + [pair.own.key for pair in pairing.pairs if pair.guessing or not is_rounded_source(pair)]


def conversions(folder):
    return [(model_of(path), path.with_name(path.name.removesuffix(".f16.gguf"))) for path in folder.glob("*.gguf")]


@pytest.mark.parametrize(("subfolder", "least"), [("", 100), ("adapted", 55)], ids=["of transformers", "adapted"])
def test_every_conversion_pairs_fully_and_equals_the_rounded_source(converted_architectures, subfolder, least):
    found = conversions(converted_architectures / subfolder)
    assert {path.name: wrong for gguf, path in found if (wrong := faults(gguf, model_of(path)))} == {}
    assert len({architecture_name(gguf) for gguf, _ in found}) >= least


def test_a_checkpoint_as_transformers_holds_it_is_as_good_a_source(converted_architectures):
    held = list((converted_architectures / "held").iterdir())
    found = {
        path.name: faults(model_of(converted_architectures / f"{path.name}.f16.gguf"), model_of(path)) for path in held
    }
    assert {name: wrong for name, wrong in found.items() if wrong} == {}
    assert len(held) > 40


def test_each_architecture_that_the_converter_makes_from_safetensors_has_a_conversion():
    made = set(ARCHITECTURE_BY_CLASS.values())
    from_pickles = {"kokoro", "tiny-voca", "zonos3"}
    assert {name for name in made if ARCHITECTURES[name].conversion is None} == from_pickles


def without(model, names):
    return replace(model, tensors={name: tensor for name, tensor in model.tensors.items() if name not in names})


LOSSES = "bert-classifier qwen3_5 glm4_moe-mtp gemma3 muse_spark zaya hrm_text nemotron_h-moe inkling2_loop_text t5"


@pytest.mark.parametrize("name", [*LOSSES.split(), "adapted/rwkv7", "adapted/kimi-k3"])
def test_no_tensor_that_the_gguf_lacks_is_set_aside(converted_architectures, name):
    gguf, checkpoint = model_of(converted_architectures / f"{name}.f16.gguf"), model_of(converted_architectures / name)
    unnoticed = []
    for lost in {role_of(own): own for own in gguf.tensors}.values():
        pairing = paired(without(gguf, {lost}), checkpoint)
        tied = [pair for pair in pairing.pairs if "tied output" in pair.other.said or pair.problem]
        if all(each.why for each in pairing.unpaired) and all(map(is_rounded_source, tied)):
            unnoticed.append(lost)
    assert unnoticed == []


def test_mtp_layers_are_set_aside_only_if_the_gguf_says_that_it_has_none(converted_architectures):
    checkpoint, whole = model_of(converted_architectures / "qwen3_5"), converted_architectures / "qwen3_5.f16.gguf"
    gguf = model_of(whole)
    cut = without(gguf, {name for name in gguf.tensors if name.startswith("blk.4.")})
    reasons = [
        {each.why for each in paired(model, checkpoint).unpaired if each.key.startswith("mtp.")}
        for model in (gguf, model_of(converted_architectures / "qwen3_5-no-mtp.f16.gguf"), cut)
    ]
    assert reasons == [set(), {"predicts further tokens"}, {None}]


@pytest.mark.parametrize(
    ("name", "tensor", "values"),
    [
        ("apertus", "model.layers.2.mlp.act_fn.alpha_p", [0.123]),
        ("cohere2", "model.layers.0.self_attn.o_proj.bias", [0.0] * 63 + [0.5]),
        ("llama", "model.layers.0.self_attn.vision_expert.weight", [1.0]),
        ("llama", "model.layers.4.input_layernorm.weight", [1.0] * 64),
        ("llama", "pooler.dense.bias", [1.0] * 64),
    ],
)
def test_what_only_resembles_a_dropped_tensor_stays_unexplained(
    converted_architectures, tmp_path, name, tensor, values
):
    params = run(named_parameters(model_of(converted_architectures / name)))
    tensors = {key: values_of(param.matrix).reshape(param.matrix.shape).copy() for key, param in params.items()}
    save_file(tensors | {tensor: np.array(values, np.float32)}, tmp_path / "model.safetensors")
    shutil.copy(converted_architectures / name / "config.json", tmp_path)
    assert faults(model_of(converted_architectures / f"{name}.f16.gguf"), model_of(tmp_path)) == [tensor]


def test_an_adapter_is_guessed_at_only_where_the_size_of_a_head_matters(converted_architectures):
    guessed = {}
    for gguf, path in conversions(converted_architectures / "lora"):
        pairing = paired(gguf, model_of(path))
        guessed[path.name] = sorted(pair.own.key for pair in pairing.pairs if pair.guessing)
        assert (len(pairing.pairs), pairing.unpaired) == (10, [])
        assert all(pair.guessing or is_rounded_source(pair) for pair in pairing.pairs)
    assert guessed == {"llama": [f"blk.1.attn_{part}.weight.lora_b" for part in "kq"], "qwen2": []}


@pytest.mark.parametrize("name", ["falcon_h1", "muse_spark", "glm4v", "adapted/limite", "adapted/jais", "hrm_text"])
@pytest.mark.parametrize("absurd", ["text", -1, 1e300, 2**31, [[]]], ids=str)
def test_absurd_settings_leave_every_tensor_accounted_for(converted_architectures, tmp_path, name, absurd):
    def spoilt(config):
        numbers = {key: absurd for key, value in config.items() if type(value) in (int, float, list)}
        return config | numbers | {key: spoilt(value) for key, value in config.items() if isinstance(value, dict)}

    config = json.loads((converted_architectures / name / "config.json").read_text())
    shutil.copy(converted_architectures / name / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(spoilt(config) | {"architectures": config["architectures"]}))
    gguf = model_of(converted_architectures / f"{name}.f16.gguf")
    pairing = paired(gguf, model_of(tmp_path))
    assert all(pair.problem or values_of(pair.aligned.other).size == pair.own.matrix.size for pair in pairing.pairs)
    assert len(pairing.pairs) + sum(each.is_own for each in pairing.unpaired) == len(gguf.tensors)


def test_the_steps_of_fused_parts_can_be_left_out_of_the_pair(converted_architectures):
    checkpoint = model_of(converted_architectures / "llama-fused")
    pairing = paired(model_of(converted_architectures / "llama-fused.f16.gguf"), checkpoint)
    (pair,) = (pair for pair in pairing.pairs if pair.own.key == "blk.0.attn_qkv.weight")
    params = run(named_parameters(checkpoint))
    parts = [values_of(params[f"model.layers.0.self_attn.{part}_proj.weight"].matrix) for part in "qkv"]
    assert [step.name for step in pair.steps] == ["Q/K rows reordered"]
    assert np.array_equal(values_of(replace(pair, steps=()).aligned.other), np.vstack(parts))
