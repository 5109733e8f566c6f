"""Sparse models of real sizes with sparse, compressed or looped attention. Their records list the tensors.

llama.cpp refuses a file whose tensors are not its own, so a wrong record cannot make a wrong design pass.
"""

import asyncio
import tempfile
from functools import partial
from pathlib import Path

from ggufscope.arch.layers import layout_of
from ggufscope.arch.registry import hparams_of
from ggufscope.checks.expected import expected_tensors
from tests.support import sparse_models as s
from tests.support.inner import model_of


def from_record(architecture, sizes, keys, chosen=""):
    """`sizes` are as for `transformer`. `chosen` names the weights that choose between a record's forms."""
    model = s.start(architecture, *sizes, keys)
    for layer in range(sizes[0]):
        model.add(layer, s.each(" ".join(f"{name}.weight" for name in f"placeholder {chosen}".split()), 4))
    with tempfile.TemporaryDirectory() as folder:
        opened = model_of(model.write(Path(folder, "m.gguf")))
        listed = expected_tensors(hparams_of(opened), asyncio.run(layout_of(opened)))
        wanted = [each for each in listed if each.required]
    model.tensors = {each.name: tuple(sizes[-1] if size is None else size for size in each.ne) for each in wanted}
    return model


def under(prefix, **keys):
    return {f"{prefix}.{key}": value for key, value in keys.items()}


def indexer(heads, top_k, **more):
    return under("attention.indexer", head_count=heads, key_length=128, top_k=top_k, **more)


def routed(used, ffn, dense_layers=0):
    more = {"expert_shared_count": 1, "expert_gating_func": 2, "leading_dense_block_count": dense_layers}
    return s.expert_keys(64, used, ffn) | more | {"expert_weights_scale": 1.0, "expert_weights_norm": True}


NEXTN = {"nextn_predict_layers": 1}
STREAMS = under("hyper_connection", count=4, sinkhorn_iterations=20, epsilon=1e-6)
_LATENT = s.latent_keys(split=True) | {"attention.q_lora_rank": 1536}
_SPARSE = _LATENT | routed(8, 2048, 3)
_KDA = {"ssm.conv_kernel": 4, "kda.head_dim": 128, "kda.gate_lower_bound": -5.0}
_COMPRESSED = routed(6, 2048) | s.head_size(512) | s.window(128) | indexer(64, 512) | STREAMS
_COMPRESSED |= {"expert_gating_func": 4, "swiglu_clamp_exp": 10.0, "hash_layer_count": 0, "rope.dimension_count": 64}
_COMPRESSED |= under("attention", q_lora_rank=1024, output_group_count=8, output_lora_rank=1024)
_COMPRESSED |= {"attention.compress_rope_freq_base": 1.6e5}
_N_GRAMS = s.expert_keys(64, 10, 640) | s.head_size(256) | indexer(4, 2048) | {"embedding_length_per_layer_input": 160}
_N_GRAMS |= under("ple", layers=[1], ngram_size=3, heads_per_ngram=8, conv_kernel=4, eos_token_id=1)
_N_GRAMS |= under("ple", layer_multipliers=s.Wide([1, 3, 5]), head_offsets=s.Wide(range(0, 16000, 1000)))
_N_GRAMS |= {"ple.head_vocab_sizes": s.Wide([997] * 16), "expert_shared_feed_forward_length": 640}
_N_GRAMS |= under("ssm", conv_kernel=4, inner_size=6144, state_size=128, time_step_rank=48, group_count=16)
_N_GRAMS |= under("rope", dimension_count=64, dimension_sections=[11, 11, 10, 0])
_N_GRAMS |= under("hyper_connection", count=4, low_rank=320) | {"attention.compress_ratios": [0, 0, 0, 4] * 12}
_RELATIVE = s.expert_keys(64, 6, 2048) | s.head_size(128) | s.window(512) | {"shortconv.l_cache": 4}
_RELATIVE |= {"attn_res.block_size": 4, "vocab_size_unpadded": 131072, "expert_weights_scale": 8.0}
_RELATIVE |= under("activation", situ_beta=4.0, situ_linear_beta=25.0)
_RELATIVE |= under("attention", qk_clip=8.0, relative_length=16, relative_extent=1024, relative_clip=8.0)
_RELATIVE |= under("attention", log_scale_floor=4096, log_scale_alpha=0.1)
_RELATIVE |= {"attention.sliding_window_pattern": [True, True, True, False] * 6}
_SWITCHES = under("adapters", count=2, lora_rank=16, token_ids_activate=[5, 6], token_ids_substitute=[1, 1])

_DESIGNS = {
    "indexed": ("deepseek32", (62, 7168, 18432, 128, 1, 129280), _SPARSE | indexer(64, 2048) | NEXTN),
    "shared-indexers": (
        "glm-dsa", (79, 6144, 12288, 64, 1, 154880),
        _SPARSE | indexer(32, 2048) | NEXTN | {"context_length": 2**20}, "indexer.proj",
    ),
    "shared-latents": (
        "mistral-large4", (24, 7168, 16384, 64, 1, 131072),
        _SPARSE | indexer(32, 2048, types=[True, False, False] * 8)
        | {"attention.kv_source_map": [i - i % 2 for i in range(24)]},
    ),
    "pooled-indexer": (
        "glm5-next", (45, 4096, 12288, 64, [0, 0, 0, 1] * 11 + [0], 154880),
        _SPARSE | s.head_size(512) | {"rope.dimension_count": 0} | indexer(32, 2048, kpool=4) | _KDA | STREAMS,
    ),
    "n-grams": ("qwen4exp", (48, 2560, 6144, 24, 2, 248320), _N_GRAMS),
    "block-indexer": (
        "minimax-m3", (60, 6144, 12288, 64, 4, 200064),
        routed(4, 3072, 3) | s.head_size(128) | indexer(4, 16, block_size=128, local_blocks=1)
        | {"rope.dimension_count": 64},
    ),
    "compressed": (
        "deepseek4", (44, 4096, 2048, 64, 1, 129280),
        _COMPRESSED | NEXTN | {"attention.compress_ratios": [0, 0, *[4, 128] * 20, 4, 0]}, "nextn.eh_proj",
    ),
    "shared-compressed": (
        "deepseek41", (40, 5120, 2048, 64, 1, 129280),
        _COMPRESSED | under("attention", compress_ratios=[0, 0, *[2] * 18, *[1] * 20], kv_source_layers=[2, 8, 14, 20])
        | {"attention.indexer.source_layers": [2, 8, 14, 20, 24, 28, 32, 36]},
    ),
    "linear": (
        "minimax-01", (80, 6144, 9216, 64, 8, 200064),
        s.expert_keys(32, 2, 9216) | s.head_size(128) | {"residual_scale": 3.5, "rope.dimension_count": 64},
    ),
    "delta-nextn": (
        "bailingmoe3", (25, 2560, 6144, 32, [0, 0, 0, 0, 0, 1] * 4 + [1], 157184),
        _LATENT | routed(8, 768, 2) | _KDA | NEXTN,
    ),
    "relative": ("inkling2", (24, 4096, 2048, 32, 8, 131072), _RELATIVE),
    "looped-core": (
        "inkling2_loop", (24, 4096, 2048, 32, 8, 131072),
        _RELATIVE | under("loop", start=8, end=16, count=3, gate_rank=64),
    ),
    "looped": ("nanbeige", (22, 3072, 10752, 48, 8, 166144), s.head_size(128) | {"num_loops": 2}),
    "two-stacks": (
        "hrm_text", (128, 1536, 4096, 12, 12, 65536), under("hrm", layers_per_stack=16, h_cycles=2, l_cycles=3)
    ),
    "router": ("graniteswitch", (40, 2560, 8192, 40, 8, 100352), _SWITCHES | {"logit_scale": 10.0}),
    "no-flash-attention": ("grok", (64, 6144, 32768, 48, 8, 131072), s.expert_keys(8, 2, 32768)),
}  # fmt: skip
RECORDED = {name: partial(from_record, *design) for name, design in _DESIGNS.items()}
