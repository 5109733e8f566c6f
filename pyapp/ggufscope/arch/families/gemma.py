"""Gemma."""

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import equal
from ggufscope.arch.conversion import add_one
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Cache, Window

_GEMMA3 = joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_HEAD_SIZE = {k.N_EMBD_HEAD_K: 256}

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
)
GEMMA_EMBEDDING = Architecture(
    "gemma-embedding",
    stack(f"{p.OUTPUT}, dense_2? n_embd _, dense_3? _ n_embd", _GEMMA3),
    keys=[k.RMS_EPSILON, k.N_SWA],
    task="embed",
    conversion=[add_one()],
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
    copies_embedding=True,
    conversion=[],
)
_PER_LAYER_INPUTS = (
    "per_layer_token_embd n_embd_per_layer*n_layer n_vocab, per_layer_model_proj n_embd n_embd_per_layer*n_layer, "
    "per_layer_proj_norm n_embd_per_layer"
)
_KEY = "attn_k n_embd n_embd_k_gqa, attn_k_norm n_embd_head_k"
GEMMA4 = Architecture(
    "gemma4",
    stack(
        joined(p.OUTPUT, "rope_freqs _", when("n_embd_per_layer", _PER_LAYER_INPUTS)),
        f"{p.NORMS}, {p.POST_NORMS}, {p.DENSE}, layer_output_scale? 1",
        "attn_q n_embd n_embd_q, attn_q_norm n_embd_head_k, attn_v? n_embd n_embd_v_gqa, attn_output n_embd_q n_embd",
        either("has_kv", _KEY, optional(_KEY)),
        when("router", p.FUSABLE_EXPERTS, each("ffn_gate_inp.scale pre_ffw_norm_2 post_ffw_norm_1 post_ffw_norm_2")),
        when("n_embd_per_layer", "inp_gate n_embd n_embd_per_layer, proj n_embd_per_layer n_embd, post_norm n_embd"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, k.SWA_PATTERN, "embedding_length_per_layer_input", *k.SWA_HEAD_SIZES],
    cache=Cache(window=Window(every=None)),
    copies_embedding=True,
    constraints=[equal("attention.value_length_swa", "attention.key_length_swa")],
    later=["blk.0.attn_qkv.weight"],
    checkpoint="plain",
    conversion=[],
    rewrites=[k.N_ROT, k.N_EMBD_HEAD_K],
)
