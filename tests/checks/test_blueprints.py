"""Each blueprint, built into a file, must be what llama.cpp loads."""

import asyncio

import pytest

import ggufscope
from ggufscope.architecture.layers import layout_of
from ggufscope.checks.blueprints import BLUEPRINTS
from ggufscope.checks.expected import expected_tensors
from ggufscope.checks.hyperparameters import hyperparameters_of
from tests.support import sparse_models as s
from tests.support.changes import alarms
from tests.support.sparse_designs import ssm_keys

WIDTH, VOCAB, LAYERS = 128, 352, 6
EXPERTS = s.expert_keys(4, 2, 64) | {"expert_shared_count": 3, "leading_dense_block_count": 1, "expert_gating_func": 1}
LATENT = EXPERTS | s.latent_keys(split=True) | {"attention.q_lora_rank": 96, "attention.head_count_kv": 1}
DELTA = ssm_keys(128, 32, 4, 2)
CONVOLUTION = {"shortconv.l_cache": 3, "attention.head_count_kv": [0, 2] * 3}
GEMMA4 = s.head_size(64) | {
    "attention.key_length_swa": 32, "attention.value_length_swa": 32, "rope.dimension_count_swa": 32,
    "attention.sliding_window_pattern": [True, False] * 3, "attention.shared_kv_layers": 2,
    "embedding_length_per_layer_input": 32,
}  # fmt: skip
KEYS = {
    "qwen2moe qwen3moe qwen3vlmoe glm4moe gpt-oss granitemoe olmoe minimax-m2 llama4 lfm2moe qwen35moe": EXPERTS,
    "deepseek2 mistral4": LATENT,
    "qwen35 qwen35moe": DELTA,
    "qwen2vl qwen3vl qwen3vlmoe qwen35 qwen35moe": {"rope.dimension_sections": [8, 4, 4, 0]},
    "lfm2 lfm2moe": CONVOLUTION,
    "gemma4": GEMMA4,
    "llama4": {"interleave_moe_layer_step": 2},
    "olmoe": {"attention.head_count_kv": 4},
    "gptneox": {"use_parallel_residual": True},
    "mamba": ssm_keys(2 * WIDTH, 16, 8),
    "mamba2": ssm_keys(2 * WIDTH, 16, 4, 2),
    "bert": {"tokenizer.ggml.token_type_count": 2, "attention.causal": False},
}
FREE_SIZES = {"ssm_norm": WIDTH, "rope_freqs": 32}  # any other is the vocabulary


@pytest.mark.usefixtures("llama_cpp")
@pytest.mark.parametrize("name", [name for name, blueprint in BLUEPRINTS.items() if blueprint.complete])
def test_llama_cpp_takes_just_the_required_tensors_of_a_blueprint(tmp_path, name):
    keys = s.window(32) | {"logit_scale": 1.0, "context_length": 256}
    for names, own in KEYS.items():
        keys |= own if name in names.split() else {}
    model, path = s.start(name, LAYERS, WIDTH, 192, 4, 2, VOCAB, keys), tmp_path / "model.gguf"
    model.type, model.tensors = "F32", {f"blk.{layer}.placeholder": (1,) for layer in range(LAYERS)}
    with ggufscope.open(model.write(path)) as opened:
        wanted = list(expected_tensors(hyperparameters_of(opened._model), asyncio.run(layout_of(opened._model))))
    model.tensors = {
        each.name: tuple(size or FREE_SIZES.get(each.name.split(".")[-2], VOCAB) for size in each.ne)
        for each in wanted
        if each.required
    }
    assert s.measured(model.write(path), 64)
    assert alarms(path) == []
