"""Gemma."""

from dataclasses import replace
from math import erf
from typing import Any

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
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import NORMALIZED, TANH_GELU, Derivation, Derivations, Settings
from ggufscope.arch.settings.usual import unknown
from ggufscope.arch.words import Words

_GEMMA3 = joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_ROPE = Rope(1_000_000, base_swa=10_000)

_GEMMA_FIELDS = {"head_dim": 256, "tie_word_embeddings": True, "attention_bias": False}


def _activation(c: Reading) -> Any:
    """The first Gemma's configuration says gelu for the approximation."""
    name = c.find("hidden_activation hidden_act")
    return TANH_GELU if name in (None, "gelu") else name


def _scale(layers_of_27b: int) -> Derivation:
    """llama.cpp knows by its layers the one size that does not scale by the size of a head."""

    def scale(c: Reading) -> float:
        is_27b = len(c.layers) == layers_of_27b
        return float((sizes.assumed_head_size(c) if is_27b else c.does(k.N_EMBD_HEAD_K)) ** -0.5)

    return scale


def _divisor(key: str) -> Derivation:
    """Of a cap that llama.cpp divides by, even if it is 0."""
    return lambda c: c.does(key) or unknown(c)


_LOCAL: Derivations = {k.ROPE_BASE_SWA: 10_000}

GEMMA = Architecture(
    "gemma",
    stack(p.TIED, p.NORMS, p.ATTENTION, p.DENSE),
    classes="Gemma*",
    conversion=[add_one()],
    model_types=[
        ModelType("gemma", usual(256000, 3072, 24576, 28, 16, 16, **_GEMMA_FIELDS), wrappers={"paligemma": True})
    ],
    settings=Settings(meant={k.ACTIVATION: _activation}, activation=TANH_GELU),
    forward=Decoder("neox", scales_embedding=True),
)
GEMMA2 = Architecture(
    "gemma2",
    stack(p.TIED, p.NORMS, p.POST_NORMS, p.ATTENTION, p.DENSE),
    cache=Cache(window=Window(every=2, size=4096)),
    classes="Gemma2*",
    conversion=[add_one()],
    model_types=[ModelType("gemma2", usual(256000, 2304, 9216, 26, 8, 4, **_GEMMA_FIELDS), names=[n.PRE_FFN_NORM])],
    settings=Settings(
        unwritten=[k.SWA_PATTERN],
        reads=[*k.WINDOW, k.ATTENTION_CAP, k.FINAL_CAP, k.ROPE_BASE_SWA],
        assumes={k.ATTENTION_CAP: 50, k.FINAL_CAP: 30, k.ATTENTION_SCALE: _scale(layers_of_27b=46)},
        activation=TANH_GELU,
    ),
    forward=Decoder(
        "neox",
        "sandwich",
        scales_embedding=True,
        checkpoint={k.SWA_PATTERN: layers.listed_or_usual},
        whole_head_in=["paligemma"],
        gguf={key: _divisor(key) for key in (k.ATTENTION_CAP, k.FINAL_CAP)},
    ),
)
GEMMA3 = Architecture(
    "gemma3",
    stack(p.OUTPUT, _GEMMA3),
    cache=Cache(window=Window(every=6)),
    tokens_without_rows=1,  # the image token
    classes="Gemma3* Gemma3+",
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
    settings=Settings(
        unwritten=[k.SWA_PATTERN],
        reads=[*k.WINDOW, k.FINAL_CAP, k.ROPE_BASE_SWA],
        assumes=_LOCAL | {k.ATTENTION_SCALE: _scale(layers_of_27b=62)},
        activation=TANH_GELU,
        scales_sliding=False,
    ),
    forward=Decoder("neox", "sandwich", scales_embedding=True, needs=rope.BY_ROPE_TYPE),
)
_POST_NORM = "post_attention_norm post_attention_layernorm"


def _dense_size(number: int, axis: int) -> Derivation:
    """Of sentence-transformers' last matrices, which the converter adds on request."""
    return lambda c: matrix.shape[axis] if (matrix := c.tensors.get(f"dense_{number}.weight")) else 0


_DENSE_SIZES = {
    f"dense_{n}_feat_{side}": _dense_size(n, axis) for n in (2, 3) for axis, side in enumerate(("out", "in"))
}

GEMMA_EMBEDDING = Architecture(
    "gemma-embedding",
    stack(f"{p.OUTPUT}, dense_2? n_embd dense_2_feat_out, dense_3? dense_3_feat_in n_embd", _GEMMA3),
    keys=[k.RMS_EPSILON, k.N_SWA],
    task="embed",
    classes="Gemma3TextModel",
    conversion=[add_one(), Names(n.PRE_FFN_NORM, _POST_NORM), conversion.DENSE_MODULES],
    rope=_ROPE,
    settings=Settings(
        meant=_DENSE_SIZES,
        unwritten=[k.SWA_PATTERN],
        reads=[
            k.ROPE_BASE_SWA,
            k.SWA_PATTERN,
            "dense_2_feat_in",
            "dense_2_feat_out",
            "dense_3_feat_in",
            "dense_3_feat_out",
        ],
        assumes=_LOCAL | {k.CAUSAL: False, k.SWA_PATTERN: layers.every(6, full_first=False)},
        activation=TANH_GELU,
        scales_sliding=False,
    ),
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


def _normal_quantile(share: float) -> float:
    low, high = -10.0, 10.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if 1 + erf(middle / 2**0.5) <= 2 * share else (low, middle)
    return round(low, 12) if share else float("-inf")


def _sparsity(c: Reading) -> list[float]:
    """In standard deviations above the mean."""
    shares = c.numbers("activation_sparsity_pattern") if c.find("activation_sparsity_pattern") else _usual_sparsity(c)
    return list(map(_normal_quantile, shares))


def _usual_sparsity(c: Reading) -> list[float]:
    return [0.95 if layer < 10 < len(c.layers) else 0 for layer in c.layers]


_GEMMA3N_MEANT: Derivations = {
    "altup.active_idx": "altup_active_idx",
    "altup.num_inputs": "altup_num_inputs",
    "activation_sparsity_scale": _sparsity,
}
_GEMMA3N_ASSUMED: Derivations = {
    k.FINAL_CAP: 30,
    k.SHARED_KV_LAYERS: lambda c: max(len(c.layers) - 20, 0),
    k.N_EMBD_PER_LAYER: 256,
    "altup.active_idx": 0,
    "altup.num_inputs": 4,
    "activation_sparsity_scale": lambda c: [1.6448536 if layer < 10 else float("-inf") for layer in c.layers],
}

_NORMED_VALUES = Decoder(
    "neox",
    "sandwich",
    scales_embedding=True,
    scale=1,
    norms_values=True,
    whole_head_in=["gemma3n", "gemma4", "gemma4_unified"],
    unused=r"\.attn_[kv](_norm)?\.",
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
    classes="Gemma3n* Gemma3n+",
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
    settings=Settings(
        meant=_GEMMA3N_MEANT,
        reads=[k.ROPE_BASE_SWA, k.SWA_PATTERN],
        assumes=_LOCAL | _GEMMA3N_ASSUMED,
        activation=TANH_GELU,
        fixed={"altup_correct_scale": True},
        scales_sliding=False,
    ),
    forward=replace(
        _NORMED_VALUES,
        needs=rope.BY_ROPE_TYPE,
        plain_products="^altup_|altup_router|per_layer_model_proj",
        ignored=r"^blk\.[2-9]\d\.attn_q\.bias",
    ),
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


def _global_head_size(c: Reading) -> Any:
    if size := c.get("global_head_dim") or layers.of_full_layers(c, "head_dim"):
        return size
    return c["head_dim"] if f"{c.section}.per_layer_config" in c.metadata or c.names_under("per_layer_config") else 512


def _kv_heads(c: Reading) -> list[int]:
    usual = c["num_key_value_heads"]
    full = c.get("num_global_key_value_heads") or layers.of_full_layers(c, "num_key_value_heads") or usual
    return [usual if slides else full for slides in c.meant(k.SWA_PATTERN)]


def _feed_forward(c: Reading) -> list[int]:
    doubled_from = len(c.layers) - (c.meant(k.SHARED_KV_LAYERS) if c.find("use_double_wide_mlp") else 0)
    return [c["intermediate_size"] * (1 + (layer >= doubled_from)) for layer in c.layers]


_GEMMA4_MEANT: Derivations = {
    **dict.fromkeys((k.N_EMBD_HEAD_K, k.N_EMBD_HEAD_V), _global_head_size),
    **dict.fromkeys(k.SWA_HEAD_SIZES, "head_dim"),
    k.N_HEAD_KV: _kv_heads,
    k.N_FF: _feed_forward,
    k.N_EMBD_PER_LAYER: lambda c: c.get("hidden_size_per_layer_input", 0),
}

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
    classes="Gemma4* Gemma4+ Gemma4Unified+",
    conversion=[],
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
    settings=Settings(
        meant=_GEMMA4_MEANT,
        reads=[k.FINAL_CAP, k.N_FF_EXP, k.ROPE_BASE_SWA, k.SHARED_KV_LAYERS],
        assumes=_LOCAL | NORMALIZED | {k.FINAL_CAP: 30},
        activation=TANH_GELU,
        scales_sliding=False,
    ),
    forward=replace(
        _NORMED_VALUES,
        checkpoint=NORMALIZED,
        needs={"partial_rotary_factor": 0.25},
        plain_products=r"per_layer_model_proj|ffn_down_exps\.weight",
    ),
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
    classes="Gemma4Assistant* Gemma4UnifiedAssistant*",
    conversion=[
        Names(_GEMMA4_NAMES, "nextn.pre_projection pre_projection, nextn.post_projection post_projection"),
        Drop("masked_embedding", "llama.cpp scores every token"),
    ],
    model_types=[ModelType("gemma4_unified_assistant")],
    settings=Settings(
        meant=_GEMMA4_MEANT
        | {k.N_EMBD_OUT: "backbone_hidden_size", k.N_NEXTN: "num_hidden_layers", k.N_LAYER: "num_hidden_layers"},
        reads=[k.ROPE_BASE_SWA, k.SHARED_KV_LAYERS],
        assumes=_LOCAL,
        activation=TANH_GELU,
        scales_sliding=False,
    ),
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
    classes="EmbeddingGemma2Model",
    conversion=[Names(_GEMMA4_NAMES, "output embedding_projection", n.under("ple|ple_block", _PER_LAYER_NAMES))],
    model_types=[ModelType("embedding_gemma2")],
    settings=Settings(
        meant=_GEMMA4_MEANT
        | {k.CAUSAL: False, k.N_EMBD_OUT: "embedding_dim", k.N_SWA: lambda c: 2 * c["sliding_window"]},
        reads=[k.ROPE_BASE_SWA, k.SWA_PATTERN],
        assumes=_LOCAL | {k.CAUSAL: False},
        activation=TANH_GELU,
        scales_sliding=False,
    ),
)
