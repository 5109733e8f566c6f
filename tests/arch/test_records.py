"""Each record, built into a file, must be what llama.cpp loads."""

import asyncio
import re
from pathlib import Path

import pytest

import ggufscope
from ggufscope.arch import keys as k
from ggufscope.arch.layers import layout_of
from ggufscope.arch.registry import ARCHITECTURES, hparams_of
from ggufscope.checks.expected import expected_tensors
from tests.support import sparse_models as s
from tests.support.changes import alarms, findings
from tests.support.inner import model_of
from tests.support.sparse_designs import ssm_keys

WIDTH, FFN, VOCAB, LAYERS = 128, 192, 352, 6
EXPERTS = s.expert_keys(4, 2, 64) | {"expert_shared_count": 3, "leading_dense_block_count": 1, "expert_gating_func": 1}
SHARED = {"expert_shared_feed_forward_length": 96}
LATENT = EXPERTS | s.latent_keys(split=True) | {"attention.q_lora_rank": 96, "attention.head_count_kv": 1}
UNABSORBED = s.latent_keys(split=False) | s.each("attention.key_length_mla attention.value_length_mla", 0)
HYBRID = {"attention.head_count_kv": [0, 2] * 3}
SLIDING = {"attention.sliding_window_pattern": [True, False] * 3}
GEMMA4 = s.head_size(64) | SLIDING | {
    "attention.key_length_swa": 32, "attention.value_length_swa": 32, "rope.dimension_count_swa": 32,
    "attention.shared_kv_layers": 2, "embedding_length_per_layer_input": 32,
}  # fmt: skip
RWKV = {"wkv.head_size": 64, "attention.head_count": 0, "attention.head_count_kv": 0}
RANKS = {"decay": 8, "iclr": 16, "value_residual_mix": 24, "gate": 40}
KEYS = {
    """
    afmoe arctic bailingmoe bailingmoe2 dbrx deepseek deepseek2-ocr dots1 ernie4_5-moe exaone-moe glm4moe gpt-oss
    granitemoe grok grovemoe hunyuan-moe lfm2moe llada-moe llama4 mimo2 minimax-m2 nemotron_h_moe nomic-bert-moe olmoe
    phimoe qwen2moe qwen35moe qwen3moe qwen3next qwen3vlmoe rnd1 smallthinker step35
    """: EXPERTS,
    # Heads that together are wider than the model, so that n_embd_q and n_embd cannot be taken for each other.
    """
    afmoe apertus bailingmoe cogvlm deci dots1 ernie4_5-moe exaone-moe falcon-h1 gemma-embedding gemma3n granitehybrid
    grovemoe hunyuan-moe llada maincoder nemotron_h openelm pangu-embedded plamo2 plamo3 qwen3next refact rnd1
    smallthinker step35 t5 t5encoder
    """: s.head_size(64),
    "deepseek2 mistral4 glm-dsa kimi-linear": LATENT,
    "minicpm3 plm": s.latent_keys(split=False) | {"attention.q_lora_rank": 96},
    "glm-dsa": {
        f"attention.indexer.{key}": size for key, size in (("head_count", 2), ("key_length", 80), ("top_k", 8))
    },
    "kimi-linear": {"attention.head_count_kv": [0, 1] * 3, "ssm.conv_kernel": 4, "kda.head_dim": 64},
    "qwen35 qwen35moe qwen3next": ssm_keys(128, 32, 4, 2),
    "qwen2vl qwen3vl qwen3vlmoe qwen35 qwen35moe paddleocr": {"rope.dimension_sections": [8, 4, 4, 0]},
    "lfm2 lfm2moe": HYBRID | {"shortconv.l_cache": 3},
    "gemma4": GEMMA4,
    "gemma3n": {"block_count": 22},  # the layers after the twentieth share the cache of earlier ones
    "llama4 ernie4_5-moe": {"interleave_moe_layer_step": 2},
    "olmoe deepseek2-ocr dots1 qwen cogvlm jais jais2 modern-bert minicpm3 plm mpt jina-bert-v2 t5 t5encoder": {
        "attention.head_count_kv": 4
    },
    "gptneox": {"use_parallel_residual": True},
    "chameleon": {"vocab_size": 8200},  # llama.cpp masks image tokens up to 8196
    "dbrx": {"attention.clamp_kqv": 8.0},
    "apertus": {f"xielu.{key}": 0.5 for key in ("alpha_n", "alpha_p", "beta", "eps")},
    "grovemoe": {"experts_per_group": 2, "expert_group_scale": 0.05},
    "deci": {
        "attention.head_count": [4, 4, 0, 4, 4, 4],
        "attention.head_count_kv": [2, 0, 0, 1, 2, 2],
        "feed_forward_length": [FFN, 64, FFN, 0, FFN, FFN],
    },
    "openelm": {"attention.head_count": [4, 8] * 3, "feed_forward_length": [FFN, 64] * 3},
    "mimo2": SLIDING | {"attention.key_length": 64, "attention.head_count_kv": [2, 1] * 3},
    "step35": SLIDING | SHARED | {"attention.head_count": [4, 8] * 3},
    "mamba jamba": ssm_keys(2 * WIDTH, 16, 8),
    "mamba2 granitehybrid falcon-h1 nemotron_h nemotron_h_moe plamo2": ssm_keys(2 * WIDTH, 16, 4, 2),
    "jamba granitehybrid plamo2": HYBRID,
    "plamo2": {"ssm.group_count": 0},
    "nemotron_h nemotron_h_moe": {"attention.head_count_kv": [0, 2, 0] * 2, "feed_forward_length": [0, 0, FFN] * 2},
    "nemotron_h_moe": SHARED,
    "rwkv6 rwkv6qwen2": RWKV | {"time_mix_extra_dim": 8, "time_decay_extra_dim": 16},
    "rwkv7 arwkv7": RWKV | {f"attention.{name}_lora_rank": rank for name, rank in RANKS.items()},
    "rwkv6qwen2 arwkv7": {"token_shift_count": 1},
    "bert nomic-bert nomic-bert-moe jina-bert-v2 jina-bert-v3 modern-bert neo-bert eurobert": {
        "tokenizer.ggml.token_type_count": 2,
        "attention.causal": False,
    },
    "nomic-bert-moe": {"moe_every_n_layers": 2},
    "t5 t5encoder": {"attention.relative_buckets_count": 8},
    "t5": {"decoder_block_count": 4},
    "gemma-embedding": {"dense_2_feat_out": VOCAB, "dense_3_feat_in": VOCAB},
}
# Where a record takes any size. Any other is the vocabulary.
FREE_SIZES = {"rope_freqs": 32, "ffn_up": 2 * FFN, "cls.output": 1}
FREE_SIZES_IN = {"lfm2": {"dense_2": WIDTH}, "lfm2moe": {"dense_2": WIDTH}}
# Optional tensors that only later builds load, or for mpt, that the reference build loads and then aborts on.
UNPROVEN = s.each("llada deepseek2-ocr", ("attn_q.bias", "attn_k.bias", "attn_v.bias")) | {"mpt": ("q_norm", "k_norm")}
# Weights that choose between a record's forms: the reference build loads glm-dsa only with its indexer.
CHOSEN = {"glm-dsa": "indexer.proj", "step35": "attn_norm"}
# An architecture, its other keys, and the weights that choose another form.
FORMS = [
    ("chatglm", {}, "attn_qkv"),
    ("nomic-bert", {}, "attn_qkv"),
    ("jina-bert-v2", {}, "ffn_gate"),
    ("command-r", {"block_count": 64}, ""),
    ("granitehybrid", EXPERTS | SHARED, ""),
    ("jamba", EXPERTS, "ffn_down_exps"),
    ("mimo2", {}, "ffn_down_exps"),
    ("step35", {}, "ffn_down_exps"),
    ("nemotron_h_moe", {"moe_latent_size": 32}, ""),
    ("qwen3next", SHARED, "ssm_in ffn_gate_up_exps"),
    ("kimi-linear", UNABSORBED | {"attention.head_count_kv": [0, 4] * 3}, "attn_kv_b"),
    ("grok", {"expert_feed_forward_length": 0}, "layer_output_norm"),
    ("grovemoe", {"expert_chunk_feed_forward_length": 96}, ""),
    ("arwkv7", {}, "time_mix_g1"),
    ("rwkv6", {}, "time_mix_lerp_fused"),
    ("rwkv6qwen2", {"attention.head_count_kv": 1}, ""),
    *((name, SHARED, "") for name in ("bailingmoe2", "ernie4_5-moe", "exaone-moe", "hunyuan-moe")),
]
COMPLETE = [name for name, record in ARCHITECTURES.items() if record.tensors.complete]


def built(path, name, more=(), chosen="", *, optional=False):
    """A model with just the tensors that the record lists for it."""
    keys = s.window(32) | {"logit_scale": 1.0, "context_length": 256}
    for names, own in KEYS.items():
        keys |= own if name in names.split() else {}
    model = s.start(name, LAYERS, WIDTH, FFN, 4, 2, VOCAB, keys | dict(more))
    model.type, model.tensors = "F32", {}
    for layer in range(model.keys["block_count"]):
        model.add(layer, {f"{each}.weight": 4 for each in f"placeholder {CHOSEN.get(name, '')} {chosen}".split()})
    opened = model_of(model.write(path))
    wanted = list(expected_tensors(hparams_of(opened), asyncio.run(layout_of(opened))))
    model.tensors, free = {}, FREE_SIZES | FREE_SIZES_IN.get(name, {})
    # Most loaders take LongRoPE's factors in place of rope_freqs, and only if the keys name that scaling.
    left_out = ("rope_factors", *UNPROVEN.get(name, ()))
    for each in wanted:
        if each.required or (optional and not any(part in each.name for part in left_out)):
            size = next((size for role, size in free.items() if role in each.name), model.keys["vocab_size"])
            model.tensors[each.name] = tuple(size if own is None else own for own in each.ne)
    return model


@pytest.mark.parametrize("optional", [False, True], ids=["required", "all"])
@pytest.mark.parametrize("name", COMPLETE)
def test_llama_cpp_takes_the_tensors_of_a_record(has_llama_cpp, tmp_path, name, optional):
    path = tmp_path / "model.gguf"
    flags = ("-fa", "off") if name == "plm" else ()  # the reference build aborts on it with flash attention
    built(path, name, optional=optional).write(path)
    assert not has_llama_cpp or s.measured(path, 64, *flags)
    assert alarms(path) == []


@pytest.mark.parametrize(("name", "keys", "chosen"), FORMS, ids=[form[0] for form in FORMS])
def test_llama_cpp_takes_the_other_forms_of_a_record(has_llama_cpp, tmp_path, name, keys, chosen):
    path = tmp_path / "model.gguf"
    built(path, name, keys, chosen, optional=True).write(path)
    assert not has_llama_cpp or s.measured(path, 64)
    assert alarms(path) == []


@pytest.mark.parametrize("name", [*(name for name in COMPLETE if ARCHITECTURES[name].gating), "qwen3moe"])
@pytest.mark.parametrize("function", [0, 5])
def test_a_gating_function_is_an_error_just_where_llama_cpp_aborts_on_it(has_llama_cpp, tmp_path, name, function):
    path = tmp_path / "model.gguf"
    built(path, name, {"expert_gating_func": function}, "ffn_down_exps").write(path)
    found = [(each.severity, each.code) for each in alarms(path)]
    assert found in ([], [("error", "key-value")])
    assert not has_llama_cpp or bool(s.fit(path, 64).returncode) == bool(found)


@pytest.mark.parametrize(
    ("name", "keys", "code"),
    [
        ("t5", {"block_count": 7}, "missing-tensor"),
        ("t5", {"decoder_block_count": 3}, "extra-tensor"),
        ("t5encoder", {"attention.relative_buckets_count": 16}, "tensor-shape"),
        ("rwkv7", {"attention.decay_lora_rank": 32}, "tensor-shape"),
        ("nemotron_h_moe", {"expert_count": 3}, "tensor-shape"),
    ],
)
def test_a_key_that_contradicts_the_tensors_is_one_finding(has_llama_cpp, tmp_path, name, keys, code):
    model = built(path := tmp_path / "model.gguf", name)
    model.keys |= keys
    model.write(path)
    assert not has_llama_cpp or s.fit(path, 64).returncode
    assert [found.code for found in alarms(path)] == [code]


@pytest.mark.parametrize("name", [name for name in COMPLETE if name not in ("mamba2", "plm")])  # those have notes
def test_head_sizes_are_an_error_just_where_llama_cpp_aborts_on_them(has_llama_cpp, tmp_path, name):
    path = tmp_path / "model.gguf"
    for keys in ({"attention.value_length": 16}, {"attention.head_count": 0, "attention.head_count_kv": 0}):
        found = {(each.severity, each.code) for each in alarms(built(path, name, keys).write(path))}
        assert found <= {("error", "key-value")}
        assert not has_llama_cpp or bool(s.fit(path, 64).returncode) == bool(found)


@pytest.mark.parametrize(
    ("name", "key", "value", "code"),
    [
        ("apertus", "xielu.beta", None, "missing-key"),
        ("apertus", "xielu.beta", 1, "key-type"),
        ("apertus", "xielu.eps", [1] * LAYERS, "key-type"),
        ("apertus", "xielu.eps", [0.5] * (LAYERS - 1), "key-array-length"),
        ("apertus", "xielu.eps", [0.5] * LAYERS, None),
        ("afmoe", "attention.sliding_window", None, "missing-key"),
        ("arwkv7", "token_shift_count", None, "missing-key"),
        ("rwkv6qwen2", "token_shift_count", None, "missing-key"),
        ("rwkv7", "attention.gate_lora_rank", 40.0, "key-type"),
        ("gemma-embedding", "dense_2_feat_out", float(VOCAB), "key-type"),
        ("paddleocr", "rope.dimension_sections", "8", "key-type"),
        ("glm-dsa", "attention.head_count_kv", None, "key-value"),
        ("gemma4", "attention.value_length", None, "key-value"),
        ("gemma4", "attention.value_length_swa", 64, "key-value"),
        *((name, "attention.head_count_kv", 2, "key-value") for name in ("deepseek2-ocr", "dots1", "minicpm3")),
        *((name, "attention.head_count_kv", 0, "key-value") for name in ("cogvlm", "modern-bert", "qwen")),
        ("kimi-linear", "attention.key_length", 1152, "key-value"),
        ("afmoe", "attention.sliding_window", 0, "key-value"),
        ("grovemoe", "expert_used_count", 3, "key-value"),
        ("ernie4_5-moe", "interleave_moe_layer_step", 0, "key-value"),
        ("qwen35", "ssm.inner_size", 256, "key-value"),
        ("arwkv7", "token_shift_count", 2, "key-value"),
        ("rwkv7", "wkv.head_size", 0, "key-value"),
        ("bert", "tokenizer.ggml.token_type_count", 0, "key-value"),
        ("jamba", "block_count", 0, "key-array-length"),
        *(
            (name, "tokenizer.ggml.token_type_count", None, "missing-key")
            for name in ("bert", "jina-bert-v2", "jina-bert-v3", "nomic-bert", "nomic-bert-moe")
        ),
        ("bert", "tokenizer.ggml.token_type_count", 2.0, "tokenizer-key-type"),
        ("modern-bert", "tokenizer.ggml.token_type_count", None, None),
    ],
)
def test_a_key_that_few_architectures_read_is_checked_as_llama_cpp_reads_it(
    has_llama_cpp, tmp_path, name, key, value, code
):
    model = built(path := tmp_path / "model.gguf", name)
    model.keys = {each: held for each, held in (model.keys | {key: value}).items() if held is not None}
    model.write(path)
    assert not has_llama_cpp or bool(s.fit(path, 64).returncode) == bool(code)
    assert [found.code for found in alarms(path)] == [code] * bool(code)


@pytest.mark.parametrize(
    ("name", "keys", "stated", "tensors"),
    [
        ("plm", {}, {}, {}),
        ("mamba2", {}, {}, {}),
        ("mamba2", {}, {"attention.head_count": 0}, {}),
        ("t5", {"decoder_block_count": LAYERS}, {}, {}),
        ("t5", {"decoder_block_count": LAYERS + 1}, {}, {}),
        ("nemotron_h_moe", {}, {}, {}),
        ("nemotron_h_moe", {}, {"expert_count": 8}, {}),
        ("mpt", {}, {}, {}),
        ("mpt", {}, {}, {"attn_q_norm": WIDTH, "attn_k_norm": WIDTH}),
    ],
)
def test_a_sound_design_gets_a_note_just_where_llama_cpp_stops_on_it(
    has_llama_cpp, tmp_path, name, keys, stated, tensors
):
    model = built(path := tmp_path / "model.gguf", name, keys)
    model.keys |= stated
    model.add(0, tensors)
    is_noted = any(found.code == "llama-cpp-limit" for found in findings(model.write(path)))
    assert not has_llama_cpp or bool(s.fit(path, 64).returncode) == is_noted
    assert alarms(path) == []


@pytest.mark.parametrize("name", [name for name, record in ARCHITECTURES.items() if record.config_defaults])
def test_a_default_is_that_of_transformers(name):
    from transformers import AutoConfig

    config = AutoConfig.for_model(name).get_text_config()
    for key, value in ARCHITECTURES[name].config_defaults.items():
        assert getattr(config, k.KEYS[key].fields.split()[0]) == value


@pytest.mark.parametrize("name", ["deepseek2", "jamba", "qwen3next", "gemma3n", "nemotron_h", "rwkv6", "gptneox"])
def test_an_architecture_is_named_in_at_most_two_source_files(name):
    sources = Path(ggufscope.__file__).parent.rglob("*.py")
    assert 1 <= sum(bool(re.search(rf"\b{name}\b", path.read_text("utf-8"))) for path in sources) <= 2
