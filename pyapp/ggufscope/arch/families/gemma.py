"""Gemma."""

from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.constraints import equal
from ggufscope.arch.conversion import add_one
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.words import Words

_GEMMA3 = joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_HEAD_SIZE = {k.N_EMBD_HEAD_K: 256}
_ROPE = Rope(1_000_000, base_swa=10_000)

GEMMA = Architecture(
    "gemma",
    stack(p.TIED, p.NORMS, p.ATTENTION, p.DENSE),
    checkpoint="uniform",
    config_defaults=_HEAD_SIZE,
    conversion=[add_one()],
)
GEMMA2 = Architecture(
    "gemma2",
    stack(p.TIED, p.NORMS, p.POST_NORMS, p.ATTENTION, p.DENSE),
    cache=Cache(window=Window(every=2, size=4096)),
    checkpoint="uniform",
    config_defaults=_HEAD_SIZE,
    conversion=[add_one()],
)
GEMMA3 = Architecture(
    "gemma3",
    stack(p.OUTPUT, _GEMMA3),
    cache=Cache(window=Window(every=6)),
    checkpoint="uniform",
    config_defaults=_HEAD_SIZE,
    tokens_without_rows=1,  # the image token
    conversion=[add_one()],
    rope=replace(_ROPE, context=32768),
)
GEMMA_EMBEDDING = Architecture(
    "gemma-embedding",
    stack(f"{p.OUTPUT}, dense_2? n_embd dense_2_feat_out, dense_3? dense_3_feat_in n_embd", _GEMMA3),
    keys=[k.RMS_EPSILON, k.N_SWA],
    task="embed",
    conversion=[add_one()],
    rope=_ROPE,
)
GEMMA3N = Architecture(
    "gemma3n",
    # llama.cpp fixes these sizes, whatever the keys say: 4 streams, 256 inputs for a layer, and a rank of 64.
    stack(
        f"{p.OUTPUT}, {each('altup_proj altup_unembd_proj', 'n_embd n_embd 3')}, per_layer_proj_norm 256, "
        "per_layer_token_embd 256*n_layer n_vocab, per_layer_model_proj n_embd 256*n_layer",
        _GEMMA3,
        "inp_gate n_embd 256, proj 256 n_embd, laurel_l n_embd 64, laurel_r 64 n_embd",
        "altup_correct_coef 4 4, altup_predict_coef 4 16, altup_router n_embd 4",
        each("post_norm laurel_post_norm altup_correct_scale altup_router_norm"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA],
    cache=Cache(window=Window(every=5), first_shared=20),
    conversion=[],
    rope=_ROPE,
)
_PER_LAYER_INPUTS = "per_layer_model_proj n_embd n_embd_per_layer*n_layer, per_layer_proj_norm n_embd_per_layer"
_PER_LAYER_GATE = "inp_gate n_embd n_embd_per_layer, proj n_embd_per_layer n_embd, post_norm n_embd"
_KEY = "attn_k n_embd n_embd_k_gqa"
_FULL_ROPE = when("n_embd_head_full", "rope_freqs n_embd_head_full/2")


def _full_head_size(words: Words) -> int:
    """0 if every layer has a window."""
    return next((layer["n_embd_head_k"] for layer in words.in_each_layer() if not layer["sliding"]), 0)


GEMMA4 = Architecture(
    "gemma4",
    stack(
        joined(
            p.OUTPUT,
            _FULL_ROPE,
            when("n_embd_per_layer", "per_layer_token_embd n_embd_per_layer*n_layer n_vocab", _PER_LAYER_INPUTS),
        ),
        f"{p.NORMS}, {p.POST_NORMS}, {p.DENSE}, layer_output_scale? 1",
        "attn_q_norm n_embd_head_k, attn_output n_embd_q n_embd",
        either("has_kv", "attn_k_norm n_embd_head_k", "attn_k_norm? n_embd_head_k"),
        when("fused_qkv", "attn_qkv n_embd n_embd_qkv"),
        when(
            "!fused_qkv", "attn_q n_embd n_embd_q, attn_v? n_embd n_embd_v_gqa", either("has_kv", _KEY, optional(_KEY))
        ),
        when("router", p.FUSABLE_EXPERTS, each("ffn_gate_inp.scale pre_ffw_norm_2 post_ffw_norm_1 post_ffw_norm_2")),
        when("n_embd_per_layer", _PER_LAYER_GATE),
        n_embd_head_full=_full_head_size,
    ),
    keys=[k.RMS_EPSILON, *k.WINDOW, k.N_EMBD_PER_LAYER, *k.SWA_HEAD_SIZES],
    cache=Cache(window=Window(every=None)),
    constraints=[equal("attention.value_length_swa", "attention.key_length_swa")],
    recent=["blk.*.attn_qkv.weight"],
    checkpoint="plain",
    conversion=[],
    rewrites=[k.N_ROT, k.N_EMBD_HEAD_K],
    rope=replace(_ROPE, swa_keys=[k.N_ROT_SWA]),
    model_types=["gemma4_unified"],
)
GEMMA4_ASSISTANT = Architecture(
    "gemma4-assistant",
    # It drafts tokens for Gemma 4 from that model's cache, so all its layers count as predicting further tokens.
    stack(
        joined(
            f"{p.TIED}, masked_embd_centroids? _ _, masked_embd_ordering.? _",
            "nextn.pre_projection.weight 2*n_embd_out n_embd, nextn.post_projection.weight n_embd n_embd_out",
            _FULL_ROPE,
        ),
        f"{p.NORMS}, {p.POST_NORMS}, {p.DENSE}, layer_output_scale 1",
        "attn_q n_embd n_embd_q, attn_q_norm n_embd_head_k, attn_output n_embd_q n_embd",
        depth="n_layer_nextn",
        n_embd_head_full=_full_head_size,
    ),
    keys=[k.RMS_EPSILON, *k.WINDOW, *k.SWA_HEAD_SIZES, k.N_EMBD_OUT, k.N_NEXTN],
    spec_type="draft-mtp",
    cache=None,
    constraints=GEMMA4.constraints,
    recent=NEW,
    rope=_ROPE,
    model_types=["gemma4_unified_assistant"],
)
GEMMA_EMBEDDING2 = Architecture(
    "gemma-embedding2",
    stack(
        f"{p.TIED}, output n_embd n_embd_out, {_PER_LAYER_INPUTS}",
        joined(p.NORMS, p.POST_NORMS, p.SPLIT_ATTENTION, p.QK_NORMS, p.DENSE, _PER_LAYER_GATE, "layer_output_scale 1"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, k.N_EMBD_PER_LAYER],
    task="embed",
    cache=Cache(window=Window(every=6)),
    recent=NEW,
    rope=_ROPE,
    model_types=["embedding_gemma2"],
)
