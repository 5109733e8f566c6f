"""Bailing, whose models are called Ling and Ring."""

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.parts import each, either, gated, joined, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope

_ROTATED_HEADS = p.attention("n_head*n_rot", "n_head*n_rot", "n_head_kv*n_rot", "n_head_kv*n_rot")
BAILINGMOE = Architecture(
    "bailingmoe",
    stack(p.UNTIED, p.NORMS, _ROTATED_HEADS, p.EXPERTS, p.COUNTED_SHARED),
    k.EXPERTS,
    full_rope=True,
    conversion=[PERMUTE_QK],
    rope=Rope(600_000),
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
)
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
)
