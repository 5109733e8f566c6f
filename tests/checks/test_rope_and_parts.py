"""RoPE settings, heads and prediction layers that llama.cpp does without, across families.

The sound models are narrow, but have the RoPE keys that the converter writes for published ones (model-labelled).
"""

import re

import pytest

from ggufscope.arch import keys as k
from ggufscope.arch.record import Rope
from ggufscope.arch.registry import ARCHITECTURES
from tests.support import ggml
from tests.support import sparse_models as s
from tests.support.arch_models import refitted
from tests.support.changes import MODELS, alarms, refusal, zeros
from tests.support.gguf_bytes import write
from tests.support.sparse_designs import ssm_keys
from tests.support.tiny_models import VOCAB

PRE, NAME, OUTPUT, CLASSIFIER = "tokenizer.ggml.pre", "general.name", "output.weight", "cls.output.weight"
FREQUENCIES, LONG, SHORT = "rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"
EXPERTS = s.expert_keys(4, 2, 32) | {k.N_EXPERT_SHARED: 1, k.N_LAYER_DENSE: 1}
LATENT = s.latent_keys(split=True) | EXPERTS | {k.N_HEAD_KV: 1, k.N_LORA_Q: 32}
SECTIONS = {k.ROPE_SECTIONS: [2, 1, 1, 0]}
BERT = {k.N_TOKEN_TYPES: 2, k.CAUSAL: False, k.N_CTX_TRAIN: 512}


def rope(context, base=None):
    return {k.N_CTX_TRAIN: context, k.ROPE_BASE: base and float(base)}


def yarn(original, factor):
    return {k.ROPE_SCALING: "yarn", k.N_CTX_ORIGINAL: original, k.ROPE_FACTOR: float(factor)}


# An architecture, its keys, and the optional tensors that it has.
SOUND = {
    "Llama 2": ("llama", rope(4096)),
    "TinyLlama": ("llama", rope(2048, 1e4)),
    "Code Llama": ("llama", rope(16384, 1e6)),
    "Mistral 7B v0.1": ("llama", rope(32768, 1e4)),
    "Mistral Nemo": ("llama", rope(1024000, 1e6) | {PRE: "tekken"}),
    "SmolLM2": ("llama", rope(8192, 1e5) | {PRE: "smollm"}),
    "Llama 3": ("llama", rope(8192, 5e5) | {PRE: "llama-bpe"}),
    "Llama 3 Gradient": ("llama", rope(262144, 283461213) | {PRE: "llama-bpe"}),
    "Llama 3.1": ("llama", rope(131072, 5e5) | {PRE: "llama-bpe"}, FREQUENCIES),
    "Nemotron 51B": ("deci", rope(131072, 5e5) | {PRE: "llama-bpe"}, FREQUENCIES),
    "Ministral 3": ("mistral3", rope(262144, 1e6) | yarn(16384, 16)),
    "Mistral Small 3.1": ("mistral3", rope(131072, 1e9)),
    "Qwen2.5": ("qwen2", rope(131072, 1e6)),
    "Qwen2.5 Math": ("qwen2", rope(4096, 1e4)),
    "Qwen2.5 VL": ("qwen2vl", rope(128000, 1e6) | SECTIONS),
    "Qwen3 with YaRN": ("qwen3", rope(131072, 1e6) | yarn(32768, 4)),
    "Qwen3.5": ("qwen35", rope(262144, 1e7) | ssm_keys(64, 16, 4, 2) | SECTIONS | {k.N_ROT: 8, k.INTERVAL: 2}),
    "Phi-2": ("phi2", rope(2048) | {k.N_ROT: 8}),
    "Phi-3 128k": ("phi3", rope(131072, 1e4) | {k.N_CTX_ORIGINAL: 4096, k.ROPE_ATTENTION: 1.19}, LONG, SHORT),
    "Phi-4": ("phi3", rope(16384, 250000) | {k.N_CTX_ORIGINAL: 16384}),
    "MiniCPM4": ("minicpm", rope(32768, 1e4) | {k.ROPE_SCALING: "longrope"}, LONG, SHORT),
    "Gemma 2": ("gemma2", rope(8192)),
    "Gemma 3 1B": ("gemma3", rope(32768, 1e6) | s.window(512)),
    "Gemma 3 4B": ("gemma3", rope(131072, 1e6) | s.window(1024) | {k.ROPE_SCALING: "linear", k.ROPE_FACTOR: 8.0}),
    "mmBERT": ("modern-bert", rope(8192, 160000) | BERT | {k.ROPE_BASE_SWA: 160000.0, k.N_HEAD_KV: 4}),
    "gpt-oss": ("gpt-oss", rope(131072, 150000) | yarn(4096, 32) | s.window(128) | s.expert_keys(4, 2, 32)),
    "DeepSeek V3": ("deepseek2", rope(163840, 1e4) | yarn(4096, 40) | LATENT),
    "GLM-4.7 Flash": ("deepseek2", rope(202752, 1e6) | LATENT),
    "GLM-4": ("chatglm", rope(131072, 5e6) | {k.N_ROT: 8}),
    "Granite 3.3": ("granite", rope(131072, 1e7) | {k.LOGIT_SCALE: 8.0}),
    "Laguna": (
        "laguna",
        rope(131072, 5e5) | EXPERTS | s.window(512) | {k.N_ROT: 8, k.N_ROT_SWA: 16, k.ROPE_BASE_SWA: 1e4},
    ),
    "PaddleOCR-VL": ("paddleocr", rope(131072, 5e5) | SECTIONS),
    "HunyuanOCR": ("hunyuan_vl", rope(32768, 1e4) | SECTIONS),
    "Mamba": ("mamba", rope(2**20) | ssm_keys(128, 16, 8) | {k.N_HEAD: 0, k.N_HEAD_KV: 0}),
    "Qwen3 8B": ("qwen3", rope(40960, 1e6) | {k.N_EMBD: 4096}, OUTPUT),
    "Qwen3 Embedding 8B": ("qwen3", rope(40960, 1e6) | {k.N_EMBD: 4096, k.POOLING: 3}),
    "Llama 2 7B": ("llama", rope(4096) | {k.N_EMBD: 4096}, OUTPUT),
    "Llama 3.2 3B": ("llama", rope(131072, 5e5) | {PRE: "llama-bpe", k.N_EMBD: 3072}, FREQUENCIES),
    "BGE": ("bert", BERT),
    "BGE reranker": ("bert", BERT | {NAME: "Bge Reranker Base"}, "cls.weight", "cls.bias", CLASSIFIER),
    "MS MARCO": ("bert", BERT, CLASSIFIER, "cls.output.bias"),
    "Jina reranker": ("jina-bert-v2", BERT | {NAME: "Jina Reranker", k.N_HEAD_KV: 4}, "cls.weight", "cls.bias"),
    "Qwen3 VL reranker": ("qwen3vl", rope(262144, 5e6) | SECTIONS | {k.POOLING: 4}, CLASSIFIER),
}
YARN = " ".join(yarn(1, 1))
# A model, the keys and tensors that it loses, and the finding.
LOSSES = [
    *(
        (name, k.ROPE_BASE, "rope-default")
        for name in (
            *("Code Llama", "Mistral Nemo", "SmolLM2", "Llama 3", "Llama 3.1", "Nemotron 51B", "Qwen2.5 VL", "Qwen3.5"),
            *("Phi-4", "Gemma 3 1B", "mmBERT", "gpt-oss", "GLM-4", "Granite 3.3"),
        )
    ),
    *((name, k.N_ROT, "rope-default") for name in ("Qwen3.5", "Phi-2", "GLM-4", "Laguna")),
    *(("Laguna", key, "rope-default") for key in (k.ROPE_BASE_SWA, k.N_ROT_SWA)),
    *((name, FREQUENCIES, "rope-scaling") for name in ("Llama 3.1", "Nemotron 51B")),
    *(("Phi-3 128k", lost, "rope-scaling") for lost in (LONG, f"{LONG} {SHORT}", k.N_CTX_ORIGINAL, k.ROPE_ATTENTION)),
    ("MiniCPM4", f"{LONG} {SHORT}", "rope-scaling"),
    *(("Qwen3 with YaRN", key, "rope-scaling") for key in YARN.split()),
    *((name, YARN, "rope-scaling") for name in ("gpt-oss", "DeepSeek V3", "Ministral 3")),
    ("Gemma 3 4B", f"{k.ROPE_SCALING} {k.ROPE_FACTOR}", "rope-scaling"),
    ("HunyuanOCR", k.ROPE_SECTIONS, "rope-sections"),
    *((name, OUTPUT, "missing-head") for name in ("Qwen3 8B", "Llama 2 7B")),
    *((name, CLASSIFIER, "missing-head") for name in ("BGE reranker", "MS MARCO", "Qwen3 VL reranker")),
    ("Jina reranker", "cls.weight cls.bias", "missing-head"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gguf"


def made(path, name, lost="", changed=()):
    architecture, own, *optional = SOUND[name]
    keys = s.start(architecture, 2, 64, 96, 4, 2, VOCAB, own | dict(changed)).keys
    metadata = {key: value for key, value in MODELS["bpe"]()[0].items() if key.startswith("tokenizer")}
    for key, value in (keys | {"general.architecture": architecture}).items():
        if value is not None and key not in lost.split():
            metadata[key if key.startswith(("general", "tokenizer")) else f"{architecture}.{key}"] = s.typed(value)
    tensors = refitted(path, metadata, optional=False)
    tensors += [each for each in refitted(path, metadata) if each.name in optional and each.name not in lost.split()]
    write(path, metadata, tensors)
    return metadata, tensors


def verdict(path):
    return [(found.severity, found.code) for found in alarms(path)]


@pytest.mark.parametrize("name", SOUND)
def test_a_published_design_raises_no_alarm(has_llama_cpp, path, name):
    made(path, name)
    assert alarms(path) == []
    assert not has_llama_cpp or s.measured(path, 64)


@pytest.mark.parametrize(("name", "lost", "code"), LOSSES)
def test_what_llama_cpp_silently_does_without_is_a_warning(has_llama_cpp, path, name, lost, code):
    made(path, name, lost)
    assert verdict(path) == [("warning", code)]
    assert not has_llama_cpp or s.measured(path, 64)


def test_the_layers_with_a_window_need_their_own_base(path):
    made(path, "Gemma 3 1B", changed={k.ROPE_BASE_SWA: 1e6})
    assert [found.fix for found in alarms(path)] == ["--override-kv gemma3.rope.freq_base_swa=float:10000.0"]


@pytest.mark.parametrize(
    ("name", "sections"), [("PaddleOCR-VL", None), *((name, [0] * 4) for name in ("Qwen2.5 VL", "Qwen3.5"))]
)
def test_mrope_without_sections_is_an_error_as_llama_cpp_aborts(has_llama_cpp, path, name, sections):
    made(path, name)
    assert not has_llama_cpp or refusal(path) is None
    made(path, name, changed={k.ROPE_SECTIONS: sections})
    assert verdict(path) == [("error", "rope-sections")]
    assert not has_llama_cpp or "sections[0] > 0" in refusal(path)


def test_no_record_expects_rope_where_llama_cpp_has_none(llama_cpp):
    source = ggml.prefix() / "source" / "src"
    names = dict(re.findall(r'\{ (LLM_ARCH_\w+), +"(.+?)"', (source / "llama-arch.cpp").read_text("utf-8")))
    cases = re.search(r"do not use RoPE(.+?)return", (source / "llama-model.cpp").read_text("utf-8"), re.DOTALL)[1]
    records = [
        ARCHITECTURES[names[case]] for case in re.findall(r"LLM_ARCH_\w+", cases) if names[case] in ARCHITECTURES
    ]
    assert len(records) > 20
    assert [record.name for record in records if record.full_rope or record.rope != Rope()] == []


@pytest.mark.parametrize("name", ["Qwen3.5", "DeepSeek V3", "Qwen2.5", "Llama 3"])
def test_a_prediction_layer_that_is_counted_and_absent_is_found(has_llama_cpp, path, name):
    _, tensors = made(path, name)
    write(path, made(path, name, changed={k.N_LAYER: 3, k.N_NEXTN: 1})[0], tensors)
    is_refused = verdict(path) == [("error", "prediction-layers")]
    assert is_refused or verdict(path) == [("warning", "prediction-layers")]
    assert not has_llama_cpp or bool(s.fit(path, 64).returncode) == is_refused


def test_an_ordinary_layer_that_is_taken_for_a_prediction_layer_is_found(path):
    _, tensors = made(path, "DeepSeek V3")
    write(path, made(path, "DeepSeek V3", changed={k.N_NEXTN: 1})[0], tensors)
    (found,) = alarms(path)
    assert (found.code, "If blk.1 is an ordinary layer" in found.message) == ("prediction-layers", True)


@pytest.mark.parametrize(
    ("name", "added", "said"),
    [
        ("Gemma 3 4B", "v.blk.0.attn_q.weight mm.mm_input_projection.weight", "the vision encoder"),
        ("Mistral Small 3.1", "v.patch_conv.weight a.conv1d.1.weight", "the vision and audio encoders"),
        ("Qwen3.5", "mm.0.weight", "projector"),
    ],
)
def test_a_bundled_encoder_is_one_error(has_llama_cpp, path, name, added, said):
    metadata, tensors = made(path, name)
    assert not has_llama_cpp or s.measured(path, 64)
    write(path, metadata, [*tensors, *(zeros(each, (32, 32), 1) for each in added.split())])
    (found,) = alarms(path)
    assert (found.severity, found.code, said in found.message) == ("error", "bundled-encoder", True)
    assert not has_llama_cpp or "failed to load model" in s.fit(path, 64).stderr
