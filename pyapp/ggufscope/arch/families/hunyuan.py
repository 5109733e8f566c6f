"""Hunyuan."""

from ggufscope.arch import constraints, conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import Names
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import ANY, BY_SIGMOID, NORMALIZED, SIGMOID, Derivations, Settings

_ROPE = Rope(11_158_840)
_QK_NORMED = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_HUNYUAN_FIELDS = usual(290943, 4096, 11008, 32, 32, None, attention_bias=False)
_QK_NAMES = n.under("self_attn", "attn_q_norm query_layernorm, attn_k_norm key_layernorm")
_STRETCHED: Derivations = {
    k.ROPE_BASE: rope.stretched_base,
    k.N_CTX_TRAIN: sizes.context_or(2**18),
    k.N_CTX_ORIGINAL: lambda c: rope.original_context(c) if rope.needs_original_context(c) else ANY,
}


def _stretched_base(c: Reading) -> float:
    size, alpha = c.does(k.N_EMBD_HEAD_K), c.stated.get("rope.scaling.alpha", 0)
    return float(c.does(k.ROPE_BASE) * (alpha ** (size / (size - 2)) if alpha > 0 else 1))


HUNYUAN_DENSE = Architecture(
    "hunyuan-dense",
    _QK_NORMED,
    full_rope=True,
    one_expert_is_dense=True,
    classes="HunYuanDenseV1*",
    conversion=[],
    rope=_ROPE,
    model_types=[ModelType("hunyuan_v1_dense", _HUNYUAN_FIELDS, names=[_QK_NAMES])],
    settings=Settings(meant=_STRETCHED, reads=[k.ROPE_SECTIONS]),
    forward=Decoder("neox", qk_norm="after RoPE", gguf={k.ROPE_BASE: _stretched_base}),
)
HUNYUAN_VL = Architecture(
    "hunyuan_vl",
    _QK_NORMED,
    full_rope=True,
    one_expert_is_dense=True,
    rope=Rope(sections="for images"),
    classes="HunYuanVL+",
    conversion=[],
    model_types=[
        ModelType(
            "hunyuan_vl_text",
            _HUNYUAN_FIELDS | {"tie_word_embeddings": True},
            names=[_QK_NAMES],
            wrappers={"hunyuan_vl": True},
        )
    ],
    settings=Settings(
        meant={k.N_CTX_ORIGINAL: ANY, "rope.scaling.alpha": lambda c: c.get(rope.fields("alpha"), 0)},
        reads=[k.ROPE_SECTIONS],
    ),
    forward=Decoder(
        lambda s: "mrope" if rope.has_sections(s.reading) else "neox",
        qk_norm="after RoPE",
        checkpoint={k.ROPE_BASE: rope.stretched_base},
        gguf={k.ROPE_BASE: _stretched_base},
    ),
)
HUNYUAN_MOE = Architecture(
    "hunyuan-moe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.WIDE_EXPERTS, p.SHARED),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    full_rope=True,
    one_expert_is_dense=True,
    rope=_ROPE,
    classes="HunYuanMoEV1*",
    conversion=[],
    model_types=[
        ModelType(
            "hunyuan_v1_moe",
            _HUNYUAN_FIELDS | {"num_experts": 1},
            names=[_QK_NAMES, n.gated("mlp.shared_mlp", "_shexp"), "ffn_gate_inp mlp.gate.wg"],
        )
    ],
    settings=Settings(
        meant=_STRETCHED
        | {
            k.N_FF_EXP: lambda c: sizes.first(c.each("moe_intermediate_size intermediate_size")),
            k.N_FF_SHEXP: "intermediate_size",
        },
        defaults={"num_shared_expert": 1},
        reads=[k.N_FF_SHEXP],
        assumes=NORMALIZED | {k.N_FF_SHEXP: lambda c: c.does(k.N_FF)},
    ),
    forward=Decoder("neox", qk_norm="after RoPE", checkpoint=NORMALIZED),
)
HY_V3 = Architecture(
    "hy_v3",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.ATTENTION, p.QK_NORMS, "exp_probs_b.? n_expert"),
        either("router", joined(p.FUSABLE_EXPERTS, p.SHARED, optional(p.DENSE)), joined(p.DENSE, optional(p.SHARED))),
        p.NEXTN,
        n_ff_shexp=lambda w: w["has_n_ff_shexp"] or w["n_ff_exp"],
    ),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    nextn="optional",
    full_rope=True,
    gating="by default",
    recent=NEW,
    rope=_ROPE,
    untied_from=4096,
    classes="HYV3*",
    conversion=[Names("nextn.shared_head_norm final_layernorm")],
    model_types=[
        ModelType(
            "hy_v3",
            usual(120832, 4096, 13312, 80, 64, 8, head_dim=128, mlp_layer_types=None, **m.UNBIASED)
            | m.counted_experts(192, 1536, 1),
            names=[
                n.gated("mlp.shared_mlp|mlp.shared_experts", "_shexp"),
                "ffn_gate_inp mlp.router.gate|mlp.gate, exp_probs_b.bias mlp.expert_bias|mlp.e_score_correction_bias",
            ],
            layer=when("router", p.ROUTER_BIAS, p.COUNTED_SHARED),
            words={"n_layer_dense": "1"},
        )
    ],
    settings=Settings(
        defaults=BY_SIGMOID | {"route_norm": True, "num_shared_experts": 1},
        reads=[k.GATING, k.N_FF_SHEXP, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
        assumes={k.GATING: SIGMOID, k.N_FF_SHEXP: lambda c: c.does(k.N_FF_EXP)},
    ),
    forward=Decoder("neox", checkpoint=NORMALIZED),
)


def _stream_names(part: str) -> str:
    """As published, as transformers holds them, and as it saves them."""
    layer = (
        f"hc_{block}_{part} hc_{own}_layer.hc_pre.hc_{part}.|{block}_hc.{part}.|hc_pre.hc_{own}_layer.hc_{part}."
        for block, own in (("attn", "attn"), ("ffn", "mlp"))
    )
    head = f"hc_head.hc_head_{part}.|hc_head.hc_{part}.|hc_pre.hc_head.hc_head_{part}."
    return ", ".join([*layer, f"output_hc_{part} {head}"])


_GATED = "gate_proj|linear_gate up_proj down_proj"
HY_V4 = Architecture(
    "hy_v4",
    stack(
        f"{p.UNTIED}, {p.STREAMS_OUTPUT}",
        joined(p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED, p.SINKS, "attn_gate n_embd n_head*n_embd_head_v_mla"),
        when("indexer_top_k indexed", p.INDEXER),
        *(f"hc_{block}_fn hc_dim 2*hc, hc_{block}_base 2*hc, hc_{block}_scale 2" for block in ("attn", "ffn")),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
    ),
    keys=[*k.EXPERTS, k.N_LORA_Q, *k.MLA, k.N_STREAM, "hyper_connection.epsilon", "hyper_connection.magnitude"],
    cache=Cache(indexer=Indexer(lambda _hparams, _layer: False), from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent],
    recent=NEW,
    classes="HYV4*",
    conversion=[conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "hy_v4",
            usual(120832, 2816, 6912, 34, 32, 32, index_head_dim=128, index_n_heads=16, hc_mult=4, mlp_layer_types=None)
            | m.latent(1536, 512, nope=192, value=256)
            | m.shared_experts(256, 768, 1),
            names=[
                n.gated("mlp", own=_GATED),
                n.gated("mlp.shared_experts", "_shexp", _GATED),
                n.under("self_attn", "attn_gate gate_proj|linear_gate, attn_sinks sinks.|learnable_sink_param."),
                *map(_stream_names, n.STREAM_PARTS),
            ],
            layer=joined(p.UNABSORBED, m.ROUTER_BIAS),
            words={
                "indexed": m.indexed(lambda w: not w.layer or w.layer % 4 == 1),
                "indexer_top_k": "1",
                "n_layer_dense": "1",
                "hc": "hc_mult",
            },
            biases=m.LATENT_BIASES,
        )
    ],
    settings=Settings(
        meant={k.SHARED_CLAMP: 0},
        defaults=BY_SIGMOID,
        reads=[*k.ROUTING, *k.INDEXER, k.INDEXER_TYPES, k.SWIGLU_CLAMP],
        assumes={k.GATING: 0, k.INDEXER_TYPES: False},
    ),
)
