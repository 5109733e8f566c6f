"""A checkpoint runs as transformers runs it, and a GGUF as llama.cpp does."""

import json

import ml_dtypes  # noqa: F401  (registers bfloat16 with numpy)
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import ggufscope
from ggufscope.arch.registry import ARCHITECTURES
from tests.forward.conftest import traced_designs as designs
from tests.support.conversions import write_gguf
from tests.support.traced import LIKE_LLAMA_CPP, LIKE_TRANSFORMERS, ids_of, logits, nmse, with_fields, with_keys

TRACEABLE = [record for record in ARCHITECTURES.values() if record.forward]
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 16.0, "rope.scaling.original_context_length": 32}


def ramp(size, low=-0.5, high=0.5):
    return np.linspace(low, high, size, dtype=np.float32)


@pytest.mark.parametrize("name", [name for name in designs.TRACED if name not in designs.GGUF_ONLY])
def test_a_checkpoint_gives_the_logits_of_transformers(traced_models, name):
    ours = logits(traced_models / name, ids_of(traced_models, name))
    assert nmse(ours, np.load(traced_models / f"{name}.npz")["logits"][0]) <= LIKE_TRANSFORMERS


@pytest.mark.parametrize("name", [name for name in designs.TRACED if name not in designs.CHECKPOINT_ONLY])
def test_a_gguf_gives_the_logits_of_llama_cpp(traced_models, llama_logits, name):
    path, ids = traced_models / f"{name}.gguf", ids_of(traced_models, name)
    assert nmse(logits(path, ids), llama_logits(path, ids)) <= LIKE_LLAMA_CPP


def test_maion_coder_which_has_no_converter_gives_the_logits_of_llama_cpp(llama_logits, tmp_path):
    keys = {"block_count": 2, "context_length": 512, "embedding_length": 64}
    keys |= {"attention.head_count": 4, "attention.head_count_kv": 2, "attention.layer_norm_rms_epsilon": 1e-5}
    keys |= {"attention.sliding_window": 7, "attention.sliding_window_pattern": [True, False]}
    keys |= {"feed_forward_length": 96, "expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": 48}
    keys |= {"interleave_moe_layer_step": 2, "moe_latent_size": 32}
    shapes = {"token_embd output": (384, 64), "output_norm": (64,)}
    each = {"attn_norm post_attention_norm ffn_norm post_ffw_norm": (64,), "attn_q_norm attn_k_norm": (16,)}
    each |= {"attn_q attn_output": (64, 64), "attn_k attn_v": (32, 64)}
    dense = {"ffn_gate ffn_up": (96, 64), "ffn_down": (64, 96)}
    routed = {"ffn_gate_inp": (4, 64), "ffn_latent_down": (32, 64), "ffn_latent_up": (64, 32)}
    routed |= {"ffn_gate_exps ffn_up_exps": (4, 48, 32), "ffn_down_exps": (4, 32, 48)}
    shapes = designs.inside("", shapes) | designs.inside("blk.0.", each | dense)
    shapes |= designs.inside("blk.1.", each | routed)
    random = np.random.default_rng(0)
    tensors = {f"{name}.weight": random.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    tensors |= {name: values + 1 for name, values in tensors.items() if "norm" in name}
    bare = write_gguf(tmp_path / "bare.gguf", "maion-coder", tensors)
    path, ids = with_keys(bare, tmp_path / "m.gguf", keys), list(range(20, 60))
    assert nmse(logits(path, ids), llama_logits(path, ids)) <= LIKE_LLAMA_CPP


def test_every_record_and_each_of_its_model_types_has_a_design(traced_models):
    architectures, model_types = set(), set()
    for name in designs.TRACED.keys() - designs.CHECKPOINT_ONLY:
        with ggufscope.open(traced_models / f"{name}.gguf") as model:
            architectures.add(model.metadata["general.architecture"])
    for name in designs.TRACED.keys() - designs.GGUF_ONLY:
        config = json.loads((traced_models / name / "config.json").read_text())
        model_types.add(config.get("text_config", config)["model_type"])
    assert len(TRACEABLE) >= 50
    assert {record.name for record in TRACEABLE} == architectures | {"maion-coder"}
    assert {own.name for record in TRACEABLE for own in record.model_types} == model_types


@pytest.mark.parametrize(
    ("name", "keys", "tensors"),
    [
        ("qwen3", {"rope.freq_base": None}, {}),
        ("llama", {"rope.scale_linear": 3.0}, {}),
        ("gemma2", {"attn_logit_softcapping": None, "final_logit_softcapping": None}, {}),
        ("gemma3_text", {"rope.scaling.attn_factor": 1.5}, {}),
        ("gemma3_text", {"attention.sliding_window_pattern": 2}, {}),
        ("olmo3", {"rope.scaling.attn_factor": 1.5}, {}),
        ("lfm2", {"attention.sliding_window": 5}, {}),
        ("deepseek_v3", {"expert_gating_func": None}, {}),
        ("deepseek_v3", YARN | {"rope.scaling.yarn_log_multiplier": 0.07}, {}),
        ("deepseek_v32", YARN | {"rope.scaling.yarn_log_multiplier": 0.07}, {}),
        ("hunyuan_v1_dense", {"rope.scaling.alpha": 50.0}, {}),
        ("llama", {}, {"blk.1.ffn_down.scale": ramp(1, 3)}),
        ("stablelm", {}, {"blk.0.attn_q_norm.weight": ramp(64, 1, 3).reshape(4, 16)}),
        ("stablelm", {}, {"blk.0.attn_k_norm.weight": ramp(32, 1, 3).reshape(2, 16)}),
        ("beam", {"attention.temperature_scale": 0.5, "attention.temperature_length": 4}, {}),
        ("bitnet-converted", {}, {"blk.1.ffn_down.scale": ramp(1, 3)}),
    ],
    ids=lambda value: value if isinstance(value, str) else ",".join(value),
)
def test_a_change_to_a_gguf_does_what_it_does_in_llama_cpp(traced_models, llama_logits, tmp_path, name, keys, tensors):
    source, ids = traced_models / f"{name}.gguf", ids_of(traced_models, name)
    if "rope.freq_base" in keys:
        source = with_keys(source, tmp_path / "other.gguf", {"rope.freq_base": 50.0})
    expected = llama_logits(changed := with_keys(source, tmp_path / "changed.gguf", keys, tensors), ids)
    assert nmse(llama_logits(source, ids), expected) > LIKE_LLAMA_CPP
    assert nmse(logits(changed, ids), expected) <= LIKE_LLAMA_CPP


@pytest.mark.parametrize(
    ("name", "keys", "tensors"),
    [
        ("llama", {"attention.sliding_window": 5, "attention.scale": 0.7, "final_logit_softcapping": 0.5}, {}),
        ("llama4_text", {"attention.sliding_window": 5}, {}),
        ("cohere2", {"rope.freq_base_swa": 50.0}, {}),
        ("mixtral", {"expert_weights_norm": False, "expert_gating_func": 2}, {}),
        ("qwen2_vl", {"attention.layer_norm_rms_epsilon": 0.1}, {"output.bias": ramp(384)}),
        ("cogvlm", YARN | {"rope.freq_base": 50.0}, {}),
        ("sensenova_u1", YARN, {}),
        ("ernie4_5", {}, {"blk.0.attn_output.bias": ramp(64)}),
    ],
    ids=lambda value: value if isinstance(value, str) else ",".join(value),
)
def test_what_llama_cpp_ignores_is_ignored(traced_models, llama_logits, tmp_path, name, keys, tensors):
    changed, ids = with_keys(traced_models / f"{name}.gguf", tmp_path / "m.gguf", keys, tensors), range(20, 60)
    assert nmse(logits(changed, list(ids)), llama_logits(changed, ids)) <= LIKE_LLAMA_CPP


def test_longrope_goes_by_the_context_size_in_a_gguf(traced_models, llama_logits, tmp_path):
    keys, ids = {"rope.scaling.original_context_length": 256}, ids_of(traced_models, "phi3-longrope")
    path = with_keys(traced_models / "phi3-longrope.gguf", tmp_path / "m.gguf", keys)
    short, long = (llama_logits(path, ids, n_ctx=n_ctx) for n_ctx in (256, 512))
    assert nmse(short, long) > LIKE_LLAMA_CPP
    assert nmse(logits(path, ids, n_ctx=256), short) <= LIKE_LLAMA_CPP
    assert nmse(logits(path, ids), long) <= LIKE_LLAMA_CPP


@pytest.mark.parametrize("name", ["smollm2", "gpt2"])
def test_a_real_model_gives_the_logits_of_both(traced_real, llama_logits, name):
    ids, path = ids_of(traced_real, name), traced_real / f"{name}.gguf"
    assert nmse(logits(traced_real / name, ids), np.load(traced_real / f"{name}.npz")["logits"][0]) <= LIKE_TRANSFORMERS
    assert nmse(logits(path, ids), llama_logits(path, ids)) <= LIKE_LLAMA_CPP


PACKED = """gptq-3-desc-act awq-4 mlx-by-layer mlx-experts bnb-nf4-double bnb-int8 ct-mixed ct-NVFP4A16 fp8-blocks
    modelopt modelopt-experts gpt-oss"""


@pytest.mark.parametrize("name", PACKED.split())
def test_a_packed_checkpoint_runs_on_the_weights_that_its_library_decodes(packed_checkpoints, tmp_path, name):
    decoded, ids = dict(np.load(packed_checkpoints / name / "decoded.npz")), list(range(20, 32))
    source, epsilon = packed_checkpoints / str(decoded.pop("source")), decoded.pop("epsilon")
    stored = load_file(source / "model.safetensors")
    if name == "mlx-experts":  # which MLX stacks under names of its own
        stored = {own: values for own, values in stored.items() if ".experts." not in own}
    twin = with_fields(source, tmp_path / "twin", {})
    save_file(
        {own: np.ascontiguousarray(values) for own, values in (stored | decoded).items()}, twin / "model.safetensors"
    )
    ours = logits(packed_checkpoints / name, ids)
    assert nmse(ours, logits(twin, ids)) <= max(epsilon**2, LIKE_TRANSFORMERS) < nmse(ours, logits(source, ids))
