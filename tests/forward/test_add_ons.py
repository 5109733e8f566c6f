"""A LoRA or a control vector changes the logits as it does in llama.cpp, or as merging it does."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from ggufscope.errors import Error
from tests.support.conversions import write_gguf
from tests.support.traced import LIKE_LLAMA_CPP, LIKE_TRANSFORMERS, logits, nmse, with_fields

IDS = list(range(20, 60))
RANK, ALPHA = 4, 6.0


def normal(*shape):
    return np.random.default_rng(shape).normal(0, 0.1, shape).astype(np.float32)


def lora(path, model, names):
    reader, tensors = gguf.GGUFReader(model), {}
    for tensor in (each for each in reader.tensors if each.name.removesuffix(".weight") in names.split()):
        *experts, rows, cols = tensor.data.shape
        a, b = normal(*experts, RANK, cols), normal(*experts, rows, RANK)
        if tensor.name == "token_embd.weight":  # llama.cpp looks up rows of A
            a, b = normal(rows, RANK), normal(cols, RANK)
        tensors |= {f"{tensor.name}.lora_a": a, f"{tensor.name}.lora_b": b}
    keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": ALPHA}
    return write_gguf(path, reader.fields["general.architecture"].contents(), tensors, keys)


def control_vector(path, directions):
    keys = {"controlvector.model_hint": "llama", "controlvector.layer_count": len(directions)}
    return write_gguf(path, "controlvector", {f"direction.{n}": row for n, row in enumerate(directions, 1)}, keys)


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("llama", "blk.0.attn_q blk.1.attn_v blk.3.ffn_down output"),
        ("qwen3", "token_embd"),
        ("phi3", "blk.1.attn_qkv blk.2.ffn_up"),
        ("mixtral", "blk.1.ffn_up_exps blk.2.ffn_down_exps"),
    ],
)
def test_a_gguf_lora_does_what_it_does_in_llama_cpp(traced_models, llama_logits, tmp_path, name, targets):
    adapter = lora(tmp_path / "lora.gguf", model := traced_models / f"{name}.gguf", targets)
    expected = llama_logits(model, IDS, lora=adapter)
    assert nmse(logits(model, IDS, add_ons=[adapter]), expected) <= LIKE_LLAMA_CPP < nmse(logits(model, IDS), expected)


@pytest.mark.parametrize("ending", ["", ".gguf"])
@pytest.mark.parametrize(
    ("name", "modules"),
    [
        ("llama", "0.self_attn.q_proj 1.self_attn.k_proj 2.mlp.up_proj"),
        ("phi3", "1.self_attn.qkv_proj 1.mlp.gate_up_proj"),
    ],
)
def test_a_peft_lora_does_what_merging_it_does(traced_models, tmp_path, name, modules, ending):
    weights, halves = load_file(traced_models / name / "model.safetensors"), {}
    for module in (f"model.layers.{each}" for each in modules.split()):
        rows, cols = weights[f"{module}.weight"].shape
        a, b = normal(RANK, cols), normal(rows, RANK)
        halves |= {f"base_model.model.{module}.lora_A.weight": a, f"base_model.model.{module}.lora_B.weight": b}
        weights[f"{module}.weight"] += ALPHA / RANK * b @ a
    save_file(weights, (merged := with_fields(traced_models / name, tmp_path / "merged", {})) / "model.safetensors")
    (adapter := tmp_path / "adapter").mkdir()
    save_file(halves, adapter / "adapter_model.safetensors")
    (adapter / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": RANK, "lora_alpha": ALPHA}))
    model, expected = traced_models / f"{name}{ending}", logits(merged, IDS)
    assert (
        nmse(logits(model, IDS, add_ons=[adapter]), expected) <= LIKE_TRANSFORMERS < nmse(logits(model, IDS), expected)
    )


@pytest.mark.parametrize("name", ["llama", "gemma4_text", "gemma3n_text", "granite", "mamba", "nemotron_h", "phi"])
def test_a_control_vector_does_what_it_does_in_llama_cpp(traced_models, llama_logits, tmp_path, name):
    model, directions = traced_models / f"{name}.gguf", normal(3, 64)
    vector, expected = control_vector(tmp_path / "v.gguf", directions), llama_logits(model, IDS, directions=directions)
    assert nmse(logits(model, IDS, add_ons=[vector]), expected) <= LIKE_LLAMA_CPP < nmse(logits(model, IDS), expected)


def test_two_control_vectors_add_up(traced_models, llama_logits, tmp_path):
    model, vector = traced_models / "llama.gguf", control_vector(tmp_path / "v.gguf", normal(3, 64))
    expected = llama_logits(model, IDS, directions=2 * normal(3, 64))
    assert nmse(logits(model, IDS, add_ons=[vector, vector]), expected) <= LIKE_LLAMA_CPP


@pytest.mark.parametrize(
    ("name", "make", "said"),
    [
        ("llama", lambda out, _: control_vector(out, normal(3, 32)), "32 values.*takes 64"),
        ("llama", lambda out, _: control_vector(out, normal(4, 64)), "layers 1 to 4.*1 to 3"),
        ("llama", lambda out, models: lora(out, models / "qwen2.gguf", "blk.0.attn_q"), 'is for "qwen2"'),
        (
            "llama",
            lambda out, models: lora(out, models / "mixtral.gguf", "blk.0.ffn_up_exps"),
            "nothing like blk.0.ffn_up_exps",
        ),
        ("llama", lambda out, models: lora(out, models / "llama-wider.gguf", "blk.0.attn_q"), "96 × 96, where 64 × 64"),
        ("llama", lambda _, models: models / "qwen2.gguf", "neither a LoRA nor a control vector"),
        (
            "youtu",
            lambda out, models: lora(out, models / "youtu.gguf", "blk.0.attn_q_b"),
            "would not apply blk.0.attn_q_b",
        ),
    ],
)
def test_an_add_on_that_does_not_fit_is_refused(traced_models, tmp_path, name, make, said):
    with pytest.raises(Error, match=said):
        logits(traced_models / f"{name}.gguf", IDS, add_ons=[make(tmp_path / "add-on.gguf", traced_models)])
