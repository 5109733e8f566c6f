"""Each record, built into a file, must be what llama.cpp loads."""

import re
from functools import partial
from pathlib import Path

import pytest

import ggufscope
from ggufscope.arch import keys as k
from ggufscope.arch.registry import ARCHITECTURES
from tests.support import sparse_models as s
from tests.support.arch_keys import DECISION, EXPERTS, LAYERS, SHARED, VOCAB, metadata_of, predicting
from tests.support.arch_models import contradiction, loader_complaint, refitted
from tests.support.changes import alarms, findings, zeros
from tests.support.gguf_bytes import ARR, STR, write

LATENT = s.latent_keys(split=True) | {"attention.head_count_kv": 1}
UNABSORBED = s.latent_keys(split=False) | dict.fromkeys(k.MLA_HEAD_SIZES, 0)
V4 = EXPERTS | {
    "expert_gating_func": 4, "expert_weights_scale": 1.0, "expert_weights_norm": True, "swiglu_clamp_exp": 7.0,
    "attention.q_lora_rank": 96, "attention.output_group_count": 2, "attention.output_lora_rank": 40,
    "hyper_connection.count": 4, "hyper_connection.sinkhorn_iterations": 2, "hyper_connection.epsilon": 1e-6,
}  # fmt: skip
SELECTOR = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 24, "selector_top_k": 4}
LILICORR = {"hidden_size": 48, "candidate_topk": 2, "num_heads": 3, "num_layers": 2, "factor_dim": 24}
LILICORR |= {"mlp_hidden_size": 80, "vector_eps": 1e-6, "logit_scale": 1.0}
# An architecture, its other keys, and the weights that choose another form.
FORMS = [
    ("chatglm", {}, "attn_qkv"),
    ("gemma4", {}, "attn_qkv"),
    ("gemma4", EXPERTS, "ffn_down_exps"),
    ("nomic-bert", {}, "attn_qkv"),
    ("jina-bert-v2", {}, "ffn_gate"),
    ("command-r", {"block_count": 64}, ""),
    ("llama", {"rope.scaling.type": "longrope"}, ""),
    ("granitehybrid", EXPERTS | SHARED, ""),
    ("granite_swa", EXPERTS | SHARED, "ffn_gate_up_exps"),
    ("jamba", EXPERTS, "ffn_down_exps"),
    *((name, {}, "ffn_down_exps") for name in ("mimo2", "hy_v3")),
    ("step35", SHARED, "ffn_down_exps"),
    ("nemotron_h_moe", EXPERTS | SHARED | {"moe_latent_size": 32}, ""),
    ("qwen3next", SHARED, "ssm_in ffn_gate_up_exps"),
    ("qwen35", {}, "attn_qkv_gate ssm_beta_alpha"),
    ("qwen4exp", {}, "attn_qkv_gate ssm_beta_alpha hc_attn_down_inject hc_ffn_down_inject"),
    ("kimi-linear", UNABSORBED, "attn_kv_b"),
    ("kimi-k3", {"expert_latent_length": 96, "attention.q_lora_rank": 48}, "attn_q_a_norm"),
    ("mistral3", {}, "ffn_norm_ada_down"),
    ("grok", {"expert_feed_forward_length": 0}, "layer_output_norm"),
    ("grovemoe", {"expert_chunk_feed_forward_length": 96}, ""),
    ("lfm3", {}, "post_attention_norm"),
    ("ricursive", {}, "attn_gate attn_vres_lambda"),
    ("modern-bert", DECISION, ""),
    ("arwkv7", {}, "time_mix_g1"),
    ("rwkv6", {}, "time_mix_lerp_fused"),
    ("rwkv6qwen2", {"attention.head_count_kv": 1}, ""),
    *((name, SHARED, "") for name in ("bailingmoe2", "ernie4_5-moe", "exaone-moe", "hunyuan-moe")),
    ("eagle3", {"norm_before_fc": True}, "d2t"),
    ("dflash", V4 | {k.N_HEAD_KV: 1}, "markov_w1 joint_proj d2t"),
    ("dflash", LATENT, "markov_w1"),
    ("dflash", SELECTOR, "selector_hidden"),
    ("dflash", {f"lilicorr.{key}": value for key, value in LILICORR.items()}, ""),
]


@pytest.fixture(scope="session")
def keys_of(arch_models):
    return partial(metadata_of, arch_models)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def told_apart(name, metadata):
    """In test-llama-archs' models many sizes are equal, so that a record could take one for another."""

    def scaled(key, change):
        kind, value = metadata.get(f"{name}.{key}", (None, 0))
        if kind == ARR:
            return {key: [item and change(item) for item in value[1]]}
        return {key: change(value)} if value else {}

    if metadata["tokenizer.ggml.model"] != (STR, "test"):
        return {}
    width, inner = (metadata[f"{name}.{key}"][1] for key in (k.N_EMBD, k.D_INNER))
    is_narrow = "attn_output n_embd n_embd" in str(ARCHITECTURES[name].tensors)  # its heads are as wide as the model
    changed = {} if inner else {k.N_EMBD: 2 * width if is_narrow else width + 64}
    if name in ("bailingmoe2", "olmoe", "deepseek4"):  # other sizes of their attention are bound to these
        changed = {}
    elif name not in ("deepseek2", "dots1", "minicpm3", "mistral4", "zaya1") and not (inner and is_narrow):
        changed |= scaled(k.N_HEAD, lambda heads: 2 * heads)
    for key in k.INDEXER[:2] if name != "minimax-m3" else ():
        changed |= scaled(key, lambda size: 4 * size)
    for step, key in enumerate((k.N_FF, k.N_FF_EXP, k.N_FF_SHEXP, k.N_LORA_Q, k.MOE_LATENT), 1):
        changed |= scaled(key, lambda size, step=step: size + 8 * step)
    return (
        changed
        | scaled(k.N_EXPERT, lambda count: count * 4)
        | scaled(k.N_EXPERT_SHARED, lambda _: 1 if name == "kolibri1" else 3)
    )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_llama_cpp_loads_the_tensors_of_a_record(keys_of, path, name):
    metadata = keys_of(name)
    is_own = metadata["tokenizer.ggml.model"] == (STR, "none")
    for optional in (True, False) if is_own else (True,):
        refitted(path, keys_of(name, told_apart(name, metadata)), optional=optional)
        assert loader_complaint(path) is None or "llama-cpp-limit" in [found.code for found in findings(path)]
        assert [found.message for found in alarms(path)] == []


@pytest.mark.parametrize(("name", "keys", "chosen"), FORMS, ids=[form[0] for form in FORMS])
def test_llama_cpp_loads_the_other_forms_of_a_record(keys_of, path, name, keys, chosen):
    names = [each.name for each in refitted(path, keys_of(name, keys), chosen.split())]
    assert [each for each in chosen.split() if each not in str(names)] == []
    assert loader_complaint(path) is None
    assert alarms(path) == []


@pytest.mark.parametrize("name", [name for name, record in ARCHITECTURES.items() if record.nextn])
def test_a_prediction_layer_is_checked_as_llama_cpp_loads_it(keys_of, path, name):
    metadata = keys_of(name, predicting(name, keys_of(name)))
    tensors = refitted(path, metadata, ["nextn.eh_proj"])
    if name == "exaone-moe":  # llama.cpp miscounts this tensor beside a layer that it skips
        write(path, metadata, tensors := [each for each in tensors if each.name != "rope_freqs.weight"])
    assert (s.fit(path, 64).returncode, alarms(path)) == (0, [])
    last = f"blk.{metadata[f'{name}.block_count'][1] - 1}."

    wide = zeros(f"{last}nextn.enorm.weight", (5,))
    write(path, metadata, [wide if each.name == wide.name else each for each in tensors])
    assert (contradiction(path), [found.code for found in alarms(path)]) == (None, ["tensor-shape"])

    write(path, metadata, [each for each in tensors if not each.name.startswith(last)])
    code = "layer-count" if ARCHITECTURES[name].nextn == "or ordinary" else "prediction-layers"
    assert (contradiction(path), [found.code for found in alarms(path)]) == (None, [code])


def test_a_layer_without_the_tensors_for_prediction_may_count_as_ordinary(keys_of, path):
    write(path, keys_of("deepseek4", {k.N_NEXTN: 1}), refitted(path, keys_of("deepseek4")))
    assert (loader_complaint(path), alarms(path)) == (None, [])


@pytest.mark.parametrize("name", ["qwen35", "step35", "qwen4exp"])
def test_a_file_may_hold_the_prediction_layer_alone(keys_of, path, name):
    metadata = keys_of(name, predicting(name, keys_of(name)))
    last = f"blk.{metadata[f'{name}.block_count'][1] - 1}."
    tensors = refitted(path, metadata, ["nextn.eh_proj"])
    write(path, metadata, [each for each in tensors if each.name.startswith(last) or not each.name.startswith("blk.")])
    assert "failed to load model" not in s.fit(path, 64).stderr  # it runs only beside its model
    assert alarms(path) == []


@pytest.mark.parametrize(
    ("name", "keys", "code"),
    [
        ("t5", {"block_count": 7}, "missing-tensor"),
        ("t5", {"decoder_block_count": 3}, "extra-tensor"),
        ("t5encoder", {"attention.relative_buckets_count": 16}, "tensor-shape"),
        ("rwkv7", {"attention.decay_lora_rank": 32}, "tensor-shape"),
        ("hrm_text", {"hrm.layers_per_stack": 2}, "layer-count"),
        ("deepseek4", {"hyper_connection.count": 2}, "tensor-shape"),
    ],
)
def test_a_key_that_contradicts_the_tensors_is_one_finding(keys_of, path, name, keys, code):
    write(path, keys_of(name, keys), refitted(path, keys_of(name), optional=False))
    assert s.fit(path, 64).returncode
    assert [found.code for found in alarms(path)] == [code]


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, {k.GATING: function}) for name in ("dots1", "glm4moe", "qwen3moe", "flint") for function in (0, 4, 5)),
        *((name, {k.N_EMBD_HEAD_V: 16}) for name in ("qwen3", "gemma3n", "bert", "rwkv7", "maple")),
        ("mimo2", dict.fromkeys((k.N_EMBD_HEAD_V, k.SWA_HEAD_SIZES[1]), 16)),
        *((name, {k.N_ROT: 16}) for name in ("granitemoe", "gpt-oss", "phi2", "apertus", "bailingmoe3", "laguna")),
        *((name, {k.N_HEAD: 0, k.N_HEAD_KV: 0}) for name in ("jamba", "mamba2")),
        *(("qwen3moe", {k.N_EXPERT: count}) for count in (1024, 1025)),
        ("qwen3moe", {k.N_EXPERT_USED: [2, 2]}),
        ("qwen3moe", {k.N_EXPERT_USED: [1, 200]}),
        ("deepseek4", {k.GATING: 2}),
        ("xing4_0", {k.N_STREAM: 2}),
    ],
)
def test_a_value_is_an_error_just_where_llama_cpp_aborts_on_it(keys_of, path, name, keys):
    refitted(path, keys_of(name, keys), ["ffn_down_exps"], optional=False)
    assert {found.code for found in alarms(path)} <= {"key-value"}
    assert contradiction(path) is None


@pytest.mark.parametrize(
    ("name", "key", "value", "code"),
    [
        ("apertus", "xielu.beta", None, "missing-key"),
        ("apertus", "xielu.beta", 1, "key-type"),
        ("apertus", "xielu.eps", [1] * LAYERS, "key-type"),
        ("apertus", "xielu.eps", [0.5] * (LAYERS - 1), "key-array-length"),
        ("apertus", "xielu.eps", [0.5] * LAYERS, None),
        ("afmoe", "attention.sliding_window", None, "missing-key"),
        ("afmoe", "attention.sliding_window", 0, "key-value"),
        ("arwkv7", "token_shift_count", None, "missing-key"),
        ("rwkv6qwen2", "token_shift_count", None, "missing-key"),
        ("rwkv7", "attention.gate_lora_rank", 40.0, "key-type"),
        ("gemma-embedding", "dense_2_feat_out", float(VOCAB), "key-type"),
        ("paddleocr", "rope.dimension_sections", "8", "key-type"),
        ("maple", "attention.sliding_window_pattern", 2, "key-type"),
        ("maple", "swiglu_clamp_exp", [7.0] * 3, "key-array-length"),
        ("qwen3moe", "expert_feed_forward_length", [384] * 3, "key-array-length"),
        ("glm-dsa", "attention.head_count_kv", 2, "key-value"),
        ("gemma4", "attention.value_length_swa", 32, "key-value"),
        *((name, "attention.head_count_kv", 1, "key-value") for name in ("deepseek2-ocr", "dots1", "minicpm3")),
        *((name, "attention.head_count_kv", 0, "key-value") for name in ("cogvlm", "modern-bert", "qwen")),
        ("kimi-linear", "attention.key_length", 1152, "key-value"),
        ("ernie4_5-moe", "interleave_moe_layer_step", 0, "key-value"),
        ("qwen35", "ssm.inner_size", 64, "key-value"),
        ("arwkv7", "token_shift_count", 2, "key-value"),
        ("rwkv7", "wkv.head_size", 0, "key-value"),
        ("bert", "tokenizer.ggml.token_type_count", 0, "key-value"),
        ("inkling2", "vocab_size_unpadded", 100, "key-value"),
        ("jamba", "block_count", 0, "layer-count"),
        *(
            (name, "tokenizer.ggml.token_type_count", None, "missing-key")
            for name in ("bert", "jina-bert-v2", "jina-bert-v3", "nomic-bert", "nomic-bert-moe")
        ),
        ("bert", "tokenizer.ggml.token_type_count", 2.0, "tokenizer-key-type"),
        ("modern-bert", "tokenizer.ggml.token_type_count", None, None),
    ],
)
def test_a_key_that_few_architectures_read_is_checked_as_llama_cpp_reads_it(keys_of, path, name, key, value, code):
    write(path, keys_of(name, {key: value}), refitted(path, keys_of(name), optional=False))
    assert bool(s.fit(path, 64).returncode) == bool(code)
    assert [found.code for found in alarms(path)] == [code] * bool(code)


@pytest.mark.parametrize(
    ("name", "keys", "added"),
    [
        ("t5", {"decoder_block_count": LAYERS}, ""),
        ("t5", {"decoder_block_count": LAYERS + 1}, ""),
        ("mpt", {}, ""),
        ("mpt", {}, "attn_q_norm attn_k_norm"),
    ],
)
def test_a_sound_design_gets_a_note_just_where_llama_cpp_stops_on_it(keys_of, path, name, keys, added):
    refitted(path, keys_of(name, keys), added.split(), optional=False)
    is_noted = any(found.code == "llama-cpp-limit" for found in findings(path))
    assert (bool(s.fit(path, 64).returncode), alarms(path)) == (is_noted, [])


@pytest.mark.parametrize("name", ["deepseek32", "jamba", "qwen3next", "gemma3n", "nemotron_h", "rwkv6", "gptneox"])
def test_an_architecture_is_named_in_at_most_two_source_files(name):
    sources = Path(ggufscope.__file__).parent.rglob("*.py")
    assert 1 <= sum(bool(re.search(rf"\b{name}\b", path.read_text("utf-8"))) for path in sources) <= 2


def test_llama_cpp_loads_lfm2_as_a_decision_model(keys_of, path):
    """llama-fit-params then crashes in that graph's attention, so only the loader is asked."""
    refitted(path, keys_of("lfm2", DECISION | {k.N_HEAD: 2, k.N_HEAD_KV: 2}))
    assert "failed to load model" not in s.fit(path, 64).stderr
    assert alarms(path) == []
