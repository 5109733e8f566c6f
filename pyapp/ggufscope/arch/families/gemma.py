"""Gemma."""

from dataclasses import replace

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import equal
from ggufscope.arch.conversion import Drop, Names, add_one
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.words import Words

_GEMMA3 = joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_ROPE = Rope(1_000_000, base_swa=10_000)

_GEMMA_FIELDS = {"head_dim": 256, "tie_word_embeddings": True, "attention_bias": False}
GEMMA = Architecture(
    "gemma",
    stack(p.TIED, p.NORMS, p.ATTENTION, p.DENSE),
    conversion=[add_one()],
    model_types=[
        ModelType("gemma", usual(256000, 3072, 24576, 28, 16, 16, **_GEMMA_FIELDS), wrappers={"paligemma": True})
    ],
)
GEMMA2 = Architecture(
    "gemma2",
    stack(p.TIED, p.NORMS, p.POST_NORMS, p.ATTENTION, p.DENSE),
    cache=Cache(window=Window(every=2, size=4096)),
    conversion=[add_one()],
    model_types=[ModelType("gemma2", usual(256000, 2304, 9216, 26, 8, 4, **_GEMMA_FIELDS), names=[n.PRE_FFN_NORM])],
)
GEMMA3 = Architecture(
    "gemma3",
    stack(p.OUTPUT, _GEMMA3),
    cache=Cache(window=Window(every=6)),
    tokens_without_rows=1,  # the image token
    conversion=[add_one()],
    rope=replace(_ROPE, context=32768),
    model_types=[
        ModelType(
            "gemma3_text",
            usual(262208, 2304, 9216, 26, 8, 4, **_GEMMA_FIELDS),
            names=[n.PRE_FFN_NORM],
            wrappers={"gemma3": True},
        )
    ],
)
_POST_NORM = "post_attention_norm post_attention_layernorm"
GEMMA_EMBEDDING = Architecture(
    "gemma-embedding",
    stack(f"{p.OUTPUT}, dense_2? n_embd dense_2_feat_out, dense_3? dense_3_feat_in n_embd", _GEMMA3),
    keys=[k.RMS_EPSILON, k.N_SWA],
    task="embed",
    conversion=[add_one(), Names(n.PRE_FFN_NORM, _POST_NORM), conversion.DENSE_MODULES],
    rope=_ROPE,
)
_PER_LAYER_NAMES = (
    "per_layer_token_embd embed_tokens_per_layer, per_layer_model_proj per_layer_model_projection, "
    "per_layer_proj_norm per_layer_projection_norm, inp_gate per_layer_input_gate, proj per_layer_projection, "
    "post_norm post_per_layer_input_norm"
)
_PER_LAYER_FIELDS = {"vocab_size_per_layer_input": 262144, "hidden_size_per_layer_input": 256}
_PER_LAYER_TABLE = when("n_embd_per_layer", "per_layer_token_embd n_embd_per_layer*n_layer vocab_size_per_layer_input")
# Published checkpoints keep these in layers that use another's cache.
_UNUSED_KV = when("!has_kv", optional("attn_k n_embd _, attn_v n_embd _, attn_k_norm _"))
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
    model_types=[
        ModelType(
            "gemma3n_text",
            usual(262400, 2048, 16384, 35, 8, 2, **_GEMMA_FIELDS, **_PER_LAYER_FIELDS)
            | {"num_kv_shared_layers": 15, "laurel_rank": 64, "altup_num_inputs": 4},
            names=[
                n.PRE_FFN_NORM,
                _PER_LAYER_NAMES,
                "altup_proj altup_projections.*, altup_unembd_proj altup_unembed_projections.*",
                n.under("laurel", "laurel_l linear_left, laurel_r linear_right, laurel_post_norm post_laurel_norm"),
                n.under("altup", "altup_correct_coef correction_coefs, altup_predict_coef prediction_coefs"),
                n.under("altup", "altup_router modality_router, altup_router_norm router_norm"),
                "altup_correct_scale altup.correct_output_scale.",
            ],
            layer=joined(
                "inp_gate n_embd n_embd_per_layer, proj n_embd_per_layer n_embd",
                "laurel_l n_embd laurel_rank, laurel_r laurel_rank n_embd, altup_router n_embd streams",
                "altup_correct_coef streams streams, altup_predict_coef streams streams*streams",
                _UNUSED_KV,
            ),
            outside=joined(
                _PER_LAYER_TABLE,
                "per_layer_model_proj n_embd n_embd_per_layer*n_layer, per_layer_proj_norm n_embd_per_layer",
                each("altup_proj altup_unembd_proj", "n_embd n_embd streams-1"),
            ),
            words={"streams": "altup_num_inputs"},
            wrappers={"gemma3n": True},
            loads_wrapped=True,
        )
    ],
)
_PER_LAYER_INPUTS = "per_layer_model_proj n_embd n_embd_per_layer*n_layer, per_layer_proj_norm n_embd_per_layer"
_PER_LAYER_GATE = "inp_gate n_embd n_embd_per_layer, proj n_embd_per_layer n_embd, post_norm n_embd"
_KEY = "attn_k n_embd n_embd_k_gqa"
_FULL_ROPE = when("n_embd_head_full", "rope_freqs n_embd_head_full/2")


def _full_head_size(words: Words) -> int:
    """0 if every layer has a window."""
    return next((layer["n_embd_head_k"] for layer in words.in_each_layer() if not layer["sliding"]), 0)


def _is_global(w: ConfigWords) -> int:
    kind = w.item("layer_types")
    return w.layer == w["n_layer"] - 1 or (kind == "full_attention" if kind else w.layer % 6 == 5)


def _global_size(name: str, own: str, default: int = 0) -> m.OwnWord:
    """Older configurations have a field for the layers without a window, where newer ones have per_layer_config."""

    def size(w: ConfigWords) -> int:
        applies = w["global"] and not w.config.states_by_layer and (default or w["attention_k_eq_v"])
        return (applies and w.stated(own, default)) or w.stated(name)

    return size


_GEMMA4_TEXT = ModelType(
    "gemma4_unified_text",
    usual(262144, 2304, 9216, 30, 8, 4, **_GEMMA_FIELDS)
    | {"num_kv_shared_layers": 0, "attention_k_eq_v": False, "use_double_wide_mlp": False},
    names=[
        n.PRE_FFN_NORM,
        _PER_LAYER_NAMES,
        "layer_output_scale layer_scalar., ffn_gate_inp router.proj, ffn_gate_inp.scale router.scale",
        "ffn_gate_up_exps experts.gate_up_proj., ffn_gate_exps experts.*.gate_proj, ffn_up_exps experts.*.up_proj",
        "ffn_down_exps experts.down_proj.|experts.*.down_proj, pre_ffw_norm_2 pre_feedforward_layernorm_2",
        "post_ffw_norm_1 post_feedforward_layernorm_1, post_ffw_norm_2 post_feedforward_layernorm_2",
    ],
    layer=joined(
        "layer_output_scale 1",
        when("has_kv !global*attention_k_eq_v", "attn_v n_embd n_embd_v_gqa"),
        when("router", "router.per_expert_scale n_expert"),
        _UNUSED_KV,
    ),
    words={
        "global": _is_global,
        "head_dim": _global_size("head_dim", "global_head_dim", 512),
        "num_key_value_heads": _global_size("num_key_value_heads", "num_global_key_value_heads"),
        "n_ff": lambda w: w["intermediate_size"] * (2 if w.holds("use_double_wide_mlp !has_kv") else 1),
        "router": lambda w: w.stated("enable_moe_block"),
        "n_embd_head_full": "0",
    },
    wrappers={"gemma4_unified": True},
)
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
    conversion=[],
    rewrites=[k.N_ROT, k.N_EMBD_HEAD_K],
    rope=replace(_ROPE, swa_keys=[k.N_ROT_SWA]),
    model_types=[
        replace(
            _GEMMA4_TEXT,
            name="gemma4_text",
            defaults={**_GEMMA4_TEXT.defaults, **_PER_LAYER_FIELDS, "num_experts": None, "moe_intermediate_size": None},
            outside=_PER_LAYER_TABLE,
            wrappers={"gemma4": True},
        ),
        _GEMMA4_TEXT,
    ],
)
_GEMMA4_NAMES = f"{n.PRE_FFN_NORM}, {_POST_NORM}, layer_output_scale layer_scalar."
GEMMA4_ASSISTANT = Architecture(
    "gemma4-assistant",
    # It drafts tokens for Gemma 4 from that model's cache, so all its layers count as predicting further tokens.
    stack(
        joined(
            p.TIED,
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
    conversion=[
        Names(_GEMMA4_NAMES, "nextn.pre_projection pre_projection, nextn.post_projection post_projection"),
        Drop("masked_embedding", "llama.cpp scores every token"),
    ],
    model_types=[ModelType("gemma4_unified_assistant")],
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
    conversion=[Names(_GEMMA4_NAMES, "output embedding_projection", n.under("ple|ple_block", _PER_LAYER_NAMES))],
    model_types=[ModelType("embedding_gemma2")],
)
