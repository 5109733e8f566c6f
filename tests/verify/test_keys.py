"""Keys against a checkpoint, a finer GGUF and an adapter's configuration, on files that need no converter."""

import asyncio
import json

import numpy as np
import pytest

from ggufscope.compare.metadata import key_changes
from ggufscope.model import Value
from ggufscope.verification.keys import judge_keys
from tests.support.conversions import write_checkpoint, write_gguf
from tests.support.inner import model_of

NORM = {"output_norm.weight": np.ones(64, np.float32)}
CONFIG = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 64, "num_hidden_layers": 2}
CONFIG |= {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 96, "rms_norm_eps": 1e-5}
CONFIG |= {"max_position_embeddings": 2048, "rope_theta": 5e5}
KEYS = {"block_count": 2, "context_length": 2048, "embedding_length": 64, "feed_forward_length": 96}
KEYS |= {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-5}
KEYS |= {"rope.freq_base": 5e5}
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0}


@pytest.fixture
def gguf_with(tmp_path):
    def made(changes=(), name="m", architecture="llama", others=()):
        keys = {f"{architecture}.{key}": value for key, value in (KEYS | dict(changes)).items() if value is not None}
        model = model_of(write_gguf(tmp_path / f"{name}.gguf", architecture, NORM, keys | dict(others)))
        for key, value in model.metadata.items():  # the writer takes a whole number for signed
            model.metadata[key] = Value("uint32", np.uint32(value.content)) if value.type == "int32" else value
        return model

    return made


@pytest.fixture
def checkpoint_with(tmp_path):
    def made(changes=(), name="hf", without=()):
        folder = write_checkpoint(tmp_path / name, NORM)
        config = {field: value for field, value in (CONFIG | dict(changes)).items() if field not in without}
        (folder / "config.json").write_text(json.dumps(config))
        return model_of(folder)

    return made


def judged(model, source):
    return asyncio.run(judge_keys(model, source))


def summary(verdict):
    return [(each.severity, each.code, each.key) for each in verdict.findings]


def test_a_wrong_key_is_named_with_its_field_its_right_value_and_a_flag(gguf_with, checkpoint_with):
    model, source = gguf_with({"rope.freq_base": None}), checkpoint_with()
    (finding,) = judged(model, source).findings
    assert finding.message == (
        "llama.rope.freq_base is missing, so llama.cpp takes 10000, but config.json's rope_theta (500000) calls for "
        "500000."
    )
    assert finding.fix == "--override-kv llama.rope.freq_base=float:500000.0"
    (change,) = asyncio.run(key_changes(model, source)).changes
    assert (change.config_key, change.right.type, change.right.plain()) == ("config.rope_theta", "float32", 5e5)


@pytest.mark.parametrize(
    ("keys", "config", "found"),
    [
        ({}, {}, []),
        ({"attention.head_count_kv": [2, 2]}, {}, []),
        ({"attention.head_count_kv": [2, 2, 2]}, {}, [("error", "key-type", "attention.head_count_kv")]),
        ({"rope.freq_base": 500000}, {}, [("error", "key-type", "rope.freq_base")]),
        ({"context_length": 512}, {}, [("warning", "key-differs", "context_length")]),
        ({"rope.scaling.factor": 2.0}, {}, [("error", "key-differs", "rope.scaling.factor")]),
        ({"rope.scale_linear": 2.0}, {"rope_scaling": {"type": "linear", "factor": 2}}, []),
        ({"embedding_scale": 8.0}, {}, [("error", "key-differs", "embedding_scale")]),
        ({"attention.causal": False}, {}, [("error", "key-differs", "attention.causal")]),
        (YARN, {"rope_scaling": {"type": "yarn", "factor": 4}}, []),
        (
            YARN | {"context_length": 512},
            {"rope_scaling": {"type": "yarn", "factor": 4}},
            [
                ("warning", "key-differs", "context_length"),
                ("error", "key-missing", "rope.scaling.original_context_length"),
            ],
        ),
        (
            YARN | {"rope.scaling.yarn_beta_fast": 8.0},
            {"rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 8}},
            [("error", "setting-ignored", "rope.scaling.yarn_beta_fast")],
        ),
    ],
)
def test_keys_are_held_against_what_the_configuration_means(gguf_with, checkpoint_with, keys, config, found):
    verdict = judged(gguf_with(keys), checkpoint_with(config))
    assert summary(verdict) == [(severity, code, f"llama.{key}") for severity, code, key in found]
    assert verdict.gaps == []


def test_an_absent_field_has_transformers_default(gguf_with, checkpoint_with):
    (finding,) = judged(gguf_with(), checkpoint_with(without=["rms_norm_eps"])).findings
    assert "the default for rms_norm_eps" in finding.message
    assert finding.fix.endswith("float:1e-06")


def test_another_architecture_than_the_converters_is_an_error(gguf_with, checkpoint_with):
    verdict = judged(gguf_with(architecture="qwen2"), checkpoint_with())
    assert summary(verdict) == [("error", "key-differs", "general.architecture")]


def test_what_cannot_be_compared_is_a_gap_if_llama_cpp_reads_it(gguf_with, checkpoint_with):
    unread = judged(gguf_with({"something": 1}), checkpoint_with())
    assert (unread.not_compared, unread.gaps, unread.findings) == (["llama.something"], [], [])
    for model, source in [
        (gguf_with({"pooling_type": 1}, "pooled"), checkpoint_with()),
        (gguf_with(name="new", architecture="new"), checkpoint_with()),
        (gguf_with(), checkpoint_with({"rope_theta": "high"}, "odd")),
        (gguf_with(), checkpoint_with({"architectures": ["NewForCausalLM"], "model_type": "new"}, "new")),
    ]:
        verdict = judged(model, source)
        assert (bool(verdict.gaps), verdict.findings) == (True, [])


@pytest.mark.parametrize(("stated", "found"), [(3, []), (1, ["key-differs"]), (None, ["key-missing"])])
def test_pooling_is_that_of_sentence_transformers(gguf_with, checkpoint_with, tmp_path, stated, found):
    source = checkpoint_with({"architectures": ["Qwen2Model"], "model_type": "qwen2"})
    modules = [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}]
    (tmp_path / "hf/modules.json").write_text(json.dumps(modules))
    (tmp_path / "hf/1_Pooling").mkdir()
    (tmp_path / "hf/1_Pooling/config.json").write_text(
        '{"pooling_mode_cls_token": false, "pooling_mode_lasttoken": true}'
    )
    verdict = judged(gguf_with({"pooling_type": stated}, architecture="qwen2"), source)
    assert ([each.code for each in verdict.findings], verdict.gaps) == (found, [])


@pytest.mark.parametrize(
    ("keys", "others", "found"),
    [
        ({}, {"general.name": "other", "general.file_type": 15, "quantize.imatrix.file": "x"}, []),
        ({"attention.key_length": 16, "rope.scaling.type": "none", "attention.head_count": [4, 4]}, {}, []),
        ({"attention.key_length": 32}, {}, [("error", "llama.attention.key_length")]),
        ({"rope.freq_base": None}, {}, [("error", "llama.rope.freq_base")]),
        ({"rope.scaling.factor": 2.0}, {}, [("error", "llama.rope.scaling.factor")]),
        ({"context_length": 512}, {}, [("warning", "llama.context_length")]),
        ({}, {"general.type": "adapter"}, [("error", "general.type")]),
    ],
)
def test_a_quants_keys_must_come_to_those_of_its_source(gguf_with, keys, others, found):
    verdict = judged(gguf_with(keys, others=others), gguf_with(name="source"))
    assert [(each.severity, each.key) for each in verdict.findings] == found


@pytest.mark.parametrize(
    ("changes", "without", "found"),
    [
        ({"quantization_config": {"bits": 4}, "torch_dtype": "float16", "use_cache": False, "head_dim": 16}, [], []),
        ({"rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}}, ["rope_theta"], []),
        ({"rope_parameters": {"rope_theta": 1e4}}, ["rope_theta"], ["config.rope_parameters.rope_theta"]),
        ({"hidden_act": "gelu"}, [], ["config.hidden_act"]),
        ({}, ["rms_norm_eps"], ["config.rms_norm_eps"]),
    ],
)
def test_two_checkpoints_must_mean_the_same(checkpoint_with, changes, without, found):
    verdict = judged(checkpoint_with(changes, "packed", without), checkpoint_with())
    assert ([each.key for each in verdict.findings], verdict.gaps) == (found, [])


@pytest.mark.parametrize(
    ("alpha", "config", "is_right"),
    [(8.0, {}, True), (4.0, {}, False), (8.0, {"use_rslora": True}, False), (16.0, {"use_rslora": True}, True)],
)
def test_a_loras_alpha_must_give_pefts_scale(tmp_path, alpha, config, is_right):
    a, b = np.ones((4, 8), np.float32), np.ones((8, 4), np.float32)  # rank 4, whose root is 2
    module = "base_model.model.model.layers.0.self_attn.v_proj"
    folder = write_checkpoint(tmp_path / "peft", {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b})
    (folder / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 4, "lora_alpha": 8} | config))
    keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": alpha}
    path = write_gguf(
        tmp_path / "m.gguf", "llama", {"blk.0.attn_v.weight.lora_a": a, "blk.0.attn_v.weight.lora_b": b}, keys
    )
    verdict = judged(model_of(path), model_of(folder))
    assert ([each.key for each in verdict.findings], verdict.gaps) == (["adapter.lora.alpha"] * (not is_right), [])
