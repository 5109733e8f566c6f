"""Mixtures of experts that have no dense relatives."""

from ggufscope.arch import conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import equal, positive
from ggufscope.arch.conversion import PERMUTE_QK
from ggufscope.arch.parts import each, either, gated, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Cache, Window

_EXPERT_KEYS = [k.RMS_EPSILON, k.N_FF_EXP, k.N_EXPERT_SHARED]
_WINDOW_KEYS = [k.RMS_EPSILON, k.N_SWA, k.SWA_PATTERN, k.N_FF_EXP]
_UNEVEN_ATTENTION = p.attention(out="n_head*n_embd_head_v")
_ANY_FFN = either(
    "router", joined(p.gate_optional("n_ff_exp"), optional(p.DENSE)), f"{p.UNGATED}, ffn_gate? n_embd n_ff"
)

GPT_OSS = Architecture(
    "gpt-oss",
    stack(
        p.UNTIED,
        joined(p.ATTENTION_NORMS, p.ATTENTION, p.OUTPUT_BIAS, "attn_sinks n_head", p.EXPERTS),
        "ffn_gate_inp.bias n_expert, ffn_down_exps.bias n_embd n_expert",
        each("ffn_gate_exps.bias ffn_up_exps.bias", "n_ff_exp n_expert"),
    ),
    keys=[k.RMS_EPSILON, k.N_SWA, k.N_FF_EXP],
    cache=Cache(window=Window(every=2)),
    checkpoint="plain",
    conversion=[conversion.TRANSPOSE_EXPERTS],
    interleaved={"ffn_gate_up_exps": 0},
)
DBRX = Architecture(
    "dbrx",
    stack(p.UNTIED, each("attn_norm attn_output_norm"), p.FUSED_ATTENTION, p.WIDE_EXPERTS),
    keys=["attention.clamp_kqv", k.NORM_EPSILON],
    full_rope=True,
)
ARCTIC = Architecture(
    "arctic",
    stack(p.OUTPUT, p.NORMS, p.NARROW, gated("", "n_embd"), "ffn_norm_exps n_embd", p.WIDE_EXPERTS),
    full_rope=True,
    conversion=[PERMUTE_QK],
)
GROK = Architecture(
    "grok",
    stack(
        p.OUTPUT,
        joined(p.NORMS, "attn_output_norm n_embd", p.NARROW, optional(p.DENSE)),
        either("@layer_output_norm", "layer_output_norm n_embd", "post_ffw_norm n_embd"),
        either("has_n_ff_exp", p.gate_optional("n_ff_exp"), p.gate_optional("n_ff")),
    ),
    cache=None,
    full_rope=True,
    rewrites=[k.ROPE_SCALING],
)
SMALLTHINKER = Architecture(
    "smallthinker",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.EXPERTS),
    cache=Cache(window=Window(every=4, forced_size=4096, full_first=True)),
    full_rope=True,
    gating="by key",
)
MINIMAX_M2 = Architecture(
    "minimax-m2",
    stack(
        p.UNTIED, p.NORMS, p.ATTENTION, "attn_q_norm n_embd_q, attn_k_norm n_embd_k_gqa", p.ROUTER_BIAS, p.WIDE_EXPERTS
    ),
    keys=[k.RMS_EPSILON, k.N_FF_EXP],
    gating="by key",
    rewrites=[k.N_FF],
)
_ROTATED_HEADS = p.attention("n_head*n_rot", "n_head*n_rot", "n_head_kv*n_rot", "n_head_kv*n_rot")
BAILINGMOE = Architecture(
    "bailingmoe",
    stack(p.UNTIED, p.NORMS, _ROTATED_HEADS, p.EXPERTS, p.COUNTED_SHARED),
    _EXPERT_KEYS,
    conversion=[PERMUTE_QK],
)
_SIZED_SHARED = either("has_n_ff_shexp", gated("_shexp", "n_ff_shexp*n_expert_shared"), p.COUNTED_SHARED)
BAILINGMOE2 = Architecture(
    "bailingmoe2",
    stack(p.UNTIED, p.NORMS, p.FUSED_ATTENTION, p.QK_NORMS, p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, _SIZED_SHARED)),
    keys=[*_EXPERT_KEYS, k.GATING],
    nextn="skipped",
    gating="by key",
)
DOTS1 = Architecture(
    "dots1",
    stack(
        p.UNTIED,
        joined(p.NORMS, p.attention(k="n_embd_q", v="n_embd_q"), p.QK_NORMS),
        p.after_dense(p.EXPERTS, p.ANY_ROUTER_BIAS, p.COUNTED_SHARED),
    ),
    keys=_EXPERT_KEYS,
    full_rope=True,
    gating="by key",
    constraints=[equal(k.N_HEAD_KV, k.N_HEAD)],
    conversion=[],
)
AFMOE = Architecture(
    "afmoe",
    stack(
        p.OUTPUT,
        joined(p.NORMS, p.POST_NORMS, p.ATTENTION, p.QK_NORMS, "attn_gate n_embd n_embd_q"),
        p.after_dense(p.EXPERTS, p.ROUTER_BIAS, when("n_expert_shared", p.COUNTED_SHARED)),
    ),
    keys=[*_EXPERT_KEYS, k.N_SWA],
    cache=Cache(window=Window(every=4)),
    gating="by default",
    constraints=[positive(k.N_SWA)],
)
MIMO2 = Architecture(
    "mimo2",
    stack(p.UNTIED, p.NORMS, _UNEVEN_ATTENTION, "attn_sinks? n_head", _ANY_FFN, p.ANY_ROUTER_BIAS),
    keys=_WINDOW_KEYS,
    cache=Cache(window=Window(every=None)),
    nextn="skipped",
    uneven_heads=True,
)
STEP35 = Architecture(
    "step35",
    stack(
        # A file with only the layers that predict further tokens needs no output.
        joined(either("@attn_norm", p.UNTIED, p.OUTPUT), each("freqs? factors_long? factors_short?", "_", "rope_")),
        joined(p.NORMS, _UNEVEN_ATTENTION, _ANY_FFN),
        optional(f"{p.QK_NORMS}, attn_gate n_embd n_head, {p.SHARED}, {p.ROUTER_BIAS}"),
    ),
    keys=_WINDOW_KEYS,
    cache=Cache(window=Window(every=None)),
    nextn="skipped",
    uneven_heads=True,
    gating="by default",
    rewrites=[k.N_ROT],
)
