"""Bailing, whose models are called Ling and Ring."""

from ggufscope.arch import constraints, conversion, folds, transforms
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache
from ggufscope.arch.checkpoint import names as n
from ggufscope.arch.conversion import (
    FOR_PROJECTOR,
    PERMUTE_QK,
    Drop,
    Names,
    Step,
    is_class,
    is_set,
)
from ggufscope.arch.decoder import Decoder
from ggufscope.arch.parts import each, either, gated, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope
from ggufscope.arch.settings import rope, sizes
from ggufscope.arch.settings.reading import Reading
from ggufscope.arch.settings.record import ANY, Settings

_ROTATED_HEADS = p.attention("n_head*n_rot", "n_head*n_rot", "n_head_kv*n_rot", "n_head_kv*n_rot")
BAILINGMOE = Architecture(
    "bailingmoe",
    stack(p.UNTIED, p.NORMS, _ROTATED_HEADS, p.EXPERTS, p.COUNTED_SHARED),
    k.EXPERTS,
    full_rope=True,
    classes="BailingMoe*",
    conversion=[PERMUTE_QK, Step(r"^output\.weight$", folds.NORMALISE_COLUMNS, when=is_set("norm_head"))],
    rope=Rope(600_000),
    settings=Settings(meant={k.WEIGHTS_SCALE: 1}, reads=[k.N_LAYER_DENSE, k.WEIGHTS_NORM, k.WEIGHTS_SCALE]),
    forward=Decoder("norm"),
)
_SIZED_SHARED = either("has_n_ff_shexp", gated("_shexp", "n_ff_shexp*n_expert_shared"), p.COUNTED_SHARED)
_NEXTN_NORM = when("nextn", "layer_output_norm n_embd")
BAILINGMOE2 = Architecture(
    "bailingmoe2",
    stack(
        p.UNTIED,
        p.NORMS,
        "attn_qkv n_embd n_embd+n_embd_k_gqa+n_embd_v_gqa, attn_output n_embd_q n_embd",
        p.QK_NORMS,
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, _SIZED_SHARED),
        p.NEXTN,
        _NEXTN_NORM,
    ),
    keys=[*k.EXPERTS, k.GATING],
    nextn="required",
    gating="by key",
    rope=Rope(600_000, partial=True),
    classes="BailingMoeV2* SarvamMoE* modeling_sarvam_moe.SarvamMoE*",
    conversion=[
        Step(
            r"\.exp_probs_b\.",
            folds.CENTRE,
            when=is_class("SarvamMoEForCausalLM", "modeling_sarvam_moe.SarvamMoEForCausalLM"),
        )
    ],
    settings=Settings(
        meant={k.N_ROT: lambda c: int(rope.head_size(c) * (1 if c.model_type == "sarvam_moe" else rope.share(c)))},
        defaults={"partial_rotary_factor": 0.5},
        reads=[k.N_FF_SHEXP, k.N_LAYER_DENSE, k.WEIGHTS_NORM, k.WEIGHTS_SCALE],
    ),
    forward=Decoder("neox"),
)
_V3_NAMES = Names(
    n.attention("attention"),
    n.under("attention", "ssm_conv1d_q q_conv1d, ssm_conv1d_k k_conv1d, ssm_conv1d_v v_conv1d, ssm_beta b_proj"),
    n.under("attention", "ssm_a A_log, ssm_dt.bias dt_bias, ssm_norm o_norm, ssm_f_a f_proj, ssm_g_a g_proj"),
    n.under("attention", "attn_q_a q_a_proj, attn_q_a_norm q_a_layernorm, attn_q_b q_b_proj, attn_gate g_proj"),
    n.under("attention", "attn_kv_a_mqa kv_a_proj_with_mqa, attn_kv_a_norm kv_a_layernorm"),
)


def _has_state(c: Reading) -> list[bool]:
    """Each whole group ends in a layer of attention, and so are all the layers that are left over."""
    group = c["layer_group_size"]
    return [(layer + 1) % group != 0 and layer < len(c.layers) // group * group for layer in c.layers]


BAILINGMOE3 = Architecture(
    "bailingmoe3",
    stack(
        p.OUTPUT,
        p.NORMS,
        either(
            "n_head_kv+nextn",
            joined(p.LATENT, p.ANY_QUERY, p.ABSORBED, p.HEAD_GATE),
            joined(p.KDA, each("ssm_f_a ssm_g_a", "n_embd kda_dim"), "ssm_a. 1 n_head_kda"),
        ),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, p.SIZED_OR_COUNTED_SHARED),
        joined(when("nextn", p.NEXTN_INPUT), _NEXTN_NORM),
        n_expert_shared=lambda w: w.number(k.N_EXPERT_SHARED) or 1,
    ),
    keys=[*k.KDA, "kda.gate_lower_bound", *k.EXPERTS, k.N_LAYER_DENSE, k.GATING],
    cache=Cache("without KV heads", with_nextn=True, from_config=False),
    nextn="optional",
    uneven_heads=True,
    gating="by key",
    constraints=[constraints.latent_in_some_layers],
    recent=NEW,
    classes="BailingMoeV3* BailingMoeV3VL+",
    conversion=[
        _V3_NAMES,
        Step(r"\.ssm_a$", transforms.EXP),
        conversion.TRANSPOSE_K_B,
        Drop("^linear_proj", FOR_PROJECTOR),
    ],
    settings=Settings(
        meant={k.RECURRENT_LAYERS: _has_state, k.N_EMBD_HEAD_V: ANY, "kda.safe_gate": "kda_safe_gate"},
        defaults={"num_shared_experts": 1},
        reads=[
            k.N_FF_SHEXP,
            k.N_LORA_Q,
            k.ROPE_SECTIONS,
            k.SHARED_CLAMP,
            k.SWIGLU_CLAMP,
            k.WEIGHTS_NORM,
            k.WEIGHTS_SCALE,
            "kda.safe_gate",
        ],
        assumes={"kda.safe_gate": True, k.N_FF_SHEXP: sizes.all_shared_experts},
    ),
)
