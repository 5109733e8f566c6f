"""Kimi: layers of delta attention between those of latent attention."""

from dataclasses import replace

from ggufscope.arch import constraints, conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Indexer
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.conversion import Derived, Names
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Quantized
from ggufscope.arch.settings.record import ANY, BY_SIGMOID, NORMALIZED, Settings

_LATENT = joined(p.LATENT, either("is_mla", p.ABSORBED, p.UNABSORBED))
_SHARED = either("n_expert_shared", optional(p.COUNTED_SHARED), optional(p.ONE_SHARED))


def _is_kda(w: ConfigWords) -> int:
    listed = w.config.field("linear_attn_config.kda_layers")  # counted from 1
    return w.layer + 1 in listed if isinstance(listed, list) else w.layer % 4 or not w.layer


KIMI_LINEAR = Architecture(
    "kimi-linear",
    stack(
        p.UNTIED,
        p.NORMS,
        either(
            "n_head_kv", joined(_LATENT, p.LATENT_QUERY), joined(p.KDA, p.KDA_FORGET, p.KDA_GATE, "ssm_a. 1 n_head_kda")
        ),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, _SHARED),
    ),
    keys=[*k.KDA, *k.EXPERTS, k.GATING],
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    classes="KimiLinear* KimiLinearModel",
    conversion=[conversion.NEGATIVE_EXP, conversion.TRANSPOSE_K_B],
    model_types=[
        ModelType(
            "kimi_linear",
            usual(163840, 2304, 9216, 27, 32, 32, mlp_layer_types=None)
            | m.latent(None, 512)
            | m.delta_attention(32)
            | m.counted_experts(256, 1024, 1),
            names=[
                n.KDA,
                n.SPARSE_BLOCK,
                n.gated("mlp|block_sparse_moe"),
                n.gated("block_sparse_moe.shared_experts|mlp.shared_experts", "_shexp"),
                n.under("block_sparse_moe.gate|mlp.gate", "exp_probs_b.bias e_score_correction_bias"),
            ],
            layer=joined(
                either(
                    "recurrent",
                    "ssm_a. 1 n_head_kda 1 1",
                    joined(p.UNABSORBED, when("n_lora_q", p.LOW_RANK_QUERY, m.without("attn_q"))),
                ),
                when("router", p.COUNTED_SHARED),
                m.LATENT_OUTPUT_BIAS,
            ),
            words={
                **m.KDA_WORDS,
                "recurrent": m.recurrent(_is_kda),
                "n_layer_dense": lambda w: w.stated("first_k_dense_replace", 1),
            },
            biases={"attention_bias": "attn_q_a attn_kv_a_mqa"},
            never_tied=True,
        )
    ],
    settings=Settings(
        meant={k.N_EMBD_HEAD_V: ANY},
        defaults=BY_SIGMOID,
        reads=[k.N_LAYER_DENSE, k.WEIGHTS_SCALE],
        assumes=NORMALIZED,
        rope=False,
    ),
)

_K3_OUTPUT = joined(p.UNTIED, when("attn_res_block_size", "output_res_score n_embd"))
_K3_LAYER = joined(
    p.NORMS,
    when("attn_res_block_size", each("attn_res_score ffn_res_score")),
    when("n_head_kv", _LATENT, either("@attn_q_a_norm", p.LOW_RANK_QUERY, p.LATENT_QUERY)),
    when("n_head_kv", "attn_gate? n_embd n_head*n_embd_head_v_mla"),
    when("!n_head_kv", p.KDA, p.KDA_FORGET, "ssm_g n_embd kda_dim, ssm_a. n_head_kda"),
    p.after_dense(
        when("n_expert_latent", p.experts("n_ff_exp", "n_expert_latent"), "ffn_routed_norm? n_expert_latent"),
        when("n_expert_latent", "ffn_routed_down n_embd n_expert_latent, ffn_routed_up n_expert_latent n_embd"),
        when("!n_expert_latent", p.EXPERTS),
        p.ROUTER_BIAS,
        _SHARED,
    ),
)
_RESIDUALS = {"attn_res": "self_attention_res", "ffn_res": "mlp_res", "output_res": "output_attn_res"}
KIMI_K3 = Architecture(
    "kimi-k3",
    stack(_K3_OUTPUT, _K3_LAYER),
    keys=[*KIMI_LINEAR.keys, k.RESIDUAL_BLOCK, *k.SITU],
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    recent=NEW,
    quantized=Quantized({"compressed-tensors' MXFP4": "MXFP4"}),
    classes="KimiK3+",
    conversion=[
        Names(
            n.KDA,
            n.SPARSE_BLOCK,
            n.gated("block_sparse_moe.shared_experts", "_shexp"),
            n.under("block_sparse_moe", "ffn_routed_down routed_expert_down_proj, ffn_routed_up routed_expert_up_proj"),
            "ffn_routed_norm block_sparse_moe.routed_expert_norm, ssm_g self_attn.g_proj, attn_gate self_attn.g_proj",
            *(f"{name}_{part} {own}_{part}" for name, own in _RESIDUALS.items() for part in ("norm", "proj")),
        ),
        *(Derived(f"{name}_score", f"{name}_proj {name}_norm", folds.MULTIPLY) for name in _RESIDUALS),
        conversion.FIRST_HEADS,
        conversion.WIDE_NEGATIVE_EXP,
        conversion.TRANSPOSE_K_B,
    ],
    settings=Settings(
        reads=[
            k.N_LAYER_DENSE,
            k.N_LORA_Q,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
            "expert_latent_length",
            "kda.gate_lower_bound",
        ],
        assumes={k.N_EMBD_HEAD_V: lambda c: c.does(k.N_LORA_KV)},
        activation="situ",
        rope=False,
    ),
)
KIMI_K31 = replace(
    KIMI_K3,
    name="kimi-k31",
    tensors=stack(
        _K3_OUTPUT, _K3_LAYER, when("n_head_kv", p.LOW_RANK_QUERY), when("n_head_kv indexer_top_k indexed", p.INDEXER)
    ),
    keys=[*KIMI_K3.keys, *k.INDEXER],
    cache=Cache("without KV heads", indexer=Indexer(), from_config=False),
    classes="KimiK31+",
    model_types=[],
    settings=Settings(
        meant={
            k.NORM_EPSILON: "dsa_config.index_norm_eps rms_norm_eps",
            k.INDEXER_TYPES: lambda c: [layer + 1 in c.items("dsa_config.dsa_layers") for layer in c.layers],
        },
        reads=[k.INDEXER_TYPES, k.NORM_EPSILON, *KIMI_K3.settings.reads],
        assumes={k.N_EMBD_HEAD_V: lambda c: c.does(k.N_LORA_KV), k.NORM_EPSILON: 1e-5},
        activation="situ",
        rope=False,
    ),
)
