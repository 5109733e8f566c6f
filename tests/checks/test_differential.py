"""One change at a time to a healthy model, judged by us and by the real llama.cpp."""

import random
import struct

import pytest

from tests.support.changes import MODELS, alarms, changes, disagreement, refusal, zeros
from tests.support.gguf_bytes import ARR, I32, STR, U16, U32, write
from tests.support.tiny_models import write_shards

SAMPLES = {"llama": 70, "bpe": 30}


@pytest.mark.parametrize("name", MODELS)
def test_what_llama_cpp_refuses_is_found_what_it_runs_is_no_error_and_each_flag_mends(llama_cpp, tmp_path, name):
    path, healthy = tmp_path / "model.gguf", MODELS[name]()
    write(path, *healthy)
    assert (refusal(path), alarms(path)) == (None, [])
    # The BPE model differs only in its tokenizer, and the other designs only outside it.
    options = [each for each in changes(*healthy) if name == "llama" or ("tokenizer" in each[0]) == (name == "bpe")]
    for change, metadata, tensors in random.Random(name).sample(options, SAMPLES.get(name, 14)):
        write(path, metadata, tensors)
        assert disagreement(path) is None, change


@pytest.mark.parametrize(
    ("model", "name", "size", "code"),
    [
        ("qwen3moe", "blk.1.attn_q.scale", 1, None),
        ("qwen3moe", "blk.1.attn_output.input_scale", 1, None),
        ("qwen3moe", "blk.1.ffn_down_exps.scale", 4, None),
        ("mamba", "blk.1.ssm_in.scale", 1, None),
        ("qwen3moe", "blk.1.ffn_down_exps.scale", 1, "tensor-shape"),
        ("qwen3moe", "blk.1.attn_q.scale", 64, "tensor-shape"),
        ("qwen3moe", "blk.1.ffn_up.scale", 1, "extra-tensor"),  # beside no weight
        ("qwen3moe", "blk.1.attn_norm.scale", 1, "extra-tensor"),
        ("qwen3moe", "blk.1.ffn_gate_inp.scale", 1, "extra-tensor"),
        ("qwen3moe", "token_embd.scale", 1, "extra-tensor"),
        ("deepseek2", "blk.1.attn_kv_a_mqa.scale", 1, "extra-tensor"),
    ],
)
def test_a_scale_is_found_just_where_llama_cpp_refuses_it(has_llama_cpp, tmp_path, model, name, size, code):
    metadata, tensors = MODELS[model]()
    write(path := tmp_path / "model.gguf", metadata, [*tensors, zeros(name, (size,))])
    assert not has_llama_cpp or bool(refusal(path)) == bool(code)
    assert [(found.code, found.tensor) for found in alarms(path)] == ([(code, name)] if code else [])


@pytest.mark.parametrize(("function", "severity"), [(0, None), (2, None), (3, None), (4, None), (7, "error")])
def test_a_gating_function_is_found_just_where_llama_cpp_aborts_on_it(has_llama_cpp, tmp_path, function, severity):
    metadata, tensors = MODELS["deepseek2"]()
    write(path := tmp_path / "model.gguf", metadata | {"deepseek2.expert_gating_func": (U32, function)}, tensors)
    assert not has_llama_cpp or bool(refusal(path)) == bool(severity)
    assert [(found.severity, found.code) for found in alarms(path)] == ([(severity, "key-value")] if severity else [])


def test_a_layer_announced_for_prediction_is_surplus_where_llama_cpp_has_no_such_layers(has_llama_cpp, tmp_path):
    metadata, tensors = MODELS["qwen2"]()
    write(path := tmp_path / "model.gguf", metadata | {"qwen2.nextn_predict_layers": (U32, 1)}, tensors)
    assert not has_llama_cpp or refusal(path)
    assert [found.code for found in alarms(path)] == ["layer-count"]


def _with_keys(extra, **options):
    def make(path):
        metadata, tensors = MODELS["llama"]()
        write(path, [*metadata.items(), *extra], tensors, **options)

    return make


def _with_bytes(edit):
    def make(path):
        write(path, *MODELS["llama"]())
        path.write_bytes(edit(path.read_bytes()))

    return make


def _offset_of(data, vector):
    at = data.index(vector) + len(vector) + struct.calcsize("<IQI")
    return slice(at, at + 8)


def _exchange_offsets(data):
    first, second = (_offset_of(data, b"blk.%d.attn_norm.weight" % layer) for layer in (0, 1))
    edited = bytearray(data)
    edited[first], edited[second] = data[second], data[first]
    return edited


CONTAINERS = {
    "old-version": _with_keys([], version=1),
    "unknown-version": _with_keys([], version=4),
    "duplicate-key": _with_keys([("general.name", (STR, "again"))]),
    "empty-key": _with_keys([("", (U32, 1))]),
    "nested-array": _with_keys([("nested", (ARR, (ARR, [(U32, [1])])))]),
    "bad-alignment": _with_keys([("general.alignment", (U32, 48))], alignment=48),
    "split-key-type": _with_keys([("split.count", (U32, 1))]),
    "missing-shard": _with_keys(
        [("split.count", (U16, 2)), ("split.no", (U16, 0)), ("split.tensors.count", (I32, 21))]
    ),
    "truncated": _with_bytes(lambda data: data[:-100]),
    "header-cut": _with_bytes(lambda data: data[:900]),
    "tensor-order": _with_bytes(_exchange_offsets),
}


@pytest.mark.parametrize("code", CONTAINERS)
def test_a_container_that_llama_cpp_refuses_gets_just_its_finding(has_llama_cpp, tmp_path, code):
    CONTAINERS[code](path := tmp_path / "model.gguf")
    assert not has_llama_cpp or refusal(path)
    assert [finding.code for finding in alarms(path)] == [code]


def test_tensors_that_are_not_padded_are_refused(has_llama_cpp, tmp_path):
    metadata, tensors = MODELS["qwen2"]()
    tensors[0].ne, tensors[0].data = (1,), 4
    write(path := tmp_path / "model.gguf", metadata, tensors, alignment=4)
    assert not has_llama_cpp or refusal(path)
    assert "tensor-misaligned" in [finding.code for finding in alarms(path)]


def test_a_first_shard_must_count_the_tensors(has_llama_cpp, tmp_path):
    first = write_shards(tmp_path / "model-00001-of-00002.gguf", 2)[0]
    assert not has_llama_cpp or refusal(first) is None
    first.write_bytes(first.read_bytes().replace(b"split.tensors.count", b"split.tensors.other"))
    assert not has_llama_cpp or refusal(first)
    assert [finding.code for finding in alarms(first)] == ["shard-mismatch"]
