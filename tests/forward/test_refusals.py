"""What is not implemented is refused by name, and never runs on a guess."""

import numpy as np
import pytest

from ggufscope.arch.settings.running import NotTraceableError
from ggufscope.errors import Error
from tests.support.conversions import write_gguf
from tests.support.traced import logits, with_fields, with_keys

IDS = list(range(20, 60))
DYNAMIC = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}
PLAIN = {"rope_type": "default", "rope_theta": 1e4}
SCALED_WINDOWS = {"full_attention": PLAIN, "sliding_attention": PLAIN | {"rope_type": "linear", "factor": 2.0}}


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("llama", {"model_type": "rwkv7"}, '"rwkv7" is not implemented'),
        ("llama", {"hidden_act": "mish"}, '"mish" is not implemented'),
        ("llama", DYNAMIC | {"max_position_embeddings": 39}, '"dynamic" is not implemented'),
        ("llama", {"num_hidden_layers": 5}, "no tensor for blk.4"),
        ("llama", {"intermediate_size": 128}, "disagree with config.json"),
        ("llava", {"model_type": "unheard_of"}, 'how "unheard_of" runs'),
        ("laguna", {"layer_types": None}, "has no layer_types"),
        ("qwen3_next", {"quantization": {"bits": 4}}, "what MLX does"),
        ("internlm2", {}, "Its GGUF can be traced"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "not causal"),
        ("gemma3_text", {"rope_parameters": SCALED_WINDOWS}, "sliding_attention has a scaling of its own"),
        ("gemma3_text", {"rope_scaling": {"type": "linear", "factor": 2.0}}, "rope_scaling.type"),
        ("falcon", {"alibi": True}, "sets alibi"),
        ("olmoe", {"clip_qkv": 0.5}, "sets clip_qkv"),
        ("mamba", {"hidden_act": "gelu"}, "'gelu' is not implemented in a layer with a state"),
        ("deepseek_v32", {"index_topk": 39}, "indexer is not implemented.*past 39 tokens"),
        ("gemma3n_text", {"altup_active_idx": 1}, "altup_active_idx"),
        ("deepseek_v3", {"topk_group": 0}, '"topk_group" is 0'),
        ("youtu", {"pad_token_id": 384}, "no row for the padding token"),
        ("bitnet", {"quantization_config": {"quant_method": "bitnet"}}, "quant_method"),
    ],
)
def test_a_field_that_is_not_implemented_is_named(traced_models, tmp_path, name, fields, said):
    with pytest.raises(NotTraceableError, match=said):
        logits(with_fields(traced_models / name, tmp_path / "changed", fields), IDS)


@pytest.mark.parametrize(
    ("name", "keys", "tensors", "said"),
    [
        ("llama", {"attention.causal": False}, {}, "llama.attention.causal"),
        ("llama", {"attention.layer_norm_rms_epsilon": None}, {}, "lacks llama.attention.layer_norm_rms_epsilon"),
        ("llama", {"rope.freq_base": 0.0}, {}, "llama.rope.freq_base"),
        ("llama", {}, {"blk.0.attn_sinks.weight": 4}, "no place for blk.0.attn_sinks.weight"),
        ("gemma2", {"final_logit_softcapping": 0.0}, {}, "gemma2.final_logit_softcapping"),
        ("gemma2", {"rope.scaling.type": "none", "rope.scaling.factor": 2.0}, {}, "gemma2.rope.scaling.factor"),
        ("mellum", {"rope.dimension_count_swa": 8}, {}, "would abort.*mellum.rope.dimension_count_swa"),
        ("nanbeige", {"num_loops": 2}, {}, "nanbeige.num_loops"),
        ("talkie", {"logit_scale": 0.0}, {}, "talkie.logit_scale"),
        ("grok-dense", {"rope.scaling.yarn_ext_factor": 0.5}, {}, "yarn_ext_factor"),
        ("minimax_m3_vl", {"attention.indexer.top_k": 4}, {}, "indexer is not implemented.*past 32 tokens"),
        ("gpt_oss", {"attention.sliding_window": 0}, {}, "gpt-oss.attention.sliding_window"),
        ("mpt", {}, {"blk.0.ffn.act.scales": 256}, "what blk.0.ffn.act.scales does is not implemented"),
        ("deepseek_v3", {}, {"output.scale": 1}, "would not apply output.scale"),
    ],
)
def test_a_key_or_tensor_that_is_not_implemented_is_named(traced_models, tmp_path, name, keys, tensors, said):
    ones = {own: np.ones(size, np.float32) for own, size in tensors.items()}
    with pytest.raises(NotTraceableError, match=said):
        logits(with_keys(traced_models / f"{name}.gguf", tmp_path / "m.gguf", keys, ones), IDS)


@pytest.mark.parametrize("architecture", ["bert", "rwkv7", "unheard-of"])
def test_an_architecture_without_a_pass_is_named(tmp_path, architecture):
    write_gguf(path := tmp_path / "m.gguf", architecture, {"token_embd.weight": np.ones((64, 32), np.float32)})
    with pytest.raises(NotTraceableError, match=f'forward pass of "{architecture}" is not implemented'):
        logits(path, IDS)


@pytest.mark.parametrize(
    ("name", "ids", "said"),
    [
        ("llama", [], "no tokens"),
        ("llama", [5, 384], "no token 384"),
        ("llama", [-1], "no token -1"),
        ("gpt2", [5] * 513, "512 positions"),
    ],
)
def test_a_prompt_that_the_model_cannot_take_is_refused(traced_models, name, ids, said):
    with pytest.raises(Error, match=said):
        logits(traced_models / f"{name}.gguf", ids)
