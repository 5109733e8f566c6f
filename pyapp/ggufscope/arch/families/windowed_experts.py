"""Mixtures of experts in which most layers attend to a window."""

import re

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.checkpoint import model_type as m
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.checkpoint.config import ConfigWords
from ggufscope.arch.checkpoint.model_type import ModelType, usual
from ggufscope.arch.constraints import each_layer, equal, positive
from ggufscope.arch.conversion import Drop, Names, Rename, Unknown, add_one, is_unset
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import layers, rope, sizes
from ggufscope.arch.settings.record import (
    ANY,
    BY_SIGMOID,
    NORMALIZED,
    SIGMOID,
    Derivations,
    Settings,
)
from ggufscope.arch.words import Words

_WINDOW_KEYS = [k.RMS_EPSILON, *k.WINDOW, k.N_FF_EXP]
_KINDS, _KINDS_AND_ROPE = ["layer_types"], ["layer_types", "rope_parameters"]
_UNEVEN_ATTENTION = p.attention(out="n_head*n_embd_head_v")
_ANY_FFN = either(
    "router", joined(p.gate_optional("n_ff_exp"), optional(p.DENSE)), f"{p.UNGATED}, ffn_gate? n_embd n_ff"
)


def _mimo_slides(w: ConfigWords) -> int:
    return kind == "sliding_attention" if (kind := w.item("layer_types")) else bool(w.layer and (w.layer + 1) % 6)


def _has_sharded_qkv(source: HParams, _: HParams) -> bool:
    """In FP8, each rank of tensor parallelism has its own Q, K and V, with scales of its own."""
    return any(name.endswith(".qkv_proj.weight_scale_inv") for name in source.model.tensors)


MIMO2 = Architecture(
    "mimo2",
    stack(
        p.UNTIED,
        p.NORMS,
        _UNEVEN_ATTENTION,
        "attn_sinks? n_head",
        _ANY_FFN,
        p.ANY_ROUTER_BIAS,
        p.NEXTN,
        when("nextn", "layer_output_norm? n_embd"),
    ),
    keys=_WINDOW_KEYS,
    cache=Cache(window=Window(every=None)),
    nextn="optional",
    uneven_heads=True,
    rope=Rope(5_000_000, base_swa=10_000, partial=True),
    classes="MiMoV2* MiMoV2Flash*",
    conversion=[conversion.MTP_LAYERS, Unknown(_has_sharded_qkv)],
    model_types=[
        ModelType(
            "mimo_v2_flash",
            usual(152576, 4096, 16384, 48, 64, 4, head_dim=192, v_head_dim=128, attention_bias=False)
            | {"n_routed_experts": 256, "moe_intermediate_size": 2048, "mlp_layer_types": None},
            names=["attn_sinks self_attn.attention_sink_bias.|self_attn.sinks."],
            layer=joined(when("sliding", p.SINKS), either("router", joined(p.EXPERTS, p.ROUTER_BIAS), p.DENSE)),
            words={
                "sliding": _mimo_slides,
                "n_head_kv": "num_key_value_heads+sliding*num_key_value_heads",
                "n_embd_head_v": "v_head_dim",
                "n_layer_dense": "1",
            },
            biases={"attention_bias": m.QKV},
        )
    ],
    settings=Settings(
        meant={
            k.N_NEXTN: lambda c: 3 if c.stated.get(k.N_NEXTN) else 0,  # config.json does not count them
            k.N_HEAD_KV: lambda c: [
                c.get("swa_num_key_value_heads", 2 * c["num_key_value_heads"]) if slides else c["num_key_value_heads"]
                for slides in c.meant(k.SWA_PATTERN)
            ],
        },
        reads=[k.ROPE_BASE_SWA, "attention.value_scale"],
        assumes=NORMALIZED | {k.GATING: SIGMOID, k.ROPE_BASE_SWA: 10_000},
        scales_sliding=False,
    ),
    forward=Decoder("neox", honours=[k.WEIGHTS_SCALE], stated=_KINDS, ignored=r"\.attn_\w+\.bias"),
)


def _step_heads(w: ConfigWords) -> int:
    sliding = w.stated("num_sliding_attention_heads") or w.stated("attention_other_setting.num_attention_heads")
    return (w.item("layer_types") == "sliding_attention" and sliding) or w["num_attention_heads"]


def _step_is_dense(w: ConfigWords) -> int:
    if kind := w.item("mlp_layer_types"):
        return bool(kind == "dense")
    if (routed := w.config.field("moe_layers_enum")) is not None:  # a list, or a text with commas
        return str(w.layer) not in re.findall("[0-9]+", str(routed))
    return not w.stated("moe_layer_freq", w.layer >= 3)


_STEP_ROPE = either("longrope", p.LONG_ROPE.replace("n_rot", "n_rot_max"), "rope_freqs? n_rot_max/2")


def _widest_rotation(words: Words) -> int:
    """llama.cpp halves n_rot in the layers that see everything."""
    slides = any(layer["sliding"] for layer in words.in_each_layer())
    return max(words["n_rot"] // 2, slides * words.number(k.N_ROT_SWA, words["n_rot"]))


_FULL_SHARE = "rope_parameters.full_attention.partial_rotary_factor partial_rotary_factor"
_STEP_MEANT: Derivations = {
    k.N_HEAD: layers.by_window(
        "attention_other_setting.num_attention_heads num_sliding_attention_heads num_attention_heads",
        "num_attention_heads",
    ),
    k.N_HEAD_KV: layers.by_window(
        "attention_other_setting.num_attention_groups num_attention_groups num_key_value_heads",
        "num_attention_groups num_key_value_heads",
    ),
    k.N_ROT: "head_dim",  # llama.cpp halves it for the layers without a window
    k.N_ROT_SWA: "head_dim",
    k.ROPE_BASE_SWA: lambda c: bases[1] if isinstance(bases := c.find("rope_theta"), list) else rope.sliding_base(c),
}

STEP35 = Architecture(
    "step35",
    stack(
        # A file with only the layers that predict further tokens needs no output.
        joined(either("@attn_norm", p.UNTIED, p.OUTPUT), _STEP_ROPE),
        joined(p.NORMS, _UNEVEN_ATTENTION, _ANY_FFN),
        optional(f"{p.QK_NORMS}, {p.HEAD_GATE}, {p.ROUTER_BIAS}"),
        when("has_n_ff_shexp", optional(p.SHARED)),
        p.NEXTN,
        n_rot_max=_widest_rotation,
    ),
    keys=_WINDOW_KEYS,
    cache=Cache(window=Window(every=None)),
    nextn="optional",
    uneven_heads=True,
    gating="by default",
    rope=Rope(5_000_000, base_swa=10_000),
    classes="Step3p5* Step3p7+",
    conversion=[Rename(r"\.transformer\.", "."), Names("nextn.shared_head_head shared_head.output"), add_one()],
    model_types=[
        ModelType(
            "step3p5",
            usual(128815, 4096, 11264, 45, 64, 8, head_dim=128, mlp_layer_types=None, **m.UNBIASED)
            | {"n_routed_experts": 288, "moe_intermediate_size": 1280, "share_expert_dim": 1280},
            names=[
                "attn_gate self_attn.g_proj, ffn_gate_inp moe.gate|mlp.gate",
                "ffn_gate_exps moe.gate_proj, ffn_up_exps moe.up_proj",
                "ffn_down_exps moe.down_proj|mlp.experts.down_proj.",
                "exp_probs_b.bias moe.router_bias|mlp.gate.e_score_correction_bias",
                n.gated("share_expert|mlp.shared_experts", "_shexp"),
            ],
            layer=joined(
                p.QK_NORMS, p.HEAD_GATE, either("router", joined(p.EXPERTS, p.ROUTER_BIAS, p.SHARED), p.DENSE)
            ),
            words={
                "n_head": _step_heads,
                "num_key_value_heads": m.overridden("num_key_value_heads", "num_attention_groups"),
                "n_ff_shexp": m.overridden("share_expert_dim", "share_expert_dims"),
                "leading_dense": _step_is_dense,
            },
            wrappers={"step3p7": False},
            lists_prediction_layers=True,
        )
    ],
    settings=Settings(
        meant=_STEP_MEANT,
        defaults=BY_SIGMOID | {"rms_norm_eps": 1e-5, "norm_expert_weight": True, "partial_rotary_factor": 1},
        reads=[
            k.GATING,
            k.N_FF_SHEXP,
            k.ROPE_BASE_SWA,
            k.SHARED_CLAMP,
            k.SWIGLU_CLAMP,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
        ],
        assumes={k.GATING: SIGMOID, k.ROPE_BASE_SWA: 10_000},
        rotated_share=0.5,
        fixed={_FULL_SHARE: lambda c: 0.5 if c.names_under("rope_parameters") else ANY},
        scales_sliding=False,
    ),
    forward=Decoder(
        "neox",
        honours=[k.ATTENTION_SCALE],
        checkpoint=NORMALIZED | {k.N_ROT: rope.dimensions, k.N_ROT_SWA: rope.sliding_dimensions},
        gguf={k.N_ROT: lambda c: c.does(k.N_ROT) // 2},
        follows=[_FULL_SHARE],
        changed_by_mlx=True,
        stated=_KINDS_AND_ROPE,
        needs={"hidden_act": "silu"},
    ),
)

_LISTED = Cache(window=Window(every=None))
_NORMED_ATTENTION = joined(p.NORMS, p.ATTENTION, p.QK_NORMS)
BEAM = Architecture(
    "beam",
    stack(
        p.OUTPUT,
        _NORMED_ATTENTION,
        p.POST_NORMS,
        p.GATE,
        "attn_gate.bias n_head",
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS),
    ),
    keys=[*_WINDOW_KEYS, k.N_LAYER_DENSE, k.WEIGHTS_SCALE, k.WEIGHTS_NORM],
    cache=_LISTED,
    gating="by default",
    constraints=[positive(k.N_SWA), each_layer(k.SWA_PATTERN)],
    recent=NEW,
    classes="Beam*",
    conversion=[],
    model_types=[
        ModelType(
            "beam",
            usual(151936, 5120, 20480, 52, 48, 8, head_dim=128, attention_bias=False, mlp_layer_types=None)
            | {"num_experts": 256, "moe_intermediate_size": 2560},
            names=[n.PRE_FFN_NORM, "attn_gate self_attn.gate_proj, attn_gate.bias self_attn.gate_bias"],
            words={"n_layer_dense": "3"},
        )
    ],
    settings=Settings(
        meant={
            k.ROPE_BASE: rope.sliding_base,
            k.ROPE_PATTERN: layers.meant_sliding,
            k.TEMPERATURE_SCALE: 0.1,
            "attention.temperature_length": 2048,
        },
        defaults={"scoring_func": "sigmoid", "norm_topk_prob": True},
        reads=[k.FINAL_CAP, k.GATING, k.ROPE_BASE_SWA, k.TEMPERATURE_SCALE, "attention.temperature_length"],
        assumes={
            k.GATING: SIGMOID,
            k.ROPE_PATTERN: layers.done_sliding,
            k.TEMPERATURE_SCALE: 0.1,
            "attention.temperature_length": 2048,
        },
    ),
    forward=Decoder(
        "neox",
        norms="sandwich",
        scales_by_depth=True,
        power_temperature=True,
        stated=["layer_types", "rope_parameters"],
        nonzero_keys=[k.TEMPERATURE_SCALE],
        checkpoint={k.GATING: SIGMOID},
        needs={"rope_parameters.full_attention.rope_theta rope_parameters.full_attention.rope_type": None},
    ),
)


def _flint_is_dense(w: ConfigWords) -> int:
    is_listed = w.layer < 2 if w.config.field("mlp_only_layers") is None else w.is_listed("mlp_only_layers")
    return is_listed or (w.layer + 1) % (w["decoder_sparse_step"] or 1)


FLINT = Architecture(
    "flint",
    stack(p.UNTIED, _NORMED_ATTENTION, p.SINKS, p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.SHARED)),
    keys=[*_WINDOW_KEYS, k.ROPE_PATTERN, k.N_LAYER_DENSE, k.N_EXPERT_SHARED, k.N_FF_SHEXP, k.WEIGHTS_NORM, k.GATING],
    cache=_LISTED,
    full_rope=True,
    gating="by key",
    recent=NEW,
    classes="Flint*",
    conversion=[Drop(r"\.gate\.expert_bias$", "switched off by router_expert_bias", is_unset("router_expert_bias"))],
    model_types=[
        ModelType(
            "flint",
            usual(
                150144, 2048, 6144, 49, 32, 4, head_dim=128, attention_bias=False, shared_expert_intermediate_size=1024
            )
            | m.stepped_experts(256, 512),
            names=[n.GATED_SHARED, "attn_sinks self_attn.sinks.|self_attn.softmax_offset."],
            words={"leading_dense": _flint_is_dense},
        )
    ],
    settings=Settings(
        meant={
            k.N_EXPERT_SHARED: lambda c: c["shared_expert_intermediate_size"] // c["moe_intermediate_size"],
            k.ROPE_PATTERN: lambda c: (
                layers.rotated(c) if c.find("no_rope_layer_indices") is not None else c.meant(k.SWA_PATTERN)
            ),
        },
        defaults=BY_SIGMOID,
        reads=[k.WEIGHTS_SCALE],
    ),
    forward=Decoder("neox", checkpoint={k.ROPE_PATTERN: layers.meant_sliding}, stated=_KINDS),
)
KOLIBRI1 = Architecture(
    "kolibri1",
    stack(p.UNTIED, _NORMED_ATTENTION, p.POST_NORMS, p.EXPERTS, p.ROUTER_BIAS, p.SHARED),
    keys=[*_WINDOW_KEYS, k.N_EXPERT_SHARED, k.N_FF_SHEXP, k.WEIGHTS_NORM, k.GATING],
    cache=_LISTED,
    gating="by key",
    constraints=[positive(k.N_SWA), equal(k.N_EXPERT_SHARED)],
    recent=NEW,
    classes="Kolibri1*",
    conversion=[],
    model_types=[
        ModelType(
            "kolibri1",
            usual(128000, 2560, None, 50, 48, 4, head_dim=128, shared_expert_intermediate_size=512)
            | {"num_local_experts": 384, "moe_intermediate_size": 512},
            names=[
                "post_attention_norm post_attn_norm|post_self_attn_layernorm",
                "post_ffw_norm post_ffn_norm|post_mlp_layernorm",
                "exp_probs_b.bias moe.router.expert_bias|mlp.gate.e_score_correction_bias",
            ],
        )
    ],
    settings=Settings(
        meant={k.N_FF: "moe_intermediate_size", k.N_EXPERT_SHARED: 1, k.ROPE_PATTERN: layers.meant_sliding},
        defaults=BY_SIGMOID,
        assumes={k.ROPE_PATTERN: layers.done_sliding},
    ),
    forward=Decoder(
        "neox",
        "sandwich",
        biases_logits=True,
        stated=_KINDS,
        gguf={k.N_EXPERT_GROUPS: 1},
        checkpoint={k.ROPE_PATTERN: layers.rotated_if_sliding},
    ),
)
LAGUNA = Architecture(
    "laguna",
    stack(
        p.OUTPUT,
        joined(_NORMED_ATTENTION, "attn_gate n_embd n_head|n_embd_q"),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.SIZED_OR_COUNTED_SHARED),
        n_expert_shared=lambda w: w.number(k.N_EXPERT_SHARED, 1),
    ),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, k.N_LAYER_DENSE],
    cache=Cache(window=Window(every=4, full_first=True)),
    gating="by default",
    recent=NEW,
    rope=Rope(500_000, base_swa=10_000, partial=True, swa_keys=[k.ROPE_BASE_SWA, k.N_ROT_SWA]),
    untied_from=2048,
    classes="Laguna*",
    conversion=[],
    model_types=[
        ModelType(
            "laguna",
            usual(100352, 2048, 8192, 40, 48, 8, head_dim=128, attention_bias=False, mlp_layer_types=None)
            | {"num_experts": 256, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512},
            names=[
                n.gated("mlp.shared_expert|mlp.shared_experts", "_shexp"),
                n.under("mlp.experts|mlp.gate", "exp_probs_b.bias e_score_correction_bias"),
                "attn_gate self_attn.g_proj",
            ],
            layer=either("gates_heads", p.HEAD_GATE, p.GATE),
            words={
                "n_layer_dense": "1",
                "n_head": lambda w: w.stated("num_attention_heads_per_layer", w["num_attention_heads"]),
                "gates_heads": lambda w: w.config.field("gating") in (None, True, "per-head"),
            },
        )
    ],
    settings=Settings(
        meant={k.N_EXPERT_SHARED: 1},
        defaults=BY_SIGMOID | {"norm_topk_prob": True},
        unwritten=[k.SWA_PATTERN],
        reads=[
            *k.WINDOW,
            *k.YARN_BETAS,
            k.GATING,
            k.N_EXPERT_SHARED,
            k.N_FF_SHEXP,
            k.ROPE_BASE_SWA,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
        ],
        assumes={k.GATING: SIGMOID, k.N_EXPERT_SHARED: 1, k.N_FF_SHEXP: sizes.all_shared_experts},
        fixed={"moe_apply_router_weight_on_input": False},
        scales_sliding=False,
    ),
    forward=Decoder(
        "neox",
        attention_gate="softplus",
        stated=_KINDS_AND_ROPE,
        plain_sliding_rope=True,
        checkpoint=NORMALIZED,
        needs={"moe_router_logit_softcapping": 0},
    ),
)
MAION_CODER = Architecture(
    "maion-coder",
    stack(p.UNTIED, _NORMED_ATTENTION, p.POST_NORMS, either("moe_step", p.LATENT_EXPERTS, p.DENSE)),
    keys=[*_WINDOW_KEYS, k.MOE_STEP, k.MOE_LATENT],
    cache=_LISTED,
    full_rope=True,
    constraints=[*map(positive, (k.MOE_STEP, k.MOE_LATENT, k.N_SWA)), each_layer(k.SWA_PATTERN)],
    recent=NEW,
    settings=Settings(assumes=NORMALIZED | {k.ROPE_PATTERN: layers.done_sliding}),
    forward=Decoder("neox", norms="sandwich"),
)
MAPLE = Architecture(
    "maple",
    stack(p.UNTIED, _NORMED_ATTENTION, p.EXPERTS),
    keys=[*_WINDOW_KEYS, k.SWIGLU_CLAMP],
    cache=_LISTED,
    recent=NEW,
    classes="Maple*",
    conversion=[],
    settings=Settings(meant={k.SWIGLU_CLAMP: 7}, reads=[k.ROPE_BASE_SWA], assumes=NORMALIZED),
    forward=Decoder("neox", clamps_before=True, gguf={k.ROPE_PATTERN: layers.done_sliding}),
)
MELLUM = Architecture(
    "mellum",
    stack(p.UNTIED, _NORMED_ATTENTION, p.EXPERTS, when("nextn", p.NEXTN_INPUT, p.NEXTN_NORM)),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    cache=Cache(window=Window(every=4)),
    nextn="optional",
    full_rope=True,
    gating="by default",
    recent=NEW,
    rope=Rope(500_000),
    classes="Mellum*",
    conversion=[*conversion.MTP],
    model_types=[
        ModelType(
            "mellum",
            usual(98304, 2304, 7168, 28, 32, 4, head_dim=128, attention_bias=False, mlp_layer_types=None)
            | {"num_local_experts": 64, "moe_intermediate_size": 896},
            layer=m.DENSE_UNLESS_ROUTED,
        )
    ],
    settings=Settings(
        reads=[*k.WINDOW, k.GATING, k.ROPE_BASE_SWA, k.WEIGHTS_NORM], assumes=NORMALIZED, scales_sliding=False
    ),
    forward=Decoder("neox", partial_rope=True, stated=_KINDS_AND_ROPE, plain_sliding_rope=True),
)
