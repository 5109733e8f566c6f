"""Qwen, and the models that are built on it."""

from collections.abc import Iterator
from dataclasses import replace

from ggufscope.arch import constraints, conversion
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import equal, positive
from ggufscope.arch.conversion import NEGATIVE_EXP, add_one
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, gated, joined, optional, stack, when
from ggufscope.arch.record import Architecture, Cache

_QWEN2 = stack(f"{p.OUTPUT}, output.bias? n_vocab", p.NORMS, p.NARROW, p.DENSE)
_QWEN3 = stack(f"{p.OUTPUT}, {p.CLASSIFIER}", p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_QWEN3_MOE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.EXPERTS)
_GATED_SHARED = f"ffn_gate_inp_shexp n_embd, {p.SHARED}"
_MROPE_KEYS = [k.RMS_EPSILON, k.ROPE_SECTIONS]

QWEN = Architecture(
    "qwen",
    stack(
        p.UNTIED,
        p.NORMS,
        "attn_qkv n_embd 3*n_embd, attn_qkv.bias 3*n_embd, attn_output n_embd n_embd",
        gated("", "n_ff/2"),
    ),
    constraints=[positive(k.N_HEAD_KV)],
    rewrites=[k.N_FF],
)
QWEN2 = Architecture("qwen2", _QWEN2, full_rope=True, checkpoint="uniform", conversion=[])
QWEN2VL = Architecture(
    "qwen2vl", _QWEN2, [k.ROPE_SECTIONS], full_rope=True, model_types=["qwen2_5_vl"], checkpoint="plain", conversion=[]
)
QWEN2MOE = Architecture(
    "qwen2moe",
    stack(p.UNTIED, p.NORMS, p.NARROW, p.EXPERTS, _GATED_SHARED),
    full_rope=True,
    checkpoint="plain",
    conversion=[],
)
QWEN3 = Architecture(
    "qwen3",
    _QWEN3,
    full_rope=True,
    later=["dense_2.weight"],
    checkpoint="uniform",
    config_defaults={k.N_EMBD_HEAD_K: 128},
    conversion=[],
)
QWEN3VL = Architecture("qwen3vl", _QWEN3, _MROPE_KEYS, full_rope=True, checkpoint="plain", conversion=[])
QWEN3MOE = Architecture("qwen3moe", _QWEN3_MOE, full_rope=True, checkpoint="plain", conversion=[])
QWEN3VLMOE = Architecture("qwen3vlmoe", _QWEN3_MOE, _MROPE_KEYS, full_rope=True)
DREAM = Architecture("dream", _QWEN2, task="diffuse", full_rope=True)
RND1 = Architecture("rnd1", _QWEN3_MOE, task="diffuse", full_rope=True)


def _enough_groups(hparams: HParams) -> Iterator[constraints.Violation]:
    used, count = hparams.number(k.N_EXPERT_USED), hparams.number(k.N_EXPERT)
    if used <= count < used * hparams.number("experts_per_group"):
        yield constraints.Violation(k.N_EXPERT_USED, "more than there are groups of experts")


_GROUPS = "n_expert/n_group_experts"
_CHUNKS = either("n_ff_chexp", gated("_chexps", "n_ff_chexp", _GROUPS), gated("_chexps", "n_embd_head_k", _GROUPS))
GROVEMOE = Architecture(
    "grovemoe",
    stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.EXPERTS, _CHUNKS),
    keys=[k.RMS_EPSILON, k.N_FF_EXP, "expert_group_scale", "experts_per_group"],
    full_rope=True,
    constraints=[_enough_groups],
)

# Most layers of these use the gated delta rule.
_DELTA_INPUT = "attn_qkv n_embd 2*key_dim+value_dim, attn_gate n_embd value_dim"
_DELTA_NET = joined(
    p.ATTENTION_NORMS,
    when("!recurrent", p.attention("2*n_embd_q"), p.QK_NORMS),
    when("recurrent", "ssm_conv1d d_conv 2*key_dim+value_dim, ssm_dt.bias dt_rank, ssm_a. dt_rank"),
    when("recurrent", "ssm_norm d_state, ssm_out value_dim n_embd"),
)
_QWEN35 = _DELTA_NET + when("recurrent", _DELTA_INPUT, each("ssm_beta ssm_alpha", "n_embd dt_rank"))
_ADD_ONE = add_one(r"(?<!ssm_)norm\.weight$")
_VALUE_WIDTH = equal(k.D_INNER, k.D_STATE, k.DT_RANK)

QWEN3NEXT = Architecture(
    "qwen3next",
    stack(
        p.OUTPUT,
        _DELTA_NET,
        when("recurrent", "ssm_ba n_embd 2*dt_rank"),
        when("recurrent @ssm_in", "ssm_in n_embd 2*key_dim+2*value_dim", optional(_DELTA_INPUT)),
        when("recurrent !@ssm_in", _DELTA_INPUT),
        p.FUSABLE_EXPERTS,
        _GATED_SHARED,
    ),
    keys=k.MAMBA2,
    cache=Cache("interval"),
    nextn="loaded",
    constraints=[_VALUE_WIDTH],
    checkpoint="plain",
    conversion=[_ADD_ONE, NEGATIVE_EXP],
)
QWEN35 = Architecture(
    "qwen35",
    stack(p.OUTPUT, _QWEN35, p.DENSE),
    keys=[*k.MAMBA2, k.ROPE_SECTIONS],
    cache=Cache("interval"),
    nextn="loaded",
    constraints=[_VALUE_WIDTH],
    later=["blk.0.attn_qkv_gate.weight", "blk.0.ssm_beta_alpha.weight", "cls.output.weight"],
    checkpoint="plain",
    conversion=[_ADD_ONE, conversion.TILE_VALUE_HEADS, NEGATIVE_EXP],
)
QWEN35MOE = replace(
    QWEN35,
    name="qwen35moe",
    tensors=stack(p.OUTPUT, _QWEN35, p.FUSABLE_EXPERTS, _GATED_SHARED),
    later=[],
    checkpoint=None,
)
