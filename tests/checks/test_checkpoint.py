"""Rules that hold a checkpoint against its config.json. test_checkpoint_types.py holds them against transformers."""

import json
import random
import re
from math import prod

import pytest
from tokenizers import Tokenizer
from tokenizers.models import BPE

from tests.support.changes import alarms, findings
from tests.support.checkpoint_shapes import write_gemma4, write_hollow
from tests.support.command import run, run_json
from tests.support.tiny_checkpoints import FFN, HEAD, HIDDEN, attention, mlp, stack, tiny_checkpoint
from tests.support.tiny_models import VOCAB


def shapes_of(tensors):
    return {name: shape for name, (_, shape, _) in tensors.items()}


def without(piece, given):
    return {name: value for name, value in given.items() if piece not in name}


CONFIG, SHAPES = tiny_checkpoint()[0]["config.json"], shapes_of(tiny_checkpoint()[1])
ROUTED = {"mlp.gate.weight": [2, HIDDEN]} | mlp("mlp.experts.0") | mlp("mlp.experts.1")
QK_NORMS = {f"self_attn.{x}_norm.weight": [HEAD] for x in "qk"}
QWEN3 = {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}


@pytest.fixture
def written(tmp_path):
    return lambda shapes=SHAPES, config=CONFIG: write_hollow(tmp_path / "model", shapes, config)


def the_error(folder):
    (found,) = alarms(folder)
    assert found.severity == "error"
    return found


@pytest.mark.parametrize(
    ("config", "expected", "said"),
    [
        ({}, None, ""),
        ({"intermediate_size": 96}, "error config-shape", "intermediate_size is 96, and the weights are those of 128"),
        ({"num_key_value_heads": 4}, "error config-shape", "num_key_value_heads is 4"),
        ({"head_dim": 4}, "error config-shape", "head_dim is 4"),
        ({"head_dim": None}, None, ""),
        ({"hidden_size": 16}, "error config-embedding", "hidden_size is 16"),
        ({"vocab_size": VOCAB + 2}, "error config-embedding", "vocab_size"),
        ({"hidden_size": "64"}, "error config-value", "hidden_size"),
        ({"rope_theta": float("nan")}, "error config-value", "rope_theta"),
        ({"rms_norm_eps": "1e-5"}, "error config-value", "rms_norm_eps"),
        ({"num_hidden_layers": 3}, "error config-layer-count", "3 layers"),
        ({"num_hidden_layers": 1}, "warning config-layer-count", "drops the rest"),
        ({"num_hidden_layers": 1, "num_nextn_predict_layers": 1}, None, ""),
        ({"attention_bias": True}, "error missing-tensor", "q_proj.bias"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "error missing-tensor", "score.weight"),
        ({"layer_types": ["full_attention"]}, "error config-list-length", "1 item for 2 layers"),
        ({"no_rope_layers": [1, 1, 0]}, "warning config-list-length", "3 items for 2 layers"),
        ({"eos_token_id": VOCAB}, "warning config-token-id", "never stops"),
        ({"eos_token_id": [VOCAB, 2], "pad_token_id": -1}, None, ""),
        ({"pad_token_id": VOCAB}, "warning config-token-id", "pad_token_id"),
    ],
)
def test_each_contradiction_gives_one_finding(written, config, expected, said):
    found = alarms(written(config=CONFIG | config))
    assert [f"{each.severity} {each.code}" for each in found] == [expected] * bool(expected)
    assert all(said in each.message for each in found)


@pytest.mark.parametrize(
    ("absent", "config", "expected"),
    [
        ("mlp", {}, ["missing-tensor"]),
        ("k_proj", {}, ["missing-tensor"]),
        ("1.mlp.up_proj", {}, ["missing-tensor"]),
        ("layers", {}, ["config-layer-count"]),
        ("", {}, ["no-tensors"]),
        ("embed_tokens", {}, ["missing-embedding"]),
        ("embed_tokens", {"tie_word_embeddings": True}, []),
        ("lm_head", {}, ["missing-output"]),
        ("lm_head", {"tie_word_embeddings": True}, []),
        ("lm_head", {"architectures": ["LlamaModel"]}, []),
        ("lm_head", {"architectures": None}, ["missing-output"]),
    ],
)
def test_what_is_absent_is_an_error_unless_the_model_does_without(written, absent, config, expected):
    found = alarms(written(without(absent, SHAPES), CONFIG | config))
    assert [(each.severity, each.code) for each in found] == [("error", code) for code in expected]


@pytest.mark.parametrize(
    ("pattern", "reshape", "code", "said"),
    [
        ("o_proj", lambda shape: [shape[0] // 2, shape[1]], "config-shape", "o_proj"),
        ("_proj", lambda shape: [shape[0] // 2, shape[1]], "config-shape", "parallel"),
        ("1.mlp.up", lambda shape: shape[::-1], "config-shape", "layers.1.mlp.up_proj"),
        ("", lambda _: [0], "ungathered-tensors", "ZeRO-3"),
        ("model.norm", lambda _: [0], "ungathered-tensors", "empty"),
        ("_proj", lambda shape: [prod(shape)], "ungathered-tensors", "flattened"),
    ],
)
def test_shards_that_were_not_gathered_are_named(written, pattern, reshape, code, said):
    found = the_error(written({name: reshape(shape) if pattern in name else shape for name, shape in SHAPES.items()}))
    assert (found.code, said in found.message) == (code, True), found.message


@pytest.mark.parametrize(
    ("pattern", "put", "said"),
    [
        *(("^", prefix, prefix) for prefix in ("module.", "_orig_mod.", "base_model.model.", "student.", "model.")),
        (r"(?<=layers\.\d\.)", "_fsdp_wrapped_module.", "FSDP"),
        (r"(?<=layers\.\d\.)", "_checkpoint_wrapped_module.", "checkpointing"),
        (r"(?<=q_proj\.)", "base_layer.", "merge_and_unload"),
    ],
)
def test_names_that_no_loader_takes_are_one_error(written, pattern, put, said):
    found = the_error(written({re.sub(pattern, put, name): shape for name, shape in SHAPES.items()}))
    assert (found.code, said in found.message) == ("wrapped-names", True), found.message


@pytest.mark.parametrize(("kept", "expected"), [("base_layer.", "wrapped-names"), ("", "extra-tensor")])
def test_an_adapter_that_was_not_merged_is_found_in_the_model(written, kept, expected):
    shapes = without("_proj", SHAPES)
    for name in SHAPES.keys() - shapes.keys():
        (rows, cols), module = SHAPES[name], name.removesuffix("weight")
        shapes |= {f"{module}{kept}weight": [rows, cols]}
        shapes |= {f"{module}lora_A.default.weight": [4, cols], f"{module}lora_B.default.weight": [rows, 4]}
    assert [(each.code, "merge" in each.message) for each in alarms(written(shapes))] == [(expected, True)]


@pytest.mark.parametrize(
    ("shapes", "config", "expected"),
    [
        ({}, {}, "no-tensors"),
        ({f"module.{name}": shape for name, shape in SHAPES.items()}, {}, "wrapped-names"),
        (SHAPES | {"model.layers.0.mlp.up_proj.weight": [0, HIDDEN]}, {}, "ungathered-tensors"),
        (SHAPES, {"layer_types": ["full_attention"] * 3}, "config-list-length"),
        (SHAPES, {"quantization_config": {"quant_method": "hqq"}}, "quantization-config"),
    ],
)
def test_a_save_that_went_wrong_needs_no_record(written, shapes, config, expected):
    assert the_error(written(shapes, CONFIG | config | {"model_type": "unheard_of"})).code == expected


def test_experts_are_counted(written):
    shapes = shapes_of(stack(*[attention() | QK_NORMS | ROUTED] * 2))
    config = CONFIG | {"model_type": "qwen3_moe", "architectures": ["Qwen3MoeForCausalLM"]}
    config |= {"num_experts": 2, "moe_intermediate_size": FFN}
    assert alarms(written(shapes, config)) == []
    assert the_error(written(without("experts.1", shapes), config)).code == "config-expert-count"


def test_a_size_that_is_left_out_is_the_default_of_its_type(written):
    shapes = shapes_of(stack(*[attention() | QK_NORMS | mlp()] * 2))
    assert alarms(written(shapes, CONFIG | QWEN3)) == []
    assert "head_dim is not stated" in the_error(written(shapes, without("head_dim", CONFIG | QWEN3))).message


@pytest.mark.parametrize(
    ("name", "expected"), [("self_attn.rotary_emb.inv_freq", []), ("self_attn.q_proj.bias", ["extra-tensor"])]
)
def test_a_trained_tensor_without_a_place_is_a_warning(written, name, expected):
    assert [each.code for each in alarms(written(SHAPES | {f"model.layers.1.{name}": [HIDDEN]}))] == expected


@pytest.mark.parametrize("config", [CONFIG | {"model_type": "unheard_of"}, None])
def test_shapes_that_nothing_calls_for_are_said_to_be_unchecked(written, config):
    found = run_json("check", written(without("mlp", SHAPES), config))
    header = found["examined"]["header"]
    assert (header["state"], header["shapes_skipped"]) == ("partial", True)
    assert "shapes were not checked" in found["headline"]
    assert "shapes were not checked" in header["text"]


def test_a_tower_raises_no_alarm_and_is_said_to_be_unchecked(tmp_path):
    found = run_json("check", write_gemma4(tmp_path / "gemma"), "--strict")
    assert "not checked in model.embed_vision and model.vision_tower" in found["examined"]["header"]["text"]


@pytest.mark.parametrize(("tokens", "expected"), [(VOCAB, []), (VOCAB - 1, []), (VOCAB + 1, ["tokens-without-rows"])])
def test_each_token_needs_a_row(written, tokens, expected):
    folder = written(config=without("token_id", CONFIG))
    Tokenizer(BPE({chr(0x4E00 + token): token for token in range(tokens)}, [])).save(str(folder / "tokenizer.json"))
    assert [f["code"] for f in run_json("check", folder)["findings"] if f["severity"] != "info"] == expected


def test_a_field_of_absurd_type_or_size_breaks_no_rule(written):
    folder, odd = written(), [0, -1, 2**31, 1e99, "a", None, [], [[1]], ["a", 1], {"a": 1}, True]
    for name, value in random.Random(0).sample([(name, value) for name in CONFIG for value in odd], 80):
        (folder / "config.json").write_text(json.dumps(CONFIG | {name: value}))
        assert all(each.code and each.message for each in findings(folder))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors.index.json"])
def test_a_file_that_could_not_be_read_is_no_pass(written, name):
    run("check", folder := written())
    (folder / name).write_text('{"cut": ')
    assert name in run("check", folder, status=2).stdout
