"""GLM."""

from dataclasses import replace

from ggufscope.arch import constraints, conversion, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import one_of
from ggufscope.arch.conversion import Step
from ggufscope.arch.decoder import LATENT_PRODUCTS, Decoder
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.record import (
    BY_SIGMOID,
    SIGMOID,
    Settings,
    alike,
)

_GLM_FIELDS = usual(151552, 4096, 13696, 40, 32, 2)
CHATGLM = Architecture(
    "chatglm",
    stack(p.OUTPUT, p.NORMS, p.NARROW, p.FUSED_FFN),
    rope=Rope(partial=True),
    untied_from=4096,
    classes="ChatGLM+ ChatGLMModel Glm*",
    conversion=[],
    model_types=[
        ModelType(
            "glm",
            _GLM_FIELDS | {"head_dim": 128, "attention_bias": True},
            names=[n.FUSED_FFN],
            biases={"attention_bias": m.QKV},
        )
    ],
    settings=Settings(
        meant={
            k.N_CTX_TRAIN: lambda c: alike(sizes.context(c), c.meant(k.N_EMBD)),
            k.ROPE_BASE: lambda c: rope.base(c) * c.get("rope_ratio", 1),
        },
        defaults={"partial_rotary_factor": 0.5},
        fixed={"apply_residual_connection_post_layernorm": False, "rmsnorm": True},
    ),
    forward=Decoder("norm"),
)
_GLM4_NAMES = [n.FUSED_FFN, "post_attention_norm post_self_attn_layernorm, post_ffw_norm post_mlp_layernorm"]
GLM4 = Architecture(
    "glm4",
    stack(p.OUTPUT, p.NORMS, p.POST_NORMS, p.ATTENTION, p.FUSED_FFN, p.NEXTN),
    nextn="required",
    rope=Rope(partial=True),
    untied_from=4096,
    classes="Glm4* Glm4v+ GlmOcr+",
    conversion=[
        Step(
            r"\.attn_[qk]\.", transforms.REORDER_FOR_NEOX, when=lambda context: context.hparams[1].get(k.ROPE_SECTIONS)
        )
    ],
    model_types=[
        ModelType(
            "glm4",
            _GLM_FIELDS | {"head_dim": 128, "attention_bias": True},
            names=_GLM4_NAMES,
            biases={"attention_bias": m.QKV},
        ),
        ModelType(
            "glm4v_text",
            _GLM_FIELDS,
            names=_GLM4_NAMES,
            biases={"1": m.QKV},
            wrappers={"glm4v": False, "glm46v": False},
        ),
        ModelType("glm_ocr_text", usual(59392, 1024, 4096, 16, 16, 8), names=_GLM4_NAMES, wrappers={"glm_ocr": False}),
    ],
    settings=Settings(defaults={"partial_rotary_factor": 0.5}, reads=[k.ROPE_SECTIONS]),
    forward=Decoder(lambda s: "mrope" if rope.has_sections(s.reading) else "norm", "sandwich"),
)
_FFN = p.after_dense(p.EXPERTS, p.ROUTER_BIAS, when("n_expert_shared", p.COUNTED_SHARED))
_GLM4_MOE_FIELDS = usual(151552, 4096, 10944, 46, 96, 8) | m.shared_experts(128, 1408, 1, 1)
_SARVAM = ModelType(
    "sarvam_moe",
    usual(262144, 4096, 8192, 19, 64, 4, head_dim=64, attention_bias=False, use_qk_norm=True)
    | m.shared_experts(128, 1024, 1, 1),
    names=[
        "token_embd word_embeddings|embed_tokens, attn_qkv attention.query_key_value",
        "attn_output attention.dense|self_attn.o_proj, attn_q_norm attention.query_layernorm|self_attn.q_norm",
        "attn_k_norm attention.key_layernorm|self_attn.k_norm",
        n.under("mlp.gate", "exp_probs_b.bias expert_bias|e_score_correction_bias"),
    ],
    layer=when("use_qk_norm", p.QK_NORMS),
    words={"attention_bias": m.overridden("attention_bias", "use_qkv_bias")},
    biases={"attention_bias": m.QKV},
    class_prefix="Glm4Moe",
)
_PARAM2_FIELDS = usual(128000, 2048, 9216, 21, 32, 8, head_dim=64, tie_word_embeddings=True)
_PARAM2_FIELDS |= m.shared_experts(64, 2048, 2)
GLM4MOE = Architecture(
    "glm4moe",
    stack(p.OUTPUT, p.ATTENTION_NORMS, p.ATTENTION, optional(p.QK_NORMS), _FFN, p.NEXTN),
    keys=k.EXPERTS,
    nextn="optional",
    gating="by default",
    classes="Glm4Moe* Glm4vMoe+ SolarOpen*",
    conversion=[],
    rope=Rope(1_000_000, partial=True),
    untied_from=4096,
    model_types=[
        ModelType(
            "glm4_moe",
            _GLM4_MOE_FIELDS | {"attention_bias": False, "use_qk_norm": False},
            layer=when("use_qk_norm", p.QK_NORMS),
            biases={"attention_bias": m.QKV},
        ),
        ModelType(
            "glm4v_moe_text",
            _GLM4_MOE_FIELDS | {"vocab_size": 151424, "attention_bias": True},
            biases={"attention_bias": m.QKV},
            wrappers={"glm4v_moe": False},
        ),
        ModelType(
            "solar_open",
            usual(196608, 4096, None, 48, 64, 8, head_dim=128, attention_bias=False) | m.shared_experts(128, 1280, 1),
            biases={"attention_bias": m.QKV},
        ),
        replace(_SARVAM, name="param2moe", defaults={**_SARVAM.defaults, **_PARAM2_FIELDS}),
        _SARVAM,
    ],
    settings=Settings(
        defaults=BY_SIGMOID | {"partial_rotary_factor": 0.5},
        reads=[*k.ROUTING, k.ROPE_SECTIONS],
        assumes={k.GATING: SIGMOID},
    ),
    forward=Decoder(lambda s: "mrope" if rope.has_sections(s.reading) else "neox"),
)


def _usually_indexed(hparams: HParams, layer: int) -> bool:
    """GLM 5.2, the first with a context of 1M, shares each indexer among four layers."""
    return hparams.number(k.N_CTX_TRAIN) < 2**20 or layer < 2 or (layer % 4 == 2 and layer < 78)


GLM_DSA = Architecture(
    "glm-dsa",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED),
        either("indexed-nextn", p.INDEXER, optional(p.INDEXER)),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
        p.NEXTN,
    ),
    keys=[*k.INDEXER, *k.MLA, k.N_LORA_Q, *k.EXPERTS],
    cache=Cache(indexer=Indexer(_usually_indexed, rotated=True)),
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[constraints.latent],
    rope=Rope(1_000_000),
    untied_from=4096,
    classes="GlmMoeDsa*",
    conversion=[conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "glm_moe_dsa",
            usual(154880, 6144, 12288, 78, 64, 64, index_head_dim=128, index_n_heads=32, mlp_layer_types=None)
            | m.latent(2048, 512, nope=192, value=256)
            | m.shared_experts(256, 2048, 1, 3),
            layer=joined(p.UNABSORBED, m.ROUTER_BIAS),
            words={"indexed": m.indexed(m.at_index_frequency)},
            biases=m.LATENT_BIASES,
        )
    ],
    settings=Settings(
        defaults=BY_SIGMOID,
        reads=[*k.ROUTING, k.INDEXER_TYPES, k.ROPE_SECTIONS],
        assumes={k.YARN_MAGNITUDE: rope.latent_yarn_magnitude, k.GATING: SIGMOID},
        fixed={"rope_interleave": True},
    ),
    forward=Decoder(
        "norm",
        latent_epsilon=lambda s: None if s.is_gguf else 1e-6,
        plain_products=LATENT_PRODUCTS + "|^output",
        unused=r"\.indexer\.",
    ),
)
_POOLING_INDEXER = (
    f"{p.INDEXER}, indexer_compressor_gate n_embd indexer_head_size, "
    "indexer_compressor_ape indexer_head_size indexer_kpool"
)
GLM5_NEXT = Architecture(
    "glm5-next",
    stack(
        p.UNTIED,
        joined(p.NORMS, when("!nextn", p.STREAMS)),
        when("n_head_kv", p.LATENT, p.LOW_RANK_QUERY, p.ABSORBED),
        when("n_head_kv", either("indexed", _POOLING_INDEXER, optional(_POOLING_INDEXER))),
        when("!n_head_kv", p.KDA, p.KDA_FORGET, p.KDA_GATE, "ssm_a. n_head_kda"),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.COUNTED_SHARED),
        p.NEXTN,
    ),
    keys=[*k.KDA, k.N_LORA_Q, *k.EXPERTS, *k.INDEXER, "attention.indexer.kpool", *k.STREAMS],
    cache=Cache("without KV heads", indexer=Indexer(pooled_rows=3), from_config=False),
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    constraints=[one_of(k.N_STREAM, 4), one_of(k.N_ROT, 0)],
    recent=NEW,
    classes="Glm5Next+",
    conversion=[conversion.FIRST_HEADS, conversion.WIDE_NEGATIVE_EXP, conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "glm5_next_text",
            usual(154880, 4096, 12288, 45, 64, 64, index_head_dim=128, index_n_heads=32, index_kpool=16, hc_mult=4)
            | m.latent(1536, 512, nope=256, rope=0, value=256)
            | m.shared_experts(288, 2048, 1)
            | m.delta_attention(64)
            | {"mlp_layer_types": None},
            names=[
                n.KDA,
                *(f"hc_{b}_{own} hc_{b}_{own}.|{b}_hc.{own}." for b in ("attn", "ffn") for own in n.STREAM_PARTS),
                n.under(
                    "self_attn.indexer",
                    "indexer_compressor_gate index_kpool_compress_gate., "
                    "indexer_compressor_ape index_kpool_compress_ape.",
                ),
            ],
            layer=joined(when("n_head_kv", p.UNABSORBED), m.LATENT_OUTPUT_BIAS),
            words={
                **m.KDA_WORDS,
                "recurrent": m.recurrent(lambda w: w.layer % 4 != 3),
                "indexed": m.indexed(m.at_index_frequency),
                "n_layer_dense": "3",
                "indexer_kpool": "index_kpool",
                "hc": "hc_mult",
            },
            biases={"attention_bias": "attn_q_a attn_kv_a_mqa"},
            wrappers={"glm5_next": False},
        )
    ],
    settings=Settings(
        meant={
            k.NORM_EPSILON: 1e-6,
            "attention.indexer.kpool": "index_kpool",
            "attention.indexer.kpool_select_tail": "index_kpool_always_select_tail",
        },
        defaults=BY_SIGMOID | {"index_kpool_always_select_tail": True},
        reads=[
            *k.ROUTING,
            k.INDEXER_TYPES,
            k.NORM_EPSILON,
            k.SHARED_CLAMP,
            k.SWIGLU_CLAMP,
            "attention.indexer.kpool_select_tail",
            "kda.gate_lower_bound",
        ],
        assumes={
            k.GATING: SIGMOID,
            k.NORM_EPSILON: 0,
            k.SHARED_CLAMP: lambda c: c.does(k.SWIGLU_CLAMP),
            "attention.indexer.kpool_select_tail": True,
        },
        rope=False,
    ),
)
