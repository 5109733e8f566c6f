"""Models that carry a state from token to token, in all of their layers or in some."""

from ggufscope.checks.blueprints import parts as p
from ggufscope.checks.blueprints.parts import attention, either, gated, optional, plan, when


def _time_mix(names: str, sizes: str) -> str:
    return ", ".join(f"time_mix_{name} {sizes}" for name in names.split())


def _low_rank(letter: str, rank: str) -> str:
    return f"time_mix_{letter}1 E {rank}, time_mix_{letter}2 {rank} E"


_MAMBA = (
    "ssm_in E 2*I, ssm_conv1d W I, ssm_conv1d.bias I, ssm_x I T+2*S, "
    "ssm_dt T I, ssm_dt.bias I, ssm_a. S I, ssm_d. I, ssm_out I E"
)
_UNNORMED_MAMBA2 = (
    "ssm_in E 2*I+2*G*S+T, ssm_conv1d W I+2*G*S, ssm_conv1d.bias I+2*G*S, "
    "ssm_dt.bias T, ssm_a. 1 T, ssm_d. 1 T, ssm_out I E"
)
_MAMBA2 = f"{_UNNORMED_MAMBA2}, ssm_norm I/G G"
_HYBRID_ATTENTION = when("", attention(), "attn_output.bias? E")

_DELTA_INPUT = "attn_qkv E 2*S*G+S*T, attn_gate E S*T"
_DELTA_NET = when(
    "",
    "attn_norm E, post_attention_norm E",
    when("full_attention", attention("2*Q"), p.QK_NORMS),
    when("!full_attention", "ssm_conv1d W 2*S*G+S*T, ssm_dt.bias T, ssm_a. T, ssm_norm S, ssm_out S*T E"),
)
_QWEN35 = _DELTA_NET + when("!full_attention", _DELTA_INPUT, "ssm_beta E T, ssm_alpha E T")

_LFM2_ENDS = "token_embd_norm E, output? E _, dense_2? E _, dense_2.bias? _"
_LFM2 = when(
    "",
    p.NORMS,
    when("HK", p.NARROW, p.QK_NORMS),
    when("!HK", "shortconv.conv.weight L_CACHE E, shortconv.in_proj.weight E 3*E, shortconv.out_proj.weight E E"),
)

_RWKV_ENDS = f"{p.UNTIED}, output_norm.bias E, {p.EMBEDDING_NORM}"
_RWKV = (
    "attn_norm E, attn_norm.bias E, attn_norm_2 E, attn_norm_2.bias E, time_mix_ln E, time_mix_ln.bias E, "
    "channel_mix_lerp_k E, channel_mix_key E F, channel_mix_value F E"
)
_RWKV6 = (
    f"time_mix_w1 E 5*RANK_MIX, time_mix_w2 RANK_MIX E 5, {_low_rank('decay_w', 'RANK_TIME')}, "
    f"{_time_mix('lerp_x decay', 'E')}, {_time_mix('receptance gate output', 'E E')}"
)
_LERPS = _time_mix("lerp_w lerp_k lerp_v lerp_r lerp_g", "E")
_RWKV7 = when(
    "",
    _time_mix("w0 a0 v0 k_k k_a r_k", "E"),
    _time_mix("key value receptance output", "E E"),
    _low_rank("w", "RANK_DECAY"),
    _low_rank("a", "RANK_ICLR"),
    either("first", _low_rank("v", "RANK_ICLR"), _low_rank("v", "RANK_VALUE")),
)
_RWKV7_GATE = f"{_low_rank('g', 'RANK_GATE')}, time_mix_lerp_fused E 1 1 6"

ROWS = {
    "mamba": plan(p.OUTPUT, "attn_norm E", _MAMBA),
    "mamba2": plan(p.OUTPUT, "attn_norm E", _MAMBA2),
    "jamba": plan(
        p.OUTPUT,
        p.NORMS,
        either("HK", p.NARROW, f"{_MAMBA}, ssm_dt_norm T, ssm_b_norm S, ssm_c_norm S"),
        either("router", p.WIDE_EXPERTS, p.DENSE),
    ),
    "granitehybrid": plan(p.ROPED, p.NORMS, either("HK", _HYBRID_ATTENTION, _MAMBA2), p.LLAMA_FFN),
    "falcon-h1": plan(
        p.ROPED,
        f"attn_norm E, ffn_norm. E, {_UNNORMED_MAMBA2}, ssm_norm? I/G G",
        _HYBRID_ATTENTION,
        p.BIASABLE_DENSE,
    ),
    "nemotron_h nemotron_h_moe": plan(
        p.OUTPUT,
        "attn_norm E",
        when("!F", either("HK", _HYBRID_ATTENTION, _MAMBA2)),
        when("F !X", p.UNGATED, optional(p.FFN_BIASES)),
        when(
            "F X",
            "ffn_gate_inp E KEPT, exp_probs_b.bias KEPT, ffn_up_shexp E FS, ffn_down_shexp FS E",
            "ffn_latent_down? E EX, ffn_latent_up? EX E, ffn_up_exps EX FX KEPT, ffn_down_exps FX EX KEPT",
        ),
    ),
    "plamo2": plan(
        p.OUTPUT,
        f"{p.NORMS}, post_attention_norm. E, post_ffw_norm. E, {p.FUSED_FFN}",
        when("HK", "attn_qkv E Q+K+V, attn_q_norm D H, attn_k_norm D HK, attn_output H*DV E"),
        when(
            "!HK",
            "ssm_in E 2*I, ssm_conv1d W I, ssm_x I RANK_DT+2*S, ssm_dt RANK_DT T, ssm_dt.bias T, ssm_a. T, ssm_d. T",
            "ssm_dt_norm. RANK_DT, ssm_b_norm. S, ssm_c_norm. S, ssm_out I E",
        ),
    ),
    "qwen3next": plan(
        p.OUTPUT,
        _DELTA_NET,
        when("!full_attention", "ssm_ba E 2*T", either("@ssm_in", "ssm_in E 2*S*G+2*S*T", _DELTA_INPUT)),
        when("!full_attention @ssm_in", optional(_DELTA_INPUT)),
        p.FUSABLE_EXPERTS,
        p.GATED_SHARED,
    ),
    "qwen35": plan(p.OUTPUT, _QWEN35, p.DENSE),
    "qwen35moe": plan(p.OUTPUT, _QWEN35, p.FUSABLE_EXPERTS, p.GATED_SHARED),
    "kimi-linear": plan(
        p.UNTIED,
        p.NORMS,
        when("HK", p.LATENT, "attn_q E H*MLA_K", either("@attn_kv_b", p.UNABSORBED, p.ABSORBED)),
        when(
            "!HK",
            attention("H*KDA", "H*KDA", "H*KDA", "H*KDA"),
            "ssm_conv1d_q W 1 H*KDA, ssm_conv1d_k W 1 H*KDA, ssm_conv1d_v W 1 H*KDA, ssm_beta E H, ssm_a. 1 H",
            "ssm_f_a E KDA, ssm_f_b KDA H*KDA, ssm_g_a E KDA, ssm_g_b KDA H*KDA, ssm_dt.bias H*KDA, ssm_norm KDA",
        ),
        either("leading", p.DENSE, f"{p.EXPERTS}, exp_probs_b.bias X"),
        when("!leading", either("XS", optional(p.COUNTED_SHARED), optional(gated("_shexp", "FX")))),
    ),
    "lfm2": plan(_LFM2_ENDS, _LFM2, p.DENSE),
    "lfm2moe": plan(_LFM2_ENDS, _LFM2, either("leading", p.DENSE, f"{p.EXPERTS}, exp_probs_b.bias X")),
    "rwkv6": plan(
        _RWKV_ENDS,
        f"{_RWKV}, {_RWKV6}, time_mix_first WKV E/WKV, {_time_mix('key value', 'E E')}",
        either("@time_mix_lerp_fused", f"time_mix_lerp_fused E 1 1 5, {optional(_LERPS)}", _LERPS),
        "channel_mix_lerp_r E, channel_mix_receptance E E",
    ),
    "rwkv6qwen2": plan(
        f"{p.UNTIED}, output_norm.bias? E",
        f"{p.NORMS}, {_RWKV6}, time_mix_lerp_fused E 1 1 5, time_mix_receptance.bias? E",
        when("HK", _time_mix("key value", "E HK*WKV"), _time_mix("key.bias? value.bias?", "HK*WKV")),
        when("!HK", _time_mix("key value", "E E"), _time_mix("key.bias? value.bias?", "E")),
        p.DENSE,
    ),
    "rwkv7": plan(_RWKV_ENDS, _RWKV, _RWKV7, _RWKV7_GATE),
    "arwkv7": plan(
        p.UNTIED,
        f"{p.NORMS}, time_mix_ln? E, time_mix_ln.bias? E",
        _RWKV7,
        either("@time_mix_g1", _RWKV7_GATE, "time_mix_lerp_fused E 1 1 5"),
        p.DENSE,
    ),
}
