"""Mixtures of experts that have no dense relatives."""

from typing import Any

from ggufscope.arch import conversion, folds
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import equal, one_of, positive
from ggufscope.arch.conversion import PERMUTE_QK, Derived, Drop, Names, Rename, Step, Unknown
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import biased, each, either, gated, joined, optional, stack, when, with_biases
from ggufscope.arch.record import NEW, Architecture, Quantized, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import (
    ANY,
    BY_SIGMOID,
    NORMALIZED,
    SIGMOID,
    SOFTMAX,
    TANH_GELU,
    Derivation,
    Derivations,
    Settings,
)
from ggufscope.quants.block import Array

GPT_OSS = Architecture(
    "gpt-oss",
    stack(
        p.UNTIED,
        joined(p.ATTENTION_NORMS, p.ATTENTION, p.OUTPUT_BIAS, p.SINKS, p.EXPERTS),
        "ffn_gate_inp.bias n_expert, ffn_down_exps.bias n_embd n_expert",
        each("ffn_gate_exps.bias ffn_up_exps.bias", "n_ff_exp n_expert"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, k.N_FF_EXP],
    cache=Cache(window=Window(every=2)),
    classes="GptOss*",
    conversion=[conversion.TRANSPOSE_EXPERTS],
    interleaved={"ffn_gate_up_exps": 0},
    rope=Rope(150_000, context=4096),
    model_types=[
        ModelType(
            "gpt_oss",
            usual(201088, 2880, 2880, 36, 64, 8, head_dim=64, attention_bias=True, num_local_experts=128),
            names=["ffn_gate_inp mlp.router"],
            words={"n_ff_exp": "n_ff"},
        )
    ],
    quantized=Quantized({"MXFP4": "MXFP4"}),
    settings=Settings(
        meant={k.SWIGLU_CLAMP: 0, k.SHARED_CLAMP: 0},
        unwritten=[k.SWA_PATTERN],
        reads=[k.ROPE_BASE_SWA, k.SWA_PATTERN],
        activation=None,
        fixed={"swiglu_limit": 7, "swiglu_alpha": 1.702},
    ),
    forward=Decoder(
        "neox",
        softmax_after_top_k=True,
        swiglu_oai=lambda s: (s.field("swiglu_alpha"), s.field("swiglu_limit")),
        checkpoint={k.SWA_PATTERN: layers.listed_or_usual},
    ),
)
DBRX = Architecture(
    "dbrx",
    stack(p.UNTIED, each("attn_norm attn_output_norm"), p.NARROW_FUSED, p.WIDE_EXPERTS),
    keys=["attention.clamp_kqv", k.NORM_EPSILON],
    full_rope=True,
    rope=Rope(500_000),
    classes="Dbrx*",
    conversion=[conversion.TRANSPOSE_DOWN_EXPERTS],
    model_types=[
        ModelType(
            "dbrx",
            {"vocab_size": 32000, "d_model": 2048, "n_layers": 24, "n_heads": 16, "tie_word_embeddings": False}
            | {"attn_config.kv_n_heads": 1, "ffn_config.moe_num_experts": 4, "ffn_config.ffn_hidden_size": 3584},
            n.MPT,
            names=[
                n.under("norm_attn_norm", "attn_norm norm_1, attn_output_norm norm_2"),
                n.under("norm_attn_norm.attn", "attn_qkv Wqkv, attn_output out_proj"),
                n.gated("ffn.experts.mlp", "_exps", "w1. v1. w2."),
                "ffn_gate_inp ffn.router.layer",
            ],
            layer=each("ffn_gate_exps ffn_up_exps ffn_down_exps", "n_embd n_ff*n_expert"),
            words={"n_ff": "ffn_config.ffn_hidden_size"},
        )
    ],
    settings=Settings(
        meant={k.NORM_EPSILON: 1e-5}, assumes=NORMALIZED, fixed={"ffn_config.moe_normalize_expert_weights": 1}
    ),
    forward=Decoder("neox"),
)
ARCTIC = Architecture(
    "arctic",
    stack(p.OUTPUT, p.NORMS, p.NARROW, gated("", "n_embd"), "ffn_norm_exps n_embd", p.WIDE_EXPERTS),
    full_rope=True,
    classes="Arctic*",
    conversion=[PERMUTE_QK],
    untied_from=4096,
    quantized=Quantized(unordered_nvfp4=True),
    settings=Settings(assumes=NORMALIZED),
    forward=Decoder("norm"),
)


def _is_yarn(c: Reading) -> bool:
    """Grok keeps RoPE's settings among its other fields."""
    return c.find("rope_type") in ("yarn", "original")


def _if_yarn(field: str, otherwise: Any = ANY) -> Derivation:
    return lambda c: c[field] if _is_yarn(c) else otherwise


_GROK_MEANT: Derivations = {
    k.ROPE_SCALING: lambda c: "yarn" if _is_yarn(c) else rope.scaling(c),
    k.ROPE_FACTOR: _if_yarn("scaling_factor", 1),
    k.N_CTX_ORIGINAL: _if_yarn("original_max_position_embeddings"),
    k.YARN_BETAS[0]: _if_yarn("beta_fast"),
    k.YARN_BETAS[1]: _if_yarn("beta_slow"),
    "rope.scaling.yarn_ext_factor": _if_yarn("extrapolation_factor"),
    "attention.temperature_length": lambda c: c.get("attn_temperature_len", 0),
    "attention.output_scale": lambda c: c.get("attn_output_multiplier") or rope.head_size(c) ** -0.5,
}
_GROK_ASSUMED: Derivations = NORMALIZED | {
    k.N_FF_EXP: lambda c: c.does(k.N_FF),
    k.YARN_BETAS[0]: 8,
    k.LOGIT_SCALE: 3**-0.5,
    k.EMBEDDING_SCALE: 6144**0.5,
    k.ATTENTION_CAP: 30,
    "router_logit_softcapping": 30,
    "attention.output_scale": 128**-0.5,
    "attention.temperature_length": 0,
}

GROK = Architecture(
    "grok",
    stack(
        p.OUTPUT,
        joined(p.NORMS, "attn_output_norm n_embd", p.NARROW, optional(p.DENSE)),
        either("@layer_output_norm", "layer_output_norm n_embd", "post_ffw_norm n_embd"),
        either("has_n_ff_exp", p.gate_optional("n_ff_exp"), p.gate_optional("n_ff")),
    ),
    cache=Cache(flash_attention="refused"),
    full_rope=True,
    classes="Grok* Grok1*",
    conversion=[
        Names(n.gated("moe.*", "_exps", "linear linear_v linear_1")),
        Rename(r"^decoder_layer(?=\.[0-9]+\.moe\.)", "layers"),
        # Grok-2's shards each hold a part of every expert, under one name.
        Unknown(lambda source, _: any(each.code == "duplicate-tensor" for each in source.model.findings)),
    ],
    settings=Settings(
        meant=_GROK_MEANT,
        defaults={"attn_logit_softcapping": 30, "router_logit_softcapping": 30},
        reads=[
            *k.YARN_BETAS,
            k.ATTENTION_CAP,
            k.EMBEDDING_SCALE,
            k.FINAL_CAP,
            k.LOGIT_SCALE,
            k.N_FF_EXP,
            "attention.output_scale",
            "attention.temperature_length",
            "rope.scaling.yarn_ext_factor",
            "router_logit_softcapping",
        ],
        assumes=_GROK_ASSUMED,
        activation=TANH_GELU,
    ),
    forward=Decoder(
        "neox",
        norms="sandwich",
        scale=lambda s: s.number("attention.output_scale"),
        beside_dense=0.5**0.5,
        nonzero_keys=["attention.output_scale", k.ATTENTION_CAP, k.EMBEDDING_SCALE, k.LOGIT_SCALE],
        needs_keys={
            "rope.scaling.yarn_ext_factor": lambda c: int(rope.is_yarn(c)),
            k.YARN_MAGNITUDE: lambda c: ANY if rope.is_yarn(c) else 1,
        },
    ),
)
SMALLTHINKER = Architecture(
    "smallthinker",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.EXPERTS),
    cache=Cache(window=Window(every=4, forced_size=4096, full_first=True)),
    full_rope=True,
    gating="by key",
    classes="SmallThinker*",
    conversion=[],
    settings=Settings(
        meant={
            k.N_FF: "moe_ffn_hidden_size",
            k.GATING: lambda c: SOFTMAX if c.find("moe_primary_router_apply_softmax") else SIGMOID,
            k.ROPE_PATTERN: "rope_layout",
        },
        unwritten=[k.SWA_PATTERN],
        reads=[*k.WINDOW, k.GATING, k.N_FF_EXP, k.ROPE_BASE_SWA],
        assumes=NORMALIZED
        | {k.GATING: 0, k.ROPE_PATTERN: lambda c: [not c.does(k.N_SWA) or layer % 4 != 0 for layer in c.layers]},
        activation="relu",
        nearly={"sliding_window_size": 4096},
    ),
    forward=Decoder(
        "neox",
        routes_by_layer_input=True,
        gguf={k.ROPE_PATTERN: lambda c: len(c.layers) == 4 or c.does(k.ROPE_PATTERN)},
    ),
)
DOTS1 = Architecture(
    "dots1",
    stack(
        p.UNTIED,
        joined(p.NORMS, p.attention(k="n_embd_q", v="n_embd_q"), p.QK_NORMS),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
    ),
    keys=k.EXPERTS,
    full_rope=True,
    gating="by key",
    constraints=[equal(k.N_HEAD_KV, k.N_HEAD)],
    classes="Dots1*",
    conversion=[],
    rope=Rope(10_000_000),
    model_types=[
        ModelType(
            "dots1",
            usual(152064, 4608, 10944, 62, 32, 32, attention_bias=False) | m.shared_experts(None, 1408, None, 0),
            layer=joined(p.ATTENTION, m.ROUTER_BIAS),
        )
    ],
    settings=Settings(defaults=BY_SIGMOID, reads=k.ROUTING, assumes={k.GATING: 0}),
    forward=Decoder("neox", honours=k.WINDOW),
)
AFMOE = Architecture(
    "afmoe",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, p.GATE),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, when("n_expert_shared", p.COUNTED_SHARED)),
    ),
    keys=[*k.EXPERTS, k.N_SWA],
    cache=Cache(window=Window(every=4)),
    gating="by default",
    constraints=[positive(k.N_SWA)],
    untied_from=2048,
    classes="Afmoe*",
    conversion=[],
    model_types=[
        ModelType(
            "afmoe",
            usual(200192, 2048, 6144, 32, 16, None, head_dim=128, attention_bias=False, num_dense_layers=1)
            | m.counted_experts(64, 1408, 2),
            names=[
                "ffn_norm pre_mlp_layernorm, post_ffw_norm post_mlp_layernorm, attn_gate self_attn.gate_proj",
                "ffn_gate_inp mlp.router.gate, exp_probs_b.bias mlp.expert_bias",
            ],
        )
    ],
    settings=Settings(
        meant={k.ROPE_PATTERN: layers.meant_sliding},
        defaults={"score_func": "sigmoid", "route_norm": True},
        unwritten=[k.SWA_PATTERN],
        reads=[*k.ROUTING, k.ROPE_BASE_SWA, k.SWA_PATTERN],
        assumes={k.GATING: SIGMOID, k.ROPE_PATTERN: layers.each(lambda layer: (layer + 1) % 4)},
        fixed={"mup_enabled": True},
    ),
    forward=Decoder(
        "neox",
        "sandwich",
        gguf={k.EMBEDDING_SCALE: lambda c: c.does(k.N_EMBD) ** 0.5},
        checkpoint=NORMALIZED
        | {k.GATING: SIGMOID, k.EMBEDDING_SCALE: lambda c: c["hidden_size"] ** 0.5 if c.find("mup_enabled") else 1},
        follows=["mup_enabled"],
        needs={"sliding_window_pattern": lambda c: ANY if layers.kinds(c) else c["global_attn_every_n_layers"]},
    ),
)
_VALUE_EXPERTS = (
    "attn_v_gate n_embd n_value_expert, attn_v_gate.bias? n_value_expert, "
    "attn_v_exps n_embd n_embd_v_gqa n_value_expert"
)
K2_HORIZON = Architecture(
    "k2-horizon",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.HEAD_NORMS.replace("_norm", "_norm?~"), optional(p.GATE)),
        "attn_q n_embd n_embd_q, attn_k n_embd n_embd_k_gqa, attn_output n_embd_q n_embd",
        either("routed*n_value_expert", _VALUE_EXPERTS, "attn_v n_embd n_embd_v_gqa"),
        either(
            "routed", joined(p.EXPERTS, p.ANY_ROUTER_BIAS, when("n_expert_shared", p.SIZED_OR_COUNTED_SHARED)), p.DENSE
        ),
        routed=lambda w: w.holds("n_expert !leading_dense"),
    ),
    more_keys=lambda hparams: [
        *([k.N_FF_EXP] if hparams.number(k.N_EXPERT) else []),
        *(["attention.value_expert_used_count"] if hparams.number("attention.value_expert_count") else []),
    ],
    gating="by default",
    recent=NEW,
    classes="K2Horizon*",
    conversion=[
        Names(
            "exp_probs_b.bias mlp.gate.bias, attn_v_gate self_attn.v_router, attn_v_exps self_attn.v_experts.*",
            "attn_gate self_attn.attn_gate_proj",
        )
    ],
    settings=Settings(
        meant={
            "attention.group_norm_groups": lambda c: c.get("layernorm_num_groups", 1),
            "attention.value_expert_count": lambda c: c.get("mova_num_experts", 0),
            "attention.value_expert_used_count": lambda c: c.get("mova_num_experts_per_tok", 0),
        },
        defaults={"norm_topk_prob": False},
        reads=[
            *k.ROUTING,
            *k.YARN_BETAS,
            k.N_EXPERT_SHARED,
            k.N_FF_EXP,
            k.N_FF_SHEXP,
            "attention.group_norm_groups",
            "attention.value_expert_count",
            "attention.value_expert_used_count",
            "moe_every_n_layers",
        ],
        assumes={
            k.GATING: SIGMOID,
            "attention.group_norm_groups": 1,
            "attention.value_expert_count": 0,
            "attention.value_expert_used_count": 0,
            k.N_FF_SHEXP: sizes.all_shared_experts,
        },
    ),
    forward=Decoder("neox", attention_gate="softplus in base 2", needs_keys={"attention.value_expert_count": 0}),
)
_ZAYA_NAMES = [
    "res_scale_in.weight input_hidden_states_scale, res_scale_in.bias input_hidden_states_bias",
    *(
        n.under(
            f"post_{own}_residual_scale",
            f"{block}_resid_scale.weight residual_scale, {block}_resid_scale.bias residual_bias, "
            f"{block}_res_scale_hs.weight hidden_states_scale, {block}_res_scale_hs.bias hidden_states_bias",
        )
        for block, own in (("attn", "attention"), ("ffn", "mlp"))
    ),
    n.under("self_attn.qkv_proj", "attn_q q_proj, attn_k k_proj, v_current v_proj_current, v_delayed v_proj_delayed"),
    n.under("self_attn.qkv_proj", "ssm_conv1d conv_qk_depthwise, cca_conv_grp conv_qk_grouped"),
    n.under(
        "mlp.gate", "ffn_gate_inp down_proj, ffn_router_eda router_states_scale., exp_probs_b.bias balancing_biases"
    ),
    n.under(
        "mlp.gate.router_mlp", "ffn_router_fc1 fc1, ffn_router_fc2 fc2, ffn_router_norm norm, ffn_router_out out_proj"
    ),
    "cca_temp self_attn.qk_norm.temp.",
]


def _summed_biases(bias: Array, scale: Array, other_bias: Array, other_scale: Array) -> Array:
    total: Array = other_bias * other_scale + bias * scale
    return total


def _by_tap(kernels: Array) -> Array:
    """From (channel, input, tap) to (tap, head, output, input)."""
    _, size, taps = kernels.shape
    return kernels.reshape(-1, size, size, taps).transpose(3, 0, 1, 2)


_SUM_BIASES = folds.of_small("biases scaled and summed", _summed_biases)
_BY_TAP = folds.of_small("kernels ordered by tap", _by_tap)
ZAYA1 = Architecture(
    "zaya1",
    stack(
        f"{p.OUTPUT}, {biased('res_scale_in')}",
        joined(
            p.NORMS, p.ATTENTION, biased("attn_resid_scale ffn_resid_scale"), each("attn_res_scale_hs ffn_res_scale_hs")
        ),
        with_biases("ssm_conv1d d_conv n_embd_q+n_embd_k_gqa"),
        "cca_conv_grp n_embd_head_k n_embd_head_k n_head+n_head_kv d_conv, cca_conv_grp.bias n_embd_q+n_embd_k_gqa",
        "cca_temp n_head_kv",
        # The router is a small network, whose last choice skips the experts.
        with_biases("ffn_gate_inp n_embd n_router, ffn_router_fc1 n_router n_router, ffn_router_fc2 n_router n_router"),
        either("first", "ffn_router_eda? n_router", "ffn_router_eda n_router"),
        "ffn_router_norm n_router, ffn_router_out n_router n_expert+1, exp_probs_b.bias n_expert+1",
        p.fused_experts("n_ff_exp"),
    ),
    keys=[k.RMS_EPSILON, k.D_CONV, k.N_FF_EXP, "router_hidden_size"],
    cache=Cache("beside", state_of="convolved Q and K", from_config=False),
    constraints=[one_of(k.D_CONV, 2), one_of(k.N_HEAD_KV, 2), one_of(k.N_EXPERT_USED, 1)],
    recent=NEW,
    rope=Rope(5_000_000, partial=True),
    classes="Zaya*",
    conversion=[
        Derived("attn_v", "v_current v_delayed", folds.JOIN_ROWS),
        *(
            Derived(
                f"{b}_resid_scale.bias",
                f"{b}_resid_scale.bias {b}_resid_scale {b}_res_scale_hs.bias {b}_res_scale_hs",
                _SUM_BIASES,
            )
            for b in ("attn", "ffn")
        ),
        Step(r"\.cca_conv_grp\.weight$", _BY_TAP),
        Drop(r"^diffusion_(output_layer|markov_head)\.", "serves only diffusion"),
    ],
    model_types=[
        ModelType(
            "zaya",
            usual(262272, 2048, None, 40, 8, 2, head_dim=128, tie_word_embeddings=True, attention_bias=False)
            | {"num_experts": 16, "moe_intermediate_size": 2048, "router_hidden_size": 256, "lm_head_bias": False}
            | {"cca_time0": 2, "cca_time1": 2},
            names=_ZAYA_NAMES,
            layer=joined(
                m.without("attn_v"),
                each("v_current v_delayed", "n_embd n_embd_v_gqa/2"),
                each("attn_res_scale_hs.bias ffn_res_scale_hs.bias"),
                "cca_conv_grp cca_time1 n_embd_head_k n_embd_q+n_embd_k_gqa",
            ),
            words={"d_conv": "cca_time0", "n_router": "router_hidden_size"},
            biases={"attention_bias": f"{m.ATTENTION} v_current v_delayed", "lm_head_bias": "output"},
        )
    ],
    settings=Settings(meant={k.N_FF: "moe_intermediate_size"}),
)
