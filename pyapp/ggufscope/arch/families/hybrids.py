"""Mamba, and the families that mix attention with layers that carry a state."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import limitation
from ggufscope.arch.conversion import NEGATIVE_EXP, PERMUTE_QK, add_one
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, joined, stack, when
from ggufscope.arch.record import Architecture, Cache, Window
from ggufscope.model import Finding


def _time_step_heads(hparams: HParams) -> Iterator[Finding]:
    if (heads := hparams.number(k.DT_RANK)) != hparams.number(k.N_HEAD):
        said = f"a mamba2 model unless {hparams.full(k.N_HEAD)} is {heads}"
        yield from limitation(said, "Later builds do not need that.", fix=hparams.fix(k.N_HEAD, heads))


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
    limitation=_time_step_heads,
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
)

_SCALED = [k.RMS_EPSILON, k.LOGIT_SCALE]
GRANITE = Architecture("granite", p.LLAMA, _SCALED, full_rope=True, checkpoint="plain", conversion=[PERMUTE_QK])
GRANITEMOE = Architecture("granitemoe", p.LLAMA, _SCALED, checkpoint="plain", conversion=[PERMUTE_QK])
GRANITEHYBRID = Architecture(
    "granitehybrid",
    stack(p.ROPED, p.NORMS, p.ATTENTION_OR_MAMBA2, p.LLAMA_FFN),
    keys=k.MAMBA2,
    cache=Cache("without KV heads"),
    heads="optional",
    model_types=["granitemoehybrid"],
    conversion=[PERMUTE_QK, NEGATIVE_EXP],
    rewrites=[k.N_CTX_TRAIN, k.N_FF],
)


def _pruned_experts(hparams: HParams) -> Iterator[Finding]:
    routers = (tensor for name, tensor in hparams.model.tensors.items() if name.endswith(".ffn_gate_inp.weight"))
    if short := next((router for router in routers if router.rows < hparams.number(k.N_EXPERT)), None):
        said = f"a layer with fewer experts than {hparams.full(k.N_EXPERT)}"
        yield from limitation(said, "Check the number, or use a later build.", tensor=short.name)


NEMOTRON = Architecture(
    "nemotron",
    stack(p.BIASED_UNTIED, p.BIASED_NORMS, p.ATTENTION, p.ANY_OUTPUT_BIAS, p.BIASABLE_FFN),
    keys=[k.NORM_EPSILON],
    conversion=[add_one()],
    rewrites=[k.ROPE_SCALING],
)
NEMOTRON_H = Architecture(
    "nemotron_h",
    stack(
        p.OUTPUT,
        p.NORM,
        when("!n_ff", p.ATTENTION_OR_MAMBA2),
        when("n_ff !n_expert", p.BIASABLE_FFN),
        when(
            "n_ff n_expert",
            "ffn_gate_inp n_embd n_expert_kept, exp_probs_b.bias n_expert_kept",
            "ffn_up_exps moe_n_embd n_ff_exp n_expert_kept, ffn_down_exps n_ff_exp moe_n_embd n_expert_kept",
            "ffn_up_shexp n_embd n_ff_shexp, ffn_down_shexp n_ff_shexp n_embd",
            "ffn_latent_down? n_embd moe_n_embd, ffn_latent_up? moe_n_embd n_embd",
        ),
    ),
    keys=k.MAMBA2,
    cache=Cache("without KV heads or FFN", from_config=False),
    nextn="skipped",
    heads="optional",
    experts_differ_by_layer=True,
    rewrites=[k.N_CTX_TRAIN],
)
NEMOTRON_H_MOE = replace(NEMOTRON_H, name="nemotron_h_moe", limitation=_pruned_experts, rewrites=[])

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
    "plamo3", stack(p.OUTPUT, _PLAMO_LAYER, p.FUSED_ATTENTION, p.QK_NORMS), cache=Cache(window=Window(every=8))
)

_LFM2_OUTPUT = "token_embd_norm n_embd, output? n_embd n_vocab, dense_2? n_embd _, dense_2.bias? _"
_CONVOLUTION = "shortconv.conv.weight l_cache n_embd, shortconv.in_proj.weight n_embd 3*n_embd"
_LFM2_MIXER = either(
    "n_head_kv", joined(p.NARROW, p.QK_NORMS), f"{_CONVOLUTION}, shortconv.out_proj.weight n_embd n_embd"
)
LFM2 = Architecture(
    "lfm2",
    stack(_LFM2_OUTPUT, p.NORMS, _LFM2_MIXER, p.DENSE),
    keys=[k.RMS_EPSILON, "shortconv.l_cache"],
    cache=Cache("without KV heads", Window(every=0)),
    output_norm="token_embd_norm",
    heads="optional",
    later=["lfm2.decision.block_count"],
    checkpoint="plain",
    conversion=[],
    rewrites=[k.N_FF],
)
LFM2MOE = Architecture(
    "lfm2moe",
    stack(_LFM2_OUTPUT, p.NORMS, _LFM2_MIXER, p.after_dense(p.EXPERTS, p.ROUTER_BIAS)),
    keys=[*LFM2.keys, k.N_FF_EXP, k.GATING],
    cache=Cache("without KV heads"),
    output_norm="token_embd_norm",
    heads="optional",
    gating="by key",
    conversion=[],
    rewrites=[k.N_FF],
)
