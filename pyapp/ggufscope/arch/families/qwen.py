"""Qwen, and the models that are built on it."""

from collections.abc import Iterator

from ggufscope.arch import constraints
from ggufscope.arch import keys as k
from ggufscope.arch import parts as p
from ggufscope.arch.constraints import positive
from ggufscope.arch.hparams import HParams
from ggufscope.arch.parts import each, either, gated, joined, stack, with_biases
from ggufscope.arch.record import NEW, Architecture, Rope

_QWEN2 = stack(f"{p.OUTPUT}, output.bias? n_vocab", p.NORMS, p.NARROW, p.DENSE)
_QWEN3 = joined(p.NORMS, p.ATTENTION, p.QK_NORMS, p.DENSE)
_QWEN3_OUTPUT = f"{p.OUTPUT}, {p.CLASSIFIER}, {p.PROJECTION}"
_QWEN3VL = stack(f"{p.TIED}, output? n_embd n_vocab_out, {p.CLASSIFIER}", _QWEN3)
_ROPE, _VL_ROPE = Rope(1_000_000), Rope(5_000_000, sections="required")
_MROPE = Rope(1_000_000, sections="required")
_QWEN3_MOE = stack(p.OUTPUT, p.NORMS, p.ATTENTION, p.QK_NORMS, p.EXPERTS)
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
QWEN2 = Architecture("qwen2", _QWEN2, full_rope=True, checkpoint="uniform", conversion=[], rope=_ROPE, untied_from=3584)
QWEN2VL = Architecture(
    "qwen2vl",
    _QWEN2,
    [k.ROPE_SECTIONS],
    full_rope=True,
    model_types=["qwen2_5_vl"],
    checkpoint="plain",
    conversion=[],
    rope=_MROPE,
    untied_from=3584,
)
QWEN2MOE = Architecture(
    "qwen2moe",
    stack(p.UNTIED, p.NORMS, p.NARROW, p.EXPERTS, p.GATED_SHARED),
    full_rope=True,
    checkpoint="plain",
    conversion=[],
    rope=_ROPE,
)
QWEN3 = Architecture(
    "qwen3",
    stack(_QWEN3_OUTPUT, _QWEN3),
    full_rope=True,
    recent=["dense_2.weight"],
    checkpoint="uniform",
    config_defaults={k.N_EMBD_HEAD_K: 128},
    conversion=[],
    rope=_ROPE,
    untied_from=4096,
)
QWEN3VL = Architecture(
    "qwen3vl", _QWEN3VL, _MROPE_KEYS, full_rope=True, checkpoint="plain", conversion=[], rope=_VL_ROPE, untied_from=4096
)
QWEN3MOE = Architecture(
    "qwen3moe", _QWEN3_MOE, full_rope=True, checkpoint="plain", conversion=[], rope=_ROPE, untied_from=2048
)
QWEN3VLMOE = Architecture("qwen3vlmoe", _QWEN3_MOE, _MROPE_KEYS, full_rope=True, rope=_VL_ROPE, untied_from=2048)
QWEN3TTS = Architecture("qwen3tts", _QWEN3VL, _MROPE_KEYS, task="speak", full_rope=True, recent=NEW, rope=_MROPE)
SENSENOVA_U1 = Architecture(
    "sensenova_u1", stack(p.OUTPUT, _QWEN3), [k.RMS_EPSILON, "rope.freq_base_spatial"], recent=NEW, rope=_ROPE
)
_DECISION_HEAD = joined(
    with_biases("decision.option_norm n_embd, decision.query_norm n_embd, decision.option_mlp n_embd decision.key:1"),
    each("key.weight query.weight query_mlp.weight", "n_embd decision.key:1", "decision."),
    "decision.scorer_out.weight decision.key:1 1",
)
VLLM_DECISION2 = Architecture(
    "vllm-decision2",
    stack(joined(_QWEN3_OUTPUT, _DECISION_HEAD), _QWEN3),
    keys=[k.RMS_EPSILON, k.NORM_EPSILON],
    task="decide",
    full_rope=True,
    recent=NEW,
    rope=_ROPE,
)
DREAM = Architecture("dream", _QWEN2, task="diffuse", full_rope=True, rope=_ROPE, untied_from=3584)
RND1 = Architecture("rnd1", _QWEN3_MOE, task="diffuse", full_rope=True, rope=_ROPE, untied_from=2048)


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
    rope=_ROPE,
    untied_from=2048,
)
