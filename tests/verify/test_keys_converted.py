"""The keys of what llama.cpp's converter makes, and the records against llama.cpp's source and transformers."""

import asyncio
from dataclasses import fields, replace

import numpy as np
import pytest

from ggufscope.arch import keys as k
from ggufscope.arch.registry import ARCHITECTURES
from ggufscope.arch.settings.defaults import stated_defaults
from ggufscope.formats.json_values import flatten
from ggufscope.model import Value
from ggufscope.verification.keys import judge_keys
from tests.support import ggml
from tests.support.inner import model_of
from tests.support.loader_keys import keys_by_architecture

# Where the converter loses a setting of transformers' default configuration: words of each error. llama.cpp refuses
# these files, or its logits are not those of transformers.
LOST = {
    **dict.fromkeys(["nemotron_h", "ernie4_5_moe"], "feed_forward_length"),
    **dict.fromkeys(["bamba", "solar_open"], "rope.dimension_count"),
    **dict.fromkeys(["modernbert", "modernbert-classifier"], "layer_norm_epsilon"),
    "bitnet": "hidden_act",
    "gemma3n_text": "hidden_size_per_layer_input activation_sparsity_pattern",
    "glm5_next": "gate_lower_bound",
    "laguna": "sliding_window_pattern",
    "minimax": "recurrent_layers",
    "qwen4_exp_text": "compress_ratios",
    "step3p7": "expert_weights_norm partial_rotary_factor",
}
# By key: the architectures in which nothing depends on it.
FREE = {
    k.N_SWA: ["phi3", "phimoe"],
    k.N_EMBD_HEAD_V: ["kimi-linear", "bailingmoe3"],
    k.ROPE_SWITCH: ["nemotron_h", "nemotron_h_moe"],
    k.N_ROT: ["nemotron_h", "nemotron_h_moe", "granitehybrid"],
}


def judged(model, source):
    return asyncio.run(judge_keys(model, source))


def errors(verdict):
    return [finding for finding in verdict.findings if finding.severity == "error"]


def opened(folder, suffix):
    paths = sorted(path for path in folder.glob(f"*{suffix}") if ".mmproj" not in path.name)
    names = [path.name.removesuffix(suffix) for path in paths]
    return {name: (model_of(path), model_of(folder / name)) for name, path in zip(names, paths, strict=True)}


@pytest.fixture(scope="module")
def pairs(converted_architectures):
    return opened(converted_architectures, ".f16.gguf")


@pytest.fixture(scope="module")
def key_pairs(made_with_torch, llama_cpp):
    return opened(made_with_torch("converted_settings", ggml.prefix() / "source"), ".gguf")


def test_a_conversion_has_no_gap_and_no_error_but_for_what_the_converter_loses(pairs, key_pairs):
    unexpected = []
    for name, pair in (pairs | key_pairs).items():
        verdict, lost = judged(*pair), LOST.get(name, "").split()
        said = [error.message for error in errors(verdict) if not any(word in error.message for word in lost)]
        unexpected += [f"{name}: {text}" for text in said + verdict.gaps]
    assert unexpected == []
    assert len({model.get("general.architecture") for model, _ in (pairs | key_pairs).values()}) >= 150


def changed(value):
    if value.type == "string":
        return Value("string", "linear" if value.content == "yarn" else "yarn")
    numbers = np.array(value.content)
    first = numbers.flat[0]
    numbers.flat[0] = not first if numbers.dtype == bool else 2 * first + 1 if np.isfinite(first) else 1
    return replace(value, content=numbers if value.item_type else numbers[()])


def test_every_key_that_is_changed_is_named_in_an_error(pairs, key_pairs):
    async def passed():
        by_architecture = {pair[0].get("general.architecture"): pair for pair in (key_pairs | pairs).values()}
        for name, (model, source) in by_architecture.items():
            for full, value in model.metadata.items():
                key = full.removeprefix(f"{name}.")
                is_free = key in (k.N_CTX_TRAIN, "tensor_data_layout") or name in FREE.get(key, ())
                if (key != full or key in k.XIELU) and value.item_type != "string" and not is_free:
                    verdict = await judge_keys(replace(model, metadata=model.metadata | {full: changed(value)}), source)
                    if full not in [error.key for error in errors(verdict)]:
                        yield full

    async def listed():
        return [key async for key in passed()]

    assert asyncio.run(listed()) == []


def without(model, key):
    assert key in model.metadata
    return replace(model, metadata={name: value for name, value in model.metadata.items() if name != key})


@pytest.mark.parametrize(
    ("name", "key", "is_sound"),
    [
        ("llama", "llama.rope.freq_base", True),  # 10,000
        ("llama", "llama.attention.key_length", True),
        ("llama", "llama.vocab_size", True),
        ("llama", "llama.attention.head_count_kv", False),
        ("llama", "llama.attention.layer_norm_rms_epsilon", False),
        ("mixtral", "llama.rope.freq_base", False),
        ("cohere", "command-r.logit_scale", False),
        ("gpt_oss", "gpt-oss.rope.scaling.yarn_beta_fast", True),
        ("gpt_oss", "gpt-oss.rope.scaling.original_context_length", False),
        ("gemma3_text", "gemma3.rope.freq_base_swa", True),
        ("olmo3", "olmo2.attention.sliding_window_pattern", True),  # one in four is llama.cpp's own
        ("qwen3_5_text", "qwen35.attention.recurrent_layers", True),
        ("ministral3", "mistral3.rope.scaling.yarn_log_multiplier", False),
        ("glm4_moe", "glm4moe.expert_gating_func", True),
        ("glm4_moe", "glm4moe.expert_weights_norm", False),
        ("qwen4_exp_text", "qwen4exp.ple.head_offsets", False),
    ],
)
def test_an_absent_key_is_an_error_unless_llama_cpps_default_comes_to_the_same(pairs, name, key, is_sound):
    model, source = pairs[name]
    before = {error.key for error in errors(judged(model, source))}
    for against in (source, model):
        after = {error.key for error in errors(judged(without(model, key), against))}
        assert after - before == (set() if is_sound else {key})


def configured(source, changes):
    return replace(source, metadata=source.metadata | dict(flatten(changes, "config")))


@pytest.mark.parametrize(
    ("name", "changes", "severity"),
    [
        ("llama", {"hidden_act": "gelu"}, "error"),
        ("llama", {"hidden_act": "swish"}, None),
        ("starcoder2", {"hidden_act": "gelu"}, "warning"),
        ("qwen3_moe", {"norm_topk_prob": False}, "error"),
        ("qwen2_moe", {"norm_topk_prob": True}, "error"),
        ("gemma3_text", {"query_pre_attn_scalar": 256}, "error"),
        ("gemma3_text", {"layer_types": ["full_attention", *["sliding_attention"] * 3]}, "error"),
        ("muse_glimmer", {"text_config": {"post_norm_eps": 1e-5}}, "error"),
        ("afmoe", {"mup_enabled": False}, "error"),
        ("exaone4", {"sliding_window": 4096, "layer_types": ["sliding_attention", "full_attention"] * 2}, "error"),
        ("olmoe", {"clip_qkv": 8.0}, "error"),
        ("lfm2_moe", {"routed_scaling_factor": 2.5}, "error"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "error"),
        ("mistral", {"sliding_window": 16}, "error"),
        ("mistral", {"sliding_window": 256}, "warning"),
        ("mistral", {"sliding_window": 512}, None),  # the whole context
        ("qwen2", {"sliding_window": 16}, None),
        (
            "qwen2",
            {"sliding_window": 16, "use_sliding_window": True, "layer_types": None, "max_window_layers": 2},
            "error",
        ),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "warning"),
    ],
)
def test_a_setting_that_llama_cpp_ignores_weighs_as_much_as_it_changes(pairs, name, changes, severity):
    model, source = pairs[name]
    findings = judged(model, configured(source, changes)).findings
    assert [(each.code, each.severity) for each in findings] == [("setting-ignored", severity)] * bool(severity)


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("LlamaForCausalLM-llama3", "rope_freqs.weight"),
        ("Phi3ForCausalLM-longrope", "rope_factors_long.weight"),
        ("lfm3", "rope_freqs.weight"),
    ],
)
def test_the_tensors_that_the_converter_derives_are_recomputed(pairs, key_pairs, name, tensor):
    model, source = (pairs | key_pairs)[name]
    lacking = replace(model, tensors={key: own for key, own in model.tensors.items() if key != tensor})
    other = {"rope_scaling": {"factor": 8.0} if "llama3" in name else {"long_factor": [3.0] * 8}}
    other = {"rope_parameters": {"full_attention": {"partial_rotary_factor": 0.25}}} if name == "lfm3" else other
    unasked = {"rope_scaling": {"rope_type": "default"}}
    for pair in ((lacking, source), (model, configured(source, other)), (model, configured(source, unasked))):
        assert tensor in [error.tensor for error in errors(judged(*pair))]


def test_no_value_of_any_field_ends_in_a_traceback(pairs):
    async def verdicts(model, source):
        for key in (key for key in source.metadata if key.startswith("config.")):
            for value in (-1, 0, 10**400, float("nan"), "x", [[]]):
                yield await judge_keys(model, configured(source, {key.removeprefix("config."): value}))

    async def count(name):
        return len([each async for each in verdicts(*pairs[name]) if errors(each) or each.gaps])

    for name in ("gpt_oss", "gemma4_text", "nemotron_h-moe"):
        assert asyncio.run(count(name)) > 40


def test_the_records_name_the_keys_that_llama_cpps_loaders_read(llama_cpp):
    loaders, wrong = keys_by_architecture(ggml.prefix() / "source"), {}
    for name, record in ARCHITECTURES.items():
        own = {key for key in loaders[name] if not key.startswith("decision.") and key != k.N_VOCAB}
        optional = {key for key in own - {*record.keys} if k.KEYS.get(key, k.Key()).read != "always"}
        if difference := {*record.settings.reads} ^ (optional | own & {k.ROPE_SWITCH}):
            wrong[name] = difference
    assert wrong == {}


def test_the_defaults_are_those_of_transformers():
    from transformers import CONFIG_MAPPING

    wrong, compared = [], 0
    for model_type, ours in stated_defaults().items():
        if model_type in CONFIG_MAPPING:
            theirs = {field.name: field.default for field in fields(CONFIG_MAPPING[model_type])}
            stated = [name for name in ours if isinstance(theirs.get(name), int | float | str)]
            compared += len(stated)
            wrong += [(model_type, name) for name in stated if ours[name] != theirs[name]]
    assert wrong == []
    assert compared > 500
