"""Mamba, and the families that mix attention with layers that carry a state."""

from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.caches import Cache, Window
from ggufscope.arch.conversion import NEGATIVE_EXP, add_one
from ggufscope.arch.parts import each, either, joined, optional, stack, when
from ggufscope.arch.record import NEW, Architecture, Rope

MAMBA = Architecture(
    "mamba",
    stack(p.OUTPUT, p.NORM, p.MAMBA),
    keys=k.MAMBA,
    cache=Cache("all"),
    heads="unused",
    model_types=["falcon_mamba"],
    conversion=[NEGATIVE_EXP],
    rewrites=[k.N_CTX_TRAIN, k.N_FF, k.N_HEAD],
)
MAMBA2 = replace(
    MAMBA,
    name="mamba2",
    tensors=stack(p.OUTPUT, p.NORM, p.MAMBA2),
    keys=k.MAMBA2,
    model_types=[],
)
JAMBA = Architecture(
    "jamba",
    stack(
        p.OUTPUT,
        p.NORMS,
        either("n_head_kv", p.NARROW, f"{p.MAMBA}, ssm_dt_norm dt_rank, ssm_b_norm d_state, ssm_c_norm d_state"),
        either("router", p.WIDE_EXPERTS, p.DENSE),
    ),
    keys=k.MAMBA,
    cache=Cache("without KV heads", from_config=False),
    heads="optional",
    conversion=[NEGATIVE_EXP],
    rewrites=[k.N_FF],
    untied_from=4096,
)
FALCON_H1 = Architecture(
    "falcon-h1",
    stack(
        p.ROPED,
        joined(each("attn_norm ffn_norm."), p.UNNORMED_MAMBA2, "ssm_norm? d_inner/n_group n_group"),
        joined(p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_DENSE),
    ),
    keys=k.MAMBA2,
    cache=Cache("beside"),
    rope=Rope(100_000_000_000),
)

NEMOTRON = Architecture(
    "nemotron",
    stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_FFN),
    keys=[k.NORM_EPSILON],
    conversion=[add_one()],
    rewrites=[k.ROPE_SCALING],
    rope=Rope(partial=True),
)
NEMOTRON_H = Architecture(
    "nemotron_h",
    stack(
        p.OUTPUT,
        p.NORM,
        when("!nextn !n_ff", p.ATTENTION_OR_MAMBA2),
        when("!nextn n_ff !n_expert", p.BIASABLE_FFN),
        when("nextn", p.ATTENTION, p.ANY_OUTPUT_BIAS, "post_attention_norm n_embd", p.NEXTN_INPUT, p.NEXTN_NORM),
        when(
            "n_ff*n_expert+nextn",
            "ffn_gate_inp n_embd n_expert_kept, exp_probs_b.bias n_expert_kept",
            "ffn_up_exps moe_n_embd n_ff_exp n_expert_kept, ffn_down_exps n_ff_exp moe_n_embd n_expert_kept",
            "ffn_up_shexp n_embd n_ff_shexp, ffn_down_shexp n_ff_shexp n_embd",
            optional(p.LATENT_PROJECTIONS),
        ),
        n_expert_kept=lambda w: min(w["ffn_gate_inp:1"], w["n_expert"]) or w["n_expert"],  # a layer may be pruned
    ),
    keys=[k.NORM_EPSILON, k.D_CONV, k.D_INNER, k.D_STATE, k.DT_RANK, k.N_GROUP],
    cache=Cache("without KV heads or FFN", from_config=False),
    nextn="optional",
    heads="optional",
    untied_from=2048,
    rewrites=[k.N_CTX_TRAIN],
)
NEMOTRON_H_MOE = replace(NEMOTRON_H, name="nemotron_h_moe", rewrites=[])

_PLAMO_LAYER = joined(p.NORMS, each("post_attention_norm. post_ffw_norm."), p.FUSED_FFN)
PLAMO = Architecture("plamo", stack(p.UNTIED, p.NORM, p.NARROW, p.DENSE), full_rope=True)
PLAMO2 = Architecture(
    "plamo2",
    stack(
        p.OUTPUT,
        _PLAMO_LAYER,
        when("n_head_kv", "attn_qkv n_embd n_embd_qkv, attn_output n_head*n_embd_head_v n_embd", p.HEAD_NORMS),
        when(
            "!n_head_kv",
            "ssm_in n_embd 2*d_inner, ssm_conv1d d_conv d_inner, ssm_x d_inner dt_dim+2*d_state, ssm_dt dt_dim dt_rank",
            "ssm_dt_norm. dt_dim, ssm_b_norm. d_state, ssm_c_norm. d_state, ssm_out d_inner n_embd",
            each("ssm_dt.bias ssm_a. ssm_d.", "dt_rank"),
        ),
    ),
    keys=k.MAMBA2,
    cache=Cache("without KV heads", from_config=False),
    uneven_heads=True,
)
PLAMO3 = Architecture(
    "plamo3",
    stack(p.OUTPUT, _PLAMO_LAYER, p.FUSED_ATTENTION, p.QK_NORMS),
    cache=Cache(window=Window(every=8)),
    rope=Rope(1_000_000, base_swa=10_000),
)

_LFM2_OUTPUT = f"token_embd_norm n_embd, {p.PROJECTION}"
_CONVOLUTION = (
    "shortconv.conv.weight l_cache n_embd, shortconv.in_proj.weight n_embd 3*n_embd, "
    "shortconv.out_proj.weight n_embd n_embd"
)
_LFM2_MIXER = either("n_head_kv", joined(p.NARROW, p.QK_NORMS), _CONVOLUTION)
LFM2 = Architecture(
    "lfm2",
    stack(
        joined(_LFM2_OUTPUT, either("n_layer_decision", p.DECISION_HEAD, "output? n_embd n_vocab")),
        either("decides", p.DECISION_LAYER, joined(p.NORMS, _LFM2_MIXER, p.DENSE)),
    ),
    keys=[k.RMS_EPSILON, k.L_CACHE],
    more_keys=lambda hparams: [k.NORM_EPSILON, k.N_TOKEN_TYPES] if hparams.number(k.N_LAYER_DECISION) else [],
    cache=Cache(
        "without KV heads",
        Window(every=0, forced_layers=True),
        unless=lambda hparams: hparams.number(k.N_LAYER_DECISION) > 0,
    ),
    output_norm="token_embd_norm",
    heads="optional",
    recent=["cls.norm.bias"],
    rope=Rope(1_000_000),
    checkpoint="plain",
    conversion=[],
    rewrites=[k.N_FF],
)
LFM2MOE = Architecture(
    "lfm2moe",
    stack(f"{_LFM2_OUTPUT}, output? n_embd n_vocab", p.NORMS, _LFM2_MIXER, p.after_dense(p.EXPERTS, p.ROUTER_BIAS)),
    keys=[*LFM2.keys, k.N_FF_EXP, k.GATING],
    cache=Cache("without KV heads"),
    output_norm="token_embd_norm",
    heads="optional",
    gating="by key",
    conversion=[],
    rewrites=[k.N_FF],
    rope=Rope(1_000_000),
)
LFM3 = Architecture(
    "lfm3",
    stack(
        joined(p.OUTPUT, when("has_full_attention", "rope_freqs n_embd_head_k/2")),
        joined(p.NORMS, when("@post_attention_norm+@post_ffw_norm", p.POST_NORMS), p.DENSE),
        either("n_head_kv", joined(p.ATTENTION, p.QK_NORMS, p.HEAD_GATE), _CONVOLUTION),
        has_full_attention=lambda w: any(layer.holds("n_head_kv !sliding") for layer in w.in_each_layer()),
    ),
    keys=[k.RMS_EPSILON, k.L_CACHE, *k.WINDOW, k.ROPE_BASE_SWA],
    cache=Cache("without KV heads", Window(every=None), unless=lambda hparams: hparams.get(k.CAUSAL) is False),
    heads="optional",
    recent=NEW,
    rope=Rope(1_000_000),
    model_types=["lfm3_vl"],
)
